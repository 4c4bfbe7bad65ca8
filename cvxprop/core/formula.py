"""The lines of mathematics that a problem is displayed with."""

import inspect
import re
import warnings
from collections.abc import Callable
from textwrap import dedent
from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.sum import Sum

from cvxprop.compiler.refusal import show
from cvxprop.core.protocol import ProblemLike
from cvxprop.core.solve.points import shape_of
from cvxprop.core.statement import assemble, statement_of
from cvxprop.support.errors import is_ours

_BLOCK = re.compile(r"::\n\n((?: {4}.*\n)+)")
_MOST_CONSTRAINTS = 6


def documented_formulas(problem: ProblemLike[Any]) -> list[str]:
    """Those in the docstring of the built-in class that the problem is, or inherits from."""
    owner: Any = next(cls for cls in type(problem).__mro__ if is_ours(cls.__module__))
    return [dedent(block).rstrip() for block in _BLOCK.findall(f"{inspect.getdoc(owner)}\n")]


def formula_and_terms(
    problem: ProblemLike[Any], built_in: str, losses: Callable[[], list[str]]
) -> tuple[str, list[str]]:
    """The formula if the statement is built in; and what the user wrote, as CVXPY has it.

    A built-in statement is not made just to be shown, since that can take as long as a solve.
    """
    formula = built_in * is_ours(type(problem).formulate.__module__)
    try:
        with warnings.catch_warnings(action="ignore"):
            if formula:
                return formula, _additions(problem, losses)
            return formula, _lines(statement_of(problem).problem, "")
    except Exception:  # a display must not hide the problem; `solve` will say what is wrong
        return formula, []


def _additions(problem: ProblemLike[Any], losses: Callable[[], list[str]]) -> list[str]:
    lines = losses()
    if problem.extra_terms:
        x = cp.Variable(shape_of(problem), name="x")
        terms = assemble(cp.Problem(cp.Minimize(cp.sum(x))), problem.extra_terms).problem
        penalties = terms.objective.expr.args[1:]
        lines += [f"with the penalty  {show(_unsummed(each))}" for each in penalties]
        lines += _lines(terms, "also ")[1:]
    return lines


def _unsummed(term: Any) -> Any:
    is_wrapped = isinstance(term, Sum) and term.args[0].size == 1
    return term.args[0] if is_wrapped else term


def _lines(problem: cp.Problem, prefix: str) -> list[str]:
    sense = "minimise" if isinstance(problem.objective, cp.Minimize) else "maximise"
    limits = [
        f"{prefix}subject to  {show(each)}" for each in problem.constraints[:_MOST_CONSTRAINTS]
    ]
    if (more := len(problem.constraints) - len(limits)) > 0:
        limits.append(f"and {more:,} more constraints")
    return [f"{sense}  {show(problem.objective.expr, 400)}", *limits]

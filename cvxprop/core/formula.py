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

_BLOCK = re.compile(r"::\n\n((?: {4}.*\n)+)")
_MOST_CONSTRAINTS = 6


def documented_formulas(problem: ProblemLike[Any]) -> list[str]:
    """Those in the docstring of the class that has the problem's `formulate`."""
    blocks = _BLOCK.findall(inspect.cleandoc(_stating_class(problem).__doc__ or "") + "\n")
    formulas = [dedent(block).rstrip() for block in blocks]
    return [formula for formula in formulas if formula.startswith(("minimise ", "maximise "))]


def _stating_class(problem: ProblemLike[Any]) -> type:
    return next(cls for cls in type(problem).__mro__ if "formulate" in vars(cls))


def formula_and_terms(
    problem: ProblemLike[Any], documented: str, losses: Callable[[], list[str]]
) -> tuple[str, list[str]]:
    """The formula if the statement has one; and what the user wrote, as CVXPY has it.

    With a formula, it is not built just to be shown, since that can take as long as a solve.
    """
    has_formula = documented_formulas(problem) or "_formula" in vars(_stating_class(problem))
    formula = documented if has_formula else ""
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

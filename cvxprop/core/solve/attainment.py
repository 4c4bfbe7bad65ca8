"""A second opinion on HiGHS and SCIP, which have absolute tolerances and show no proof."""

from contextlib import suppress
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.constraints import constant_of, excess_and_size, is_equality, is_inequality
from cvxprop.compiler.nodes import with_variables
from cvxprop.compiler.refusal import ATOM_FAILURES
from cvxprop.core.solve.attempts import attempts
from cvxprop.core.solve.solver_call import SolverCall, is_discrete
from cvxprop.support.checks import dense
from cvxprop.support.errors import SolveError

_SAME, _ROUNDING = 1e-4, 1e-9
_EXACT = 1e-12  # of a row of integers, which have no error of their own


def marked(variable: cp.Variable, attribute: str) -> np.ndarray:
    """A mask of the entries that are declared "integer" or "boolean"."""
    if not (setting := variable.attributes[attribute]):
        return np.zeros(variable.shape, dtype=bool)
    # CVXPY projects only for a variable that has one attribute.
    probe = cp.Variable(variable.shape, **{attribute: setting})
    return np.asarray(probe.project(np.full(variable.shape, 0.25)) == 0)


def is_attained(problem: cp.Problem, claimed: float) -> bool:
    """Whether the variables' present integers, once rounded, give Clarabel the solver's value.

    It may owe that to a `z` of 1e-7 beside a big M, or to an objective below its tolerances.
    """
    values = {v: dense(v.value) for v in problem.variables() if not v.attributes["sparsity"]}
    masks = {v: m for v in values if (m := marked(v, "integer") | marked(v, "boolean")).any()}
    sense = 1 if isinstance(problem.objective, cp.Minimize) else -1
    with np.errstate(all="ignore"), suppress(SolveError, *ATOM_FAILURES):
        with assigned({v: 0 * x for v, x in values.items()}):
            span = np.nan_to_num(abs(problem.objective.value - claimed), posinf=0.0)
        slack = _SAME * abs(claimed) + _ROUNDING * span
        with assigned(
            values | {v: np.where(m, values[v].round(), values[v]) for v, m in masks.items()}
        ):
            if not all(_holds(c) for c in problem.constraints if _is_decided(c, masks)):
                return False
            rest = _with_fixed_integers(problem, masks)
            if is_discrete(rest) or not rest.variables():
                return bool(sense * (problem.objective.value - claimed) <= slack)
            found = attempts(SolverCall(rest, "CLARABEL", {}), may_refine=True)
            return any(
                a.is_accurate
                and abs(a.solution.opt_val - claimed) + a.gap <= slack + _ROUNDING * a.worth
                for a in found
            )
    return False


def _is_decided(constraint: cp.Constraint, masks: dict[cp.Variable, np.ndarray]) -> bool:
    is_comparison = is_equality(constraint) or is_inequality(constraint)
    return is_comparison and all(v in masks and masks[v].all() for v in constraint.variables())


def _holds(constraint: cp.Constraint) -> bool:
    over, size = excess_and_size(constraint)
    return bool((over <= _EXACT * (size + constant_of(constraint))).all())


def _with_fixed_integers(problem: cp.Problem, masks: dict[cp.Variable, np.ndarray]) -> cp.Problem:
    """A copy, whose duals are its own."""
    stand_ins = {
        v.id: cp.Constant(v.value)
        if m.all()
        else m * v.value + cp.multiply(~m, cp.Variable(v.shape))
        for v, m in masks.items()
    }

    def fixed(node: Any) -> Any:
        return with_variables(node, lambda variable: stand_ins.get(variable.id, variable))

    limits = [*problem.constraints, *(limit for variable in masks for limit in variable.domain)]
    left = [fixed(c).copy() for c in limits if not _is_decided(c, masks)]
    return cp.Problem(fixed(problem.objective), left)

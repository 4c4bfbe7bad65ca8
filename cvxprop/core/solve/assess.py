"""A statement's objective at a point."""

import math
from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.solve.generic import solve_statement
from cvxprop.core.statement import Statement
from cvxprop.support.errors import InfeasibleError, InputError

_HAIR = 1e-12  # of the largest entry: what rounding may put outside a domain


def objective_value(
    statement: Statement, x: np.ndarray, auxiliaries: Mapping[str, Any], scale: float
) -> float:
    """At `x`, with the other variables at their best. It is infinite outside an atom's domain."""
    values = _completed(statement, x, auxiliaries, scale)
    if values is None:
        return statement.sense * math.inf
    # A variable's own attributes are constraints, and have no say here.
    plain = {variable: cp.Variable(variable.shape) for variable in values}
    objective = statement.problem.objective.expr.tree_copy({id(v): plain[v] for v in values})
    domain = objective.domain
    for settle in (np.asarray, _rounded):  # a solver's answer may be a hair outside
        _assign({plain[variable]: settle(value) for variable, value in values.items()})
        with np.errstate(all="ignore"):
            value = float(objective.value)
            slack = _HAIR * max(np.abs(settled.value).max() for settled in plain.values())
            if math.isfinite(value) and all(_violation(c).max() <= slack for c in domain):
                return value
    return statement.sense * math.inf


def _rounded(value: np.ndarray) -> np.ndarray:
    """To seven digits of the largest entry, which puts those near 0 or 1 exactly there."""
    unit = 10.0 ** np.round(np.log10(np.abs(value).max() or 1.0))
    return np.round(value / unit, 7) * unit


def auxiliary_values(
    statement: Statement, auxiliaries: Mapping[str, Any]
) -> dict[cp.Variable, np.ndarray]:
    """What `Problem.auxiliaries` gave, by variable."""
    variables = statement.problem.variables()
    if unknown := auxiliaries.keys() - {variable.name() for variable in variables}:
        raise InputError(f"auxiliaries() names {min(unknown)!r}, which is not a variable.")
    named = [variable for variable in variables if variable.name() in auxiliaries]
    return {v: np.reshape(auxiliaries[v.name()], v.shape) for v in named}


def _completed(
    statement: Statement, x: np.ndarray, auxiliaries: Mapping[str, Any], scale: float
) -> dict[Any, np.ndarray] | None:
    """A value for every variable, if any is feasible."""
    values = auxiliary_values(statement, auxiliaries) | {statement.x: x}
    if len(values) == len(statement.problem.variables()):
        return values
    try:
        return values | _best_remaining(statement, values, scale)
    except InfeasibleError:
        return None


def _best_remaining(
    statement: Statement, values: dict[Any, np.ndarray], scale: float
) -> dict[Any, np.ndarray]:
    problem = statement.problem
    constants = {id(variable): cp.Constant(value) for variable, value in values.items()}
    unsettled = [c for c in problem.constraints if any(v not in values for v in c.variables())]
    rest = cp.Problem(
        problem.objective.tree_copy(constants),
        [c.tree_copy(constants) for c in unsettled],
    )
    solve_statement(Statement(rest, rest.variables()[0], {}), "generic", scale, {})
    return {variable: variable.value for variable in rest.variables()}


def _assign(values: Mapping[Any, np.ndarray]) -> None:
    for variable, value in values.items():
        variable.save_value(value)  # `.value =` refuses a point that breaks an attribute


def _violation(constraint: cp.Constraint) -> np.ndarray:
    return np.nan_to_num(np.asarray(constraint.violation(), dtype=float), nan=np.inf, posinf=np.inf)

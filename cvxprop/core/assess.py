"""Judge a point by a statement: its objective there, and how far it breaks the constraints."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.core.generic import solve_statement
from cvxprop.core.statement import Statement
from cvxprop.support.errors import InfeasibleError, InputError

_HAIR = 1e-12  # of the largest entry: what rounding may put outside a domain


@dataclass(frozen=True)
class Assessment:
    """The objective, and the worst violation both as it is and relative to its constraint."""

    objective: float
    violation: float
    relative_violation: float


def assess(
    statement: Statement,
    x: np.ndarray,
    auxiliaries: Mapping[str, Any],
    scale: float,
    magnitude: float = 0.0,
) -> Assessment:
    """Evaluate at `x`, minimising over the other variables unless `auxiliaries` has their values.

    `magnitude` is the size of a typical entry of `x`, against which violations are measured.
    """
    problem, variables = statement.problem, statement.problem.variables()
    values, direct = _completed(statement, x, auxiliaries, scale)
    if values is None:
        return Assessment(statement.sense * math.inf, math.inf, math.inf)
    # CVXPY evaluates an atom outside its domain without complaint: inv_pos(-1) is -1.
    parts = (problem.objective.expr, *_sides(direct), *variables)
    direct += [c for part in parts for c in part.domain]

    with np.errstate(all="ignore"):
        sizes = _sizes(direct, values, magnitude)
        _assign(values)
        violations = [_violation(constraint) for constraint in direct]
        objective = float(problem.objective.value)
        for variable, value in values.items():
            violations.append(_attribute_violation(variable, value))
            sizes.append(
                np.array(1.0 if _is_discrete(variable) else max(magnitude, np.abs(value).max()))
            )
        relative = [
            np.where(v > 0, v / (size if size.shape == v.shape else size.max(initial=0.0)), 0.0)
            for v, size in zip(violations, sizes, strict=True)
        ]
    return Assessment(objective, _largest(violations), _largest(relative))


def objective_value(
    statement: Statement, x: np.ndarray, auxiliaries: Mapping[str, Any], scale: float
) -> float:
    """The objective alone, which is infinite outside the domain of any of its atoms."""
    values, _ = _completed(statement, x, auxiliaries, scale)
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


def _completed(
    statement: Statement, x: np.ndarray, auxiliaries: Mapping[str, Any], scale: float
) -> tuple[dict[Any, np.ndarray] | None, list[cp.Constraint]]:
    """A value for every variable, if any is feasible, and the constraints on the given ones."""
    problem, variables = statement.problem, statement.problem.variables()
    if unknown := auxiliaries.keys() - {variable.name() for variable in variables}:
        raise InputError(f"auxiliaries() names {min(unknown)!r}, which is not a variable.")
    values = {v: auxiliaries[v.name()] for v in variables if v.name() in auxiliaries}
    values = {v: np.reshape(value, v.shape) for v, value in (values | {statement.x: x}).items()}
    direct = [c for c in problem.constraints if all(v in values for v in c.variables())]
    if len(values) < len(variables):
        try:
            values |= _best_remaining(statement, values, direct, scale)
        except InfeasibleError:
            return None, direct
    return values, direct


def _largest(arrays: list[np.ndarray]) -> float:
    return max(float(array.max(initial=0.0)) for array in arrays)


def _is_discrete(variable: cp.Variable) -> bool:
    return bool(variable.attributes["integer"] or variable.attributes["boolean"])


def _attribute_violation(variable: cp.Variable, value: np.ndarray) -> np.ndarray:
    """How far a value is from being integer, symmetric and so on, which `domain` leaves out."""
    worst = 0.0
    for name in ("integer", "boolean", "symmetric", "diag", "PSD", "NSD"):
        if setting := variable.attributes[name]:
            # CVXPY projects only for a variable that has one attribute.
            nearest = cp.Variable(variable.shape, **{name: setting}).project(value.copy())
            worst = max(worst, np.abs(nearest - value).max())
    return np.array(worst)


def _best_remaining(
    statement: Statement, values: dict[Any, np.ndarray], direct: list[cp.Constraint], scale: float
) -> dict[Any, np.ndarray]:
    problem = statement.problem
    constants = {id(variable): cp.Constant(value) for variable, value in values.items()}
    settled = set(map(id, direct))
    rest = cp.Problem(
        problem.objective.tree_copy(constants),
        [c.tree_copy(constants) for c in problem.constraints if id(c) not in settled],
    )
    solve_statement(Statement(rest, rest.variables()[0], {}), "generic", scale, {})
    return {variable: variable.value for variable in rest.variables()}


def _sides(constraints: list[cp.Constraint]) -> list[cp.Expression]:
    return [side for constraint in constraints for side in constraint.args]


def _assign(values: Mapping[Any, np.ndarray]) -> None:
    for variable, value in values.items():
        variable.save_value(value)  # `.value =` refuses a point that breaks an attribute


def _violation(constraint: cp.Constraint) -> np.ndarray:
    return np.nan_to_num(np.asarray(constraint.violation(), dtype=float), nan=np.inf, posinf=np.inf)


def _sizes(
    constraints: list[cp.Constraint], values: Mapping[Any, np.ndarray], magnitude: float
) -> list[np.ndarray]:
    """How large each entry of each constraint is at a typical point, so units do not matter.

    The point itself will not do: both sides of `sum(x) == 0` vanish there.
    """
    generator = np.random.default_rng(0)
    _assign(
        {
            variable: generator.uniform(0.5, 1, value.shape) * max(magnitude, np.abs(value).max())
            for variable, value in values.items()
        }
    )

    def size(side: cp.Expression) -> np.ndarray:
        try:
            value = side.value
        except ValueError:  # an atom that wants a symmetric matrix
            value = magnitude
        return np.nan_to_num(np.abs(value.toarray() if sp.issparse(value) else value), posinf=0.0)

    def size_of(constraint: cp.Constraint) -> np.ndarray:
        sides = [size(side) for side in constraint.args]
        if isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
            return np.asarray(np.maximum(*sides))
        return np.array(max(np.max(side, initial=0.0) for side in sides))

    return [size_of(constraint) for constraint in constraints]

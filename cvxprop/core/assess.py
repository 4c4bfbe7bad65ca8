"""Judge a point by a statement: its objective there, and how far it breaks the constraints."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.errors import InputError
from cvxprop.core.generic import InfeasibleError, solve_statement
from cvxprop.core.statement import Statement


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
    problem = statement.problem
    variables = problem.variables()
    if unknown := auxiliaries.keys() - {variable.name() for variable in variables}:
        raise InputError(f"auxiliaries() names {min(unknown)!r}, which is not a variable.")
    values = {v: auxiliaries[v.name()] for v in variables if v.name() in auxiliaries}
    values = {v: np.reshape(value, v.shape) for v, value in (values | {statement.x: x}).items()}

    direct = [c for c in problem.constraints if all(v in values for v in c.variables())]
    if len(values) < len(variables):
        try:
            values |= _best_remaining(statement, values, direct, scale)
        except InfeasibleError:
            return Assessment(statement.sense * math.inf, math.inf, math.inf)
    # CVXPY evaluates an atom outside its domain without complaint: inv_pos(-1) is -1.
    direct += [c for part in (problem.objective.expr, *_sides(direct)) for c in part.domain]

    with np.errstate(all="ignore"):
        sizes = _sizes(direct, values, magnitude)
        _assign(values)
        violations = [_violation(constraint) for constraint in direct]
        objective = float(problem.objective.value)
    for variable, value in values.items():  # attributes that `domain` leaves out, such as integer
        if variable.num_attributes == 1:
            violations.append(float(np.abs(variable.project(value) - value).max()))
            sizes.append(max(magnitude, float(np.abs(value).max())))
    relative = [
        v / size if size else math.inf for v, size in zip(violations, sizes, strict=True) if v
    ]
    return Assessment(objective, max(violations, default=0.0), max(relative, default=0.0))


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


def _violation(constraint: cp.Constraint) -> float:
    worst = float(np.max(constraint.violation(), initial=0.0))
    return math.inf if math.isnan(worst) else worst


def _sizes(
    constraints: list[cp.Constraint], values: Mapping[Any, np.ndarray], magnitude: float
) -> list[float]:
    """How large each constraint's sides are at a typical point, so that units do not matter.

    The point itself will not do: both sides of `sum(x) == 0` vanish there.
    """
    generator = np.random.default_rng(0)
    _assign(
        {
            variable: generator.uniform(0.5, 1, value.shape) * max(magnitude, np.abs(value).max())
            for variable, value in values.items()
        }
    )

    def size(side: cp.Expression) -> float:
        try:
            return float(np.nan_to_num(np.max(abs(side.value)), posinf=0.0))
        except ValueError:  # an empty side, or an atom that wants a symmetric matrix
            return magnitude

    return [max(map(size, constraint.args)) for constraint in constraints]

"""How far each entry of a point is from stationary.

It is the proximal step from the point, divided by the step size. As that shrinks, this becomes the
smallest subgradient that the constraints leave unbalanced: for a smooth objective, the gradient.
"""

from collections import deque
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler import Compiled
from cvxprop.numerics.forms import first_point, minimize
from cvxprop.support.errors import InputError, SolveError
from cvxprop.verification.reference.optima import Program
from cvxprop.verification.statement.explicit import Explicit

# Step sizes, in units of the inverse curvature. A kink or a rough solver needs a longer one.
_QUADRATIC, _POLYHEDRAL, _CURVED, _STRUCTURED = 1e-8, 1e-4, 1e-3, 1e-2
_MOST_STEPS = 100


class Residual:
    """Worked out when it is first asked for, or pickled."""

    def __init__(self, compute: Callable[[], np.ndarray | None]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> np.ndarray | None:
        """An array of the shape of `x`, or None where there is no such thing."""
        return self._compute()

    def __getstate__(self) -> dict[str, Any]:
        return {"value": self.value}


def residual_at(
    explicit: Explicit, given: np.ndarray, optimum: np.ndarray, *, structured: bool
) -> Residual:
    """For a point that has NaN for the variables that are minimised over."""
    return Residual(partial(_residual, explicit, given, optimum, structured))


def _residual(
    explicit: Explicit, given: np.ndarray, optimum: np.ndarray, structured: bool
) -> np.ndarray | None:
    constraints = [condition.constraint for condition in explicit.stated]
    stated = cp.Problem(cp.Minimize(explicit.objective), constraints)
    if explicit.discrete.any() or not stated.is_dcp():
        return None
    held = ~np.isnan(given)
    near = np.where(held, given, optimum)
    with np.errstate(all="ignore"):
        step = _share(stated, structured) / _curvature(explicit, optimum, near, held)
        distance = sum(
            cp.sum_squares(variable - near[places].reshape(variable.shape))
            for variable, places in zip(explicit.variables, explicit.places, strict=True)
            if held[places].all()
        )
        try:
            if structured:
                moved = _structured_step(explicit, stated, distance / (2 * step), near)
            else:
                optima = Program(explicit, near, penalty=distance / (2 * step)).optima()
                moved = deque(optima, maxlen=1)[0].point
        except (SolveError, InputError):
            return None
    return explicit.x(np.where(held, near - moved, 0.0) / step)


def _share(stated: cp.Problem, structured: bool) -> float:
    equalities = all(isinstance(c, cp.constraints.Equality) for c in stated.constraints)
    if structured:
        return _STRUCTURED
    if not stated.is_qp():
        return _CURVED
    smooth = stated.objective.expr.is_quadratic() and type(cp.huber(0)) not in stated.atoms()
    return _QUADRATIC if smooth and equalities else _POLYHEDRAL


def _curvature(
    explicit: Explicit, optimum: np.ndarray, point: np.ndarray, held: np.ndarray
) -> float:
    """How much the summands change over a move of the entries' own spread, by its square."""
    size = max(optimum[held].std(), (point - optimum)[held].std(), 1e-3 * np.abs(point).max())
    move = (size or 1.0) * held * np.random.default_rng(0).uniform(-1, 1, len(point))
    changes = explicit.values(optimum + move) - explicit.values(optimum)
    return float(np.sum(np.abs(changes), where=np.isfinite(changes)) / (move @ move)) or 1.0


def _structured_step(
    explicit: Explicit, stated: cp.Problem, penalty: Any, near: np.ndarray
) -> np.ndarray:
    compiled = Compiled(cp.Problem(cp.Minimize(explicit.objective + penalty), stated.constraints))
    pairs = list(zip(explicit.variables, explicit.places, strict=True))
    start = {variable: near[places].reshape(variable.shape) for variable, places in pairs}
    X = compiled.layout.pack(start, first_point(compiled.form))
    values = compiled.layout.unpack(minimize(compiled.form, 1e-12, _MOST_STEPS, X).x)
    return np.concatenate([np.ravel(values[variable]) for variable, _ in pairs])

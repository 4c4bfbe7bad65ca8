"""How far a point is outside a cone. CVXPY solves a problem for some, which is good to 1e-8."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
from scipy.special import xlogy

from cvxprop.support.checks import dense
from cvxprop.support.errors import SolveError

_DEPTH = 0.4  # each ray is at least this far inside its cone, so no distance is overstated
_DECADES, _HALVINGS = 100.0, 30


def distances(cone: cp.Constraint) -> np.ndarray:
    """At the variables' present values: one for each semidefinite matrix, or one for the whole."""
    args = [dense(arg.value) for arg in cone.args]
    if isinstance(cone, cp.PSD):
        matrices = np.nan_to_num(args[0]).reshape(-1, *args[0].shape[-2:])
        return (-np.linalg.eigvalsh(matrices + matrices.conj().swapaxes(1, 2))[:, 0] / 2).clip(0)
    if (holds := _test(cone, args)) is not None:
        return np.array([_DEPTH * _least_shift(holds)])
    try:
        return np.max(cone.violation()).reshape(1)
    except NotImplementedError:
        raise SolveError(f"CVXPY cannot evaluate a {type(cone).__name__} constraint.") from None


def _test(cone: cp.Constraint, args: list[np.ndarray]) -> Callable[[float], np.ndarray] | None:
    """Whether the point is inside after a shift along a ray in the cone's interior."""
    if isinstance(cone, cp.ExpCone):
        x, y, z = args
        return lambda s: (
            (np.minimum(y, z) + s >= 0) & (x - s <= xlogy(y + s, z + s) - xlogy(y + s, y + s))
        )
    if isinstance(cone, cp.PowCone3D):
        (x, y, z), a = (arg.ravel() for arg in args), np.ravel(cone.alpha.value)
        return lambda s: (np.minimum(x, y) + s >= 0) & ((x + s) ** a * (y + s) ** (1 - a) >= abs(z))
    if isinstance(cone, cp.PowConeND):
        (W, z), a, axis = args, cone.alpha.value, cone.axis * (args[0].ndim > 1)
        return lambda s: np.prod((W + s) ** a, axis=axis) >= abs(z)
    if type(cone).__name__ == "RSOC":  # not in every version
        t, u, X = args
        squares = np.sum(np.atleast_1d(X) ** 2, axis=cone.axis * (X.ndim > 1))  # type: ignore[attr-defined]
        return lambda s: (np.minimum(t, u) + s >= 0) & (squares <= 2 * (t + s) * (u + s))
    return None


def _least_shift(holds: Callable[[float], np.ndarray]) -> float:
    if holds(0.0).all():
        return 0.0
    low, high = -_DECADES, _DECADES
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(10.0**middle).all() else (middle, high)
    return float(10.0**high)

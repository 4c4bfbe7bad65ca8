"""How far a point is outside a cone. CVXPY solves a problem for some, which is good to 1e-8."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
from scipy.special import xlogy

from cvxprop.support.checks import dense
from cvxprop.support.errors import SolveError

_DECADES, _HALVINGS = 100.0, 30

# Whether moving each entry by at most these sizes, times a number for each cone, can reach it.
_Test = Callable[[list[np.ndarray], np.ndarray], np.ndarray]


def distances(cone: cp.Constraint) -> np.ndarray:
    """At the variables' present values: one for each cone, or one for the whole."""
    args = [dense(arg.value) for arg in cone.args]
    if isinstance(cone, cp.PSD):
        return _negative_parts(_matrices(args[0]))
    if (reaches := _test(cone, args)) is not None:
        return _least_multiples(reaches, [np.ones(arg.shape) for arg in args])
    try:
        return np.max(cone.violation()).reshape(1)
    except NotImplementedError:
        raise SolveError(f"CVXPY cannot evaluate a {type(cone).__name__} constraint.") from None


def worths(cone: cp.Constraint, levels: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The `distances` that such changes can mend. A large entry's lend nothing to a small one's.

    The `levels` and their `changes` hold the entries of all the cone's arguments in a row.
    """
    ends = np.cumsum([arg.size for arg in cone.args])[:-1]
    args, moves = (
        [part.reshape(arg.shape) for part, arg in zip(np.split(row, ends), cone.args, strict=True)]
        for row in (levels, changes)
    )
    most = np.linalg.norm(changes).reshape(1)
    if isinstance(cone, cp.PSD):
        matrices, blurs = _matrices(args[0]), _matrices(moves[0])
        sizes = np.abs(np.einsum("kii->ki", matrices)) + np.einsum("kii->ki", blurs)
        sizes = np.sqrt(np.where(sizes > 0, sizes, 1.0))
        units, most = sizes[:, :, None] * sizes[:, None], np.linalg.norm(blurs, axis=(1, 2))
        missed = _negative_parts(matrices)
        needed = _negative_parts(matrices / units) / np.linalg.norm(blurs / units, axis=(1, 2))
    elif (reaches := _test(cone, args)) is not None:
        missed = _least_multiples(reaches, [np.ones(arg.shape) for arg in args])
        needed = _least_multiples(reaches, moves)
    else:
        return most
    return np.where(missed > 0, np.fmin(missed / needed, most), most)


def _matrices(entries: np.ndarray) -> np.ndarray:
    matrices = np.nan_to_num(entries).reshape(-1, *entries.shape[-2:])
    return (matrices + matrices.conj().swapaxes(1, 2)) / 2


def _negative_parts(matrices: np.ndarray) -> np.ndarray:
    return (-np.linalg.eigvalsh(np.nan_to_num(matrices))[:, 0]).clip(0)


def _test(cone: cp.Constraint, args: list[np.ndarray]) -> _Test | None:
    kind, axis = type(cone).__name__, getattr(cone, "axis", 0)

    def columns(array: np.ndarray) -> np.ndarray:
        return (array.T if axis else array) if array.ndim > 1 else array.reshape(-1, 1)

    def exponential(moves: list[np.ndarray], times: np.ndarray) -> np.ndarray:
        (x, y, z), (dx, dy, dz) = map(np.ravel, args), (times * move.ravel() for move in moves)
        x, z = x - dx, z + dz
        y = x.clip(0).clip(y - dy, y + dy)  # y exp(x / y) is least at y = x
        return (np.minimum(y, z) >= 0) & (x <= xlogy(y, z) - xlogy(y, y))

    def power(moves: list[np.ndarray], times: np.ndarray) -> np.ndarray:
        alpha = np.asarray(cone.alpha.value)  # type: ignore[attr-defined]
        if kind == "PowCone3D":
            bases, slacks = (np.array([a.ravel(), b.ravel()]) for a, b, _ in (args, moves))
            alpha = np.array([alpha.ravel(), 1 - alpha.ravel()])
        else:
            bases, slacks, alpha = map(columns, (args[0], moves[0], alpha))
        bases, z = bases + times * slacks, np.abs(args[-1]).ravel() - times * moves[-1].ravel()
        return (bases.min(axis=0) >= 0) & (np.prod(bases**alpha, axis=0) >= z)

    def rotated(moves: list[np.ndarray], times: np.ndarray) -> np.ndarray:
        t, u = (
            arg.ravel() + times * move.ravel()
            for arg, move in zip(args[:2], moves[:2], strict=True)
        )
        X = (np.abs(columns(args[2])) - times * columns(moves[2])).clip(0)
        return (np.minimum(t, u) >= 0) & (np.sum(X**2, axis=0) <= 2 * t * u)

    return {"ExpCone": exponential, "PowCone3D": power, "PowConeND": power, "RSOC": rotated}.get(
        kind
    )


def _least_multiples(reaches: _Test, moves: list[np.ndarray]) -> np.ndarray:
    is_inside = reaches(moves, np.zeros(1))
    low, high = np.full((2, len(is_inside)), [[-_DECADES], [_DECADES]])
    for _ in range(0 if is_inside.all() else _HALVINGS):
        is_enough = reaches(moves, 10.0 ** (middle := (low + high) / 2))
        low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
    return np.select([is_inside, high < _DECADES], [0.0, 10.0**high], np.inf)

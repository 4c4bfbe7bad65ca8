"""The gradient of one CVXPY atom in one of its arguments, where there is no rule of our own.

CVXPY's own gradients take Parameters for constants, and some are wrong for broadcast or 3-D
arguments. So each is tested against the atom's values, and differences replace one that fails.
"""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise

from cvxprop.compiler.refusal import show
from cvxprop.compiler.rules.scalar_function import own_domain
from cvxprop.support.checks import dense
from cvxprop.support.errors import InputError
from cvxprop.support.probes import probe_generator

_TEST_STEP, _STEP = 1e-7, 1e-5  # of the argument's size
_AGREEMENT = 1e-3
_MOST_DIFFERENCES = 5000


def through_atom(node: Any, place: int, weights: np.ndarray) -> np.ndarray:
    """The gradient of `sum(weights * node)` in the argument at this place."""
    values = [np.array(dense(arg.value), float) for arg in node.args]
    if own_domain(node):  # a logarithm's slope is infinite at 0, but its change is not
        values = [np.where(value == 0, 1e-100, value) for value in values]

    def total(value: np.ndarray) -> float:
        moved = node.numeric([*values[:place], value, *values[place + 1 :]])
        return float(np.sum(weights * np.reshape(dense(moved), node.shape)))

    if isinstance(node, Elementwise):
        whole = [np.broadcast_to(value, node.shape) for value in values]
        if (found := _by_cvxpy(node, place, whole, weights)) is not None:
            return summed_to(found, values[place].shape)
    else:
        found = _by_cvxpy(node, place, values, weights)
        if not _fits(found, total, values[place]) and values[place].size <= _MOST_DIFFERENCES:
            found = _by_differences(total, values[place])
        if found is not None and _fits(found, total, values[place]):
            return found
    raise InputError(f"`{show(node)}` has no derivative in its Parameter at this point.")


def summed_to(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The adjoint of broadcasting from this shape."""
    padded = (1,) * (array.ndim - len(shape)) + shape
    axes = tuple(axis for axis, length in enumerate(padded) if length < array.shape[axis])
    return (array.sum(axes) if axes else array).reshape(shape)


def _by_cvxpy(node: Any, place: int, values: list[np.ndarray], weights: Any) -> np.ndarray | None:
    args: list[Any] = list(map(cp.Constant, values))
    args[place] = cp.Variable(values[place].shape)
    try:
        jacobian = node.copy(args)._grad(values)[place]  # noqa: SLF001  `grad` recurses
        is_number = np.isscalar(jacobian)
        pulled = jacobian * weights.item() if is_number else jacobian @ weights.ravel("F")
        return np.reshape(pulled, values[place].shape, order="F")
    except (NotImplementedError, IndexError, TypeError, ValueError):
        return None


def _by_differences(total: Callable[[np.ndarray], float], at: np.ndarray) -> np.ndarray:
    step, found = _STEP * (np.abs(at).max() or 1.0), np.zeros(at.shape)
    for index in np.ndindex(at.shape):
        move = np.zeros(at.shape)
        move[index] = step
        found[index] = (total(at + move) - total(at - move)) / (2 * step)
    return found


def _fits(found: np.ndarray | None, total: Callable[[np.ndarray], float], at: np.ndarray) -> bool:
    """Whether it predicts a small random move to either side, as it cannot at a kink."""
    if found is None:
        return False
    move = _TEST_STEP * (np.abs(at).max() or 1.0) * probe_generator().normal(size=at.shape)
    middle, expected = total(at), np.sum(found * move)
    allowed = _AGREEMENT * np.linalg.norm(found * move) + 1e-13 * abs(middle)
    return all(
        abs(total(at + side * move) - middle - side * expected) <= allowed for side in (-1, 1)
    )

"""Rules that pass the weights down through affine atoms, without forming a matrix."""

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.operand import as_matrix
from cvxprop.compiler.affine.reader import (
    LinearReader,
    constant,
    constant_matrix,
    is_constant,
    is_linear,
    reduced_axes,
    scaling,
    sources,
)
from cvxprop.compiler.rules.parts import Linear, Parts, Weighted


def repeated(arg: cp.Expression, shape: tuple[int, ...]) -> cp.Expression:
    """The expression, broadcast. Adding zeros will not do, since CVXPY 1.6 drops them."""
    return arg if arg.shape == shape else cp.multiply(np.ones(shape), arg)


def broadcast(arg: cp.Expression, weights: np.ndarray, node: cp.Expression) -> Weighted:
    """An argument that `node` may repeat, with the weights of all its copies."""
    if arg.shape != node.shape:
        padded = (1,) * (node.ndim - arg.ndim) + arg.shape
        axes = tuple(axis for axis, length in enumerate(padded) if length == 1)
        weights = np.broadcast_to(weights, node.shape).sum(axes).reshape(arg.shape)
    return Weighted(arg, weights)


def added(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts:
    """`a + b`."""
    return [broadcast(arg, weights, node) for arg in node.args]


def scaled(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """A constant times an expression, entry by entry."""
    found = scaling(node)
    return found and [broadcast(found[1], weights * found[0], node)]


def summed(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts:
    """`cp.sum`."""
    kept = weights.ndim == node.args[0].ndim
    return [
        Weighted(node.args[0], weights if kept else np.expand_dims(weights, reduced_axes(node)))
    ]


def product(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """A matrix product with a constant."""
    if not any(map(is_constant, node.args)) or max(arg.ndim for arg in node.args) > 2:
        return None
    on_left = is_constant(node.args[0])
    fixed, varying = node.args if on_left else node.args[::-1]
    grid = as_matrix(weights, node.shape)
    grid = grid if on_left or node.ndim < 2 else grid.T
    if fixed.ndim < 2:
        pulled = np.broadcast_to(constant(fixed), fixed.shape).reshape(-1, 1) * grid.reshape(1, -1)
    else:
        matrix = constant_matrix(fixed, transposed=not on_left)
        pulled = matrix.T @ np.broadcast_to(grid, (matrix.shape[0], grid.shape[1]))
    return [
        Weighted(varying, pulled[:, 0] if varying.ndim < 2 else pulled if on_left else pulled.T)
    ]


def affine(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """Any other affine expression."""
    if not is_linear(node):
        return None
    operand = linear(node)
    return [Linear(operand.affine, operand.to_grid(weights))]


def rearranged(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts:
    """Indexing, stacking and the like."""
    sizes = [arg.size for arg in node.args]
    every = np.broadcast_to(weights, node.shape).ravel()
    totals = np.bincount(sources(node).ravel() + 1, every, sum(sizes) + 1)[1:]
    pairs = zip(node.args, np.split(totals, np.cumsum(sizes)[:-1]), strict=True)
    return [Weighted(arg, part.reshape(arg.shape)) for arg, part in pairs]


def traced(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts:
    """`cp.trace`."""
    return [Weighted(node.args[0], weights * np.eye(node.args[0].shape[0]))]

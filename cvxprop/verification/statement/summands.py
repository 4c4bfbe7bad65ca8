"""An objective as a sum of many numbers, so that no large one can drown a small one."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression, multiply
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression

from cvxprop.compiler.evaluation import evaluable
from cvxprop.support.checks import dense


class Summands:
    """`sense * objective` is `constant` plus the sum of `values()`."""

    def __init__(self, objective: cp.Expression, sense: int) -> None:
        self.constant = 0.0
        self._terms: list[tuple[Any, np.ndarray]] = []
        for term, weights in _expanded(objective, np.full(objective.shape, float(sense))):
            if term.is_constant():
                self.constant += float(np.sum(weights * dense(evaluable(term).value)))
            else:
                self._terms.append((evaluable(term), weights))

    @cached_property
    def are_nonnegative(self) -> bool:
        """Whether the DCP rules show that none is ever negative."""
        return all(
            (term.is_nonneg() and weights.min() >= 0) or (term.is_nonpos() and weights.max() <= 0)
            for term, weights in self._terms
        )

    def values(self) -> np.ndarray:
        """All of them, at the variables' present values. A weight of 0 beats an infinite loss."""
        parts = [
            np.where(weights == 0, 0.0, weights * np.real(dense(term.value))).ravel()
            for term, weights in self._terms
        ]
        return np.concatenate([np.zeros(0), *parts])


def _expanded(node: Any, weights: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """Terms with weights of their shape, whose weighted sum is that of `node`."""
    is_whole = node.is_constant() or any(part.is_complex() for part in (node, *node.args))
    parts = None if is_whole else _parts(node, weights)
    if parts is None:
        yield node, weights
        return
    for part, part_weights in parts:
        yield from _expanded(part, _fitted(np.asarray(part_weights), part.shape))


def _parts(node: Any, weights: np.ndarray) -> list[tuple[Any, Any]] | None:
    args = node.args
    if isinstance(node, AddExpression) or type(node).__name__ in ("Promote", "broadcast_to"):
        return [(arg, weights) for arg in args]
    if isinstance(node, NegExpression):
        return [(args[0], -weights)]
    if isinstance(node, Sum | cp.norm1):
        kept = node.axis is None or node.keepdims
        inner = args[0] if isinstance(node, Sum) else cp.abs(args[0])
        return [(inner, weights if kept else np.expand_dims(weights, node.axis))]
    if len(args) != 2 or args[0].is_constant() == args[1].is_constant():
        return None
    first, second = args
    varying, factor = (second, first) if first.is_constant() else (first, second)
    fixed = evaluable(factor).value
    if isinstance(node, multiply):
        return [(varying, weights * dense(fixed))]
    if type(node) is MulExpression and 0 < min(first.ndim, second.ndim) <= node.ndim + 1 <= 3:
        return [(varying, _adjoint(fixed, weights, varying.shape, on_left=varying is second))]
    if varying is not first:
        return None
    if isinstance(node, DivExpression):
        return [(first, weights / dense(fixed))]
    if isinstance(node, cp.quad_over_lin) and node.size == 1:
        return [(cp.square(first), weights.item() / fixed)]
    if isinstance(node, cp.QuadForm):
        return [(cp.multiply(first, second @ first), weights.item())]
    return None


def _adjoint(matrix: Any, weights: np.ndarray, shape: tuple[int, ...], on_left: bool) -> np.ndarray:
    """The weights of the varying factor of a matrix product."""
    if on_left:
        matrix = matrix.reshape(-1, shape[0])
        return np.reshape(matrix.T @ weights.reshape(matrix.shape[0], -1), shape)
    matrix = matrix.reshape(shape[-1], -1)
    return np.reshape(weights.reshape(-1, matrix.shape[1]) @ matrix.T, shape)


def _fitted(weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The weights spread over a larger shape, or summed where a smaller one is repeated."""
    weights = np.broadcast_to(weights, np.broadcast_shapes(weights.shape, shape))
    padded = (1,) * (weights.ndim - len(shape)) + shape
    repeated = tuple(axis for axis, size in enumerate(padded) if size < weights.shape[axis])
    return (weights.sum(axis=repeated) if repeated else weights).reshape(shape)

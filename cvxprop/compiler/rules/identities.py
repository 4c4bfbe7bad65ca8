"""Rules that write an expression in terms of elementwise atoms of one argument."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.reader import LinearReader, constant, exponent, is_constant
from cvxprop.compiler.refusal import atom_name
from cvxprop.compiler.rules.parts import Parts, Weighted

_ONE_TABLE = 1e4  # the widest spread of constants whose ratios one table resolves


def norm1(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts:
    """The sum of the magnitudes."""
    magnitude = (lambda t: t) if node.args[0].is_nonneg() else cp.abs
    return [Weighted(_sum_of(magnitude, node), weights, node)]


def sum_squares(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """`cp.quad_over_lin` with a constant divisor."""
    if not (is_constant(divisor := node.args[1]) and constant(divisor).min() > 0):
        return None
    return [Weighted(_sum_of(cp.square, node), weights / constant(divisor).item(), node)]


def power_of_norm(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """A `p`-norm to the power `p`, or any power of the norm of one number."""
    p, inner = exponent(node), node.args[0]
    if atom_name(inner) == "norm1" and inner.args[0].size == 1:
        return [Weighted(cp.sum(cp.abs(inner.args[0]) ** p), weights, node)]
    if atom_name(inner) == "norm" and p == float(inner.p) > 1:
        powers = _sum_of(cp.square if p == 2 else lambda t: cp.abs(t) ** p, inner)
        return [Weighted(powers, weights, node)]
    return None


def only_entry(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """The largest or the least of one number, as in the matrix norm of one column."""
    inner = node.args[0]
    if inner.size != node.size:
        return None
    return [Weighted(inner, np.broadcast_to(weights, node.shape).reshape(inner.shape))]


def least_entry(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts:
    """`cp.min`, by the largest of the negatives."""
    return [Weighted(cp.max(-node.args[0], node.axis, node.keepdims), -weights, node)]


def divergence_of_ratios(
    node: cp.Expression, weights: np.ndarray, linear: LinearReader
) -> Parts | None:
    """`cp.kl_div` with one constant side, as one loss: its parts would cancel near that side."""
    first, second = node.args
    known, unknown = (first, second) if is_constant(first) else (second, first)
    if not is_constant(known) or (values := constant(known)).min() < 0:
        return None
    least = values.min(where=(values > 0) | (known is second), initial=np.inf)
    if not 0 < values.max() <= _ONE_TABLE * least:
        return None
    ratios = cp.multiply(1 / np.where(values > 0, values, least), unknown)
    loss, level = (
        (ratios - cp.log(ratios), -1) if known is first else (-cp.entr(ratios) - ratios, 1)
    )
    parts = [
        Weighted(part, weights * values, node)
        for part in (loss, cp.Constant(np.full(node.shape, level)))
    ]
    return parts if values.all() else [*parts, Weighted(ratios, least * weights * (values == 0))]


def divergence(node: cp.Expression, weights: np.ndarray, linear: LinearReader) -> Parts | None:
    """`cp.kl_div` or `cp.rel_entr` with one constant side."""
    first, second = node.args
    if not (
        (is_constant(first) and constant(first).min() >= 0)
        or (is_constant(second) and constant(second).min() > 0)
    ):
        return None
    difference = second - first if atom_name(node) == "kl_div" else np.zeros(node.shape)
    whole = difference - cp.entr(first) - cp.multiply(first, cp.log(second))
    return [Weighted(whole, weights, node)]


def _sum_of(
    function: Callable[[cp.Expression], cp.Expression], node: cp.Expression
) -> cp.Expression:
    """The sum of a function of the entries, along the same axis as `node`."""
    inner, axis = node.args[0], getattr(node, "axis", None)
    while axis is None and atom_name(inner) in ("reshape", "transpose"):
        inner = inner.args[0]
    return cp.sum(function(inner), axis=axis, keepdims=getattr(node, "keepdims", False))

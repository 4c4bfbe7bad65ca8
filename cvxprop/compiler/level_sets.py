"""Write a convex constraint as linear ones or a norm ball, with a way back for its dual."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler.affine.reader import (
    addends,
    constant,
    is_constant,
    is_linear,
    reduced_axes,
)
from cvxprop.compiler.epigraphs import of_rows
from cvxprop.compiler.objective import is_tall, losses_under
from cvxprop.compiler.refusal import UnreadableError, atom_name
from cvxprop.compiler.rules.rankings import spectral_ball
from cvxprop.compiler.rules.rows import as_rows, is_euclidean, is_whole, loss_of, unshaped
from cvxprop.compiler.rules.scalar_function import varying_leaves
from cvxprop.numerics.forms.atoms.convex_set import ConvexSet
from cvxprop.numerics.forms.atoms.epigraph import Epigraph
from cvxprop.numerics.forms.atoms.euclidean_norm import EuclideanBall
from cvxprop.numerics.forms.atoms.interval import NONPOSITIVE, Interval
from cvxprop.numerics.forms.atoms.max_norm import L1Ball
from cvxprop.numerics.forms.atoms.power_norm import PowerBall
from cvxprop.numerics.forms.model.affine import compact

_UNIT = Interval(-1.0, 1.0)
_FIXED_SLOPE = 0.03  # a constant limit cannot move, so a projection should hardly move it
_SPECTRAL = ("normNuc", "sigma_max")
_PROBES = 2.0 ** np.arange(-200, 200, 0.25)


@dataclass(frozen=True)
class Piece:
    """`expr <= 0`; or its rows in a set, or all of it if it `is_whole`.

    `back` makes its dual a share of the original's.
    """

    expr: cp.Expression
    set: ConvexSet = NONPOSITIVE
    back: Callable[[np.ndarray], np.ndarray] = np.asarray
    is_whole: bool = False


def pieces_of(expr: cp.Expression, lifts_sums: bool = False) -> list[Piece]:
    """Those that together say `expr <= 0`."""
    if is_linear(expr):
        return [Piece(expr)]
    parts = list(addends(expr, np.ones(())))
    curved = [(factor, node) for factor, node in parts if not is_linear(node)]
    rest = sum((cp.multiply(f, node) for f, node in parts if is_linear(node)), cp.Constant(0.0))
    factor, node = curved[0]
    if len(curved) == 1 and node.shape == expr.shape and np.all(factor):
        if is_constant(rest) and factor.min() > 0:
            limit = np.broadcast_to(-constant(rest, finite=False) / factor, node.shape)
            if found := _of_norm(node, compact(limit)):
                return [_over(piece, factor) for piece in found]
        if found := _of_maximum(node, factor, rest, partial(pieces_of, lifts_sums=lifts_sums)):
            return found
    if found := _of_loss(expr, parts):
        return found
    error = UnreadableError(expr, "is not a constraint that has a projection")
    if not (lifts_sums or is_tall(expr)):
        raise error
    if len(curved) > 1 or node.shape != expr.shape or not np.all(factor):
        raise error.unless_lifted([node for _, node in curved if lifts_sums or is_tall(node)])
    if found := _of_epigraph(node, factor, rest):
        return found
    raise error.unless_lifted(losses_under(node, lifts_sums))


def _then(piece: Piece, back: Callable[[np.ndarray], np.ndarray]) -> Piece:
    return replace(piece, back=lambda dual: back(piece.back(dual)))


def _over(piece: Piece, slope: np.ndarray) -> Piece:
    return _then(piece, lambda dual: dual / slope)


def _of_maximum(
    node: cp.Expression,
    factor: Any,
    rest: cp.Expression,
    read: Callable[[cp.Expression], list[Piece]],
) -> list[Piece]:
    """Each of the things that it is the largest of is within the limit."""
    name, inner = atom_name(node), node.args[0]
    if name in ("abs", "maximum", "minimum"):
        sides = [inner, -inner] if name == "abs" else node.args
        if name == "abs" and not is_linear(inner):
            sides = [inner if inner.is_nonneg() else -inner]
        level = rest + np.zeros(node.shape)
        return [piece for side in sides for piece in read(cp.multiply(factor, side) + level)]
    if name not in ("max", "min", "norm_inf"):
        return []
    axes = reduced_axes(node)
    kept = tuple(1 if axis in axes else length for axis, length in enumerate(inner.shape))
    level, factors = rest, factor
    if node.shape:
        level = cp.reshape(rest + np.zeros(node.shape), kept, order="C")
        factors = np.broadcast_to(factor, node.shape).reshape(kept)
    each = cp.multiply(factors, cp.abs(inner) if name == "norm_inf" else inner) + level
    return [_then(p, lambda dual: dual.sum(axes).reshape(node.shape)) for p in read(each)]


def _of_norm(node: cp.Expression, limit: np.ndarray) -> list[Piece]:
    """The rows over their limits are in a unit ball."""
    name, inner, slope = atom_name(node), node.args[0], 1.0
    ball: ConvexSet | None = None
    if not (is_linear(inner) and np.isfinite(limit).all() and limit.min() > 0):
        return []
    if name == "abs":
        return [Piece(cp.multiply(1 / limit, inner), _UNIT, lambda dual: np.abs(dual) / limit)]
    if name == "quad_over_lin" and is_constant(node.args[1]):
        radius = np.sqrt(limit * constant(node.args[1]))
        ball, limit, slope = EuclideanBall(), radius, 2 * limit / radius
    elif name == "norm" and node.p > 1:
        ball = EuclideanBall() if node.p == 2 else PowerBall(float(node.p))
    elif name == "norm1":
        ball = L1Ball()
    elif name in _SPECTRAL and inner.ndim == 2:
        ball = spectral_ball(inner.shape, is_sum=name == "normNuc")
    if ball is None:
        return []
    if is_whole(node):
        rows = (inner if name in _SPECTRAL else unshaped(node)) / limit.item()
    else:
        rows = cp.multiply(1 / limit.reshape(-1, 1), as_rows(node))

    def back(dual: np.ndarray) -> np.ndarray:
        return ball.support(dual.reshape(node.size, -1)).reshape(node.shape) / (limit * slope)

    return [Piece(rows, ball, back, is_whole(node))]


def _of_epigraph(node: cp.Expression, factor: np.ndarray, rest: cp.Expression) -> list[Piece]:
    """Each row, with its limit beside it, is in the epigraph of one atom."""
    if (found := of_rows(node if factor.min() > 0 else -node)) is None:
        return []
    atom, rows, weight, level = found
    factors = np.abs(np.broadcast_to(factor, node.shape)).ravel()
    limit = cp.multiply(1 / factors, cp.vec(-rest + np.zeros(node.shape), order="C")) - level
    slope = _FIXED_SLOPE if is_constant(rest) else 1.0
    pairs = cp.hstack([rows, cp.reshape(limit / (weight * slope), (node.size, 1), order="C")])

    def back(dual: np.ndarray) -> np.ndarray:
        return (-dual[:, -1] / (weight * slope * factors)).clip(0).reshape(node.shape)

    ends = zip((-1, 1), atom.domain, strict=True)
    domain = [sign * (rows - end) for sign, end in ends if np.isfinite(end)]
    unpriced = (Piece(side, back=lambda _: np.zeros(node.shape)) for side in domain)
    return [Piece(pairs, Epigraph(atom, slope), back), *unpriced]


def _of_loss(expr: cp.Expression, parts: list[tuple[np.ndarray, cp.Expression]]) -> list[Piece]:
    """An elementwise function of one expression, or of one 2-norm, holds that in an interval."""
    leaf, *others = varying_leaves(expr)
    if others or leaf.shape != expr.shape or not (is_linear(leaf) or is_euclidean(leaf)):
        return []
    if all(node is leaf or is_constant(node) for _, node in parts):  # it would come back here
        return []
    varying = [cp.multiply(f, node) for f, node in parts if not is_constant(node)]
    level = -sum(f * constant(node) for f, node in parts if is_constant(node))
    if (atom := loss_of(sum(varying[1:], varying[0]), leaf, 1.0)) is None:
        return []

    def loss(points: np.ndarray) -> np.ndarray:
        return atom(np.ravel(points)).reshape(np.shape(points))

    found = []
    for sign, end in zip((-1, 1), _interval(loss, np.asarray(level, float)), strict=True):
        if np.isinf(end).all() or (sign < 0 and not is_linear(leaf)):
            continue
        step = 1e-6 * np.maximum(np.abs(end), 1e-100)
        slope = (loss(end) - loss(end - sign * step)) / step  # 0 or less at the end of a domain
        if not (np.isfinite(end).all() and np.all(slope > 0)):
            return []
        found += [_over(piece, slope) for piece in pieces_of(sign * (leaf - end))]
    return found


def _interval(loss: Callable[[np.ndarray], np.ndarray], level: np.ndarray) -> list[np.ndarray]:
    """The ends of the interval where a convex loss is at most the level, or NaN if it never is."""
    probes = np.r_[-_PROBES[::-1], 0.0, _PROBES]
    with np.errstate(all="ignore"):
        values = loss(probes)
        least, ends = int(np.argmin(values)), []
        for side in (slice(least, None, -1), slice(least, None)):
            points, rising = probes[side], np.maximum.accumulate(values[side])
            beyond = np.searchsorted(rising, level, "right")
            inner, outer = points[beyond - 1], points[beyond.clip(max=len(points) - 1)]
            for _ in range(60):
                middle = np.asarray((inner + outer) / 2)
                inside = loss(middle) <= level
                inner, outer = np.where(inside, middle, inner), np.where(inside, outer, middle)
            ends.append(np.select([beyond == 0, beyond == len(points)], [np.nan, np.inf], inner))
    return ends

"""The inner loops of the primal-dual method. `steps` says the same in NumPy.

Each takes a range of rows first, and returns the squared length of its step. Vectors and `lanes`
are explained in `numerics.compiled`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy import ndarray

from cvxprop.numerics.compilation import helper, kernel
from cvxprop.numerics.compiled import (
    interpolate,
    largest,
    load,
    positive,
    prefetch,
    store,
    total,
    zeros,
)

Arrays = tuple[ndarray, ...]
Lanes = tuple[int, ...]

_BATCH = 256
_BLOCK = 32
_MOST_NEWTON_STEPS = 30
_CACHED = 100_000  # numbers
_ONE = np.uint64(1)  # unsigned, which spares Numba its test for negative indices
ROWS_ABREAST = 16


class Ramps(NamedTuple):
    """`level` plus, for each `(slope, low, high)`, the input times that slope, clipped."""

    level: float
    ramps: tuple[tuple[float, float, float], ...]


class Lookup(NamedTuple):
    """Any rising function, about its `centre`; see `compiled.interpolate`."""

    centre: float
    lines: ndarray
    offset: float
    shift: int
    first: int


class Ball(NamedTuple):
    """The projection of a row on a ball of the 2-norm."""

    radius: float


class Diamond(NamedTuple):
    """The projection of a row on a ball of the 1-norm."""

    radius: float


class Softmax(NamedTuple):
    """`LogSumExp.dual_prox`. The look-up inverts `s + step * log(s)`; `live` marks the columns."""

    inverse: Lookup
    step: float
    live: ndarray
    lanes: Lanes
    accuracy: float


def _ramps(prox: Any, points: Any, zero: Any) -> Any:
    values = zero + prox.level
    for slope, low, high in prox.ramps:
        values = values + min(max(slope * points, low), high)
    return values


def _lookup(prox: Any, points: Any, zero: Any) -> Any:
    return interpolate(prox.lines, points - prox.centre, prox.offset, prox.shift, prox.first)


def _ball(prox: Any, points: Any, zero: Any) -> Any:
    return points * (prox.radius / max(np.sqrt(total(points * points)), prox.radius))


def _diamond(prox: Any, points: Any, zero: Any) -> Any:
    """Michelot's method: share the surplus among the entries that are still positive."""
    shift, count = 0.0, np.inf
    while True:
        left = max(abs(points) - shift, zero)
        surplus, remaining = total(left) - prox.radius, total(positive(left))
        if surplus <= 0 or remaining >= count:
            return points - min(max(points, -shift), shift)
        shift, count = shift + surplus / remaining, remaining


def _softmax(prox: Any, points: Any, zero: Any) -> Any:
    """Newton's method, from a shift at which the total is at least 1 and no entry above it."""
    live = load(prox.live, 0, prox.lanes, None)
    count = total(live)
    points = points - (total(points * live) - 1) / count - prox.step * np.log(count)
    points = points - largest(max(points - 1, zero) * live)
    for _ in range(_MOST_NEWTON_STEPS):
        slopes = max(_dual_prox(prox.inverse, points, zero), zero) * live
        mass = total(slopes)
        if mass - 1 <= prox.accuracy:
            break
        points = points - (mass - 1) / total(slopes / (slopes + prox.step))
    return slopes / mass


def _dual_prox(prox: Any, points: Any, zero: Any) -> Any:
    """The proximal map that the type of `prox` stands for."""


@overload(_dual_prox, jit_options={"error_model": "numpy"})
def _choose(prox: Any, points: Any, zero: Any) -> Any:
    maps = {Ramps: _ramps, Lookup: _lookup, Ball: _ball, Diamond: _diamond, Softmax: _softmax}
    return maps[prox.instance_class]


@helper
def _of_row(block: ndarray, row: int, lanes: Lanes) -> Any:
    return load(block, row * (len(block) > 1), lanes, None)


@helper
def _add_to(block: ndarray, row: int, vector: Any, lanes: Lanes) -> None:
    store(block, row, load(block, row, lanes, None) + vector, None)


@helper
def _row_times(matrix: Arrays, x: ndarray, row: int, lanes: Lanes) -> Any:
    """A row of the product. Blocks are added with Kahan's correction, for rows of any length."""
    indptr, indices, values = matrix
    result = lost = zeros(x, lanes)
    for start in range(indptr[row], indptr[row + 1], _BLOCK):
        block = lost
        for entry in range(np.uint64(start), np.uint64(min(start + _BLOCK, indptr[row + 1]))):
            block = block + values[entry] * load(x, indices[entry], lanes, None)
        previous, result = result, result + block
        lost = block - (result - previous)
    return result


@kernel
def move_slopes(
    start: int,
    stop: int,
    forces: ndarray,
    matrix: Arrays,
    by_entry: Arrays | None,
    prox: Any,
    blocks: Arrays,
    numbers: Any,
    pairs: bool | None,
    lanes: Lanes,
    wide: Lanes,
    trial: bool | None,
) -> float:
    """`TermDual.advance`, a batch of rows at a time, in one short loop for each stage.

    `by_entry` holds the factors, offsets and weights that differ between columns, each with a row
    for every row of the matrix or one for all. `pairs` says that every row has two coefficients.
    The proximal map takes `wide` lanes at once, which may span rows; so `start` is a multiple of
    `ROWS_ABREAST`, and the slopes have spare rows up to one. A `trial` starts from the anchor,
    and keeps only the forces if the mix ends below 0. What is None is compiled away.
    """
    indptr, indices, values = matrix
    x, slopes, anchor, weights = blocks
    step, mix = numbers
    old, new, home, measures = mix[0], mix[1], mix[2], mix[3] > 0
    keeps = trial is None or mix[3] >= 0
    batch, length = np.zeros((_BATCH, len(lanes)), x.dtype), zeros(x, lanes)
    wide_batch, zero, far = batch.reshape(-1, len(wide)), zeros(x, wide), x.size > _CACHED
    wide_slopes, wide_anchor = slopes.reshape(-1, len(wide)), anchor.reshape(-1, len(wide))
    for begin in range(start, stop, _BATCH):
        base, count = np.uint64(begin), np.uint64(min(_BATCH, stop - begin))
        for e in range(count):
            row = base + e
            if pairs is None:
                argument = _row_times(matrix, x, row, lanes)
            else:
                i, j = indices[row + row], indices[row + row + _ONE]
                argument = values[row + row] * load(x, i, lanes, None)
                argument = argument + values[row + row + _ONE] * load(x, j, lanes, None)
                if far:
                    prefetch(forces, i)
                    prefetch(forces, j)
            if by_entry is not None:
                argument = _of_row(by_entry[0], row, lanes) * argument + _of_row(
                    by_entry[1], row, lanes
                )
            store(batch, e, argument, None)

        first = begin * len(lanes) // len(wide)
        for e in range((np.int64(count) * len(lanes) + len(wide) - 1) // len(wide)):
            if trial is None:
                current = load(wide_slopes, first + e, wide, None)
            else:
                current = load(wide_anchor, first + e, wide, None)
            moved = _dual_prox(prox, current + step * load(wide_batch, e, wide, None), zero)
            if keeps:
                mixed = old * current + home * load(wide_anchor, first + e, wide, None)
                store(wide_slopes, first + e, mixed + new * moved, None)
            store(wide_batch, e, moved - current if keeps else moved, None)

        for e in range(count if measures else np.uint64(0)):
            change = load(batch, e, lanes, None)
            if by_entry is not None:
                length = (
                    length
                    + weights[base + e] * _of_row(by_entry[2], base + e, lanes) * change * change
                )
            else:
                length = length + weights[base + e] * change * change

        for e in range(count):
            row = base + e
            flow = load(slopes, row, lanes, None) if keeps else load(batch, e, lanes, None)
            flow = weights[row] * flow
            if by_entry is not None:
                flow = flow * _of_row(by_entry[0], row, lanes) * _of_row(by_entry[2], row, lanes)
            if pairs is None:
                for entry in range(indptr[row], indptr[row + _ONE]):
                    _add_to(forces, indices[entry], values[entry] * flow, lanes)
            else:
                i, j = indices[row + row], indices[row + row + _ONE]
                a, b = values[row + row], values[row + row + _ONE]
                _add_to(forces, i, a * flow, lanes)
                _add_to(forces, j, b * flow, lanes)
    return total(length) / step


@kernel
def move_pivots(
    start: int, stop: int, matrix: Arrays, blocks: Arrays, numbers: Any, lanes: Lanes
) -> float:
    """`QuadraticDual.advance`."""
    indptr, indices, values = matrix
    x, forces, p, q, p_anchor, q_anchor, weights = blocks
    step, mix = numbers
    old, new, home, shrink = mix[0], mix[1], mix[2], 1 / (1 + step / 2)
    length, weight = zeros(x, lanes), load(weights, 0, lanes, None)
    for i in range(start, stop):
        image = zeros(x, lanes)
        for entry in range(indptr[i], indptr[i + 1]):
            image = image + values[entry] * load(x, indices[entry], lanes, None)
        p_now, q_now = load(p, i, lanes, None), load(q, i, lanes, None)
        p_moved = shrink * (p_now + step * load(x, i, lanes, None))
        q_moved = shrink * (q_now + step * weight * image)
        length = length + (p_moved - p_now) * (q_moved - q_now)
        store(p, i, old * p_now + home * load(p_anchor, i, lanes, None) + new * p_moved, None)
        force = old * q_now + home * load(q_anchor, i, lanes, None) + new * q_moved
        store(q, i, force, None)
        store(forces, i, load(forces, i, lanes, None) + force, None)
    return total(length) / step


@kernel
def move_entries(start: int, stop: int, nodes: ndarray, forces: ndarray, blocks: Arrays) -> float:
    """`Primal.advance`, on flat arrays. `nodes` has the rows keep, shift, step, lower and upper."""
    x, anchor, extrapolated, mix = blocks
    old, new, home = mix[0], mix[1], mix[2]
    length, changes = 0.0, np.empty(_BATCH, x.dtype)
    for begin in range(start, stop, _BATCH):  # short loops over slices, which are vectorised
        part = slice(begin, min(begin + _BATCH, stop))
        keep, shift, step = nodes[0, part], nodes[1, part], nodes[2, part]
        lower, upper, values, homes = nodes[3, part], nodes[4, part], x[part], anchor[part]
        ahead, count = extrapolated[part], len(values)
        for e in range(count):
            changes[e] = keep[e] * values[e] + shift[e]
        for thread in range(len(forces)):
            force = forces[thread, part]
            for e in range(count):
                changes[e] -= step[e] * force[e]
                force[e] = 0
        for e in range(count):
            moved = min(max(changes[e], lower[e]), upper[e])
            change = moved - values[e]
            ahead[e] = moved + change
            values[e] = old * values[e] + home * homes[e] + new * moved
            changes[e] = keep[e] / step[e] * change * change
        length += _sum(changes[:count])
    return length


@kernel(reorders=True)
def _sum(values: ndarray) -> float:
    result = values[0] - values[0]
    for e in range(len(values)):
        result += values[e]
    return result


@kernel
def pin_separable(
    start: int, stop: int, part: Arrays, curve: Arrays, nodes: ndarray, forces: ndarray, x: ndarray
) -> None:
    """Find where a separable part's entries step to, and close their boxes on that point.

    `Curve.minimizer` runs on a batch abreast, so that no step of its search waits or mispredicts.
    """
    entries, factor, offset, stiffness, lower, upper = part
    points, slopes, bends = curve
    pulls, corners = np.empty(_BATCH), np.empty(_BATCH, np.uint64)
    for begin in range(start, stop, _BATCH):
        count = min(_BATCH, stop - begin)
        places, stiff = entries[begin:], stiffness[begin:]
        factors, offsets, lows, highs = factor[begin:], offset[begin:], lower[begin:], upper[begin:]
        for e in range(count):
            at = places[e]
            moved = np.float64(nodes[0, at]) * x[at] + nodes[1, at]
            for thread in range(len(forces)):
                moved -= np.float64(nodes[2, at]) * forces[thread, at]
            pulls[e], corners[e] = stiff[e] * (factors[e] * moved + offsets[e]), 0
        size = len(points)
        while size > 1:
            half = np.uint64(size // 2)
            for e in range(count):
                probe = corners[e] + half
                corners[e] += half * np.uint64(slopes[probe] + stiff[e] * points[probe] <= pulls[e])
            size -= size // 2
        for e in range(count):
            corner = corners[e]
            excess = pulls[e] - slopes[corner] - stiff[e] * points[corner]
            point = points[corner] + excess / (stiff[e] + bends[corner + np.uint64(excess >= 0)])
            point = min(max((point - offsets[e]) / factors[e], lows[e]), highs[e])
            nodes[3, places[e]] = nodes[4, places[e]] = point

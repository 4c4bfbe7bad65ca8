"""The inner loops of the primal-dual method. `plain` says the same in NumPy.

Each takes a range of rows first, and returns the squared length of its step. Vectors and `lanes`
are explained in `numerics.compiled`.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from cvxprop.numerics.compilation import helper, kernel
from cvxprop.numerics.compiled import apply, load, prefetch, store, total, zeros

Arrays = tuple[ndarray, ...]
Lanes = tuple[int, ...]

_BATCH = 256
_BLOCK = 32
_CACHED = 100_000  # numbers
_ONE = np.uint64(1)  # unsigned, which spares Numba its test for negative indices
ROWS_ABREAST = 16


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


@kernel(inlines="cvxprop.numerics.forms.atoms")
def step_duals(
    start: int,
    stop: int,
    gradients: ndarray,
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
    `ROWS_ABREAST`, and the duals have spare rows up to one. A `trial` starts from the anchor,
    and keeps only the gradients if the mix ends below 0. What is None is compiled away.
    """
    indptr, indices, values = matrix
    x, duals, anchor, weights = blocks
    step, mix = numbers
    old, new, home, measures = mix[0], mix[1], mix[2], mix[3] > 0
    keeps = trial is None or mix[3] >= 0
    batch, length = np.zeros((_BATCH, len(lanes)), x.dtype), zeros(x, lanes)
    wide_batch, zero, far = batch.reshape(-1, len(wide)), zeros(x, wide), x.size > _CACHED
    wide_duals, wide_anchor = duals.reshape(-1, len(wide)), anchor.reshape(-1, len(wide))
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
                    prefetch(gradients, i)
                    prefetch(gradients, j)
            if by_entry is not None:
                argument = _of_row(by_entry[0], row, lanes) * argument + _of_row(
                    by_entry[1], row, lanes
                )
            store(batch, e, argument, None)

        first = begin * len(lanes) // len(wide)
        for e in range((np.int64(count) * len(lanes) + len(wide) - 1) // len(wide)):
            if trial is None:
                current = load(wide_duals, first + e, wide, None)
            else:
                current = load(wide_anchor, first + e, wide, None)
            moved = apply(prox, current + step * load(wide_batch, e, wide, None), zero)
            if keeps:
                mixed = old * current + home * load(wide_anchor, first + e, wide, None)
                store(wide_duals, first + e, mixed + new * moved, None)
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
            flow = load(duals, row, lanes, None) if keeps else load(batch, e, lanes, None)
            flow = weights[row] * flow
            if by_entry is not None:
                flow = flow * _of_row(by_entry[0], row, lanes) * _of_row(by_entry[2], row, lanes)
            if pairs is None:
                for entry in range(indptr[row], indptr[row + _ONE]):
                    _add_to(gradients, indices[entry], values[entry] * flow, lanes)
            else:
                i, j = indices[row + row], indices[row + row + _ONE]
                a, b = values[row + row], values[row + row + _ONE]
                _add_to(gradients, i, a * flow, lanes)
                _add_to(gradients, j, b * flow, lanes)
    return total(length) / step


@kernel
def step_quadratic(
    start: int, stop: int, matrix: Arrays, blocks: Arrays, numbers: Any, lanes: Lanes
) -> float:
    """`QuadraticDual.advance`."""
    indptr, indices, values = matrix
    x, gradients, p, q, p_anchor, q_anchor, weights = blocks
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
        gradient = old * q_now + home * load(q_anchor, i, lanes, None) + new * q_moved
        store(q, i, gradient, None)
        store(gradients, i, load(gradients, i, lanes, None) + gradient, None)
    return total(length) / step


@kernel
def step_primal(start: int, stop: int, nodes: ndarray, gradients: ndarray, blocks: Arrays) -> float:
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
        for thread in range(len(gradients)):
            gradient = gradients[thread, part]
            for e in range(count):
                changes[e] -= step[e] * gradient[e]
                gradient[e] = 0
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
    start: int,
    stop: int,
    part: Arrays,
    atom: Arrays,
    nodes: ndarray,
    gradients: ndarray,
    x: ndarray,
) -> None:
    """Find where a separable part's entries step to, and close their boxes on that point.

    The atom's `minimizer` runs on a batch abreast, so that its search never waits or mispredicts.
    """
    entries, factor, offset, inverse_steps, lower, upper = part
    points, slopes, curvatures = atom
    linears, corners = np.empty(_BATCH), np.empty(_BATCH, np.uint64)
    for begin in range(start, stop, _BATCH):
        count = min(_BATCH, stop - begin)
        places, inverse = entries[begin:], inverse_steps[begin:]
        factors, offsets, lows, highs = factor[begin:], offset[begin:], lower[begin:], upper[begin:]
        for e in range(count):
            at = places[e]
            moved = np.float64(nodes[0, at]) * x[at] + nodes[1, at]
            for thread in range(len(gradients)):
                moved -= np.float64(nodes[2, at]) * gradients[thread, at]
            linears[e], corners[e] = inverse[e] * (factors[e] * moved + offsets[e]), 0
        size = len(points)
        while size > 1:
            half = np.uint64(size // 2)
            for e in range(count):
                probe = corners[e] + half
                corners[e] += half * np.uint64(
                    slopes[probe] + inverse[e] * points[probe] <= linears[e]
                )
            size -= size // 2
        for e in range(count):
            corner = corners[e]
            excess = linears[e] - slopes[corner] - inverse[e] * points[corner]
            point = points[corner] + excess / (
                inverse[e] + curvatures[corner + np.uint64(excess >= 0)]
            )
            point = min(max((point - offsets[e]) / factors[e], lows[e]), highs[e])
            nodes[3, places[e]] = nodes[4, places[e]] = point

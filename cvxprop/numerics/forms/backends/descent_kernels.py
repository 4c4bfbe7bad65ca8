"""The passes over the nodes that a step of `descent` makes.

Each takes a range of rows first. Vectors and `lanes` are explained in `numerics.compiled`.
`free` is 1 on the entries that may move. `shares` is 1 over their number in a row whose sum is
held, and 0 in other rows.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from cvxprop.numerics.compilation import helper, kernel
from cvxprop.numerics.compiled import load, store, total, zeros

Arrays = tuple[ndarray, ...]
Lanes = tuple[int, ...]


@helper
def _along_the_rows(row: Any, held: Arrays, i: int, lanes: Lanes) -> Any:
    """The part of a row that changes no fixed entry and no held sum."""
    free, shares = held
    mask = load(free, i, lanes, None)
    row = row * mask
    return row - (total(row) * shares[i]) * mask if shares[i] else row


@kernel
def combine(start: int, stop: int, x: ndarray, p: ndarray, numbers: ndarray, lanes: Lanes) -> None:
    """Set `x = keep x + step p`, for the two rows of `numbers`."""
    keep, step = load(numbers, 0, lanes, None), load(numbers, 1, lanes, None)
    for i in range(start, stop):
        store(x, i, keep * load(x, i, lanes, None) + step * load(p, i, lanes, None), None)


@kernel
def gather(
    start: int,
    stop: int,
    gradients: ndarray,
    entries: Arrays,
    held: Arrays,
    blocks: Arrays,
    lanes: Lanes,
) -> Any:
    """Set the gradient `g` from the threads' parts, which it clears; return `<g, p>`."""
    constant, curvature, lower, upper, penalty = entries
    x, p, g = blocks
    slope = zero = zeros(x, lanes)
    for i in range(start, stop):
        here = load(x, i, lanes, None)
        inside = min(max(here, load(lower, i, lanes, None)), load(upper, i, lanes, None))
        row = load(constant, i, lanes, None) + load(curvature, i, lanes, None) * here
        row = row + penalty[i] * (here - inside)
        for place in range(i, len(gradients), len(x)):
            row = row + load(gradients, place, lanes, None)
            store(gradients, place, zero, None)
        row = _along_the_rows(row, held, i, lanes)
        store(g, i, row, None)
        slope = slope + row * load(p, i, lanes, None)
    return (slope,)


@kernel
def interpolate(start: int, stop: int, blocks: Arrays, numbers: ndarray, lanes: Lanes) -> Any:
    """Go further along `p`, with the gradient taken as linear from `earlier`; return `|g|_1`."""
    x, p, g, earlier = blocks
    step, share = load(numbers, 0, lanes, None), load(numbers, 1, lanes, None)
    size = zeros(x, lanes)
    for i in range(start, stop):
        store(x, i, load(x, i, lanes, None) + step * load(p, i, lanes, None), None)
        row = load(g, i, lanes, None)
        row = row + share * (row - load(earlier, i, lanes, None))
        store(g, i, row, None)
        size = size + abs(row)
    return (size,)


@kernel
def compare(start: int, stop: int, held: Arrays, blocks: Arrays, lanes: Lanes) -> Any:
    """Project `z`, and keep `g` as the earlier gradient; return `<z, g>` and `<z, earlier>`."""
    z, g, earlier = blocks
    now = before = zeros(z, lanes)
    for i in range(start, stop):
        row, gradient = (
            _along_the_rows(load(z, i, lanes, None), held, i, lanes),
            load(g, i, lanes, None),
        )
        now, before = now + row * gradient, before + row * load(earlier, i, lanes, None)
        store(z, i, row, None)
        store(earlier, i, gradient, None)
    return now, before


@kernel
def scale_rows(
    start: int, stop: int, source: ndarray, factors: ndarray, target: ndarray, width: int
) -> None:
    """Copy some columns between blocks of any two types, with a factor for each row."""
    for i in range(start, stop):
        factor = factors[i]
        for column in range(np.uint64(width)):
            target[i, column] = factor * source[i, column]

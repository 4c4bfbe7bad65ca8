"""The inner loops of the Laplacian solver.

Each takes a range of rows first, so that threads can share it out, and does all it can in one
pass over them. `graph` is `(indptr, indices, steps, leak, mass)`, the arrays of a `Walk`. Vectors
and `lanes` are explained in `numerics.compiled`. Reductions return a row per quantity.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from cvxprop.numerics.compiled import helper, kernel, load, store, zeros
from cvxprop.numerics.laplacian.walk import ROUNDING, ROUNDINGS_PER_ROW

Arrays = tuple[ndarray, ...]
Lanes = tuple[int, ...]

DAMPING = 0.85  # of the Jacobi smoother


@helper
def _product(graph: Arrays, x: ndarray, i: int, lanes: Lanes) -> Any:
    """Row `i` of `A x`."""
    indptr, indices, steps, leak, _ = graph
    own = load(x, i, lanes, 0)
    total = leak[i] * own
    for entry in range(indptr[i], indptr[i + 1]):
        total = total + steps[entry] * (own - load(x, indices[entry], lanes, 0))
    return total


@helper
def _rows(first: Any, second: Any, lanes: Lanes) -> ndarray:
    rows = np.empty((2, len(lanes)), np.float32)
    store(rows, 0, first, 0)
    store(rows, 1, second, 0)
    return rows


@kernel
def multiply(
    start: int, stop: int, graph: Arrays, p: ndarray, r: ndarray, q: ndarray, lanes: Lanes
) -> ndarray:
    """Set `q = A p`; return `<p, q>` and `<p, r>`."""
    mass = graph[4]
    curvature = slope = zeros(p, lanes)
    for i in range(start, stop):
        row = _product(graph, p, i, lanes)
        store(q, i, row, 0)
        weighted = mass[i] * load(p, i, lanes, 0)
        curvature = curvature + weighted * row
        slope = slope + weighted * load(r, i, lanes, 0)
    return _rows(curvature, slope, lanes)


@kernel
def advance(
    start: int, stop: int, mass: ndarray, blocks: Arrays, length: ndarray, lanes: Lanes
) -> ndarray:
    """Set `x += length p` and `r -= length q`; return `max |r|` and `<r, q>`."""
    x, r, p, q = blocks
    step = load(length, 0, lanes, 0)
    largest = overlap = zeros(x, lanes)
    for i in range(start, stop):
        store(x, i, load(x, i, lanes, 0) + step * load(p, i, lanes, 0), 0)
        image = load(q, i, lanes, 0)
        row = load(r, i, lanes, 0) - step * image
        store(r, i, row, 0)
        largest = max(largest, abs(row))
        overlap = overlap + mass[i] * row * image
    return _rows(largest, overlap, lanes)


@kernel
def redirect(start: int, stop: int, p: ndarray, z: ndarray, keep: ndarray, lanes: Lanes) -> None:
    """Set `p = z + keep p`."""
    factor = load(keep, 0, lanes, 0)
    for i in range(start, stop):
        store(p, i, load(z, i, lanes, 0) + factor * load(p, i, lanes, 0), 0)


@kernel
def presmooth(start: int, stop: int, graph: Arrays, r: ndarray, u: ndarray, lanes: Lanes) -> None:
    """Set `u` to the residual left by the guess `DAMPING r`."""
    for i in range(start, stop):
        store(u, i, load(r, i, lanes, 0) - DAMPING * _product(graph, r, i, lanes), 0)


@kernel
def restrict(
    start: int, stop: int, groups: Arrays, u: ndarray, coarse: ndarray, lanes: Lanes
) -> None:
    """Gather the residual `u` into a range of groups."""
    starts, members, shares = groups
    for group in range(start, stop):
        total = zeros(u, lanes)
        for position in range(starts[group], starts[group + 1]):
            total = total + shares[position] * load(u, members[position], lanes, 0)
        store(coarse, group, total, 0)


@kernel
def prolong(
    start: int, stop: int, group_of: ndarray, r: ndarray, coarse: ndarray, u: ndarray, lanes: Lanes
) -> None:
    """Set `u` to the guess `DAMPING r` plus each node's coarse correction."""
    for i in range(start, stop):
        store(u, i, DAMPING * load(r, i, lanes, 0) + load(coarse, group_of[i], lanes, 0), 0)


@kernel
def smooth(start: int, stop: int, graph: Arrays, blocks: Arrays, lanes: Lanes) -> ndarray:
    """Set `z = u + DAMPING (r - A u)`; return `<z, q>` in the second row."""
    u, r, q, z = blocks
    mass = graph[4]
    overlap = zeros(u, lanes)
    for i in range(start, stop):
        left = load(r, i, lanes, 0) - _product(graph, u, i, lanes)
        row = load(u, i, lanes, 0) + DAMPING * left
        store(z, i, row, 0)
        overlap = overlap + mass[i] * row * load(q, i, lanes, 0)
    return _rows(overlap, overlap, lanes)


@kernel
def dense_product(matrix: ndarray, r: ndarray, z: ndarray, lanes: Lanes) -> None:
    """Set `z = matrix r`, without waking the threads of BLAS, which would then spin."""
    for i in range(len(matrix)):
        total = zeros(r, lanes)
        for j in range(len(matrix)):
            total = total + matrix[i, j] * load(r, j, lanes, 0)
        store(z, i, total, 0)


@kernel
def copy_columns(
    start: int, stop: int, source: ndarray, first: int, scales: ndarray, target: ndarray
) -> None:
    """Set the float32 `target` to some scaled columns of the float64 `source`."""
    for i in range(start, stop):
        for column in range(target.shape[1]):
            target[i, column] = source[i, np.uint64(first + column)] * scales[column]


@kernel
def add_columns(
    start: int, stop: int, source: ndarray, first: int, scales: ndarray, target: ndarray
) -> None:
    """Add the scaled float32 `source` to some columns of the float64 `target`."""
    for i in range(start, stop):
        for column in range(source.shape[1]):
            target[i, np.uint64(first + column)] += source[i, column] * scales[column]


@kernel
def residual(
    start: int, stop: int, graph: Arrays, fixed: ndarray, blocks: Arrays, first: int, lanes: Lanes
) -> None:
    """`Walk.residual` in float64, for the columns from `first`."""
    indptr, indices, steps, leak = graph
    x, b, out, rounding = blocks
    for i in range(start, stop):
        own, wanted = load(x, i, lanes, first), load(b, i, lanes, first)
        total = leak[i] * own
        magnitude = abs(total) + abs(wanted)
        for entry in range(indptr[i], indptr[i + 1]):
            term = steps[entry] * (own - load(x, indices[entry], lanes, first))
            total = total + term
            magnitude = magnitude + abs(term)
        roundings = 0.0 if fixed[i] else float(indptr[i + 1] - indptr[i]) + ROUNDINGS_PER_ROW
        store(out, i, wanted - total, first)
        store(rounding, i, ROUNDING * roundings * magnitude, first)


@kernel
def energy(start: int, stop: int, graph: Arrays, x: ndarray) -> float:
    """The weighted squared differences across the edges `i < j`; `graph` holds CSR weights."""
    indptr, indices, weights = graph
    total = 0.0
    for i in range(start, stop):
        for entry in range(indptr[i], indptr[i + 1]):
            j = indices[entry]
            if j > i:
                squares = 0.0
                for column in range(x.shape[1]):
                    squares += (x[i, column] - x[j, column]) ** 2
                total += weights[entry] * squares
    return total

"""The primal-dual steps, compiled. `block.PlainSteps` says the same in NumPy.

The edges' proximal map is one function of one number, so it is looked up and not searched for. The
exponent and leading bits of a float number the cells of a grid that is ever finer towards zero,
which is where most differences lie.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from cvxprop.numerics.compiled import helper, kernel
from cvxprop.numerics.primal_dual.block import Block, Point
from cvxprop.numerics.primal_dual.tables import Table

_OCTAVES = 28
_MANTISSA = 52
_BATCH = 256
_ONE, _TWO = (
    np.uint64(1),
    np.uint64(2),
)  # unsigned, which spares Numba its test for negative indices


class CompiledSteps:
    """The steps of one block, on one thread. `bits` sets the look-up's cells per octave."""

    def __init__(self, block: Block, bits: int) -> None:
        self._block, self._bits = block, bits
        nodes = block.nodes
        self._graph = (block.edges, block.weights)
        tables = nodes.tables or [Table(*[np.arange(2.0)] * 4)]
        self._labels = (
            np.ascontiguousarray(nodes.kinds, dtype=np.int16),
            np.cumsum([0] + [len(table.knots) for table in tables]),
            np.concatenate([table.knots for table in tables]),
            np.concatenate([np.append(table.slopes, 0.0) for table in tables]),
            np.array(nodes.scales),
            float(nodes.weight),
        )
        self._box = (np.array(nodes.low, order="C"), np.array(nodes.high, order="C"))

    def set_ratio(self, ratio: float) -> None:
        """Choose the ratio of the primal to the dual step, and rebuild the look-up."""
        loss = self._block.edge_loss
        self._steps = (ratio / self._block.inertia, 0.5 / ratio)
        if not isinstance(loss, Table):
            return
        inputs, outputs = loss.dual_prox(0.5 / ratio)
        offset = 2.0 ** (np.frexp(np.abs(inputs).max())[1] + 1 - _OCTAVES)
        shift, cells = _MANTISSA - self._bits, _OCTAVES << self._bits
        first = int(np.float64(offset).view(np.int64)) >> shift
        grid = ((first + np.arange(cells + 1)) << shift).view(np.float64) - offset
        lines = np.empty((cells, 2, 2))
        for side, points in enumerate((grid, -grid)):
            values = np.interp(points, inputs, outputs)
            lines[:, side, 1] = np.diff(values) / np.diff(points)
            lines[:, side, 0] = values[:-1] - lines[:, side, 1] * points[:-1]
        self._lookup = (lines.ravel(), offset, shift, first)

    def step(self, point: Point) -> Point:
        """One primal-dual step."""
        moved = (point[0].copy(), point[1].copy())
        self._run(moved, point, np.array([[0.0, 1.0, 0.0]]))
        return moved

    def advance(self, point: Point, anchor: Point, done: int, count: int) -> None:
        """Take `count` reflected steps in place, each drawn a little towards the anchor."""
        pull = 1 / (np.arange(done, done + count) + 2)
        self._run(point, anchor, np.column_stack([pull - 1, 2 - 2 * pull, pull]))

    def _run(self, point: Point, anchor: Point, mixes: ndarray) -> None:
        nodes, loss = (*self._box, self._labels, *self._steps), self._block.edge_loss
        if isinstance(loss, Table):
            _iterate_column(self._graph, nodes, self._lookup, point, anchor, mixes)
        else:
            _iterate_rows(self._graph, nodes, loss, point, anchor, mixes)

    def edge_bounds(self, point: Point) -> tuple[float, float, ndarray]:
        """Upper bounds on the edge losses at `v` and their conjugates at `u`, and the forces."""
        loss, (v, u) = self._block.edge_loss, point
        forces = _forces(self._graph, u, len(v))
        if isinstance(loss, Table):
            chords = (loss.knots, loss.values, np.diff(loss.values) / np.diff(loss.knots))
            return *_table_sums(self._graph, v, u, chords, loss.conjugate), forces
        return loss * _norm_sum(self._graph, v), 0.0, forces


@kernel
def _locate(ascending: ndarray, values: ndarray) -> ndarray:
    """`np.searchsorted`, a batch of values abreast, so that no step waits or mispredicts."""
    found = np.zeros(len(values), np.uint32)
    for start in range(0, len(values), _BATCH):
        batch, positions = values[start : start + _BATCH], found[start : start + _BATCH]
        size = len(ascending) + 1
        while size > 1:
            half = size // 2
            probes = ascending[half - 1 :]
            for e in range(len(batch)):
                positions[e] += half * (probes[positions[e]] < batch[e])
            size -= half
    return found


@helper
def _label_prox(labels: Any, kind: int, i: int, point: float, step: float) -> float:
    _, starts, knots, slopes, scales, weight = labels
    point, step = point / scales[i], step * weight / scales[i] ** 2
    low, high = starts[kind], starts[kind + 1] - 2
    while low < high:
        middle = (low + high + 1) >> 1
        if knots[middle] + step * slopes[middle] <= point:
            low = middle
        else:
            high = middle - 1
    return scales[i] * min(max(point - step * slopes[low], knots[low]), knots[low + 1])


@helper
def _move_nodes(nodes: Any, mix: Any, v: ndarray, v0: ndarray, shared: ndarray, c: int) -> None:
    """Step column `c` of `v`. `shared` holds each entry's force, then its extrapolated value."""
    low, high, labels, primal, dual = nodes
    old, new, home = mix
    width = v.shape[1]
    for i in range(len(v)):
        entry, kind = np.uint64(2 * (i * width + c)), labels[0][i, c]
        moved = v[i, c] - primal[i] * shared[entry]
        if kind < 0:
            moved = min(max(moved, low[i, c]), high[i, c])
        else:
            moved = _label_prox(labels, kind, i, moved, primal[i])
        shared[entry], shared[entry + _ONE] = 0.0, dual * (2 * moved - v[i, c])
        v[i, c] = old * v[i, c] + new * moved + home * v0[i, c]


@helper
def _share(forces: ndarray) -> ndarray:
    """An edge reads one number of a node and adds to another, so keep the two side by side."""
    shared = np.zeros(2 * forces.size)
    shared[::2] = forces.ravel()
    return shared


@kernel
def _iterate_column(
    graph: Any, nodes: Any, lookup: Any, point: Point, anchor: Point, mixes: ndarray
) -> None:
    """For each row of `mixes`, set the point to that mix of itself, its step and the anchor."""
    (edges, weights), (lines, offset, shift, first) = graph, lookup
    u, u0, ends = point[1].reshape(-1), anchor[1].reshape(-1), edges.reshape(-1)
    shared, last = _share(_forces(graph, point[1], len(point[0]))), len(lines) // 4 - 1
    values, cells = np.empty(_BATCH), np.empty(_BATCH, np.uint64)
    for turn in range(len(mixes)):
        old, new, home = mix = mixes[turn, 0], mixes[turn, 1], mixes[turn, 2]
        _move_nodes(nodes, mix, point[0], anchor[0], shared, 0)
        # A batch takes one short loop per stage, so that the arithmetic ones are vectorised.
        for start in range(0, len(u), _BATCH):
            slopes, homes, w = u[start : start + _BATCH], u0[start:], weights[start:]
            pairs, count = ends[2 * start :], len(slopes)
            for e in range(count):
                i, j = _TWO * pairs[2 * e], _TWO * pairs[2 * e + 1]
                values[e] = slopes[e] + (shared[i + _ONE] - shared[j + _ONE])
            for e in range(count):
                bits = np.float64(abs(values[e]) + offset).view(np.int64)
                cells[e] = 4 * min((bits >> shift) - first, last) + 2 * (values[e] < 0)
            for e in range(count):
                values[e] = lines[cells[e]] + lines[cells[e] + _ONE] * values[e]
            for e in range(count):
                slopes[e] = slope = old * slopes[e] + home * homes[e] + new * values[e]
                values[e] = w[e] * slope
            for e in range(count):
                flow = values[e]
                shared[_TWO * pairs[2 * e]] += flow
                shared[_TWO * pairs[2 * e + 1]] -= flow


@kernel
def _iterate_rows(
    graph: Any, nodes: Any, radius: float, point: Point, anchor: Point, mixes: ndarray
) -> None:
    """`_iterate_column` for the row norm, whose dual step is a projection onto a ball."""
    (edges, weights), (v, u), (v0, u0) = graph, point, anchor
    shared, pushed = _share(_forces(graph, u, len(v))), np.empty(v.shape[1])
    by_node = shared.reshape(len(v), -1, 2)
    for turn in range(len(mixes)):
        old, new, home = mix = mixes[turn, 0], mixes[turn, 1], mixes[turn, 2]
        for c in range(len(pushed)):
            _move_nodes(nodes, mix, v, v0, shared, c)
        for e in range(len(u)):
            i, j, squares = edges[e, 0], edges[e, 1], 0.0
            for c in range(len(pushed)):
                pushed[c] = u[e, c] + by_node[i, c, 1] - by_node[j, c, 1]
                squares += pushed[c] ** 2
            shrink = radius / max(np.sqrt(squares), radius)
            for c in range(len(pushed)):
                u[e, c] = slope = old * u[e, c] + home * u0[e, c] + new * shrink * pushed[c]
                by_node[i, c, 0] += weights[e] * slope
                by_node[j, c, 0] -= weights[e] * slope


@kernel
def _forces(graph: Any, u: ndarray, n: int) -> ndarray:
    edges, weights = graph
    forces = np.zeros((n, u.shape[1]))
    for c in range(u.shape[1]):
        for e in range(len(u)):
            forces[edges[e, 0], c] += weights[e] * u[e, c]
            forces[edges[e, 1], c] -= weights[e] * u[e, c]
    return forces


@kernel
def _table_sums(graph: Any, v: ndarray, u: ndarray, chords: Any, hull: Any) -> tuple[float, float]:
    edges, weights = graph
    (knots, values, slopes), (corners, heights, between) = chords, hull
    differences = np.empty(len(u))
    for e in range(len(u)):
        differences[e] = v[edges[e, 0], 0] - v[edges[e, 1], 0]
    cells, supports = _locate(knots[1:-1], differences), _locate(between, u.reshape(-1))
    losses = conjugates = 0.0
    for e in range(len(u)):
        cell, corner = cells[e], supports[e]
        losses += weights[e] * (values[cell] + slopes[cell] * (differences[e] - knots[cell]))
        conjugates += weights[e] * (u[e, 0] * corners[corner] - heights[corner])
    return losses, conjugates


@kernel
def _norm_sum(graph: Any, v: ndarray) -> float:
    edges, weights = graph
    total = 0.0
    for e in range(len(edges)):
        squares = 0.0
        for c in range(v.shape[1]):
            squares += (v[edges[e, 0], c] - v[edges[e, 1], c]) ** 2
        total += weights[e] * np.sqrt(squares)
    return total

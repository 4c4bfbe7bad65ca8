"""Approximate Cholesky factors, a preconditioner that no shape and no spread of weights upsets.

Eliminating a node joins all its neighbours. Here a random tree with the same expected weights takes
the place of that clique, so the graph never grows (Gao, Kyng and Spielman, "Robust and Practical
Solution of Laplacian Equations by Approximate Elimination"). Up to three neighbours need no sample,
so the factors of a tree are exact. Nothing is subtracted, so weak links keep their digits.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from cvxprop.numerics.compilation import helper, kernel
from cvxprop.numerics.compiled import load, prefetch, returned, store, unsigned, zeros
from cvxprop.numerics.laplacian.kernels import Arrays, Lanes
from cvxprop.numerics.laplacian.krylov import Krylov, Operator
from cvxprop.numerics.threads import ThreadPool

_NONE = 0  # the end of a list of arcs; arcs 2e and 2e + 1 are the two sides of edge e, from 1
_EXACT_SHARE = 0.1  # while so many nodes have at most two neighbours, only those are eliminated
_AHEAD = 32  # entries; the rows that they read are fetched so early
_TINY = float(np.finfo(float).tiny)


class Factors:
    """The nodes in their order of elimination, each with its pivot and its neighbours' shares."""

    def __init__(self, operator: Operator) -> None:
        walk, graph, n = operator.walk, operator.graph(np.float64), operator.size
        edges = walk.steps.nnz // 2 + 1
        first, degrees, marks, places, others, sides = np.zeros((6, n), np.uint32)
        arcs = (np.empty((2 * edges, 2), np.uint32), np.empty(edges), first, degrees)
        ground, (strengths, tails) = walk.leak * walk.mass, np.empty((2, n + 1))
        _link(graph, walk.fixed, arcs, ground)

        remaining = np.flatnonzero(~walk.fixed)[::-1].astype(np.uint32)  # leaves tend to be last
        order, pivots = np.empty(len(remaining), np.uint32), np.empty(len(remaining))
        starts, done = np.zeros(len(remaining) + 1, np.int64), 0
        neighbours, shares = np.empty(0, np.uint32), np.empty(0)
        scratch, random = (marks, places, others, sides, strengths, tails), np.ones(1, np.uint64)
        self.is_exact = True
        while len(remaining):
            counts = degrees[remaining]
            limit = 2 if np.mean(counts <= 2) >= _EXACT_SHARE else int(counts.mean())
            if (room := starts[done] + edges + 2 * len(remaining)) > len(shares):
                neighbours, shares = (
                    _grown(a, starts[done], 2 * room) for a in (neighbours, shares)
                )
            factors = (order, pivots, starts, neighbours, shares)
            kept = _sweep(remaining, limit, done, arcs, ground, factors, scratch, random)
            done, remaining = done + len(remaining) - kept, remaining[:kept]
            self.is_exact &= limit <= 3
        places[:], places[order] = done, np.arange(done, dtype=np.uint32)  # fixed nodes go last
        later = places.take(np.append(neighbours[: starts[-1]], order[:1].repeat(_AHEAD)))
        self.arrays = (unsigned(places), pivots, starts.view(np.uint64), later, shares)


class Factored(Krylov):
    """Conjugate gradients in float64, preconditioned by `Factors`."""

    dtype, gain = np.float64, 1e-13

    def __init__(self, operator: Operator, width: int, pool: ThreadPool, factors: Factors) -> None:
        super().__init__(operator, width, pool)
        self._factors, self.z = factors, self._z

    def solve(self, most_steps: int, targets: ndarray | None = None) -> int:
        """See `Krylov`."""
        if not self._factors.is_exact:
            return super().solve(most_steps, targets)
        self.x = self.r
        _substitute(
            self._factors.arrays, self._graph[4], (self.r, self.r, self._u, self.r), self._lanes
        )
        return 1

    def precondition(self) -> ndarray:
        """See `conjugate_gradients.Iterates`."""
        blocks = (self.r, self._q, self._u, self.z)
        sums = _substitute(self._factors.arrays, self._graph[4], blocks, self._lanes)
        return returned([sums], self.dtype)[0, 0]


def _grown(array: ndarray, used: int, size: int) -> ndarray:
    larger = np.empty(size, array.dtype)
    larger[:used] = array[:used]
    return larger


@helper
def _push(arcs: Arrays, arc: int, tail: int, head: int) -> None:
    links, _, first, degrees = arcs
    links[arc, 0], links[arc, 1], first[tail] = head, first[tail], arc
    degrees[tail] += 1


@kernel
def _link(graph: Arrays, fixed: ndarray, arcs: Arrays, ground: ndarray) -> None:
    """List each free node's arcs. A link to a fixed node is ground."""
    indptr, indices, steps, _, mass, _ = graph
    edge = 1
    for i in range(len(fixed)):
        for entry in range(indptr[i], indptr[i + 1]):
            j, weight = indices[entry], steps[entry] * mass[i]
            if fixed[j]:
                ground[i] += weight
            elif j > i and weight > 0:
                arcs[1][edge] = weight
                _push(arcs, 2 * edge, i, j)
                _push(arcs, 2 * edge + 1, j, i)
                edge += 1


@kernel
def _sweep(
    remaining: ndarray,
    limit: int,
    done: int,
    arcs: Arrays,
    ground: ndarray,
    factors: Arrays,
    scratch: Arrays,
    random: ndarray,
) -> int:
    """Eliminate nodes of at most `limit` arcs. Move the others to the front, and count them.

    Errors would add up along a chain of samples, so no sampled node follows its neighbour.
    """
    links, weights, first, degrees = arcs
    order, pivots, starts, neighbours, shares = factors
    marks, places, others, sides, strengths, tails = scratch
    kept, sweep, state = 0, done + 1, random[0]
    for node in remaining:
        if degrees[node] > limit or (degrees[node] > 2 and marks[node] == sweep):
            remaining[kept], kept = node, kept + 1
            continue
        count, arc = 0, first[node]
        while arc != _NONE:  # parallel edges become one
            other, weight = links[arc, 0], weights[arc >> 1]
            if weight > 0:
                degrees[other] -= 1
                weights[arc >> 1], place = 0.0, places[other]
                if place < count and others[place] == other:
                    strengths[place] += weight
                else:
                    others[count], sides[count], strengths[count] = other, arc, weight
                    places[other], marks[other], count = count, sweep, count + 1
            arc = links[arc, 1]

        gap = count if count > 3 else 1
        while gap > 1:  # Shell's sort, weakest first
            gap = 1 if gap < 9 else 2 * gap // 5
            for position in range(gap, count):
                moved, at = (others[position], sides[position], strengths[position]), position
                while at >= gap and strengths[at - gap] > moved[2]:
                    others[at], sides[at] = others[at - gap], sides[at - gap]
                    strengths[at], at = strengths[at - gap], at - gap
                others[at], sides[at], strengths[at] = moved
        tails[count] = 0.0
        for position in range(count - 1, -1, -1):
            tails[position] = tails[position + 1] + strengths[position]

        inverse, start = 1 / (tails[0] + ground[node] + _TINY), starts[done]
        order[done], pivots[done], starts[done + 1], done = node, inverse, start + count, done + 1
        for position in range(count):
            other, share = others[position], strengths[position] * inverse
            neighbours[start + position], shares[start + position] = other, share
            ground[other] += share * ground[node]
            partner, joining = position + 1, share * tails[position + 1]
            if position >= count - 3:  # the three strongest are joined exactly, in a ring
                partner = partner if partner < count else count - 3
                joining = share * strengths[partner] if partner >= 0 else 0.0
            else:
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                drawn, high = state * 2.0**-64 * tails[partner], count - 1
                while partner < high:
                    middle = (partner + high + 1) // 2
                    partner, high = (
                        (middle, high) if tails[middle] > drawn else (partner, middle - 1)
                    )
            if joining > 0:
                arc = sides[position]  # its edge is used again, and its other side is still listed
                weights[arc >> 1], links[arc ^ 1, 0] = joining, others[partner]
                degrees[other] += 1
                _push(arcs, arc, others[partner], other)
    random[0] = state
    return kept


@kernel
def _substitute(factors: Arrays, mass: ndarray, blocks: Arrays, lanes: Lanes) -> Any:
    """Set `z` to about `A^-1 r`; return `<z, q>`. `u` has its rows in the order of elimination."""
    places, pivots, starts, neighbours, shares = factors
    r, q, u, z = blocks
    for i in range(len(mass)):
        store(u, places[i], mass[i] * load(r, i, lanes, None), None)
    for step in range(len(pivots)):
        own = load(u, step, lanes, None)
        for entry in range(starts[step], starts[step + 1]):
            prefetch(u, neighbours[entry + np.uint64(_AHEAD)])
            j = neighbours[entry]
            store(u, j, load(u, j, lanes, None) + shares[entry] * own, None)
    for step in range(len(pivots) - 1, -1, -1):
        row = pivots[step] * load(u, step, lanes, None)
        for entry in range(starts[step], starts[step + 1]):
            prefetch(u, neighbours[np.int64(entry) - _AHEAD])
            row = row + shares[entry] * load(u, neighbours[entry], lanes, None)
        store(u, step, row, None)
    overlap = zeros(z, lanes)
    for i in range(len(mass)):
        row = load(u, places[i], lanes, None)
        overlap = overlap + mass[i] * row * load(q, i, lanes, None)
        store(z, i, row, None)
    return (overlap,)

"""Aggregation multigrid in float32: the hierarchy, and conjugate gradients preconditioned by it.

Jacobi smoothing removes the error that varies between neighbours. What is left is nearly constant
on small groups of nodes, so it is solved for on the graph of those groups, by this same method:
with two steps where that is cheap (Notay's K-cycle). The smallest graph is solved by its inverse.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from cvxprop.numerics.compiled import aligned_zeros
from cvxprop.numerics.conjugate_gradients import iterate
from cvxprop.numerics.laplacian import kernels
from cvxprop.numerics.laplacian.coarsening import Coarsening, unsigned
from cvxprop.numerics.laplacian.walk import Walk
from cvxprop.numerics.threads import ThreadPool, split_rows

_COARSEST = 150
_CACHED_ROWS, _SAMPLE = 15_000, 1000
_WELL_GROUNDED = 0.6  # from this leak, smoothing alone settles a node
_LEAST_GROUND = 1e-7  # of a group's mass; float32 cannot resolve less
_OVERHEAD = 40_000  # the calls of one visit to a level, counted as entries of its graph
_BUDGET = 0.6  # of the finest level's work: the most that a second step may bring a level's up to
_SHRINKING = 0.6  # of that share, from each level to the next


class Level:
    """One graph of a hierarchy, with its ground. `coarsening` gives the groups, when needed."""

    def __init__(self, walk: Walk, coarsening: Callable[[], Coarsening]) -> None:
        self.walk, self.size, self._coarsening = walk, len(walk.leak), coarsening
        numbers = (part.astype(np.float32) for part in (walk.steps.data, walk.leak, walk.mass))
        pattern = (unsigned(walk.steps.indptr), unsigned(walk.steps.indices))
        self.graph: kernels.Arrays = (*pattern, *numbers, _is_scattered(walk))
        self.ranges = split_rows(walk.steps.indptr)
        self.work = walk.steps.nnz + 4 * self.size + _OVERHEAD

    @cached_property
    def coarser(self) -> "tuple[np.ndarray, tuple[np.ndarray, ...], Level] | None":
        """Each node's group, each group's members with their shares, and the groups' level.

        A well-grounded node is left out, and a link to it is ground. None if that is all nodes.
        """
        walk, left_out = self.walk, self.walk.leak >= _WELL_GROUNDED
        if left_out.all():
            return None
        groups = self._coarsening()
        count = groups.weights.shape[0]
        mass = np.where(left_out, 0.0, walk.diagonal)
        leak = walk.leak + walk.steps @ left_out.astype(float) if left_out.any() else walk.leak
        ground, total = (
            np.bincount(groups.group_of, v, count + 1)[:count] for v in (mass * leak, mass)
        )
        degrees = groups.weights @ np.ones(count)
        ground = np.maximum(ground, _LEAST_GROUND * total - degrees)
        coarse = Walk.of(groups.weights, ground, ~(total > 0))
        shares = mass[groups.members] / coarse.diagonal[groups.group_of[groups.members]]
        lists = (groups.starts, groups.members, shares.astype(np.float32))
        group_of = np.where(left_out, np.uint32(count), groups.group_of)
        return group_of, lists, Level(coarse, lambda: groups.coarser)

    @cached_property
    def inverse(self) -> np.ndarray:
        """The dense inverse, for a small graph."""
        matrix = np.eye(self.size) * (1 + 1e-9) - self.walk.steps.toarray()
        return np.linalg.inv(matrix).astype(np.float32)


class Cycle:
    """The iterates of one solve on a level and, if `deep`, on the levels below it.

    Set `r`, and call `solve` or `precondition`. Every block has extra rows that stay zero, for
    finer nodes that are in no group. A coarser level gets a second step if its `budget` allows.
    """

    def __init__(
        self, level: Level, width: int, pool: ThreadPool, deep: bool, budget: float | None = None
    ) -> None:
        self.level, self._lanes, self._run = level, (0,) * width, pool.run
        # One allocation is large enough to get huge pages, which speed up the random reads.
        rows = -(-(level.size + 1) // 16) * 16
        blocks = np.split(aligned_zeros(6 * rows, width), 6)
        self.x, self.r, self._p, self._q, self._u, self.z = blocks
        self._overlap = np.zeros(width, np.float32)
        self._coarse: Cycle | None = None
        if deep and level.coarser is not None:
            self._group_of, self._lists, coarse = level.coarser
            self._group_ranges = split_rows(4 * self._lists[0].astype(np.int64))
            budget = _BUDGET * level.work if budget is None else _SHRINKING * budget
            self._coarse_steps = 1 + (2 * coarse.work <= budget)
            deep = coarse.size > _COARSEST
            self._coarse = Cycle(coarse, width, pool, deep, budget / self._coarse_steps)
        else:
            self.z = self.r

    def solve(self, most_steps: int, targets: np.ndarray | None = None) -> int:
        """Solve `A x = r` until each lane's residual meets its target, and count the steps."""
        self.x.fill(0)
        self._targets = targets
        return iterate(self, range(most_steps))

    def precondition(self) -> np.ndarray:
        """Smooth, correct on the coarse graph, smooth again: `z`, near `A^-1 r`."""
        if (coarse := self._coarse) is None:
            return self._overlap
        level, run, lanes, r, u = self.level, self._run, self._lanes, self.r, self._u
        run(kernels.presmooth, level.ranges, level.graph, r, u, lanes)
        run(kernels.restrict, self._group_ranges, self._lists, u, coarse.r, lanes)
        correction = coarse.x
        if coarse.level.size <= _COARSEST:
            kernels.dense_product(coarse.level.inverse, coarse.r, correction, lanes)
        elif self._coarse_steps > 1:
            coarse.solve(self._coarse_steps)
        else:
            coarse.precondition()
            correction = coarse.z
        run(kernels.prolong, level.ranges, self._group_of, r, correction, u, lanes)
        parts = run(kernels.smooth, level.ranges, level.graph, (u, r, self._q, self.z), lanes)
        return _total(parts)[1]

    def redirect(self, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `conjugate_gradients.Iterates`."""
        level, blocks = self.level, (self.z, self.r, self._p, self._q)
        arguments = (level.graph, blocks, keep[None], self._lanes)
        curvature, slope = _total(self._run(kernels.redirect, level.ranges, *arguments))
        return curvature, slope

    def advance(self, length: np.ndarray) -> bool:
        """See `conjugate_gradients.Iterates`."""
        level, blocks = self.level, (self.x, self.r, self._p, self._q)
        arguments = (level.graph[4], blocks, length[None], self._lanes)
        parts = self._run(kernels.advance, level.ranges, *arguments)
        self._overlap = _total(parts)[1]
        return self._targets is not None and bool((np.max(parts, 0)[0] <= self._targets).all())


def _is_scattered(walk: Walk) -> bool:
    """Whether a node's neighbours are usually too far from it in memory to be in the cache."""
    entries = np.arange(0, walk.steps.nnz, walk.steps.nnz // _SAMPLE + 1)
    distances = np.abs(walk.steps.indices[entries] - np.searchsorted(walk.steps.indptr, entries))
    return bool(len(entries) and np.median(distances) > _CACHED_ROWS)


def _total(parts: list[np.ndarray]) -> np.ndarray:
    return sum(parts[1:], parts[0])

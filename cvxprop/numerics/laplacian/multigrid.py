"""Aggregation multigrid in float32: the hierarchy, and conjugate gradients preconditioned by it.

Jacobi smoothing removes the error that varies between neighbours. What is left is nearly constant
on small groups of nodes, so it is solved for on the graph of those groups, by two steps of this
same method (Notay's K-cycle). The smallest graph is solved by its inverse.
"""

from functools import cached_property

import numpy as np

from cvxprop.numerics.compiled import aligned_zeros
from cvxprop.numerics.conjugate_gradients import iterate
from cvxprop.numerics.laplacian import kernels
from cvxprop.numerics.laplacian.coarsening import Aggregates, coarsen, unsigned
from cvxprop.numerics.laplacian.walk import Walk
from cvxprop.numerics.threads import ThreadPool, split_rows

_COARSEST = 150
_TWO_STEPS_BELOW = 0.3  # of the finer graph's entries; above it, a second step costs too much


class Level:
    """One graph of a hierarchy. It holds no work arrays, so any number of solves can share it."""

    def __init__(self, walk: Walk) -> None:
        self.walk, self.size = walk, len(walk.leak)
        numbers = (part.astype(np.float32) for part in (walk.steps.data, walk.leak, walk.mass))
        self.graph = (unsigned(walk.steps.indptr), unsigned(walk.steps.indices), *numbers)
        self.ranges = split_rows(walk.steps.indptr)

    @cached_property
    def coarser(self) -> "tuple[Aggregates, Level] | None":
        """The groups and their graph, unless every node is well grounded and needs no help."""
        groups, walk = coarsen(self.walk)
        return (groups, Level(walk)) if len(walk.leak) else None

    @cached_property
    def inverse(self) -> np.ndarray:
        """The dense inverse, for a small graph."""
        matrix = np.eye(self.size) * (1 + 1e-9) - self.walk.steps.toarray()
        return np.linalg.inv(matrix).astype(np.float32)


class Cycle:
    """The iterates of one solve on a level and, if `deep`, on the levels below it.

    Set `r`, and call `solve` or `precondition`. Every block has extra rows that stay zero, for
    finer nodes that are in no group.
    """

    def __init__(self, level: Level, width: int, pool: ThreadPool, deep: bool) -> None:
        self.level, self._lanes, self._run = level, (0,) * width, pool.run
        # One allocation is large enough to get huge pages, which speed up the random reads.
        rows = -(-(level.size + 1) // 16) * 16
        blocks = np.split(aligned_zeros(6 * rows, width), 6)
        self.x, self.r, self._p, self._q, self._u, self.z = blocks
        self._overlap = np.zeros(width, np.float32)
        self._coarse: Cycle | None = None
        if deep and level.coarser is not None:
            self._groups, coarse = level.coarser
            self._group_ranges = split_rows(4 * self._groups.starts.astype(np.int64))
            self._coarse = Cycle(coarse, width, pool, deep=coarse.size > _COARSEST)
            sparser = coarse.walk.steps.nnz < _TWO_STEPS_BELOW * level.walk.steps.nnz
            self._coarse_steps = 1 + sparser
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
        level, groups, run, lanes = self.level, self._groups, self._run, self._lanes
        lists, r, u = (groups.starts, groups.members, groups.shares), self.r, self._u
        run(kernels.presmooth, level.ranges, level.graph, r, u, lanes)
        run(kernels.restrict, self._group_ranges, lists, u, coarse.r, lanes)
        if coarse.level.size <= _COARSEST:
            kernels.dense_product(coarse.level.inverse, coarse.r, coarse.x, lanes)
        else:
            coarse.solve(self._coarse_steps)
        run(kernels.prolong, level.ranges, groups.group_of, r, coarse.x, u, lanes)
        parts = run(kernels.smooth, level.ranges, level.graph, (u, r, self._q, self.z), lanes)
        return np.sum(parts, axis=0)[1]

    def redirect(self, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `conjugate_gradients.Iterates`."""
        level, p, lanes = self.level, self._p, self._lanes
        self._run(kernels.redirect, level.ranges, p, self.z, keep[None], lanes)
        parts = self._run(kernels.multiply, level.ranges, level.graph, p, self.r, self._q, lanes)
        curvature, slope = np.sum(parts, axis=0)
        return curvature, slope

    def advance(self, length: np.ndarray) -> bool:
        """See `conjugate_gradients.Iterates`."""
        level, blocks = self.level, (self.x, self.r, self._p, self._q)
        arguments = (level.graph[4], blocks, length[None], self._lanes)
        parts = self._run(kernels.advance, level.ranges, *arguments)
        self._overlap = np.sum(parts, axis=0)[1]
        return self._targets is not None and bool((np.max(parts, 0)[0] <= self._targets).all())

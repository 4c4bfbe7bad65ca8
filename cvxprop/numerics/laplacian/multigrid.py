"""Conjugate gradients in float32, preconditioned by aggregation multigrid.

Jacobi smoothing removes the error that varies between neighbours. What is left is nearly constant
on small groups of nodes, so it is solved for on the graph of those groups, by two steps of this
same method (Notay's K-cycle). The smallest graph is solved by its inverse.
"""

import numpy as np

from cvxprop.numerics.compiled import aligned_zeros
from cvxprop.numerics.laplacian import kernels
from cvxprop.numerics.laplacian.coarsening import coarsen, unsigned
from cvxprop.numerics.laplacian.walk import Walk
from cvxprop.numerics.threads import Team, split_rows

_BLOCKS = "xrpquz"
_COARSEST = 400
_TWO_STEPS_BELOW = 0.3  # of the finer graph's entries; above it, a second step costs too much


class Level:
    """One graph of the hierarchy. Without `deepen`, it runs Jacobi conjugate gradients."""

    def __init__(self, walk: Walk, team: Team) -> None:
        self._walk, self._team = walk, team
        self._size = len(walk.leak)
        numbers = (part.astype(np.float32) for part in (walk.steps.data, walk.leak, walk.mass))
        self.graph = (unsigned(walk.steps.indptr), unsigned(walk.steps.indices), *numbers)
        self.ranges = split_rows(walk.steps.indptr)
        self._blocks: dict[str, np.ndarray] = {}
        self._coarse: Level | None = None
        self._inverse: np.ndarray | None = None

    def deepen(self) -> None:
        """Build the coarser levels."""
        walk = self._walk
        self._groups, coarse_walk = coarsen(walk)
        if len(coarse_walk.leak) == 0:  # every node is well grounded, and needs no help
            return
        self._group_ranges = split_rows(4 * self._groups.starts.astype(np.int64))
        self._coarse_steps = 1 + (coarse_walk.steps.nnz < _TWO_STEPS_BELOW * walk.steps.nnz)
        self._coarse = Level(coarse_walk, self._team)
        if self._coarse._size > _COARSEST:
            self._coarse.deepen()
        else:
            matrix = np.eye(self._coarse._size) * (1 + 1e-9) - coarse_walk.steps.toarray()
            self._coarse._inverse = np.linalg.inv(matrix).astype(np.float32)

    def block(self, name: str, width: int) -> np.ndarray:
        """A work array. Its extra rows stay zero, for finer nodes that are in no group."""
        if not self._blocks or self._blocks[name].shape[1] != width:
            # One allocation is large enough to get huge pages, which speed up the random reads.
            rows = -(-(self._size + 1) // 16) * 16
            arena = aligned_zeros(len(_BLOCKS) * rows, width)
            self._blocks = dict(zip(_BLOCKS, np.split(arena, len(_BLOCKS)), strict=True))
        return self._blocks[name]

    def solve(
        self, width: int, most_steps: int, targets: np.ndarray | None = None
    ) -> tuple[np.ndarray, int]:
        """Solve `A x = block("r")` until each lane's residual meets its target; count the steps.

        This is flexible CG: the preconditioner may differ from step to step, so each direction
        is made conjugate to the last one explicitly.
        """
        lanes, run = (0,) * width, self._team.run
        x, r, p, q = (self.block(name, width) for name in "xrpq")
        if self._inverse is not None:
            kernels.dense_product(self._inverse, r, x, lanes)
            return x, 1
        x.fill(0)
        curvature = overlap = np.zeros(width)
        for step in range(1, most_steps + 1):  # noqa: B007
            z = r
            if self._coarse is not None:
                z, overlap = self._cycle(self._coarse, r, q, lanes)
            run(kernels.redirect, self.ranges, p, z, _ratio(-overlap, curvature), lanes)
            curvature, slope = np.sum(
                run(kernels.multiply, self.ranges, self.graph, p, r, q, lanes), 0
            )
            length = _ratio(slope, curvature)
            parts = run(kernels.advance, self.ranges, self.graph[4], (x, r, p, q), length, lanes)
            overlap = np.sum(parts, axis=0)[1]
            if targets is not None and (np.max(parts, axis=0)[0] <= targets).all():
                break
        return x, step

    def _cycle(
        self, coarse: "Level", r: np.ndarray, q: np.ndarray, lanes: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Smooth, correct on the coarse graph, smooth again: `z`, near `A^-1 r`, and `<z, q>`."""
        width, run, groups = len(lanes), self._team.run, self._groups
        u, z = self.block("u", width), self.block("z", width)
        lists = (groups.starts, groups.members, groups.shares)
        coarse_r = coarse.block("r", width)
        run(kernels.presmooth, self.ranges, self.graph, r, u, lanes)
        run(kernels.restrict, self._group_ranges, lists, u, coarse_r, lanes)
        correction, _ = coarse.solve(width, self._coarse_steps)
        run(kernels.prolong, self.ranges, groups.group_of, r, correction, u, lanes)
        return z, np.sum(run(kernels.smooth, self.ranges, self.graph, (u, r, q, z), lanes), 0)[1]


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """A row of quotients, with 0 in the lanes that have nothing left to solve."""
    quotients = np.zeros((1, len(numerator)), np.float32)
    return np.divide(numerator, denominator, out=quotients, where=denominator > 1e-35)

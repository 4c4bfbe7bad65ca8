"""The corrector for large graphs: float32 solves on blocks of the float64 residual."""

import numpy as np

from cvxprop.numerics.compiled import register_width
from cvxprop.numerics.laplacian import kernels
from cvxprop.numerics.laplacian.goals import Assessment
from cvxprop.numerics.laplacian.multigrid import Cycle, Level
from cvxprop.numerics.laplacian.walk import Residual
from cvxprop.numerics.threads import ThreadPool

_WIDEST = 16
_FLOAT32_GAIN = 1e-5  # by how much one float32 solve can shrink a residual
_STEPS_BEFORE_MULTIGRID = 50
_MOST_STEPS = {"cg": 5000, "multigrid": 100}


class Iterative:
    """Corrects by "cg" or "multigrid". If `may_deepen`, slow CG gives way to multigrid."""

    def __init__(self, level: Level, pool: ThreadPool, method: str, may_deepen: bool) -> None:
        self._level, self._pool = level, pool
        self._may_deepen = may_deepen and method == "cg"
        self._cycle: Cycle | None = None
        self.name, self.iterations = method, 0

    def residual(self, x: np.ndarray, b: np.ndarray) -> Residual:
        """`Walk.residual`, compiled."""
        level, walk, out = self._level, self._level.walk, np.empty_like(x)
        graph = (*level.graph[:2], walk.steps.data, walk.leak, level.graph[5])
        sums, largest = np.zeros((2, len(x))), []
        for first, width in column_blocks(x.shape[1]):
            arguments = (graph, walk.fixed, (x, b, out, sums), first, (0,) * width)
            largest.append(np.max(self._pool.run(kernels.residual, level.ranges, *arguments), 0))
        # The kernel's maximum skips NaN, and its sums do not.
        sizes, slack = np.hstack(largest) + 0 * sums[1].sum()
        return Residual(out, sizes, slack, *sums)

    def correct(self, x: np.ndarray, assessment: Assessment) -> bool:
        """Add an approximation of `A^-1 residual` to `x`, and say whether that worked."""
        level, run = self._level, self._pool.run
        most_taken = 0
        for first, width in column_blocks(x.shape[1]):
            columns = slice(first, first + width)
            if (assessment.sizes[columns] <= assessment.targets[columns]).all():
                continue
            sizes = assessment.sizes[columns].clip(np.finfo(float).tiny)
            targets = (assessment.targets[columns] / sizes).clip(_FLOAT32_GAIN)
            if self._cycle is None or self._cycle.r.shape[1] != register_width(width):
                self._cycle = Cycle(
                    level, register_width(width), self._pool, deep=self.name == "multigrid"
                )
            cycle = self._cycle
            run(kernels.copy_columns, level.ranges, assessment.residual, first, 1 / sizes, cycle.r)
            budget = _STEPS_BEFORE_MULTIGRID if self._may_deepen else _MOST_STEPS[self.name]
            steps = cycle.solve(budget, np.append(targets, np.ones(cycle.r.shape[1] - width)))
            if not np.isfinite(cycle.x.sum()):
                return False
            run(kernels.add_columns, level.ranges, cycle.x, first, sizes, x)
            most_taken = max(most_taken, steps)
            if self._may_deepen and steps == budget:
                self.name, self._may_deepen, self._cycle = "multigrid", False, None
        self.iterations += most_taken
        return True


def column_blocks(columns: int) -> list[tuple[int, int]]:
    """The first column and the width of each block."""
    return [(first, min(_WIDEST, columns - first)) for first in range(0, columns, _WIDEST)]

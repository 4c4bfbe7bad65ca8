"""The corrector for large graphs: compiled solves on blocks of the float64 residual."""

import numpy as np

from cvxprop.numerics.compiled import register_width, returned
from cvxprop.numerics.laplacian import kernels
from cvxprop.numerics.laplacian.cholesky import Factored
from cvxprop.numerics.laplacian.goals import Assessment
from cvxprop.numerics.laplacian.krylov import Krylov
from cvxprop.numerics.laplacian.multigrid import Cycle, Level
from cvxprop.numerics.laplacian.walk import Residual
from cvxprop.numerics.threads import ThreadPool

_WIDEST = 16
_MOST_STEPS = {"cg": 5000, "multigrid": 100, "cholesky": 300}
_STURDIER = {"cg": (50, "multigrid"), "multigrid": (30, "cholesky")}  # after so many steps


def krylov_for(method: str, level: Level, width: int, pool: ThreadPool) -> Krylov:
    """The iterates of "cg", "multigrid" or "cholesky"."""
    if method == "cholesky":
        return Factored(level, width, pool, level.factors)
    return Cycle(level, width, pool) if method == "multigrid" else Krylov(level, width, pool)


class Iterative:
    """Corrects by one of those methods. If it `may_change`, a slow one gives way to the next."""

    def __init__(self, level: Level, pool: ThreadPool, method: str, may_change: bool) -> None:
        self._level, self._pool, self._may_change = level, pool, may_change
        self._krylov: Krylov | None = None
        self.name, self.iterations = method, 0

    def residual(self, x: np.ndarray, b: np.ndarray) -> Residual:
        """`Walk.residual`, compiled."""
        level, out, sums = self._level, np.empty_like(x), np.zeros((2, len(x)))
        arrays, largest = (level.graph(np.float64), level.walk.fixed, (x, b, out, sums)), []
        for first, width in column_blocks(x.shape[1]):
            parts = self._pool.run(kernels.residual, level.ranges, *arrays, first, (0,) * width)
            largest.append(returned(parts, float).max(axis=0))
        # The kernel's maximum skips NaN, and its sums do not.
        sizes, slack = np.hstack(largest) + 0 * sums[1].sum()
        return Residual(out, sizes, slack, *sums)

    def correct(self, x: np.ndarray, assessment: Assessment) -> bool:
        """Add an approximation of `A^-1 residual` to `x`, and say whether that worked."""
        most_taken, count = 0, x.shape[1]
        if (
            count > 4
            and not assessment.sizes[-3:].any()
            and assessment.sizes[-4] <= assessment.targets[-4]
        ):
            count -= 4  # only the witness needed them, and it is done
        for first, width in column_blocks(count):
            columns = slice(first, first + width)
            if (assessment.sizes[columns] <= assessment.targets[columns]).all():
                continue
            sizes = assessment.sizes[columns].clip(np.finfo(float).tiny)
            targets = assessment.targets[columns] / sizes
            found, steps = self._solved(assessment.residual, first, sizes, targets)
            if found is None:
                return False
            self._pool.run(kernels.add_columns, self._level.ranges, found, first, sizes, x)
            most_taken = max(most_taken, steps)
        self.iterations += most_taken
        return True

    def _solved(
        self, residual: np.ndarray, first: int, sizes: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray | None, int]:
        """For some columns, each divided by its size; and the steps taken."""
        level, lanes = self._level, register_width(len(sizes))
        if self._krylov is None or self._krylov.r.shape[1] != lanes:
            self._krylov = krylov_for(self.name, level, lanes, self._pool)
        krylov, most, sturdier = self._krylov, _MOST_STEPS[self.name], None
        if self._may_change:
            most, sturdier = _STURDIER.get(self.name, (most, None))
        self._pool.run(kernels.copy_columns, level.ranges, residual, first, 1 / sizes, krylov.r)
        steps = krylov.solve(
            most, np.append(targets.clip(krylov.gain), np.ones(lanes - len(sizes)))
        )
        is_finite = np.isfinite(np.einsum("ij->", krylov.x))
        if sturdier and (steps == most or not is_finite):
            self.name, self._krylov = sturdier, None
            if sturdier == "cholesky" or not is_finite:  # float32 may have gone far astray
                self.iterations += steps
                return self._solved(residual, first, sizes, targets)
        return krylov.x if is_finite else None, steps


def column_blocks(columns: int) -> list[tuple[int, int]]:
    """The first column and the width of each block."""
    return [(first, min(_WIDEST, columns - first)) for first in range(0, columns, _WIDEST)]

"""A conic program in its own natural units, solved again and again around the best point so far."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from cvxprop.numerics.equilibration import is_rounding, largest_in, natural_decades, unless_ordinary
from cvxprop.support.errors import SolveError

# From (P, q, A, b) to the point, the slacks and the duals.
ConeSolver = Callable[..., tuple[np.ndarray, np.ndarray, np.ndarray]]

_ROUNDS, _PROGRESS = 3, 0.9
_SLACK = 1e-2
_CLOSEST = 1e-7


@dataclass(frozen=True)
class Iterate:
    """A point, its slacks and its duals; and how far each block may be from its minimum."""

    v: np.ndarray
    s: np.ndarray
    z: np.ndarray
    gaps: np.ndarray
    relative_gaps: np.ndarray


@dataclass(frozen=True, eq=False)
class ConicProgram:
    """Minimise `v'Pv / 2 + q'v` with `b - Av` in a product of cones.

    `cones` numbers the cone of each row. A linear constraint is a cone of its own.
    """

    P: sp.csr_array
    q: np.ndarray
    A: sp.csr_array
    b: np.ndarray
    cones: np.ndarray

    @cached_property
    def is_linear(self) -> np.ndarray:
        """A mask of the rows that are linear constraints."""
        return np.bincount(self.cones)[self.cones] == 1

    @property
    def is_linear_program(self) -> bool:
        """Whether it has neither a quadratic part nor a curved cone."""
        return not self.P.nnz and bool(self.is_linear.all())

    @cached_property
    def blocks(self) -> np.ndarray:
        """A number for each column and then each cone. Those that differ share nothing."""
        (rows, columns), n = self.A.nonzero(), len(self.q)
        ends = np.c_[[columns, n + self.cones[rows]], self.P.nonzero()]
        size = n + self.cones.max(initial=-1) + 1
        links = sp.coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(size, size))
        return connected_components(links, directed=False)[1]

    @cached_property
    def units(self) -> np.ndarray:
        """The size of each entry that brings all coefficients closest to 1, on a log scale."""
        decades = natural_decades(
            self.P, self.q, self.A, self.b, self.cones, self.blocks[: len(self.q)]
        )
        return 10.0 ** unless_ordinary(decades)

    def without_slack(self, v: np.ndarray) -> "ConicProgram":
        """Less the linear constraints that are far from binding at `v`, which may have NaN."""
        slack = self.b - self.A @ v > _SLACK * (np.abs(self.b) + abs(self.A) @ np.abs(v))
        kept = ~(slack & (self.b != 0) & self.is_linear)
        if kept.all():
            return self
        b = np.where(is_rounding(self.A.tocoo(), self.b), 0.0, self.b)
        cones = np.unique(self.cones[kept], return_inverse=True)[1]
        return ConicProgram(self.P, self.q, self.A[kept], b[kept], cones)

    def refinements(self, solve: ConeSolver) -> Iterator[Iterate]:
        """Ever better iterates. Each solve is centred on the one before, and looks closer."""
        n, blocks = len(self.q), self.blocks
        units, best = self._first(solve)
        yield best
        curved = np.zeros(blocks.max() + 1, dtype=bool)
        curved[blocks[n:][np.bincount(self.cones) > 1]] = True
        for rounds in range(_ROUNDS):
            units = units if rounds else np.maximum(units, np.abs(best.v))
            # Seen from close by, a curved cone is lost to rounding.
            zoom = np.where(curved[blocks[:n]], 1.0, self._zoom(units, best))
            units = np.maximum(units * zoom, 1e-12 * np.abs(best.v))
            try:
                new = self._solve_around(best.v, units, solve)
            except SolveError:
                return
            if not (better := new.gaps < best.gaps).any():
                return
            is_stalled = not (new.gaps < _PROGRESS * best.gaps).any()
            best = Iterate(
                np.where(better[blocks[:n]], new.v, best.v),
                np.where(better[blocks[n + self.cones]], new.s, best.s),
                np.where(better[blocks[n + self.cones]], new.z, best.z),
                np.where(better, new.gaps, best.gaps),
                np.where(better, new.relative_gaps, 1.0),
            )
            yield best
            if is_stalled:
                return

    def _zoom(self, units: np.ndarray, best: Iterate) -> np.ndarray:
        """The share of its unit within which each entry's optimum lies.

        A gap holds only that far, and an entry that costs less than the gap may be anywhere.
        """
        columns = self.blocks[: len(units)]
        costs = np.maximum(self.P.diagonal() * units**2, np.abs(self.q) * units)
        shares = np.divide(best.gaps[columns], costs, np.zeros(len(units)), where=costs > 0)
        shares = np.where(costs > 0, shares, largest_in(columns, shares)[columns])
        return (10 * np.sqrt(np.maximum(shares, best.relative_gaps[columns]))).clip(_CLOSEST, 1.0)

    def _first(self, solve: ConeSolver) -> tuple[np.ndarray, Iterate]:
        """In the natural units, or as given if those mislead, as a huge bound can."""
        origin, ones = np.zeros(len(self.q)), np.ones(len(self.q))
        if (self.units == 1).all():
            return ones, self._solve_around(origin, ones, solve)
        try:
            return self.units, self._solve_around(origin, self.units, solve)
        except SolveError:
            return ones, self._solve_around(origin, ones, solve)

    def _solve_around(self, centre: np.ndarray, units: np.ndarray, solve: ConeSolver) -> Iterate:
        n, count = len(self.q), self.blocks.max() + 1
        columns, rows = self.blocks[:n], self.blocks[n + self.cones]
        A, b = sp.csr_array(self.A * units), self.b - self.A @ centre
        P, q = sp.csr_array(self.P * units * units[:, None]), (self.q + self.P @ centre) * units
        row_sizes = largest_in(self.cones, np.maximum(_row_sizes(A), np.abs(b)))[self.cones]
        worths = largest_in(columns, np.maximum(_row_sizes(P), np.abs(q)), count)
        A, b = A / row_sizes[:, None], b / row_sizes
        P, q = P / worths[columns, None], q / worths[columns]
        v, s, z = solve(P, q, A, b)
        if not np.isfinite(np.r_[v, s, z]).all():
            raise SolveError("The solver returned NaN or infinite values.")
        slack = np.abs(np.bincount(self.cones, s * z))
        gaps = np.bincount(self.blocks[n:], slack, count).astype(float)
        gaps += np.bincount(rows, np.abs(z * (A @ v + s - b)), count)
        gaps += np.bincount(columns, np.abs(P @ v + q + A.T @ z) * np.abs(v).clip(1), count)
        return Iterate(
            centre + units * v, s * row_sizes, z * worths[rows] / row_sizes, gaps * worths, gaps
        )


def _row_sizes(matrix: sp.csr_array) -> np.ndarray:
    return abs(matrix).max(axis=1).toarray().ravel() if matrix.nnz else np.zeros(matrix.shape[0])

"""The loop of one solve: find the residual, bound the error, and correct."""

from typing import Protocol

import numpy as np

from cvxprop.numerics.laplacian.direct import eliminate
from cvxprop.numerics.laplacian.goals import AbsoluteGoal, Assessment, RelativeGoal, ResidualOf
from cvxprop.numerics.laplacian.walk import ROUNDING, Walk
from cvxprop.numerics.result import Result
from cvxprop.numerics.structure import positions_in

_MOST_ROUNDS = 200
_ROUNDING_FLOOR = 1e-14
_USABLE_BOUND = 1e-3
_RESOLVED, _SETTLED = 1e-15, 1e-10  # residuals, as shares of the largest entry


class Corrector(Protocol):
    """Whatever can roughly invert the operator."""

    name: str
    iterations: int

    def correct(self, x: np.ndarray, assessment: Assessment) -> bool:
        """Add about `A^-1 residual` to `x`, and say whether that worked."""


def rows_in(array: np.ndarray, order: np.ndarray | slice) -> np.ndarray:
    """`array[order]`, by the faster call."""
    return array[order] if isinstance(order, slice) else array.take(order, axis=0)


class Refinement:
    """One solve. Its block `x` has the answer's columns, one for the goal, and padding to four."""

    def __init__(
        self,
        walk: Walk,
        order: np.ndarray | slice,
        values: np.ndarray,
        tol: float,
        relative: bool,
        start: np.ndarray | None = None,
    ) -> None:
        n, k = values.shape
        self._walk, self._order, self._k, self._tol = walk, order, k, tol
        self._goal = RelativeGoal(walk, tol) if relative else AbsoluteGoal(walk, k, tol)
        self._may_split = not relative
        self._b, self._x = np.zeros((2, n, (k + 4) // 4 * 4))
        self._b[:, :k] = rows_in(values, order)
        self._b[:, k] = self._goal.spare_column
        if start is not None:
            self._x[:, :k] = rows_in(start, order)
        fixed = np.flatnonzero(walk.fixed)
        self._x[fixed] = self._b[fixed]

    def eliminate(self) -> None:
        """Solve by the elimination that never subtracts."""
        self._x = eliminate(self._walk, self._b)
        self._assessment = self._goal.assess(self._x, self._b, self._walk.residual)
        self._bound, self._info = self._assessment.bound, {"method": "direct", "iterations": 0}

    def refine(self, corrector: Corrector, residual_of: ResidualOf) -> None:
        """Until the bound meets the tolerance, or the residual stops falling."""
        least, stalls = np.inf, 0
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            assessment = self._assessment = self._goal.assess(self._x, self._b, residual_of)
            stalls = 0 if 0 < assessment.remaining < least / 2 else stalls + 1
            least, self._bound = min(least, assessment.remaining), assessment.bound
            if assessment.bound <= self._tol:
                break
            if self._needs_more_digits():
                self._refine_apart(corrector, residual_of)
                break
            if stalls > 2 or not rounds_left or not corrector.correct(self._x, assessment):
                break
        self._info = {"method": corrector.name, "iterations": corrector.iterations}

    def needs_rescue(self) -> bool:
        """Whether a sturdier method could do better; none can beat the rounding of the residual."""
        if self._bound <= self._tol:
            return False
        is_at_floor = self._assessment.sizes[: self._k].max() <= _ROUNDING_FLOOR * self._largest()
        return not (self._bound <= _USABLE_BOUND and is_at_floor)

    def result(self) -> Result:
        """In the given order."""
        order = self._order if isinstance(self._order, slice) else positions_in(self._order)
        bound = float(self._bound) if self._bound >= 0 else np.inf
        return Result(rows_in(self._x, order)[:, : self._k], bound, self._info)

    def _largest(self) -> float:
        return float(np.abs(self._x[:, : self._k]).max())

    def _needs_more_digits(self) -> bool:
        """Whether rounding `x` alone leaves too large a residual, as it does behind weak links."""
        if not (self._may_split and np.isfinite(self._bound)):
            return False
        sizes, targets = (
            part[: self._k].max() for part in (self._assessment.sizes, self._assessment.targets)
        )
        largest = self._largest()
        return bool(targets < _RESOLVED * largest < self._tol and sizes < _SETTLED * largest)

    def _refine_apart(self, corrector: Corrector, residual_of: ResidualOf) -> None:
        """Solve for the error, which has digits of its own, and for what rounding adds to that."""
        k, b, x = self._k, self._b.copy(), self._x.copy()
        b[:, k:] = x[:, k:] = 0.0
        residual = residual_of(x, b)
        # Twice, for the rounding of this difference.
        rounding = 2 * (residual.row_slack - residual.row_sizes) + 4 * ROUNDING * residual.row_sizes
        values = np.column_stack([residual.values[:, :k], rounding])
        rest = Refinement(self._walk, slice(None), values, self._tol / 3, relative=False)
        rest._may_split, rest._x[:, k + 1] = False, self._x[:, k]
        rest.refine(corrector, residual_of)
        bound = 2 * rest._bound + rest._x[:, k].max() + ROUNDING * self._largest()
        if bound < self._bound:
            self._x[:, :k] += rest._x[:, :k]
            self._bound = bound

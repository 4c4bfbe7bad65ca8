"""The loop that refines an answer until its bound is met, and the choice of method."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cvxprop.numerics.laplacian.direct import SparseLU, eliminate, is_dense
from cvxprop.numerics.laplacian.goals import AbsoluteGoal, RelativeGoal, Residual, Review
from cvxprop.numerics.laplacian.walk import Walk
from cvxprop.numerics.structure import Structure
from cvxprop.numerics.threads import Team
from cvxprop.support.checks import as_choice
from cvxprop.support.errors import TooLargeError
from cvxprop.support.memory import fits_in_memory, require_memory

METHODS = ("auto", "direct", "cg", "multigrid")

SMALL = 5000  # nodes; up to here a direct solve is done long before the kernels would compile
_FAST_LEAK = 0.05  # if every node leaks this much, plain CG needs few steps
_LARGEST_SEPARATOR = 6000  # beyond it a direct solve takes too long, even as a last resort
_BYTES_PER_FACTOR_ENTRY = 40
_MOST_ROUNDS = 200
_ROUNDING_FLOOR = 1e-14
_USABLE_BOUND = 1e-3


@dataclass(frozen=True)
class Result:
    """A solution, a bound on its error, and how it was found."""

    x: np.ndarray
    bound: float
    info: dict[str, str | int]


class Corrector(Protocol):
    """Whatever can roughly invert the operator."""

    name: str
    iterations: int

    def correct(self, x: np.ndarray, review: Review) -> bool:
        """Add about `A^-1 residual` to `x`, and say whether that worked."""


@dataclass(frozen=True)
class LaplacianSystem:
    """`(L + diag(ground)) X = B` on the free nodes, and `X = values` on the fixed ones.

    On a free node, `values` holds `B` divided by the diagonal, `degree + ground`. Each component
    needs a fixed or grounded node. With `relative`, the bound is on each row's total error
    relative to its sum, which needs `values >= 0` and ground everywhere.
    """

    structure: Structure
    ground: np.ndarray
    fixed: np.ndarray
    values: np.ndarray
    relative: bool = False

    def solve(self, tol: float, start: np.ndarray | None = None, method: str = "auto") -> Result:
        """The best answer that the method can reach; its bound may be above `tol`."""
        as_choice(method, "method", METHODS)
        if self.fixed.all():
            return Result(self.values.copy(), 0.0, {"method": "direct", "iterations": 0})
        structure = self.structure
        with np.errstate(all="ignore"):  # an overflow shows in the bound
            if method == "direct" or (method == "auto" and structure.size <= SMALL):
                return _Refinement(self, tol, reorder=False).run_direct().result()
            state = _Refinement(self, tol, reorder=True)
            state.run_iterative(method, start)
            if method == "auto" and state.needs_rescue() and self._can_factor():
                state.run_direct()
            return state.result()

    def _can_factor(self) -> bool:
        quick = self.structure.separator_sizes.max() <= _LARGEST_SEPARATOR
        return quick and fits_in_memory(_BYTES_PER_FACTOR_ENTRY * self.structure.factor_entries)


class _Refinement:
    """One solve. Its block `x` has the answer's columns, one for the goal, and padding to four."""

    def __init__(self, system: LaplacianSystem, tol: float, reorder: bool) -> None:
        structure = system.structure
        n, k = system.values.shape
        width = (k + 4) // 4 * 4
        require_memory(64 * n * width, f"{k:,} classes on {n:,} nodes", "Use fewer classes.")
        order, weights = structure.reordered if reorder else (np.arange(n), structure.weights)
        self._structure, self._order, self._k, self._tol = structure, order, k, tol
        self._walk = Walk.of(weights, system.ground[order], system.fixed[order])
        self._goal = (
            RelativeGoal(self._walk, tol) if system.relative else AbsoluteGoal(self._walk, k, tol)
        )
        self._b = np.zeros((n, width))
        self._b[:, :k] = system.values.take(order, axis=0)
        self._b[:, k] = self._goal.spare_column
        self._info: dict[str, str | int] = {}
        self._restart()

    def _restart(self, start: np.ndarray | None = None) -> None:
        self._x = np.zeros(self._b.shape)
        if start is not None:
            self._x[:, : self._k] = start.take(self._order, axis=0)
        self._x[self._walk.fixed] = self._b[self._walk.fixed]

    def run_iterative(self, method: str, start: np.ndarray | None) -> None:
        from cvxprop.numerics.laplacian.iterative import Iterative  # imports Numba

        automatic = method == "auto"
        if automatic:
            easy = self._structure.is_shallow or self._walk.leak.min() >= _FAST_LEAK
            method = "cg" if easy else "multigrid"
        if start is not None:
            self._restart(start)
        with Team() as team:
            corrector = Iterative(self._walk, team, method, may_deepen=automatic)
            self._refine(corrector, corrector.residual)

    def run_direct(self) -> "_Refinement":
        walk, structure = self._walk, self._structure
        if not is_dense(walk.steps):
            needed = _BYTES_PER_FACTOR_ENTRY * structure.factor_entries
            require_memory(needed, "A direct solve", 'Use method="multigrid".')
            self._restart()
            self._refine(SparseLU(walk), walk.residual)
            if not self.needs_rescue():
                return self
            with suppress(TooLargeError):
                self._eliminate()
        else:
            self._eliminate()
        return self

    def _eliminate(self) -> None:
        self._x = eliminate(self._walk, self._b)
        self._review = self._goal.review(self._x, self._b, self._walk.residual)
        self._info = {"method": "direct", "iterations": 0}

    def _refine(self, corrector: Corrector, residual_of: Residual) -> None:
        least, stalls = np.inf, 0
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            review = self._review = self._goal.review(self._x, self._b, residual_of)
            stalls = 0 if 0 < review.remaining < least / 2 else stalls + 1
            least = min(least, review.remaining)
            finished = review.bound <= self._tol or stalls > 2 or not rounds_left
            if finished or not corrector.correct(self._x, review):
                break
        self._info = {"method": corrector.name, "iterations": corrector.iterations}

    def needs_rescue(self) -> bool:
        """Whether a sturdier method could do better; none can beat the rounding of the residual."""
        review = self._review
        if review.bound <= self._tol:
            return False
        floor = _ROUNDING_FLOOR * np.abs(self._x[:, : self._k]).max()
        return not (review.bound <= _USABLE_BOUND and review.sizes[: self._k].max() <= floor)

    def result(self) -> Result:
        x = np.empty((len(self._order), self._k))
        x[self._order] = self._x[:, : self._k]
        bound = self._review.bound
        return Result(x, float(bound) if bound >= 0 else np.inf, self._info)

"""A Laplacian system: its set-up, the choice of method, and the loop that refines an answer."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from cvxprop.numerics.laplacian.direct import SparseLU, eliminate, is_dense
from cvxprop.numerics.laplacian.goals import (
    AbsoluteGoal,
    Assessment,
    RelativeGoal,
    ResidualOf,
    column_sizes,
)
from cvxprop.numerics.laplacian.walk import Walk
from cvxprop.numerics.result import Result
from cvxprop.numerics.structure import Structure, positions_in
from cvxprop.numerics.threads import ThreadPool
from cvxprop.support.checks import as_choice
from cvxprop.support.errors import TooLargeError
from cvxprop.support.memory import fits_in_memory, require_memory

if TYPE_CHECKING:
    from cvxprop.numerics.laplacian.iterative import Iterative
    from cvxprop.numerics.laplacian.multigrid import Level

METHODS = ("auto", "direct", "cg", "multigrid")

SMALL = 5000  # nodes; up to here a direct solve is done long before the kernels would compile
_FAST_LEAK = 0.05  # if every node leaks this much, plain CG needs few steps
_LARGEST_SEPARATOR = 6000  # beyond it a direct solve takes too long, even as a last resort
_BYTES_PER_FACTOR_ENTRY = 40
_MOST_ROUNDS = 200
_ROUNDING_FLOOR = 1e-14
_USABLE_BOUND = 1e-3


class Corrector(Protocol):
    """Whatever can roughly invert the operator."""

    name: str
    iterations: int

    def correct(self, x: np.ndarray, assessment: Assessment) -> bool:
        """Add about `A^-1 residual` to `x`, and say whether that worked."""


class LaplacianSystem:
    """`(L + diag(ground)) X = B` on the free nodes, with given values on the `boundary`.

    Each component needs a boundary or grounded node. The factorisation and the multigrid
    hierarchy are made on first use and kept, so one system serves many right-hand sides. A
    `small` one is solved directly, which needs no compiled kernel; by default its size decides.
    """

    def __init__(
        self,
        structure: Structure,
        ground: np.ndarray,
        boundary: np.ndarray,
        *,
        small: bool | None = None,
    ) -> None:
        self._structure, self._ground, self._boundary = structure, ground, boundary
        self._small = structure.size <= SMALL if small is None else small

    def solve(
        self,
        values: np.ndarray,
        tol: float,
        start: np.ndarray | None = None,
        method: str = "auto",
        relative: bool = False,
    ) -> Result:
        """The best answer that the method can reach; its bound may be above `tol`.

        `values` holds the boundary values, and on a free node `B` divided by the diagonal,
        `degree + ground`. With `relative`, the bound is on each row's total error relative to its
        sum, which needs `values >= 0` and ground everywhere.
        """
        as_choice(method, "method", METHODS)
        if self._boundary.all():
            return Result(values.copy(), 0.0, {"method": "direct", "iterations": 0})
        n, k = values.shape
        require_memory(64 * n * (k + 4), f"{k:,} classes on {n:,} nodes", "Use fewer classes.")
        with np.errstate(all="ignore"):  # an overflow shows in the bound
            if method == "direct" or (
                method == "auto" and (self._small or self._structure.is_thin)
            ):
                return self._solve_directly(values, tol, relative)
            order = self._structure.reordered[0]
            state = _Refinement(self._hierarchy.walk, order, values, tol, relative, start)
            with ThreadPool() as pool:
                corrector = self._iterative(pool, method)
                state.refine(corrector, corrector.residual)
            if method == "auto" and state.needs_rescue() and self._can_factor():
                return self._solve_directly(values, tol, relative)
            return state.result()

    def rough_inverse(self, pool: ThreadPool, gain: float) -> Callable[[np.ndarray], np.ndarray]:
        """A function from `B` to about `X`, with no bound and with zero boundary values."""
        structure, small = self._structure, self._small
        corrector: Corrector = self._factors if small else self._iterative(pool, "multigrid")
        order = np.arange(structure.size) if small else structure.reordered[0]
        diagonal = np.where(self._boundary, np.inf, structure.degrees + self._ground)[order, None]

        def apply(B: np.ndarray) -> np.ndarray:
            k = B.shape[1]
            x, residual = np.zeros((2, len(B), (k + 3) // 4 * 4))
            residual[:, :k] = B.take(order, axis=0) / diagonal
            sizes = column_sizes(residual)
            worked = corrector.correct(x, Assessment(np.inf, residual, sizes, gain * sizes))
            X = np.empty(B.shape)
            X[order] = (x if worked else residual)[:, :k]
            return X

        return apply

    @cached_property
    def _walk(self) -> Walk:
        return Walk.of(self._structure.weights, self._ground, self._boundary)

    @cached_property
    def _factors(self) -> SparseLU:
        needed = _BYTES_PER_FACTOR_ENTRY * self._structure.factor_entries
        require_memory(needed, "A direct solve", 'Use method="multigrid".')
        return SparseLU(self._walk)

    @cached_property
    def _hierarchy(self) -> "Level":
        from cvxprop.numerics.laplacian.coarsening import coarsening_of  # imports Numba
        from cvxprop.numerics.laplacian.multigrid import Level

        structure = self._structure
        order, weights = structure.reordered
        walk = Walk.of(weights, self._ground[order], self._boundary[order])
        return Level(walk, lambda: coarsening_of(structure))

    def _iterative(self, pool: ThreadPool, method: str) -> "Iterative":
        from cvxprop.numerics.laplacian.iterative import Iterative

        if automatic := method == "auto":
            easy = self._structure.is_shallow or self._hierarchy.walk.leak.min() >= _FAST_LEAK
            method = "cg" if easy else "multigrid"
        return Iterative(self._hierarchy, pool, method, may_deepen=automatic)

    def _can_factor(self) -> bool:
        structure = self._structure
        quick = structure.separator_sizes.max() <= _LARGEST_SEPARATOR
        return quick and fits_in_memory(_BYTES_PER_FACTOR_ENTRY * structure.factor_entries)

    def _solve_directly(self, values: np.ndarray, tol: float, relative: bool) -> Result:
        walk = self._walk
        state = _Refinement(walk, np.arange(len(values)), values, tol, relative)
        if is_dense(walk.steps):
            state.eliminate()
            return state.result()
        state.refine(self._factors, walk.residual)
        if state.needs_rescue():
            with suppress(TooLargeError):
                state.eliminate()
        return state.result()


class _Refinement:
    """One solve. Its block `x` has the answer's columns, one for the goal, and padding to four."""

    def __init__(
        self,
        walk: Walk,
        order: np.ndarray,
        values: np.ndarray,
        tol: float,
        relative: bool,
        start: np.ndarray | None = None,
    ) -> None:
        n, k = values.shape
        self._walk, self._order, self._k, self._tol = walk, order, k, tol
        self._goal = RelativeGoal(walk, tol) if relative else AbsoluteGoal(walk, k, tol)
        self._b = np.zeros((n, (k + 4) // 4 * 4))
        self._b[:, :k] = values.take(order, axis=0)
        self._b[:, k] = self._goal.spare_column
        self._x = np.zeros(self._b.shape)
        if start is not None:
            self._x[:, :k] = start.take(order, axis=0)
        self._x[walk.fixed] = self._b[walk.fixed]

    def eliminate(self) -> None:
        self._x = eliminate(self._walk, self._b)
        self._assessment = self._goal.assess(self._x, self._b, self._walk.residual)
        self._info = {"method": "direct", "iterations": 0}

    def refine(self, corrector: Corrector, residual_of: ResidualOf) -> None:
        least, stalls = np.inf, 0
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            assessment = self._assessment = self._goal.assess(self._x, self._b, residual_of)
            stalls = 0 if 0 < assessment.remaining < least / 2 else stalls + 1
            least = min(least, assessment.remaining)
            finished = assessment.bound <= self._tol or stalls > 2 or not rounds_left
            if finished or not corrector.correct(self._x, assessment):
                break
        self._info = {"method": corrector.name, "iterations": corrector.iterations}

    def needs_rescue(self) -> bool:
        """Whether a sturdier method could do better; none can beat the rounding of the residual."""
        assessment = self._assessment
        if assessment.bound <= self._tol:
            return False
        floor = _ROUNDING_FLOOR * np.abs(self._x[:, : self._k]).max()
        return not (
            assessment.bound <= _USABLE_BOUND and assessment.sizes[: self._k].max() <= floor
        )

    def result(self) -> Result:
        x = self._x.take(positions_in(self._order), axis=0)[:, : self._k]
        bound = self._assessment.bound
        return Result(x, float(bound) if bound >= 0 else np.inf, self._info)

"""What a conic solver's vectors prove, checked in float64 and in the program's natural units.

The solver's own tests are relative to the largest numbers in the program, so in unlike units they
pass answers that are wrong. Its slacks and duals are taken to be in their cones.
"""

from functools import cached_property
from typing import Any

import numpy as np

from cvxprop.numerics.cones import is_in_curved_cones
from cvxprop.numerics.conic import ConicProgram
from cvxprop.numerics.equilibration import is_rounding

_ORDINARY = 1e4
_VANISHING = 1e-2  # of a unit: the size of a row whose own terms are all 0
_BESIDE_LARGEST = 1e-9  # of the largest limit: a millionth of this is its rounding
_INSIDE = 100.0
_ROUNDING = 1e-12
_REACH = 1e10  # units, within which a ray must leave no point
_BALANCED, _FARTHER = 1e-7, 1e3
_NEGLIGIBLE, _CANCELS, _NEAR_RAY = 1e-6, 1e-3, 1e-8
_NOISE = (1e-12, 1e-9, 1e-6, 1e-3)  # of a ray's size: where its zeros may end
_CURVED_GAIN = 1e-3  # beside a curved cone, a near ray gains the square root of what it misses by


class ConicChecks:
    """For a program whose first rows are this many `equalities`."""

    def __init__(self, program: ConicProgram, equalities: int) -> None:
        self._program, self._equalities = program, equalities
        self._magnitudes, self._is_linear = abs(program.A), program.is_linear

    @cached_property
    def units(self) -> np.ndarray:
        """Those of the program, which are not worth finding if all its numbers are near 1."""
        return np.ones(len(self._program.q)) if self.is_ordinary else self._program.units

    @cached_property
    def is_ordinary(self) -> bool:
        """Whether all the program's numbers are near 1."""
        program = self._program
        numbers = np.abs(np.r_[program.A.data, program.q, program.P.diagonal()])
        numbers = np.r_[numbers[numbers > 0], np.abs(program.b).max(initial=0) or 1.0]
        return bool(numbers.min() > 1 / _ORDINARY and numbers.max() < _ORDINARY)

    @property
    def worth(self) -> float:
        """What the objective would change by over its units, were all parts like its least.

        A large unit may be only a level that the entries share, so it counts as 1.
        """
        program, moves = self._program, self.units.clip(max=1.0)
        parts = np.abs(program.q) * moves + program.P.diagonal() * moves**2
        return float(np.count_nonzero(parts) * np.min(parts, where=parts > 0, initial=1e300))

    def size(self, v: np.ndarray) -> float:
        """The magnitude of the objective's parts."""
        return float(np.abs(self._program.q) @ np.abs(v) + v @ (self._program.P @ v) / 2)

    def violation(self, v: np.ndarray, s: np.ndarray) -> float:
        """The most that a cone is missed by, relative to its own terms."""
        program = self._program
        reached = np.clip(self._reach(v), 1e-3, 1.0)
        own = self._magnitudes @ np.maximum(np.abs(v), _VANISHING * reached * self.units)
        least = _BESIDE_LARGEST * np.abs(program.b[self._is_linear]).max(initial=0.0)
        own = np.where(self._has_limit, np.minimum(own, self._magnitudes @ np.abs(v) + least), own)
        slack, own = program.b - program.A @ v, own + np.abs(program.b)
        # A level that cancels inside a curved cone adds only its rounding.
        own = np.where(self._is_linear, own, np.minimum(own, np.abs(s) + _INSIDE + 1e-6 * own))
        whole = self._by_cone(own)  # one large entry must not excuse the others of its cone
        own = np.maximum(own, np.minimum(whole, _INSIDE + 1e-8 * whole))
        return float(np.max(self._excess(slack, s) / own, initial=0.0))

    def gap(self, v: np.ndarray, s: np.ndarray, z: np.ndarray) -> float:
        """How far the value may be from the minimum, among points of about this size."""
        program = self._program
        if not self.worth:
            return 0.0
        slack = program.b - program.A @ v
        residual = program.P @ v + program.q + program.A.T @ z
        sizes = np.maximum(np.abs(v), self.units * min(self._reach(v), 1.0))
        sizes = np.where(program.q != 0, np.maximum(sizes, self.units), sizes)
        return float(abs(z @ slack) + np.abs(z) @ self._excess(slack, s) + np.abs(residual) @ sizes)

    def far_gap(self, v: np.ndarray, z: np.ndarray) -> float:
        """What far larger points may gain in a linear program, by slopes that the duals leave."""
        return float(_FARTHER * self.unbalanced_slopes(z) @ np.abs(v))

    def unbalanced_slopes(self, z: np.ndarray) -> np.ndarray:
        """Of each entry of a linear program. In any other, curvature may bound them."""
        program = self._program
        if not program.is_linear_program:
            return np.zeros(len(program.q))
        own = np.abs(program.q) + self._magnitudes.T @ np.abs(z)
        return (np.abs(program.q + program.A.T @ z) - _BALANCED * own).clip(0)

    def proves_infeasible(self, z: np.ndarray, *, is_ordinary: bool) -> bool:
        """Whether these duals combine the constraints into one that no point meets.

        A curved cone can put the points beyond any reach, as `exp(y) <= t` does for `y >= 40`. So
        it counts only among ordinary numbers, and if each variable's terms cancel.
        """
        program, kept = self._program, self._without_noise(z)
        if self._excludes_all(z * self._is_linear):
            return True
        if kept[(np.bincount(program.cones) == 3)[program.cones]].any():  # as exponential ones are
            own = self._magnitudes.T @ np.abs(kept)
            is_ordinary &= bool((np.abs(program.A.T @ kept) <= _CANCELS * own).all())
        return (is_ordinary or not kept[~self._is_linear].any()) and self._excludes_all(z)

    @cached_property
    def _has_limit(self) -> np.ndarray:
        """A mask of the linear rows whose constant gives them a size, however small it is."""
        A, b = self._program.A, self._program.b
        return self._is_linear & (b != 0) & ~is_rounding(A.tocoo(), b)

    def _without_noise(self, z: np.ndarray) -> np.ndarray:
        terms = self._by_cone(np.abs(z) * (self._magnitudes @ self.units + np.abs(self._program.b)))
        return np.where(terms > _NEGLIGIBLE * terms.max(), z, 0.0)

    def _excludes_all(self, z: np.ndarray) -> bool:
        """A variable whose terms in the linear rows are tiny, but do not cancel, can be huge."""
        program = self._program
        is_used = self._magnitudes.T @ np.abs(self._without_noise(z) * self._is_linear) > 0
        if (np.abs(program.A.T @ z) > _CANCELS * (self._magnitudes.T @ np.abs(z)))[is_used].any():
            return False
        margin = -program.b @ z - _ROUNDING * (np.abs(program.b) @ np.abs(z))
        missed = (
            np.abs(program.A.T @ z) - 1e-3 * _ROUNDING * (self._magnitudes.T @ np.abs(z))
        ).clip(0)
        return bool(margin > _REACH * (missed @ self.units))

    def proves_descent(self, v: np.ndarray, s: np.ndarray, dims: Any) -> bool:
        """Whether the objective falls without end along `v`, from any feasible point."""
        program = self._program
        sizes = self.units * self._reach(v)
        missed = np.r_[
            self._excess(-(program.A @ v), s) / self._by_cone(self._magnitudes @ sizes),
            np.abs(program.P @ v) / (abs(program.P) @ sizes).clip(1e-300),
        ].max()
        gain = -program.q @ v / (np.abs(program.q) @ sizes or 1.0)
        least = _ROUNDING if self._is_linear.all() else _CURVED_GAIN
        reach = 1 / _ROUNDING if self._is_linear.all() else _REACH
        is_near = gain > least and missed * reach < min(gain / _CURVED_GAIN, 1.0)
        is_near = is_near and any(self._holds_row_by_row(v, noise * sizes) for noise in _NOISE)
        return bool(is_near and (self._is_linear.all() or self._needs_no_small_entries(v, dims)))

    def _holds_row_by_row(self, v: np.ndarray, noise: np.ndarray) -> bool:
        """In each linear row's own terms. A state that grows by 1e12 is a ray in any others."""
        program, kept = self._program, np.where(np.abs(v) > noise, v, 0.0)
        image = -(program.A @ kept)
        holds = self._excess(image, image) <= _CANCELS * (self._magnitudes @ np.abs(kept))
        return bool(holds.all() and program.q @ kept < program.q @ v / 2)

    def _needs_no_small_entries(self, v: np.ndarray, dims: Any) -> bool:
        """Whether it is still a ray without them. With them, `x log x` and `x^1.01` look linear."""
        program, sizes = self._program, self.units * self._reach(v)
        kept = np.where(np.abs(v) > _CANCELS * sizes, v, 0.0)
        image, slack = -(program.A @ kept), _NEAR_RAY * self._by_cone(self._magnitudes @ sizes)
        image[np.abs(image) <= slack] = 0.0
        return program.q @ kept < program.q @ v / 2 and is_in_curved_cones(image, dims, slack)

    def _reach(self, v: np.ndarray) -> float:
        return float(np.max(np.abs(v) / self.units, initial=0.0))

    def _excess(self, slack: np.ndarray, s: np.ndarray) -> np.ndarray:
        """How far each entry of a slack is from its cone; for a curved one, from `s`."""
        excess = np.where(self._is_linear, (-slack).clip(0), np.abs(slack - s))
        excess[: self._equalities] = np.abs(slack[: self._equalities])
        return excess

    def _by_cone(self, sizes: np.ndarray) -> np.ndarray:
        cones = self._program.cones
        return np.bincount(cones, sizes)[cones].clip(1e-300)

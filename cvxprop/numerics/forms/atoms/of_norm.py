"""A loss of a row's 2-norm, such as Huber's: the scalar maps, along the row's own direction."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from cvxprop.numerics.forms.atoms import simd
from cvxprop.numerics.forms.atoms.atom import Atom, Bracket
from cvxprop.numerics.forms.atoms.convex_set import ConvexSet
from cvxprop.numerics.forms.atoms.euclidean_norm import EuclideanBall, lengths, polar
from cvxprop.numerics.forms.atoms.interval import LINE


class OfNorm(Atom):
    """`loss(|row|)`, for an even and finite `loss` of one number and rows of this `width`."""

    grows_with_magnitude = is_radial = True

    def __init__(self, loss: Atom, width: int) -> None:
        self._loss, self._width = loss, width
        self.description = f"{loss.description} of the 2-norm"
        self.is_homogeneous, self.is_tabulated = loss.is_homogeneous, loss.is_tabulated
        self.has_kernel, self.kernel_is_approximate = loss.has_kernel, loss.kernel_is_approximate

    @property
    def key(self) -> Hashable:
        return OfNorm, self._loss.key, self._width

    @property
    def dual_domain(self) -> ConvexSet:
        steepest = self._loss.dual_domain.bounds[1]
        return LINE if np.isinf(steepest) else EuclideanBall(max(steepest, 1e-300))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._loss(lengths(points))

    def conjugate(self, duals: np.ndarray) -> np.ndarray:
        return self._loss.conjugate(lengths(duals))

    def conjugate_prox(self, points: np.ndarray, step: float) -> np.ndarray:
        sizes, units = polar(points)
        return units * self._loss.conjugate_prox(sizes, step)

    def subgradient(self, points: np.ndarray) -> np.ndarray:
        sizes, units = polar(points)
        return units * self._loss.subgradient(sizes)

    def kernel(self, step: float, width: int, dtype: Any) -> "_Radial":
        return _Radial(self._loss.kernel(step, 1, dtype), np.finfo(dtype).tiny)

    def bracket(self, low: float, high: float, relative: float, floor: float) -> Bracket:
        longest = self._width**0.5 * max(-low, high)
        sides = self._loss.bracket(-longest, longest, relative, floor)
        return Bracket(*(OfNorm(side, self._width) for side in sides))


class _Radial(NamedTuple):
    scalar_map: Any
    tiny: float

    def apply(self, points: Any, zero: Any) -> Any:
        length, single = np.sqrt(simd.total(points * points)), simd.zeros(zero, (0,))
        wanted = simd.total(simd.apply(self.scalar_map, single + length, single))
        return points * (wanted / max(length, self.tiny))

"""The largest magnitude in a row, and the ball of its dual, the 1-norm."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cvxprop.numerics.forms.atoms import simd
from cvxprop.numerics.forms.atoms.interval import BoundedSet
from cvxprop.numerics.forms.atoms.simplex import threshold
from cvxprop.numerics.forms.atoms.support_function import SupportFunction


@dataclass(frozen=True)
class L1Ball(BoundedSet):
    """The rows whose magnitudes add up to at most 1."""

    bounds = (-1.0, 1.0)
    has_kernel = True

    def project(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        sizes = np.abs(points)
        return np.copysign((sizes - threshold(sizes, scale).clip(0)).clip(0), points)

    def support(self, directions: np.ndarray) -> np.ndarray:
        return np.abs(directions).max(axis=1, keepdims=True)

    def gauge(self, points: np.ndarray) -> np.ndarray:
        return np.einsum("ij->i", np.abs(points))[:, None]

    def kernel(self, scale: float, dtype: Any) -> "_L1Projection":
        return _L1Projection(dtype(scale))


class MaxNorm(SupportFunction):
    """The largest magnitude."""

    def __init__(self) -> None:
        super().__init__(L1Ball(), "the inf-norm", grows_with_magnitude=True)

    def subgradient(self, points: np.ndarray) -> np.ndarray:
        largest = np.abs(points) == self(points)
        return np.sign(points) * largest / largest.sum(axis=1, keepdims=True)


class _L1Projection(NamedTuple):
    radius: float

    def apply(self, points: Any, zero: Any) -> Any:
        """Michelot's method: share the surplus among the entries that are still positive."""
        shift, count = 0.0, np.inf
        while True:
            left = max(abs(points) - shift, zero)
            surplus, remaining = simd.total(left) - self.radius, simd.total(simd.positive(left))
            if surplus <= 0 or remaining >= count:
                return points - min(max(points, -shift), shift)
            shift, count = shift + surplus / remaining, remaining

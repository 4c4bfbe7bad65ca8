"""The 2-norm of a row, and its ball."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cvxprop.numerics.forms.atoms import simd
from cvxprop.numerics.forms.atoms.interval import BoundedSet
from cvxprop.numerics.forms.atoms.support_function import SupportFunction


def lengths(rows: np.ndarray) -> np.ndarray:
    """A column of 2-norms."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def polar(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' lengths, and their directions. A row of zeros is its own direction."""
    sizes = lengths(rows)
    return sizes, rows / np.where(sizes > 0, sizes, 1.0)


def magnitudes(rows: np.ndarray, group: int) -> np.ndarray:
    """The 2-norm of each `group` of successive entries."""
    return np.abs(rows) if group == 1 else lengths(rows.reshape(-1, group)).reshape(len(rows), -1)


def grouped(rows: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The rows, with the `magnitudes` of their groups changed from the old to the new."""
    if old.shape == rows.shape:
        return new * np.sign(rows)
    ratios = new / np.where(old > 0, old, 1.0)
    return (rows.reshape(*old.shape, -1) * ratios[..., None]).reshape(rows.shape)


@dataclass(frozen=True)
class EuclideanBall(BoundedSet):
    """The rows no longer than `radius`, which is positive."""

    radius: float = 1.0

    has_kernel = is_radial = True

    @property
    def bounds(self) -> tuple[float, float]:
        return -self.radius, self.radius

    def project(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        return points / np.maximum(lengths(points) / (scale * self.radius), 1.0)

    def support(self, directions: np.ndarray) -> np.ndarray:
        return self.radius * lengths(directions)

    def gauge(self, points: np.ndarray) -> np.ndarray:
        return lengths(points) / self.radius

    def normal(self, points: np.ndarray) -> np.ndarray:
        return points / lengths(points).clip(self.radius / 2)

    def kernel(self, scale: float, dtype: Any) -> "_BallProjection":
        return _BallProjection(dtype(scale * self.radius))


class EuclideanNorm(SupportFunction):
    """The 2-norm."""

    def __init__(self) -> None:
        super().__init__(EuclideanBall(), "the 2-norm", grows_with_magnitude=True)

    def subgradient(self, points: np.ndarray) -> np.ndarray:
        return polar(points)[1]


class _BallProjection(NamedTuple):
    radius: float

    def apply(self, points: Any, zero: Any) -> Any:
        return points * (self.radius / max(np.sqrt(simd.total(points * points)), self.radius))

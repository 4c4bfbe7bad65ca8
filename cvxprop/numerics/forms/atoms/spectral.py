"""Sets of matrices, by their singular values."""

from dataclasses import dataclass

import numpy as np

from cvxprop.numerics.forms.atoms.convex_set import ConvexSet
from cvxprop.numerics.forms.atoms.interval import BoundedSet


@dataclass(frozen=True)
class SpectralSet(BoundedSet):
    """The matrices of this `shape` whose singular values are in a symmetric set.

    Each row of points is one matrix, in C order.
    """

    values: ConvexSet
    shape: tuple[int, int]

    @property
    def bounds(self) -> tuple[float, float]:
        return self.values.bounds

    def project(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        # A Gram matrix would be quicker, but loses the small values and so the certificate.
        U, values, V = np.linalg.svd(self._matrices(points), full_matrices=False)
        excess = values - self.values.project(values, scale)
        return points - (U @ (excess[..., None] * V)).reshape(points.shape)

    def support(self, directions: np.ndarray) -> np.ndarray:
        return self.values.support(self._singular_values(directions)).sum(axis=1, keepdims=True)

    def gauge(self, points: np.ndarray) -> np.ndarray | None:
        gauges = self.values.gauge(self._singular_values(points))
        return None if gauges is None else gauges.max(axis=1, keepdims=True)

    def _matrices(self, points: np.ndarray) -> np.ndarray:
        return np.nan_to_num(points, posinf=0.0, neginf=0.0).reshape(-1, *self.shape)

    def _singular_values(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.svd(self._matrices(points), compute_uv=False)

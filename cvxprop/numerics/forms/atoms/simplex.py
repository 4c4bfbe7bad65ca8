"""The rows of probabilities."""

from dataclasses import dataclass

import numpy as np

from cvxprop.numerics.forms.atoms.interval import BoundedSet


def threshold(rows: np.ndarray, total: float) -> np.ndarray:
    """For each row, the number above which its entries add up to the total."""
    sums = np.sort(rows, axis=1)[:, ::-1].cumsum(axis=1)
    return ((sums - total) / np.arange(1, rows.shape[1] + 1)).max(axis=1, keepdims=True)


@dataclass(frozen=True)
class Simplex(BoundedSet):
    """The rows that add up to 1, with no negative entry."""

    bounds = (0.0, 1.0)

    def project(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        return (points - threshold(points, scale)).clip(0)

    def support(self, directions: np.ndarray) -> np.ndarray:
        return directions.max(axis=1, keepdims=True)

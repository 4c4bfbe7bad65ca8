"""The rows of probabilities, and the rows of shares in several places."""

from dataclasses import dataclass

import numpy as np

from cvxprop.numerics.forms.atoms.interval import BoundedSet
from cvxprop.numerics.forms.atoms.roots import decreasing_root


def row_sums(rows: np.ndarray) -> np.ndarray:
    """As a column."""
    return np.einsum("ij->i", rows)[:, None]


def threshold(rows: np.ndarray, total: float) -> np.ndarray:
    """For each row, the number above which its entries add up to the total."""
    sums = np.sort(rows, axis=1)[:, ::-1].cumsum(axis=1)
    return ((sums - total) / np.arange(1, rows.shape[1] + 1)).max(axis=1, keepdims=True)


class _Shares(BoundedSet):
    bounds, fixes_sum = (0.0, 1.0), True

    def depth(self, points: np.ndarray) -> np.ndarray:
        return np.minimum(points, 1 - points)


@dataclass(frozen=True)
class Simplex(_Shares):
    """The rows that add up to 1, with no negative entry."""

    def project(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        return (points - threshold(points, scale)).clip(0)

    def support(self, directions: np.ndarray) -> np.ndarray:
        return directions.max(axis=1, keepdims=True)


@dataclass(frozen=True)
class CappedSimplex(_Shares):
    """The rows of numbers from 0 to 1 that add up to `count`, which is at most their width."""

    count: float

    cost = 10.0

    def level(self, points: np.ndarray, cap: float) -> np.ndarray:
        """For each row, what to take off so that, between 0 and the cap, it adds up."""
        if self.count <= 1:
            return threshold(points, self.count * cap)
        last = -int(np.ceil(self.count))
        edge = np.partition(points, last, axis=1)[:, [last]]  # it has a share, and none below has 1
        return decreasing_root(
            lambda level: row_sums((points - level).clip(0, cap)) / (self.count * cap) - 1,
            edge - cap,
            edge,
        )

    def project(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        return (points - self.level(points, scale)).clip(0, scale)

    def support(self, directions: np.ndarray) -> np.ndarray:
        taken = int(np.ceil(self.count))
        largest = np.partition(directions, -taken, axis=1)[:, -taken:]
        return row_sums(largest) - (taken - self.count) * largest[:, :1]

"""Equalities that give the sums of rows of `X`, which can be kept by never moving off them."""

from dataclasses import dataclass

import numpy as np

from cvxprop.numerics.forms.model.affine import Affine


@dataclass(frozen=True)
class RowSums:
    """Each entry is the sum of one of the `rows` less its total, times a coefficient."""

    rows: np.ndarray
    totals: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def of(cls, affine: Affine) -> "RowSums | None":
        """If the affine is of that kind."""
        width, count = affine.width, affine.shape[0] * affine.shape[1]
        if width < 2 or affine.expanded_size != width * count:
            return None
        left = affine.flattened().left
        if (np.diff(left.indptr) != width).any():
            return None
        rows, values = (part.reshape(-1, width) for part in (left.indices // width, left.data))
        if (rows != rows[:, :1]).any() or (values != values[:, :1]).any() or not values.all():
            return None
        coefficients = values[:, 0].reshape(affine.shape)
        return cls(rows[:, 0], (-affine.offset / coefficients).ravel(), coefficients)

    @property
    def are_distinct(self) -> bool:
        """Whether no row occurs twice, as the methods below assume."""
        return bool(np.bincount(self.rows).max() == 1)

    def shares(self, free: np.ndarray) -> np.ndarray:
        """One over the number of free entries in each of its rows, and 0 in other rows."""
        shares = np.zeros(len(free))
        shares[self.rows] = 1 / np.einsum("ij->i", free, dtype=float)[self.rows].clip(1)
        return shares

    def met(self, X: np.ndarray, free: np.ndarray) -> np.ndarray:
        """The nearest point that has these sums."""
        excess = np.zeros(len(X))
        excess[self.rows] = np.einsum("ij->i", X)[self.rows] - self.totals
        return X - (excess * self.shares(free))[:, None] * free

    def duals(self, gradient: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Those that best cancel the gradient of all the other parts."""
        means = np.einsum("ij,ij->i", gradient, free) * self.shares(free)
        return -means[self.rows].reshape(self.coefficients.shape) / self.coefficients

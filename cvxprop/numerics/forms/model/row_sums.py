"""A constraint on the sums of rows of `X`, which a descent keeps by never moving off it."""

from dataclasses import dataclass

import numpy as np

from cvxprop.numerics.forms.atoms.base import IS_ZERO
from cvxprop.numerics.forms.model.form import Term


@dataclass(frozen=True)
class RowSums:
    """Each entry of the `constraint` is the sum of one of the `rows`, times its coefficient."""

    constraint: Term
    rows: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def of(cls, constraint: Term) -> "RowSums | None":
        """If the constraint is of that kind."""
        argument, left, width = (
            constraint.argument,
            constraint.argument.left,
            constraint.argument.width,
        )
        if constraint.loss is not IS_ZERO or not argument.flat or width < 2:
            return None
        if (np.diff(left.indptr) != width).any():
            return None
        rows, values = (part.reshape(-1, width) for part in (left.indices // width, left.data))
        if (rows != rows[:, :1]).any() or (values != values[:, :1]).any():
            return None
        coefficients = values[:, 0].reshape(argument.shape) * argument.factor
        is_plain = coefficients.all() and np.bincount(rows[:, 0]).max() == 1
        return cls(constraint, rows[:, 0], coefficients) if is_plain else None

    def shares(self, free: np.ndarray) -> np.ndarray:
        """One over the number of free entries in each of its rows, and 0 in other rows."""
        shares = np.zeros(len(free))
        shares[self.rows] = 1 / np.einsum("ij->i", free, dtype=float)[self.rows].clip(1)
        return shares

    def met(self, X: np.ndarray, free: np.ndarray) -> np.ndarray:
        """The nearest point that meets it."""
        excess = np.zeros(len(X))
        excess[self.rows] = (self.constraint.argument(X) / self.coefficients).ravel()
        return X - (excess * self.shares(free))[:, None] * free

    def multipliers(self, forces: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Those that best balance all the other forces."""
        means = np.einsum("ij,ij->i", forces, free) * self.shares(free)
        return -means[self.rows].reshape(self.coefficients.shape) / self.coefficients

"""A Laplacian system as a random walk that can leak away.

With each row divided by its diagonal, the operator is

    (A x)_i = leak_i x_i + sum_j steps_ij (x_i - x_j),        leak_i + sum_j steps_ij = 1.

All its numbers lie in [0, 1] whatever the units of the weights. Written with differences, it does
not lose a weak link to rounding, as `d_i x_i - sum_j w_ij x_j` does. A fixed node has no steps and
a leak of 1, so its equation is `x_i = b_i`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from cvxprop.numerics.structure import divide_rows, entry_rows

ROUNDING = float(np.finfo(float).eps)
ROUNDINGS_PER_ROW = 8  # in forming a step, a difference and a product, besides one per term summed
_ENTRIES_PER_CHUNK = 2**22


@dataclass(frozen=True)
class Residual:
    """`b - A x`, the largest magnitude in each of its columns, and the sum of those in each row.

    The *slack* is that plus what rounding may have moved it by.
    """

    values: np.ndarray
    column_sizes: np.ndarray
    column_slack: np.ndarray
    row_sizes: np.ndarray
    row_slack: np.ndarray


@dataclass(frozen=True)
class Walk:
    """The operator above. It is symmetric in the inner product weighted by `mass`."""

    steps: sp.csr_array
    leak: np.ndarray
    diagonal: np.ndarray
    fixed: np.ndarray

    @classmethod
    def of(cls, weights: sp.csr_array, ground: np.ndarray, fixed: np.ndarray) -> "Walk":
        """The walk of `L + diag(ground)`."""
        diagonal = np.where(fixed, np.inf, weights @ np.ones(len(fixed)) + ground)
        return cls(
            divide_rows(weights, diagonal), np.where(fixed, 1.0, ground / diagonal), diagonal, fixed
        )

    @cached_property
    def mass(self) -> np.ndarray:
        """The diagonal on the free nodes, as a share of its largest entry."""
        mass = np.where(self.fixed, 0.0, self.diagonal)
        return mass / (mass.max(initial=0.0) or 1.0)

    def free_part(self) -> tuple[sp.csr_array, np.ndarray]:
        """The steps and leaks among the free nodes, where a step to a fixed node is a leak."""
        free = ~self.fixed
        return self.steps[free][:, free], (self.leak + self.steps @ self.fixed.astype(float))[free]

    def residual(self, x: np.ndarray, b: np.ndarray) -> Residual:
        """Of `x`. `kernels` has a fast twin."""
        product = self.leak[:, None] * x
        magnitude = np.abs(product) + np.abs(b)
        n = len(x)
        rows_per_chunk = max(1, _ENTRIES_PER_CHUNK * n // ((self.steps.nnz + n) * x.shape[1]))
        for start in range(0, n, rows_per_chunk):
            rows = slice(start, start + rows_per_chunk)
            part = self.steps[rows]
            differences = x[rows][entry_rows(part)] - x[part.indices]
            gather = sp.csr_array(
                (part.data, np.arange(part.nnz), part.indptr), shape=(part.shape[0], part.nnz)
            )
            product[rows] += gather @ differences
            magnitude[rows] += gather @ np.abs(differences)
        roundings = np.where(self.fixed, 0, np.diff(self.steps.indptr) + ROUNDINGS_PER_ROW)
        sizes = np.abs(values := b - product)
        slack = sizes + ROUNDING * roundings[:, None] * magnitude
        return Residual(values, sizes.max(0), slack.max(0), sizes.sum(1), slack.sum(1))

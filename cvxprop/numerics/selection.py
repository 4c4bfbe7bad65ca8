"""Keep the largest entries of each row. Ties go to the lower column, dense or sparse."""

import numpy as np
import scipy.sparse as sp

from cvxprop.numerics.structure import entry_rows, with_values
from cvxprop.support.checks import Matrix


def strongest(matrix: Matrix, k: int) -> sp.csr_array:
    """Each row's `k` largest entries, as far as they are positive."""
    if isinstance(matrix, np.ndarray):
        if k < matrix.shape[1]:
            least = np.partition(matrix, -k, axis=1)[:, -k, None]
            above, tied = matrix > least, matrix == least
            tied &= tied.cumsum(axis=1) <= k - above.sum(axis=1, keepdims=True)
            matrix = np.where(above | tied, matrix, 0.0)
        return sp.csr_array(matrix.clip(0))
    rows = entry_rows(matrix)
    order = np.lexsort((matrix.indices, -matrix.data, rows))
    values = matrix.data.clip(0)
    values[order[np.arange(matrix.nnz) - matrix.indptr[rows] >= k]] = 0.0
    kept = with_values(matrix, values).copy()
    kept.eliminate_zeros()
    return kept


def signs_of_largest(merit: np.ndarray, count: int) -> np.ndarray:
    """+1 for the `count` largest entries of a vector, and -1 for the rest."""
    if count == 0:
        return np.full(len(merit), -1.0)
    least = np.partition(merit, -count)[-count]
    signs = np.where(merit > least, 1.0, -1.0)
    signs[np.flatnonzero(merit == least)[: count - (merit > least).sum()]] = 1.0
    return signs

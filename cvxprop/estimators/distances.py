"""Distances that a user gives in place of features, and telling them from similarities."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxprop.support.checks import as_array, as_matrix, check_nonnegative
from cvxprop.support.errors import InputError

_SAMPLE, _FEWEST = 200, 8
_SURE = 10  # four standard deviations of what random entries give


def nearest_given(D: Any, k: int, n: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `k` least distances and their columns, of `n`; or of the others, if it is square.

    A sparse row lists its neighbours, even those at 0. A missing one is at infinity.
    """
    matrix, is_square = as_matrix(D, "X"), n is None
    check_nonnegative(matrix, "X", "Distances are not negative.")
    if matrix.shape[1] != (n := n or matrix.shape[0]):
        raise InputError(
            f'X has {matrix.shape[1]} features, but with metric="precomputed" it must hold each '
            f"row's distances to the {n} training rows."
        )
    if is_square and matrix.diagonal().mean() > matrix.sum() / n**2:
        raise InputError(
            "The diagonal of X is large, so it holds no distances. For similarities, pass "
            'graph="precomputed" in place of metric="precomputed".'
        )
    if isinstance(matrix, np.ndarray):
        if is_square:
            np.fill_diagonal(matrix, np.inf)
        indices = np.argpartition(matrix, min(k, n) - 1, axis=1)[:, :k]
        return np.take_along_axis(matrix, indices, axis=1), indices
    listed = sp.coo_array(D)
    kept = np.flatnonzero((listed.row != listed.col) | (not is_square))
    kept = kept[np.lexsort((listed.data[kept], listed.row[kept]))]
    ranks = np.arange(len(kept)) - np.searchsorted(listed.row[kept], listed.row[kept])
    kept, places = kept[ranks < k], (listed.row[kept][ranks < k], ranks[ranks < k])
    shape = (matrix.shape[0], k)
    distances, indices = np.full(shape, np.inf), np.zeros(shape, np.intp)
    distances[places], indices[places] = listed.data[kept], listed.col[kept]
    return distances, indices


def holds_distances(W: Any) -> bool:
    """Whether a full matrix with a zero diagonal holds distances, and not similarities.

    What is near a neighbour is near. So once the entries are centred, their products around the
    triangles are mostly positive for similarities, and mostly negative for distances.
    """
    W = np.asarray(W, dtype=object) if isinstance(W, list) else W
    shape: Any = getattr(W, "shape", ())
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] < _FEWEST:
        return False
    if sp.issparse(W) and W.nnz < 0.9 * shape[0] * (shape[0] - 1):
        return False
    rows = np.arange(0, shape[0], -(-shape[0] // _SAMPLE))
    W = (sp.csr_array(W)[rows].toarray() if sp.issparse(W) else np.asarray(W)[rows])[:, rows]
    W = as_array(W, "W", finite=False)
    if not np.isfinite(W).all() or not np.median(W) > W.mean() / 3 > 0:
        return False
    W, n = W / W.max(), len(W)
    means = W.sum(axis=1) / (n - 2)
    centred = (W - means - means[:, None] + means.sum() / (n - 1)) * (1 - np.eye(n))
    triangles, size = np.sum(centred @ centred * centred), np.linalg.norm(centred)
    return bool(W.diagonal().max() < 1e-6 < size and triangles < -_SURE * (size / n**0.5) ** 3)

"""Systems in `I - A`, where `A` is a Kronecker product that is never formed."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from cvxprop.support.checks import Matrix
from cvxprop.support.tasks import progress

_MOST_STEPS = 5000
_ROUNDING = 32 * float(np.finfo(float).eps)


def fastest_form(matrix: sp.csr_array) -> Matrix:
    """Dense, where BLAS would beat the sparse product."""
    n = matrix.shape[0]
    return (
        matrix.toarray() if n <= 5000 and matrix.nnz > (0.03 if n > 500 else 0.2) * n**2 else matrix
    )


def mode_products(factors: Sequence[Matrix], F: np.ndarray) -> np.ndarray:
    """`A vec(F)`, one axis at a time."""
    for axis, factor in enumerate(factors):
        if isinstance(factor, np.ndarray) and axis == F.ndim - 1:
            F = F @ factor
        else:
            moved = np.moveaxis(F, axis, 0)
            F = np.moveaxis((factor @ moved.reshape(len(moved), -1)).reshape(moved.shape), 0, axis)
    return F


def reached_entries(factors: Sequence[sp.csr_array], observed: np.ndarray) -> np.ndarray:
    """The entries that an observed one reaches in the product graph.

    A step there moves along every axis at once, so on a bipartite component it must change sides.
    Nodes are grouped by component and side; a step swaps the sides of all axes together.
    """
    groups, opposites = [], []
    for factor in factors:
        n = factor.shape[0]
        cover = connected_components(_double_cover(factor), connection="strong")[1]
        linked = np.diff(factor.indptr) > 0  # the others are lumped in a group that leads nowhere
        names, group = np.unique(
            np.append(np.where(linked, cover[:n], -1), -1), return_inverse=True
        )
        opposite = np.zeros(len(names), dtype=int)
        opposite[group[:n][linked]] = np.searchsorted(names, cover[n:][linked])
        groups.append(group[:n])
        opposites.append(opposite)
    seen = np.zeros([len(opposite) for opposite in opposites], dtype=bool)
    seen[tuple(group[at] for group, at in zip(groups, np.nonzero(observed), strict=True))] = True
    seen &= reduce(np.logical_and.outer, [np.arange(size) > 0 for size in seen.shape])
    reached = seen | seen[np.ix_(*opposites)]
    for axis, group in enumerate(groups):
        reached = reached.take(group, axis)
    return reached | observed


def _double_cover(matrix: sp.csr_array) -> sp.csr_array:
    """`[[0, M], [M, 0]]`, in which a node and its copy are connected unless `M` is bipartite."""
    n, indices, indptr = matrix.shape[0], matrix.indices, matrix.indptr
    parts = (np.append(indices + n, indices), np.append(indptr, indptr[1:] + matrix.nnz))
    return sp.csr_array((np.ones(2 * matrix.nnz), *parts), shape=(2 * n, 2 * n))


def conjugate_gradients(
    apply: Callable[[np.ndarray, np.ndarray], np.ndarray], B: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Solve a system per column, until its largest residual meets its target.

    `apply(P, columns)` multiplies the columns that are still open by their matrices.
    """
    X, columns, limits = np.zeros_like(B), np.arange(B.shape[1]), len(B) * targets**2
    x, r, p = np.zeros_like(B), B.copy(), B.copy()
    squares = np.einsum("ij,ij->j", r, r)
    for _ in progress(range(_MOST_STEPS), "conjugate gradients", total=0):
        # The root mean square is at most the largest entry, and is known already.
        finished = squares <= limits
        if finished.any():
            finished[finished] = np.abs(r.T[finished]).max(axis=1) <= targets[columns[finished]]
        if finished.any():
            X[:, columns[finished]] = x[:, finished]
            if finished.all():
                return X
            x, r, p = (part.compress(~finished, axis=1) for part in (x, r, p))
            columns, squares, limits = columns[~finished], squares[~finished], limits[~finished]
        q = apply(p, columns)
        curvature = np.einsum("ij,ij->j", p, q)
        if not curvature.min() > 0:  # singular in float64; the certificate will say so
            break
        length = squares / curvature
        r -= np.multiply(q, length, out=q)
        x += np.multiply(p, length, out=q)
        previous, squares = squares, np.einsum("ij,ij->j", r, r)
        p *= squares / previous
        p += r
    X[:, columns] = x
    return X


def error_bound(
    factors: Sequence[Matrix], F: np.ndarray, witness: np.ndarray, free: np.ndarray
) -> float:
    """A bound on the error of `F`, from a witness `t` that is 0 except on the free entries.

    `I - A` is an M-matrix there, so `(I - A) t > 0` gives `|error| <= t max(|r| / (I - A) t)`.
    """
    if not free.any():
        return 0.0
    image = ((1 - _ROUNDING) * witness - mode_products(factors, witness))[free]
    if not (image.min() > 0 and witness.min() >= 0):
        return np.inf
    slack = np.abs(F - mode_products(factors, F))[free] + _ROUNDING * np.abs(F).max()
    return float(witness.max() * (slack / image).max())

"""Systems in `I - A`, where `A` is a Kronecker product that the solvers never form."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from cvxprop.numerics.m_matrix import error_bound
from cvxprop.support.checks import Matrix
from cvxprop.support.memory import require_memory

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


def product_error_bound(
    factors: Sequence[Matrix], F: np.ndarray, witness: np.ndarray, free: np.ndarray
) -> float:
    """A bound on the error of `F`. `I - A` is an M-matrix on the free entries.

    The witness is 0 on the others.
    """
    image = ((1 - _ROUNDING) * witness - mode_products(factors, witness))[free]
    slack = np.abs(F - mode_products(factors, F))[free] + _ROUNDING * np.abs(F).max()
    return error_bound(witness.max(), slack, image) if witness.min() >= 0 else np.inf


def product_laplacian(factors: Sequence[sp.csr_array]) -> sp.csc_array:
    """`I - A`, formed after all, as a statement needs it."""
    size = math.prod(factor.shape[0] for factor in factors)
    require_memory(
        100.0 * math.prod(factor.nnz for factor in factors),
        f"The product graph of {size:,} entries",
        "Use a fast path, which never forms it.",
    )
    return sp.csc_array(sp.eye_array(size) - reduce(sp.kron, factors))

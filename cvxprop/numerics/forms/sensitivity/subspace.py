"""The moves of `X` that keep its held entries, its fused entries, and some linear constraints."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from cvxprop.numerics.forms.model.row_sums import RowSums

_DEPENDENT = 1e-10  # an eigenvalue, beside the largest


class Subspace:
    """`fused` has pairs of places in `X.ravel()` that move together; a held one holds them all."""

    def __init__(self, held: np.ndarray, fused: np.ndarray | None = None) -> None:
        self._held, self._groups = held, None
        self._sums: RowSums | None = None
        self._normals = self._orthonormal = np.zeros((0, held.size))
        if fused is not None and len(fused):
            links = sp.coo_array((np.ones(len(fused), bool), fused.T), shape=(held.size,) * 2)
            self._groups = connected_components(links, directed=False)[1].reshape(held.shape)
        self.holders = self._totals(held * 1.0)  # how many entries hold each
        self.free = self.holders == 0

    @property
    def has_fused(self) -> bool:
        """Whether any entries move together."""
        return self._groups is not None

    def keep(self, sums: RowSums | None, normals: list[np.ndarray]) -> None:
        """Also keep these rows' sums, and stay at right angles to a few arrays like `X`."""
        self._sums = sums
        if normals:
            self._normals = rows = np.array([self.project(normal).ravel() for normal in normals])
            lengths = np.array([np.linalg.norm(normal) or 1.0 for normal in normals])
            values, vectors = np.linalg.eigh(rows @ rows.T / np.outer(lengths, lengths))
            kept = values > _DEPENDENT
            self._whitening = vectors[:, kept] / np.sqrt(values[kept]) / lengths[:, None]
            self._orthonormal = self._whitening.T @ rows

    def project(self, move: np.ndarray) -> np.ndarray:
        """The nearest move of the subspace."""
        move = self._totals(move) / self._sizes * self.free if self.has_fused else move * self.free
        if self._sums is not None:
            move -= (np.einsum("ij->i", move) * self._shares)[:, None] * self.free
        if len(rows := self._orthonormal):
            along = np.einsum("qi,i->q", rows, move.ravel())  # BLAS would leave threads spinning
            move -= np.einsum("q,qi->i", along, rows).reshape(move.shape)
        return move

    def multipliers(self, residual: np.ndarray) -> np.ndarray:
        """The least multiples of the normals that add up to as much of an array as they can."""
        return self._whitening @ (self._orthonormal @ residual.ravel())

    def reactions(self, residual: np.ndarray) -> np.ndarray:
        """What is left on each held entry, with an equal share of those that are fused with it."""
        return self._totals(residual) * self._held / self.holders.clip(1)

    def basis(self) -> sp.csr_array:
        """Orthonormal columns for the free entries, one for each group that is fused."""
        places = np.flatnonzero(self.free)
        groups = places if self._groups is None else self._groups.take(places)
        distinct, columns = np.unique(groups, return_inverse=True)
        entries = (1 / np.sqrt(self._sizes.take(places)), (places, columns))
        return sp.csr_array(entries, shape=(self.free.size, len(distinct)))

    @cached_property
    def _shares(self) -> np.ndarray:
        assert self._sums is not None
        return self._sums.shares(self.free)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self._totals(np.ones(self.free.shape))

    def _totals(self, values: np.ndarray) -> np.ndarray:
        if self._groups is None:
            return values
        return np.bincount(self._groups.ravel(), values.ravel())[self._groups]

"""The normal equations of a Form with few unknowns and dense maps, as arrays to factor.

Each matrix is a stack: one for every column of `X`, or one that all share. If a part joins the
columns, it is one for all of `X.ravel()`.
"""

import numpy as np
from scipy.linalg import cho_solve

from cvxprop.numerics.dense import cholesky, gram
from cvxprop.numerics.forms.model.affine import compact
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.terms import Quadratic, Term
from cvxprop.support.errors import OverflowedError

_SHIFTS = (1e-13, 1e-11, 1e-8, 1e-4)  # of the diagonal: the least that lets a singular one factor
_HELD = 1e30
_MOST_ENTRIES, _MOST_JOINED = 4e7, 2000
_SHARE = 0.2  # of a square matrix: so many coefficients in long rows make a solve cheap beside them


class NormalEquations:
    """The matrices of one Form's parts. `factor` their sum, and then `solve`."""

    def __init__(self, form: Form) -> None:
        self._shape = form.lower.shape
        maps = [term.argument for term in form.dualised]
        self._flat = any([q.flat for q in form.quadratics] + [a.flat for a in maps]) or (
            form.lower.size <= _MOST_JOINED and any(a.mixes_columns for a in maps)
        )
        self._order = form.lower.size if self._flat else len(form.lower)
        self._factors: list[tuple[np.ndarray, bool]] = []

    @classmethod
    def of(cls, form: Form) -> "NormalEquations | None":
        """If the Form has such maps, and its matrices fit."""
        equations, (rows, width) = cls(form), form.lower.shape
        if equations._order**2 * (1 if equations._flat else width) > _MOST_ENTRIES:
            return None
        matrices = [q.matrix for q in form.quadratics] + [t.argument.left for t in form.dualised]
        long = [m for m in matrices if m.nnz >= m.shape[0] * max(rows / 2, 3) and m.shape[0] > 1]
        return equations if sum(m.nnz / m.shape[1] ** 2 for m in long) >= _SHARE else None

    def of_quadratic(self, quadratic: Quadratic) -> np.ndarray:
        """Its Hessian."""
        matrix, weights = 2 * quadratic.matrix.toarray(), quadratic.weights
        if self._flat and not quadratic.flat:
            return np.kron(matrix, np.diag(weights))[None]
        return compact(weights)[:, None, None] * matrix

    def of_term(self, term: Term) -> np.ndarray:
        """`A' W A`; or a matrix above it, for a term that mixes columns that are kept apart."""
        argument, left, width = term.argument, term.argument.left, self._shape[1]
        weights = term.weights * argument.factor**2
        if argument.flat:
            return gram(left, np.broadcast_to(weights, argument.shape).ravel())[None]
        right = np.eye(width) if argument.right is None else argument.right
        weights = compact(argument.by_product_rows(weights))
        if not self._flat:
            weights = compact((weights * np.abs(right).sum(axis=0)) @ np.abs(right).T)
        columns = np.broadcast_to(weights, (left.shape[0], weights.shape[1])).T
        grams = np.array([gram(left, column) for column in columns])
        if not self._flat:
            return grams
        mixings = np.array([part @ part.T for part in np.hsplit(right, len(grams))])
        # The sum of their Kronecker products, without holding each.
        total = np.tensordot(grams, mixings, (0, 0)).transpose(0, 2, 1, 3)
        return total.reshape(1, self._order, self._order)

    def is_exact(self, term: Term) -> bool:
        """Whether `of_term` gives `A' W A` itself."""
        return self._flat or not term.argument.mixes_columns

    def squared_norm(self, matrix: np.ndarray, move: np.ndarray) -> float:
        """Of an array like `X`, in the metric of one of these matrices."""
        columns = move.reshape(self._order, -1).T[..., None]
        return float(np.sum(columns * (matrix @ columns)))

    def diagonal(self, matrix: np.ndarray) -> np.ndarray:
        """As a compact array like `X`."""
        entries = np.einsum("gii->ig", matrix)
        return entries.reshape(self._shape) if self._flat else entries

    def factor(self, matrices: list[np.ndarray], diagonal: np.ndarray, free: np.ndarray) -> None:
        """Of their sum and a diagonal like `X`, on the `free` entries."""
        total = sum(matrices, np.zeros((1, self._order, self._order)))
        whole = np.broadcast_to(self.diagonal(total) + diagonal, self._shape)
        whole = np.where(whole > 0, whole, whole.mean() or 1.0)
        self._free, added = free, self._columns(np.where(free, diagonal, _HELD * whole))
        parts = np.broadcast_arrays(
            added, self._columns(whole), np.zeros((self._order, len(total)))
        )
        totals = np.broadcast_to(total, (parts[0].shape[1], *total.shape[1:]))
        self._factors = list(map(_cholesky, totals, parts[0].T, parts[1].T))

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """The move of the free entries whose image is this array like `X`."""
        columns = (gradient * self._free).reshape(self._order, -1)
        pairs = zip(self._factors, np.hsplit(columns, len(self._factors)), strict=True)
        moves = [cho_solve(factor, part, check_finite=False) for factor, part in pairs]
        return np.hstack(moves).reshape(self._shape) * self._free

    def _columns(self, array: np.ndarray) -> np.ndarray:
        return compact(np.broadcast_to(array, self._shape).reshape(self._order, -1))


def _cholesky(matrix: np.ndarray, added: np.ndarray, whole: np.ndarray) -> tuple[np.ndarray, bool]:
    for shift in _SHIFTS:
        shifted = matrix.copy()
        np.einsum("ii->i", shifted)[:] += added + shift * whole
        if (lower := cholesky(shifted)) is not None:
            return lower.T, False
    raise OverflowedError("its normal equations could not be factored")

"""The same Form with its rows in an order that keeps neighbours close together in memory."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import scipy.sparse as sp

from cvxprop.numerics.forms.model.affine import rows_of
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.terms import Quadratic, Separable, Term
from cvxprop.numerics.structure import Structure, positions_in

T = TypeVar("T", bound=Term)


class Reordering:
    """`form` has the rows of `X` in this `order`, and those of each term in the order they read."""

    def __init__(self, form: Form, order: np.ndarray) -> None:
        self.order, self._positions = order, positions_in(order)
        self._width = form.lower.shape[1]
        arrays = ("lower", "upper", "linear", "curvature", "centre")
        constraints = [self._term(constraint) for constraint in form.constraints]
        terms = [self._term(term) for term in form.terms]
        self._rows = [rows for _, rows in (*terms, *constraints)]
        self.form = replace(
            form,
            **{name: getattr(form, name).take(order, axis=0) for name in arrays},
            quadratics=tuple(map(self._quadratic, form.quadratics)),
            separables=tuple(self._separable(part) for part in form.separables),
            terms=tuple(term for term, _ in terms),
            constraints=tuple(constraint for constraint, _ in constraints),
        )

    @classmethod
    def of(cls, form: Form) -> "Reordering | None":
        """By its graph, if that may help."""
        graph = form.find_graph()
        return None if graph is None or graph.is_ordered else cls(form, graph.order)

    def restored(self, X: np.ndarray) -> np.ndarray:
        """An array like `X`, in the original order."""
        return X.take(self._positions, axis=0)

    def restored_duals(self, duals: list[np.ndarray]) -> list[np.ndarray]:
        """Those of the constraints, or of the terms and then those, in their original order."""
        pairs = zip(duals, self._rows[len(self._rows) - len(duals) :], strict=True)
        return [y.reshape(len(rows), -1)[positions_in(rows)].reshape(y.shape) for y, rows in pairs]

    def _entries(self, entries: np.ndarray) -> np.ndarray:
        rows, columns = np.divmod(entries, self._width)
        return self._positions[rows].astype(entries.dtype) * self._width + columns

    def _renumbered(self, matrix: sp.csr_array, flat: bool) -> sp.csr_array:
        indices = self._entries(matrix.indices) if flat else self._positions[matrix.indices]
        pointers = matrix.indptr.astype(indices.dtype)
        return sp.csr_array((matrix.data, indices, pointers), shape=matrix.shape)

    def _separable(self, part: Separable) -> Separable:
        entries = self._entries(part.entries)
        order = np.argsort(entries, kind="stable")
        return Separable(
            part.atom, entries[order], part.factor[order], part.offset[order], part.weights[order]
        )

    def _term(self, term: T) -> tuple[T, np.ndarray]:
        argument = term.argument
        left, count = self._renumbered(argument.left, argument.flat), argument.shape[0]
        if not np.diff(left.indptr).all() or (argument.flat and count < left.shape[0]):
            return replace(term, argument=replace(argument, left=left)), np.arange(count)
        # An atom of a whole matrix does not depend on the order of its rows.
        group = 1 if count == 1 else argument.group
        firsts = np.minimum.reduceat(left.indices, left.indptr[:-1:group])
        groups = np.argsort(firsts)
        rows, plain = (group * groups[:, None] + np.arange(group)).ravel(), argument.ungrouped
        factor, offset = rows_of(plain.factor, rows), rows_of(plain.offset, rows)
        argument = replace(plain, left=left[rows], factor=factor, offset=offset).in_rows(count)
        return replace(term, argument=argument, weights=rows_of(term.weights, groups)), rows

    def _quadratic(self, quadratic: Quadratic) -> Quadratic:
        rows = self.order
        if quadratic.flat:
            rows = (rows[:, None] * np.intp(self._width) + np.arange(self._width)).ravel()
        matrix = self._renumbered(quadratic.matrix[rows], quadratic.flat)
        graph = quadratic.graph and Structure(
            self._renumbered(quadratic.graph.weights[rows], quadratic.flat)
        )
        return replace(quadratic, matrix=matrix, graph=graph)

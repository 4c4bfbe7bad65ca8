"""A Form: what the compiler makes of a statement, and all that the solvers know of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxprop.numerics.forms.model.row_sums import RowSums
from cvxprop.numerics.forms.model.terms import Constraint, Quadratic, Separable, Term, weighted_sum
from cvxprop.numerics.structure import Structure, coupling_graph


@dataclass(frozen=True, eq=False)
class Form:
    """Minimise over `lower <= X <= upper`, subject to the `constraints`,

        constant + <linear, X> + <curvature, (X - centre)^2> + quadratics + separables + terms.

    All the arrays have the shape of `X`. Where a quadratic of `A X + b` or a divergence has been
    multiplied out, `expanded_floor` is at most the linear part plus the quadratics.
    """

    lower: np.ndarray
    upper: np.ndarray
    linear: np.ndarray
    curvature: np.ndarray
    centre: np.ndarray
    constant: float = 0.0
    quadratics: tuple[Quadratic, ...] = ()
    separables: tuple[Separable, ...] = ()
    terms: tuple[Term, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    expanded_floor: float | None = None

    @cached_property
    def fixed(self) -> np.ndarray:
        """A mask of the entries that have one possible value."""
        return self.lower == self.upper

    @property
    def dualised(self) -> tuple[Term, ...]:
        """The terms and then the constraints, which is the order of a list of duals."""
        return self.terms + self.constraints

    @cached_property
    def work(self) -> int:
        """About how many products one evaluation takes."""
        width = self.lower.shape[1]
        products = sum(term.argument.expanded_size for term in self.dualised)
        return products + sum(q.matrix.nnz * (1 if q.flat else width) for q in self.quadratics)

    @cached_property
    def has_own_columns(self) -> bool:
        """Whether each column of `X` is a problem of its own."""
        return not any(q.flat for q in self.quadratics) and all(
            t.atom.is_elementwise and not t.argument.flat and t.argument.right is None
            for t in self.dualised
        )

    @property
    def is_one_quadratic(self) -> bool:
        """Whether one matrix, acting on each column, is all that joins the objective's entries."""
        joined_otherwise = self.terms or self.separables or len(self.quadratics) != 1
        return not joined_otherwise and not self.quadratics[0].flat

    @property
    def is_allocation(self) -> bool:
        """Whether only constraints join the entries, and some loss's curvature varies with them."""
        is_steep = any(part.atom.is_tabulated for part in self.separables)
        return is_steep and bool(self.constraints) and not (self.terms or self.quadratics)

    @cached_property
    def row_sums(self) -> dict[Constraint, RowSums]:
        """The constraints that give the sums of rows of `X`."""
        found = {c: RowSums.of(c.argument) for c in self.constraints if c.is_equality}
        return {constraint: sums for constraint, sums in found.items() if sums is not None}

    @cached_property
    def simplices(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows with lower bounds and a sum, and those sums. Answers meet them exactly."""
        totals = np.full(len(self.lower), np.nan)
        for sums in self.row_sums.values():
            totals[sums.rows] = sums.totals
        if self.row_sums:
            totals[np.isinf(np.einsum("ij->i", self.lower))] = np.nan
        rows = np.flatnonzero(~np.isnan(totals))
        return rows, totals[rows]

    def find_graph(self) -> Structure | None:
        """Which rows of `X` the largest part couples, if it is an operator on a graph."""
        parts = [(q.matrix, q.graph) for q in self.quadratics if not q.flat]
        parts += [(t.argument.left, None) for t in self.dualised if not t.argument.flat]
        matrix, graph = max(parts, key=lambda part: part[0].nnz, default=(None, None))
        return graph or (None if matrix is None else coupling_graph(matrix))

    def objective(self, X: np.ndarray) -> float:
        """The objective at a point of the box."""
        return self.constant + self.value(X)

    def value(self, X: np.ndarray) -> float:
        """The same without the constant."""
        return sum(self.parts(X))

    def parts(self, X: np.ndarray) -> list[float]:
        """The values that add up to that. The first is of the linear part."""
        losses = (weighted_sum(t.atom, t.weights, t.argument(X)) for t in self.terms)
        energies = (quadratic.product(X)[1] for quadratic in self.quadratics)
        return [*self.entry_parts(X), *losses, *energies]

    def entry_parts(self, X: np.ndarray) -> list[float]:
        """The values of the parts of the objective that take the entries one by one."""
        moved = X - self.centre
        parts = [
            np.einsum("ij,ij", self.linear, X),
            np.einsum("ij,ij,ij", self.curvature, moved, moved),
        ]
        parts += [np.einsum("i,i", s.weights, s.atom(s.argument(X))) for s in self.separables]
        return list(map(float, parts))

    def settled(self, X: np.ndarray) -> np.ndarray:
        """A point nearby that is in the box, and whose rows are on their simplices."""
        X = np.minimum(np.maximum(X, self.lower), self.upper)
        rows, totals = self.simplices
        if not len(rows):
            return X
        part, lower, upper = (array.take(rows, axis=0) for array in (X, self.lower, self.upper))
        missing = totals - np.einsum("ij->i", part)
        # In proportion to the room: an entry at a bound stays there, and none arrives at one.
        room = part - lower
        np.minimum(room, upper - part, out=room, where=missing[:, None] > 0)
        if (cramped := np.einsum("ij->i", room) < missing).any():
            room[cramped] = np.minimum((upper - part)[cramped], missing[cramped, None])
        room *= (missing / np.einsum("ij->i", room).clip(np.finfo(float).tiny)).clip(-1, 1)[:, None]
        X[rows] = np.minimum(np.maximum(part + room, lower), upper)
        return X

"""A Form: what the compiler makes of a statement, and all that the solvers know of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from cvxprop.numerics.forms.atoms.base import IS_ZERO, EntryLoss, LogSumExp, RowLoss
from cvxprop.numerics.forms.model.affine import Affine, compact, rows_of
from cvxprop.numerics.structure import Structure, coupling_graph, entry_rows

_CACHED_ENTRIES = 2**15
_SMALL = 15_000  # products; up to here NumPy is done before the kernels would compile
_WIDEST = 256  # columns that a kernel holds in its registers


def weighted_sum(
    function: Callable[..., np.ndarray], weights: np.ndarray, *arguments: np.ndarray
) -> float:
    """`sum(weights * function(*arguments))`, as many rows at a time as stay in the cache."""
    count, width = arguments[0].shape
    total, step = 0.0, max(_CACHED_ENTRIES // width, 1)
    for start in range(0, count, step):
        rows = slice(start, start + step)
        values = function(*(argument[rows] for argument in arguments))
        total += np.einsum("ij,ij", np.broadcast_to(rows_of(weights, rows), values.shape), values)
    return float(total)


@dataclass(frozen=True, eq=False)
class Term:
    """`sum(weights * loss(argument(X)))`. A constraint is a term whose loss is 0 or infinite."""

    loss: EntryLoss | RowLoss
    argument: Affine
    weights: np.ndarray

    @property
    def size(self) -> int:
        """The number of entries of the argument."""
        return self.argument.shape[0] * self.argument.shape[1]

    @property
    def total_weight(self) -> float:
        """The sum of the weights of all the argument's entries."""
        return float(self.weights.mean()) * self.size

    @property
    def is_tabulated(self) -> bool:
        """Whether the loss is of one number, and has no exact curve."""
        return isinstance(self.loss, EntryLoss) and self.loss.curve is None

    @property
    def is_looked_up(self) -> bool:
        """Whether its kernel only approximates its proximal map."""
        return self.is_tabulated or isinstance(self.loss, LogSumExp)

    def excess(self, values: np.ndarray) -> np.ndarray:
        """For a constraint: how far these values of its argument are from meeting it."""
        return np.abs(values) if self.loss is IS_ZERO else values.clip(0)


@dataclass(frozen=True, eq=False)
class Separable:
    """`sum(weights * loss(factor * X.flat[entries] + offset))`, where no entry occurs twice."""

    loss: EntryLoss
    entries: np.ndarray
    factor: np.ndarray
    offset: np.ndarray
    weights: np.ndarray

    def argument(self, X: np.ndarray) -> np.ndarray:
        """The loss's argument at a point of the box. Only rounding puts it outside the domain."""
        return (self.factor * X.take(self.entries) + self.offset).clip(*self.loss.domain)

    def as_term(self, shape: tuple[int, ...]) -> Term:
        """The same part, for an `X` of this shape."""
        count = len(self.entries)
        picks = (np.ones(count), self.entries, np.arange(count + 1))
        left = sp.csr_array(picks, shape=(count, shape[0] * shape[1]))
        factor, offset, weights = (
            compact(part[:, None]) for part in (self.factor, self.offset, self.weights)
        )
        return Term(
            self.loss, Affine(left, (count, 1), shape[1], None, True, factor, offset), weights
        )


@dataclass(frozen=True, eq=False)
class Quadratic:
    """`sum_c weights[c] X_c' matrix X_c`; or, if `flat`, the same of `X.ravel()`.

    The matrix is positive semidefinite. If it is a Laplacian, `graph` has its weights.
    """

    matrix: sp.csr_array
    weights: np.ndarray
    flat: bool = False
    graph: Structure | None = None

    @cached_property
    def joins_rows(self) -> bool:
        """Whether it pulls rows of `X` together as a Laplacian does, perhaps a normalised one."""
        if self.flat or self.graph is not None:
            return not self.flat
        return bool((self.matrix.data[entry_rows(self.matrix) != self.matrix.indices] <= 0).all())

    def columns(self, X: np.ndarray) -> np.ndarray:
        """The vectors that the matrix acts on."""
        return X.reshape(-1, 1) if self.flat else X

    def product(self, X: np.ndarray) -> tuple[np.ndarray, float]:
        """Half the gradient, and the value."""
        columns = self.columns(X)
        if self.graph is not None:  # a common level would only cancel
            columns = columns - np.einsum("ij->j", columns) / len(columns)
        image = self.matrix @ columns
        image *= self.weights
        return image.reshape(X.shape), float(np.einsum("ij,ij", image, columns))


@dataclass(frozen=True)
class Simplices:
    """The `rows` of `X` that must add up to `totals`, and that have lower bounds."""

    rows: np.ndarray
    totals: np.ndarray


@dataclass(frozen=True, eq=False)
class Form:
    """Minimise over `lower <= X <= upper`, subject to the `constraints`,

        constant + <linear, X> + <curvature, (X - centre)^2> + quadratics + separables + terms.

    All the arrays have the shape of `X`. `simplices` repeats those of the constraints that an
    answer meets exactly. A Form that is solved as `part_of` another uses the same kernels.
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
    constraints: tuple[Term, ...] = ()
    simplices: Simplices | None = None
    part_of: "Form | None" = None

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
            isinstance(t.loss, EntryLoss) and not t.argument.flat and t.argument.right is None
            for t in self.dualised
        )

    @cached_property
    def is_small(self) -> bool:
        """Whether it is solved without compiled kernels."""
        if self.part_of is not None:
            return self.part_of.is_small
        return self.work <= _SMALL or self.lower.shape[1] > _WIDEST

    def find_graph(self) -> Structure | None:
        """Which rows of `X` the largest part couples, if it is an operator on a graph."""
        parts = [(q.matrix, q.graph) for q in self.quadratics if not q.flat]
        parts += [(t.argument.left, None) for t in self.dualised if not t.argument.flat]
        matrix, graph = max(parts, key=lambda part: part[0].nnz, default=(None, None))
        return graph or (None if matrix is None else coupling_graph(matrix))

    def objective(self, X: np.ndarray) -> float:
        """The objective at a point of the box."""
        losses = (weighted_sum(t.loss, t.weights, t.argument(X)) for t in self.terms)
        energies = (quadratic.product(X)[1] for quadratic in self.quadratics)
        return self.constant + sum([*self.entry_parts(X), *losses, *energies])

    def entry_parts(self, X: np.ndarray) -> list[float]:
        """The values of the parts of the objective that take the entries one by one."""
        moved = X - self.centre
        parts = [
            np.einsum("ij,ij", self.linear, X),
            np.einsum("ij,ij,ij", self.curvature, moved, moved),
        ]
        parts += [np.einsum("i,i", s.weights, s.loss(s.argument(X))) for s in self.separables]
        return list(map(float, parts))

    def settled(self, X: np.ndarray) -> np.ndarray:
        """A point nearby that is in the box, and whose rows are on their simplices."""
        X = np.minimum(np.maximum(X, self.lower), self.upper)
        if self.simplices is None:
            return X
        rows = self.simplices.rows
        part, lower, upper = (array.take(rows, axis=0) for array in (X, self.lower, self.upper))
        missing = self.simplices.totals - np.einsum("ij->i", part)
        # In proportion to the room: an entry at a bound stays there, and none arrives at one.
        room = part - lower
        np.minimum(room, upper - part, out=room, where=missing[:, None] > 0)
        if (cramped := np.einsum("ij->i", room) < missing).any():
            room[cramped] = np.minimum((upper - part)[cramped], missing[cramped, None])
        room *= (missing / np.einsum("ij->i", room).clip(np.finfo(float).tiny)).clip(-1, 1)[:, None]
        X[rows] = np.minimum(np.maximum(part + room, lower), upper)
        return X

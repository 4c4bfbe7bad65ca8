"""The parts that a Form's objective and constraints are made of."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from cvxprop.numerics.dense import for_products
from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.atoms.convex_set import ConvexSet
from cvxprop.numerics.forms.atoms.indicator import Indicator
from cvxprop.numerics.forms.model.affine import Affine, compact, rows_of
from cvxprop.numerics.structure import Structure, entry_rows

_CACHED_ENTRIES = 2**15
_CANCELLED = 1e-10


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
    """`sum(weights * atom(argument(X)))`."""

    atom: Atom
    argument: Affine
    weights: np.ndarray

    def __post_init__(self) -> None:
        if isinstance(self.atom, Indicator) != isinstance(self, Constraint):
            raise TypeError("An indicator belongs in a Constraint, whose violation is measured.")
        if not self.atom.is_elementwise and self.weights.shape[1] > 1:
            raise ValueError("An atom of a row has one weight for each row.")

    @property
    def size(self) -> int:
        """The number of entries of the argument."""
        return self.argument.shape[0] * self.argument.shape[1]

    @property
    def total_weight(self) -> float:
        """The sum of the weights of all the atom's values."""
        count = self.size if self.atom.is_elementwise else self.argument.shape[0]
        return float(self.weights.mean()) * count

    def majorant(self) -> np.ndarray:
        """A diagonal above `A' W A`, as a compact array like `X`."""
        argument = self.argument
        if (units := argument.entry_units) is None:
            return argument.mapped(np.abs).adjoint(compact(self.weights * argument.row_norms))
        lengths = argument.magnitudes.linear(units * argument.ones())
        sums = argument.magnitudes.adjoint(self.weights * lengths)
        return sums / np.where(units > 0, units, 1.0)


@dataclass(frozen=True, eq=False)
class Constraint(Term):
    """The argument must be in a set. The weights only scale the duals."""

    atom: Indicator

    @property
    def set(self) -> ConvexSet:
        """The values that the argument may take."""
        return self.atom.set

    @property
    def is_equality(self) -> bool:
        """Whether the argument must be 0."""
        return self.set.bounds == (0, 0)


@dataclass(frozen=True, eq=False)
class Separable:
    """`sum(weights * atom(factor * X.flat[entries] + offset))`, where no entry occurs twice."""

    atom: Atom
    entries: np.ndarray
    factor: np.ndarray
    offset: np.ndarray
    weights: np.ndarray

    @property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum())

    def argument(self, X: np.ndarray) -> np.ndarray:
        """The atom's argument at a point of the box. Only rounding puts it outside the domain."""
        return (self.factor * X.take(self.entries) + self.offset).clip(*self.atom.domain)

    def as_term(self, shape: tuple[int, ...]) -> Term:
        """The same part, for an `X` of this shape."""
        count = len(self.entries)
        picks = (np.ones(count), self.entries, np.arange(count + 1))
        left = sp.csr_array(picks, shape=(count, shape[0] * shape[1]))
        factor, offset, weights = (
            compact(part[:, None]) for part in (self.factor, self.offset, self.weights)
        )
        return Term(
            self.atom, Affine(left, (count, 1), shape[1], None, True, factor, offset), weights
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
        columns = given = self.columns(X)
        if self.graph is not None:  # a common level would only cancel
            columns = columns - np.einsum("ij->j", columns) / len(columns)
        image = self._matrix @ columns
        image *= self.weights
        value = np.einsum("ij,ij", image, columns)
        if self.graph is not None and value < self._cancelled * np.einsum(
            "ij,ij", columns, columns
        ):
            links = self.graph.weights  # parts of the graph have levels of their own
            jumps = given[entry_rows(links)] - given[links.indices]
            sums = sp.csr_array(
                (links.data, np.arange(links.nnz), links.indptr), (len(given), links.nnz)
            )
            image = sums @ jumps * self.weights
            value = np.einsum("i,ij,ij->j", links.data, jumps, jumps) @ self.weights / 2
        return image.reshape(X.shape), float(value)

    def majorant(self, shape: tuple[int, ...]) -> np.ndarray:
        """A diagonal above the matrix, as a compact array like an `X` of this shape."""
        sums = abs(self.matrix) @ np.ones((self.matrix.shape[0], 1))
        return compact((sums * self.weights).reshape(shape))

    @cached_property
    def _matrix(self) -> sp.csr_array | np.ndarray:
        return for_products(self.matrix)

    @cached_property
    def _cancelled(self) -> float:
        """The value, for a unit vector, below which the product has lost too many digits."""
        return _CANCELLED * float(self.matrix.data.max(initial=0.0))

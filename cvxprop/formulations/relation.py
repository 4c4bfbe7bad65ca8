"""Relation propagation: smooth values over the product of several graphs.

An entry such as (document, label) or (user, item) is close to another when it is close along every
axis at once. The statement forms that product graph; the fast paths never do.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.core.problem import Problem
from cvxprop.core.solution import Answer, Solution
from cvxprop.graphs.adjacency import read_adjacency, require_symmetric
from cvxprop.numerics.eigen import Eigenpairs, top_eigenpairs
from cvxprop.numerics.product import fastest_form, mode_products, reached_entries
from cvxprop.numerics.structure import Structure, normalize_symmetrically
from cvxprop.support.checks import Matrix, as_array, as_count, read_only, refuse_entries
from cvxprop.support.errors import InputError, UnreachedWarning, warn
from cvxprop.support.memory import require_memory


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RelationSolution(Solution):
    """Adds `unreached`, a mask of the entries that no observation reaches."""

    unreached: np.ndarray


class RelationPropagation(Problem[RelationSolution]):
    """Minimise `vec(F)'(I - A) vec(F)`, with `F` equal to `values` wherever they are not NaN.

    `A` is the Kronecker product of the `similarities`, one per axis of `values`, each normalised as
    `D^-1/2 S D^-1/2` with its diagonal kept. `x` and the scores are `F`; unreached entries are 0.
    For two axes with whole rows observed, `n_components=(K1, K2)` restricts the other rows to the
    top eigenvectors of the two similarities.

    >>> values = [[1.0, 0.0], [np.nan, np.nan]]
    >>> cx.RelationPropagation([np.ones((2, 2)), np.eye(2)], values).solve().x.round(3)
    array([[1., 0.],
           [1., 0.]])
    """

    _solution_class = RelationSolution

    def __init__(self, similarities: Any, values: Any, *, n_components: Any = None) -> None:
        if not isinstance(similarities, list | tuple) or not similarities:
            raise InputError(
                "similarities must be a list with one square matrix per axis of values."
            )
        if sp.issparse(values):
            raise InputError("values must be dense, with NaN where unobserved: a zero is a value.")
        self.values = read_only(as_array(values, "values", finite=False))
        refuse_entries(self.values, np.isinf(self.values), "values", "Use NaN where unobserved.")
        if self.values.ndim != len(similarities):
            raise InputError(
                f"values has {self.values.ndim} axes for {len(similarities)} similarities."
            )
        axes = getattr(values, "axes", [None] * self.values.ndim)
        checked = [
            self._read_similarity(S, axis, axes[axis]) for axis, S in enumerate(similarities)
        ]
        self._degrees = [S @ np.ones(S.shape[0]) for S in checked]
        self.normalized = tuple(read_only(normalize_symmetrically(S)) for S in checked)
        self.observed = read_only(~np.isnan(self.values))
        if not self.observed.any():
            raise InputError("values is all NaN, so there is nothing to propagate.")
        self._x_unit = float(np.nanmax(np.abs(self.values))) or 1.0
        self.scale = self._x_unit**2
        self.n_components = None if n_components is None else self._read_components(n_components)

    def _read_similarity(self, S: Any, axis: int, names: pd.Index | None) -> sp.csr_array:
        name, size = f"similarities[{axis}]", self.values.shape[axis]
        matrix, nodes = read_adjacency(S, name, loops=True)
        if matrix.shape[0] != size:
            raise InputError(
                f"{name} has shape {matrix.shape}, but values has {size} on axis {axis}."
            )
        if not (names is None or nodes is None or nodes.equals(names)) and set(nodes) == set(names):
            order = nodes.get_indexer(names)
            matrix = matrix[order][:, order].sorted_indices()
        return require_symmetric(matrix, name, "Symmetrise it with (S + S.T) / 2.")

    def _read_components(self, n_components: Any) -> tuple[int, int]:
        counts = [n_components] * 2 if np.isscalar(n_components) else list(n_components)
        if len(counts) != 2 or not self._has_whole_rows:
            raise InputError("n_components is a pair, for two axes with whole rows observed.")
        return as_count(counts[0], "n_components"), as_count(counts[1], "n_components")

    @cached_property
    def unreached(self) -> np.ndarray:
        """The entries that no observation reaches in the product graph."""
        return read_only(~reached_entries(self.normalized, self.observed))

    def formulate(self) -> cp.Problem:
        """The statement."""
        F = cp.Variable(self.values.shape, name="x")
        f = cp.vec(F, order="C") / self._x_unit  # near 1, whatever the units of the values
        A = reduce(sp.kron, self.normalized)
        energy = self.scale * cp.quad_form(
            f, sp.csc_array(sp.eye_array(f.size) - A), assume_PSD=True
        )
        pinned = np.flatnonzero(~self._free)
        constraints = [f[pinned] == self._pins().ravel()[pinned] / self._x_unit]
        if self.n_components is not None and len(self._free_rows):
            (_, V1), (_, V2) = self._bases
            alpha = cp.Variable((V1.shape[1], V2.shape[1]), name="alpha")
            constraints.append(F[self._free_rows] / self._x_unit == V1 @ alpha @ V2.T)
        return cp.Problem(cp.Minimize(energy), constraints)

    def auxiliaries(self, x: np.ndarray) -> Mapping[str, Any]:
        """With `n_components`, the coordinates of the free rows in the eigenvectors."""
        if self.n_components is None or not len(self._free_rows):
            return {}
        (_, V1), (_, V2) = self._bases
        return {"alpha": V1.T @ x[self._free_rows] @ V2 / self._x_unit}

    @cached_property
    def _has_whole_rows(self) -> bool:
        return self.values.ndim == 2 and bool((self.observed == self.observed[:, :1]).all())

    @cached_property
    def _free(self) -> np.ndarray:
        return ~self.observed & ~self.unreached

    @cached_property
    def _free_rows(self) -> np.ndarray:
        return np.flatnonzero(self._free.any(axis=1))

    @cached_property
    def _factors(self) -> list[Matrix]:
        return [fastest_form(S) for S in self.normalized]

    @cached_property
    def _bases(self) -> tuple[Eigenpairs, Eigenpairs]:
        """The top eigenpairs of the first similarity's free block, and of the second."""
        assert self.n_components is not None
        (S1, S2), (K1, K2), rows = self.normalized, self.n_components, self._free_rows
        first = top_eigenpairs(S1[rows][:, rows], min(K1, len(rows)))
        return first, top_eigenpairs(S2, min(K2, S2.shape[0]))

    def _pins(self) -> np.ndarray:
        return np.where(self.observed, self.values, 0.0)

    def _objective(self, x: np.ndarray) -> float:
        return float(np.sum(x * (x - mode_products(self._factors, x))))

    def _shape(self) -> tuple[int, ...]:
        return self.values.shape

    def _read_out(self, answer: Answer) -> dict[str, Any]:
        return {"scores": answer.x, "unreached": self.unreached}

    def _warn_about(self, solution: RelationSolution) -> None:
        if count := solution.unreached.sum():
            message = (
                f"No observation reaches {count:,} of {solution.x.size:,} entries; they are 0."
            )
            warn(message, UnreachedWarning)

    def _check_generic_size(self, solver: str) -> None:
        links = [S.nnz for S in self.normalized]
        work = f"A generic solve on the product graph of {self.values.size:,} entries"
        require_memory(100.0 * math.prod(links), work, "Use a fast path, which never forms it.")
        # Each entry of the largest axis's factor becomes a block that couples the other axes.
        axis = int(np.argmax(self.values.shape))
        fill = (
            Structure(self.normalized[axis]).factor_entries * math.prod(links) / max(links[axis], 1)
        )
        require_memory(16 * fill, work, "Use a fast path, which never forms it.")

    def _facts(self) -> dict[str, Any]:
        observed = f"{self.observed.sum():,} of {' x '.join(map(str, self.values.shape))}"
        return {"observed": observed, "n_components": self.n_components}

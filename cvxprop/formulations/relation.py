"""Relation propagation: smooth values over the product of several graphs.

An entry such as (document, label) or (user, item) is close to another when it is close along every
axis at once. The statement forms that product graph; the fast paths never do.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.core.immutable import shares_arguments
from cvxprop.core.problem import Problem
from cvxprop.core.solution import Solution
from cvxprop.graphs.adjacency import read_adjacency, require_symmetric
from cvxprop.numerics.eigen import Eigenpairs, top_eigenpairs
from cvxprop.numerics.product import product_laplacian, reached_entries
from cvxprop.numerics.structure import normalize_symmetrically
from cvxprop.support.checks import as_array, as_count, read_only, refuse_entries
from cvxprop.support.errors import InputError, UnreachedWarning


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RelationSolution(Solution):
    """The solution of `RelationPropagation`.

    Attributes
    ----------
    unreached : ndarray of bool
        The entries that no observation reaches.
    """

    unreached: np.ndarray


class RelationPropagation(Problem[RelationSolution]):
    """Fill in an array whose axes each have a similarity, such as documents by labels.

    ::

        minimise  vec(F)'(I - A) vec(F)   subject to F = values where they are observed

    `A` is the Kronecker product of the similarities, each normalised as `D^-1/2 S D^-1/2` with its
    diagonal kept. `x` and the scores are `F`. Entries that no observation reaches are 0.

    Parameters
    ----------
    similarities : list of matrices or graphs
        One for each axis of `values`: symmetric, and not negative.
    values : array_like
        The observations, with NaN elsewhere.
    n_components : int or pair of int, optional
        For two axes with whole rows observed, restricts the other rows to this many top
        eigenvectors of the two similarities.

    Attributes
    ----------
    normalized : tuple of sparse arrays
        The normalised similarities.
    degrees : list of ndarray
        The row sums of the given similarities.
    observed : ndarray of bool
        Which entries of `values` are not NaN.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007,
    chapter 3.

    Examples
    --------
    >>> values = [[1.0, 0.0], [np.nan, np.nan]]
    >>> cx.RelationPropagation([np.ones((2, 2)), np.eye(2)], values).solve().x.round(3)
    array([[1., 0.],
           [1., 0.]])
    """

    @shares_arguments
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
        self._axis_names = tuple(getattr(values, "axes", ()))
        checked = [
            self._read_similarity(S, axis, axes[axis]) for axis, S in enumerate(similarities)
        ]
        self.degrees = [S @ np.ones(S.shape[0]) for S in checked]
        self.normalized = tuple(read_only(normalize_symmetrically(S)) for S in checked)
        self.observed = read_only(~np.isnan(self.values))
        if not self.observed.any():
            raise InputError("values is all NaN, so there is nothing to propagate.")
        self.variable_scale = float(np.nanmax(np.abs(self.values))) or 1.0
        self.scale = self.variable_scale**2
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
        if len(counts) != 2 or not self.has_whole_rows:
            raise InputError("n_components is a pair, for two axes with whole rows observed.")
        return as_count(counts[0], "n_components"), as_count(counts[1], "n_components")

    @cached_property
    def unreached(self) -> np.ndarray:
        """The entries that no observation reaches in the product graph."""
        return read_only(~reached_entries(self.normalized, self.observed))

    @cached_property
    def free(self) -> np.ndarray:
        """The entries to be found: those that are reached, and not observed."""
        return read_only(~self.observed & ~self.unreached)

    @cached_property
    def free_rows(self) -> np.ndarray:
        """For two axes, the numbers of the rows that have a free entry."""
        return read_only(np.flatnonzero(self.free.any(axis=1)))

    @property
    def boundary_values(self) -> np.ndarray:
        """`values`, with 0 where they are not observed."""
        return np.where(self.observed, self.values, 0.0)

    @cached_property
    def has_whole_rows(self) -> bool:
        """Whether there are two axes, and each row is observed entirely or not at all."""
        return self.values.ndim == 2 and bool((self.observed == self.observed[:, :1]).all())

    @cached_property
    def eigenpairs(self) -> tuple[Eigenpairs, Eigenpairs] | None:
        """The top ones of the first similarity's free block and of the second, if they restrict."""
        if self.n_components is None or not len(rows := self.free_rows):
            return None
        (S1, S2), (K1, K2) = self.normalized, self.n_components
        first = top_eigenpairs(S1[rows][:, rows], min(K1, len(rows)))
        return first, top_eigenpairs(S2, min(K2, S2.shape[0]))

    def formulate(self) -> cp.Problem:
        """The statement."""
        F = cp.Variable(self.values.shape, name="x")
        f, boundary = cp.vec(F, order="C"), np.flatnonzero(~self.free)
        energy = cp.quad_form(f, product_laplacian(self.normalized), assume_PSD=True)
        constraints = [f[boundary] == self.boundary_values.ravel()[boundary]]
        if self.eigenpairs:
            (_, V1), (_, V2) = self.eigenpairs
            alpha = cp.Variable((V1.shape[1], V2.shape[1]), name="alpha")
            constraints.append(F[self.free_rows] == V1 @ alpha @ V2.T)
        return cp.Problem(cp.Minimize(energy), constraints)

    def auxiliaries(self, x: np.ndarray) -> Mapping[str, Any]:
        """With `n_components`, the coordinates of the free rows of `x` in the eigenvectors."""
        if not self.eigenpairs:
            return {}
        (_, V1), (_, V2) = self.eigenpairs
        return {"alpha": V1.T @ x[self.free_rows] @ V2}

    def make_solution(self, plain: Solution) -> RelationSolution:
        """Adds the unreached entries."""
        return RelationSolution(**vars(plain), unreached=self.unreached)

    def solution_warnings(self, solution: RelationSolution) -> list[Warning]:
        """One warning about the unreached entries."""
        count = solution.unreached.sum()
        message = f"No observation reaches {count:,} of {solution.x.size:,} entries; they are 0."
        return [UnreachedWarning(message)] if count else []

"""The Spectral Graph Transducer: a ratio cut, relaxed to a sphere and pulled towards the labels.

Both variants are `min v'Gv - 2b'v + const` on the sphere `v'v = n`. That is not convex, but the
statement is one of two convex relaxations, each of which has the same optimal value.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.linalg
import scipy.sparse as sp

from cvxprop.core.assess import Assessment, assess
from cvxprop.core.generic import Outcome, require_semidefinite_memory
from cvxprop.core.statement import assemble
from cvxprop.formulations.graph_problem import GraphProblem
from cvxprop.numerics.eigen import laplacian_basis
from cvxprop.numerics.energy import edge_energy
from cvxprop.numerics.sphere import complete_to_sphere
from cvxprop.support.checks import as_choice, as_count, as_number, read_only
from cvxprop.support.errors import InputError, SolveError
from cvxprop.support.labels import UNKNOWN
from cvxprop.support.memory import require_memory

_ON_SPHERE = 1e-5


@dataclass(frozen=True)
class _Basis:
    """`z = vectors @ v` and `v = coordinates @ z`; the smoothness term is `v' smoothness v`."""

    vectors: np.ndarray
    coordinates: np.ndarray
    smoothness: np.ndarray


class SGT(GraphProblem):
    """Two classes. Minimise `sum_a a^2 v_a^2 + c sum_l C_i (z_i - gamma_i)^2` over `z = Vv`.

    `v'v = n`, and `V` holds the Laplacian's first `n_components` eigenvectors after the constant.
    With `n_components=None`, the first term is `z'Lz`, over `sum(z) = 0` and `z'z = n`. `x` is `z`,
    and the later class is positive where `z > theta`. `form` picks the relaxation that is stated,
    "sdp" or "compact". Isolated nodes are left out, with `z = 0`.

    >>> cx.SGT(path, ["a", None, None, "b", None], c=1.0).solve().labels.tolist()
    ['a', 'a', 'a', 'b', 'b']
    """

    def __init__(
        self,
        graph: Any,
        y: Any,
        *,
        c: float = 3200.0,
        n_components: int | None = 80,
        form: str = "sdp",
        unlabeled: Any = UNKNOWN,
    ) -> None:
        self.c, self.form = as_number(c, "c"), as_choice(form, "form", ("sdp", "compact"))
        super().__init__(graph, y, unlabeled=unlabeled)
        self._require_two_classes("SGTClassifier")
        self._linked = read_only(self.graph.degrees > 0)
        n = self._n = int(self._linked.sum())
        if n == 0:
            raise InputError("graph has no edges, so there is nothing to propagate over.")
        full = n_components is None
        self.n_components = None if full else min(as_count(n_components, "n_components"), n - 1)

        counts = self.targets[self.labeled & self._linked].sum(axis=0)
        negatives, positives = counts if counts.all() else self.targets.sum(axis=0)
        self._levels = np.array([-np.sqrt(positives / negatives), np.sqrt(negatives / positives)])
        self.theta = float(self._levels.mean())
        self.gamma = read_only(self.targets @ self._levels)
        shares = (negatives + positives) / (2 * np.array([negatives, positives]))
        self.costs = read_only(self.targets @ shares * self._linked)
        # About n times the mean eigenvalue of G, less the labels' part, which the optimum fits.
        rank = self.n_components
        self.scale = float(self.graph.degrees.sum() if rank is None else n * rank**2 / 3)

    @property
    def eigenvectors(self) -> np.ndarray:
        """`V`; for `n_components=None`, an orthonormal basis of `sum(z) = 0`."""
        return self._basis.vectors

    @property
    def quadratic(self) -> tuple[np.ndarray, np.ndarray, float]:
        """`G`, `b` and the constant of the objective as a function of `v`."""
        rows, costs = self._basis.vectors[self.labeled], self.c * self.costs[self.labeled]
        gamma = self.gamma[self.labeled]
        G = self._basis.smoothness + rows.T * costs @ rows
        return (G + G.T) / 2, costs * gamma @ rows, float(costs @ gamma**2)

    def formulate(self) -> cp.Problem:
        """The relaxation, in `u = v / sqrt(n)`."""
        (G, b, constant), n = self.quadratic, self._n
        z = cp.Variable(self.graph.n_nodes, name="x")
        if self.form == "sdp":
            lifted = cp.Variable((len(b) + 1, len(b) + 1), name="lifted", symmetric=True)
            u, U = lifted[1:, 0], lifted[1:, 1:]
            # As part of the objective, the constant counts in the solver's relative gap.
            quadratic = cp.sum(cp.multiply(G, U)) + constant / n * lifted[0, 0]
            relaxed = [lifted >> 0, lifted[0, 0] == 1, cp.trace(U) == 1]
        else:
            u, lowest = cp.Variable(len(b), name="u"), np.linalg.eigvalsh(G)[0]
            quadratic = cp.quad_form(u, G - lowest * np.eye(len(b)), assume_PSD=True)
            quadratic += lowest + constant / n
            relaxed = [cp.norm(u) <= 1]
        objective = n * quadratic - 2 * np.sqrt(n) * b @ u
        return cp.Problem(
            cp.Minimize(objective), [*relaxed, z == np.sqrt(n) * self.eigenvectors @ u]
        )

    def scores(self, x: np.ndarray) -> np.ndarray:
        """`[theta - z, z - theta]`. An isolated node keeps its own label."""
        margin = np.where(self._linked, x, self.gamma) - self.theta
        return np.column_stack([-margin, margin])

    def _on_sphere(self) -> cp.Problem:
        """The problem itself, which CVXPY can evaluate but not solve."""
        z = cp.Variable(self.graph.n_nodes, name="x")
        fit = self.c * self.costs @ cp.square(z - self.gamma)
        if self.n_components is None:
            smoothness = self.graph.edge_weights @ cp.square(self.graph.incidence @ z)
            left_out = cp.multiply(~self._linked, z) == 0
            feasible = [cp.sum(z) == 0, cp.sum_squares(z) == self._n, left_out]
        else:
            v = self._basis.coordinates @ z
            smoothness = np.diag(self._basis.smoothness) @ cp.square(v)
            feasible = [z == self.eigenvectors @ v, cp.sum_squares(v) == self._n]
        return cp.Problem(cp.Minimize(smoothness + fit), feasible)

    def _assess(self, x: np.ndarray, magnitude: float = 0.0) -> Assessment:
        if not self._holds("_on_sphere", despite_terms=True):
            return super()._assess(x, magnitude)
        return assess(assemble(self._on_sphere(), self._terms), x, {}, self.scale, magnitude)

    def _objective(self, x: np.ndarray) -> float:
        fit = self.c * np.sum(self.costs[self.labeled] * (x - self.gamma)[self.labeled] ** 2)
        if self.n_components is None:
            return edge_energy(self.graph.weights, x[:, None]) + fit
        v = self._basis.coordinates @ x
        return v @ self._basis.smoothness @ v + fit

    def _solve_generic(self, solver: str, options: Mapping[str, Any]) -> Outcome:
        outcome = super()._solve_generic(solver, options)
        v = self._basis.coordinates @ outcome.x
        if self._holds("_on_sphere"):
            x = self.eigenvectors @ complete_to_sphere(*self.quadratic[:2], self._n, v)
            gap = outcome.gap + max(self._objective(x) - outcome.value, 0.0)
            return dataclasses.replace(outcome, x=x, gap=gap)
        if abs(v @ v / self._n - 1) > _ON_SPHERE:  # completing could break the user's terms
            raise SolveError(
                f"With the extra terms the relaxation is loose: its answer has v'v = {v @ v:.6g}, "
                f"not {self._n}. It gives only a lower bound on the objective, {outcome.value:.8g}."
            )
        return outcome

    @cached_property
    def _basis(self) -> _Basis:
        graph, rank = self.graph, self.n_components
        if rank is not None:
            return graph._cached(("sgt", rank), lambda: self._eigenbasis(rank))
        require_memory(
            64 * graph.n_nodes**2, "A dense basis", "Use the fast path, or n_components."
        )
        vectors = np.zeros((graph.n_nodes, self._n - 1))
        vectors[self._linked] = scipy.linalg.helmert(self._n).T
        return _Basis(read_only(vectors), vectors.T, vectors.T @ (graph.laplacian() @ vectors))

    def _eigenbasis(self, rank: int) -> _Basis:
        vectors, penalties = laplacian_basis(self.graph._structure, rank)
        return _Basis(read_only(vectors), np.linalg.pinv(vectors), np.diag(penalties))

    def _sparse_quadratic(self) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
        """For `n_components=None`, on the linked nodes: `W`, the diagonal `cC`, and `b`."""
        linked, pull = self._linked, self.c * self.costs
        return self.graph.weights[linked][:, linked], pull[linked], (pull * self.gamma)[linked]

    def _shape(self) -> tuple[int, ...]:
        return (self.graph.n_nodes,)

    def _check_generic_size(self, solver: str) -> None:
        rank = self.n_components or self._n - 1
        if self.form == "sdp":
            require_semidefinite_memory([rank + 1], solver.upper())
        work = f"A generic solve on {self._n:,} nodes and {rank:,} components"
        require_memory(300 * self._n * rank, work, "Use the fast path.")

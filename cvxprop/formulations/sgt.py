"""The Spectral Graph Transducer: a ratio cut, relaxed to a sphere and pulled towards the labels."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.core.immutable import shares_arguments
from cvxprop.graphs.graph import cached_on, structure_of
from cvxprop.labels.graph_problem import GraphProblem
from cvxprop.numerics.eigen import Basis, centred_basis, laplacian_basis
from cvxprop.numerics.structure import Structure
from cvxprop.support.checks import as_choice, as_count, as_number, read_only
from cvxprop.support.errors import InputError
from cvxprop.support.labels import UNKNOWN, refuse_targets, require_two_classes

_Basis = Basis  # the name that pickles of version 0.1 use


class SGT(GraphProblem):
    """The Spectral Graph Transducer, for two classes.

    ::

        minimise  sum_a a^2 v_a^2 + c sum_l C_i (z_i - gamma_i)^2   subject to z = V v, v'v = n

    `V` holds the Laplacian's first eigenvectors after the constant. The sphere is not convex, so
    the statement is one of two relaxations, each of which has the same optimal value. `x` is `z`,
    and the later class is positive where `z > theta`. Isolated and unreached nodes are left out,
    with `z = 0`. In a component whose labels are all of one class, every node takes that class.

    Parameters
    ----------
    graph : Graph, or anything that `Graph` accepts
        The nodes and their weights `w`.
    y : array_like, Series or dict
        A label for each node. None, NaN, "" and -1 mean unknown.
    c : float
        The cost of missing the labels.
    n_components : int or None
        The number of eigenvectors. With None the first term is `z'Lz`, over `sum(z) = 0` and
        `z'z = n`.
    form : {"sdp", "compact"}
        The relaxation: `vv'` lifted to a matrix, or the ball with the lowest eigenvalue taken out.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    levels : ndarray
        The targets of the negative and of the positive labels. `theta` is their mean.
    gamma, costs : ndarray
        Each node's target and its `C_i`, which are 0 without a label.
    linked : ndarray of bool
        The nodes that have edges, and that a label reaches. `n` is their number.
    graph, classes, labeled, targets, shares, unreached
        As for `GraphProblem`.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007,
    section 3.2.2 and equation 5.4.

    Examples
    --------
    >>> cx.SGT(path, ["a", None, None, "b", None], c=1.0).solve().labels.tolist()
    ['a', 'a', 'a', 'b', 'b']
    """

    @shares_arguments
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
        refuse_targets(y, "SGT")
        super().__init__(graph, y, unlabeled=unlabeled)
        require_two_classes(self.classes, "SGT")
        if not (has_edges := self.graph.degrees > 0).any():
            raise InputError("graph has no edges, so there is nothing to propagate over.")
        reached = has_edges & ~self.unreached
        self.linked = read_only(reached if reached.any() else has_edges)
        n, full = int(self.linked.sum()), n_components is None
        self.n_components = None if full else min(as_count(n_components, "n_components"), n - 1)

        counts = self.targets[self.labeled & self.linked].sum(axis=0)
        negatives, positives = counts if counts.all() else self.targets.sum(axis=0)
        self.levels = read_only(np.sqrt([positives / negatives, negatives / positives]) * [-1, 1])
        self.theta = float(self.levels.mean())
        self.gamma = read_only(self.targets @ self.levels)
        shares = (negatives + positives) / (2 * np.array([negatives, positives]))
        self.costs = read_only(self.targets @ shares * self.linked)
        # About n times the mean eigenvalue of G, less the labels' part, which the optimum fits.
        rank = self.n_components
        self.scale = float(self.graph.degrees.sum() if rank is None else n * rank**2 / 3)

    @cached_property
    def _basis(self) -> Basis:
        """`V` as `vectors`, its inverse as `coordinates`, and the first term as `smoothness`."""
        structure, rank = structure_of(self.graph), self.n_components
        left_out = np.unique(structure.components[~self.linked & (structure.degrees > 0)])
        if len(left_out):
            weights = sp.csr_array(structure.weights * self.linked)
            weights.eliminate_zeros()
            structure = Structure(weights)
        if rank is None:
            return centred_basis(structure)
        if not len(left_out):
            return cached_on(self.graph, ("sgt", rank), lambda: laplacian_basis(structure, rank))
        # Each label split may leave out other components, so keep only the latest.
        latest: list[Any] = cached_on(self.graph, ("sgt", rank, "reached"), lambda: [None])
        if (kept := latest[0]) is None or not np.array_equal(kept[0], left_out):
            latest[0] = kept = left_out, laplacian_basis(structure, rank)
        return kept[1]

    @property
    def eigenvectors(self) -> np.ndarray:
        """`V`; for `n_components=None`, an orthonormal basis of `sum(z) = 0`."""
        return self._basis.vectors

    @property
    def coordinates(self) -> np.ndarray:
        """The matrix that takes `z` to `v`."""
        return self._basis.coordinates

    @property
    def smoothness(self) -> np.ndarray:
        """The matrix of the objective's first term, as a quadratic form in `v`."""
        return self._basis.smoothness

    @property
    def quadratic(self) -> tuple[np.ndarray, np.ndarray, float]:
        """`G`, `b` and the constant of the objective, written as `v'Gv - 2b'v + constant`."""
        rows, costs = self._basis.vectors[self.labeled], self.c * self.costs[self.labeled]
        gamma = self.gamma[self.labeled]
        G = self._basis.smoothness + rows.T * costs @ rows
        return (G + G.T) / 2, costs * gamma @ rows, float(costs @ gamma**2)

    def formulate(self) -> cp.Problem:
        """The relaxation."""
        (G, b, constant), n = self.quadratic, self.linked.sum()
        z = cp.Variable(self.graph.n_nodes, name="x")
        if self.form == "sdp":
            one, v, vvT, relaxed = _lifted_sphere(len(b), n)
            objective = cp.sum(cp.multiply(G, vvT)) - 2 * b @ v + constant * one
        else:
            (v, relaxed), lowest = _ball(len(b), n), np.linalg.eigvalsh(G)[0]
            excess = cp.quad_form(v, G - lowest * np.eye(len(b)), assume_PSD=True)
            objective = excess + n * lowest - 2 * b @ v + constant
        return cp.Problem(cp.Minimize(objective), [*relaxed, z == self.eigenvectors @ v])

    def unrelaxed(self) -> cp.Problem:
        """The problem on the sphere, for checking points: CVXPY can evaluate it but not solve it.

        Returns
        -------
        cvxpy.Problem
            It does not follow the DCP rules.
        """
        z, n = cp.Variable(self.graph.n_nodes, name="x"), self.linked.sum()
        fit = self.c * self.costs @ cp.square(z - self.gamma)
        if self.n_components is None:
            smoothness = self.graph.edge_weights @ cp.square(self.graph.incidence @ z)
            feasible = [cp.sum(z) == 0, cp.sum_squares(z) == n, cp.multiply(~self.linked, z) == 0]
        else:
            v = self._basis.coordinates @ z
            smoothness = np.diag(self._basis.smoothness) @ cp.square(v)
            feasible = [z == self.eigenvectors @ v, cp.sum_squares(v) == n]
        return cp.Problem(cp.Minimize(smoothness + fit), feasible)

    def _formula(self) -> str:
        whole = "minimise  z'L z + c sum_l C_i (z_i - gamma_i)^2   subject to 1'z = 0, z'z = n"
        return whole if self.n_components is None else super()._formula()

    def scores(self, x: np.ndarray) -> np.ndarray:
        """`[theta - x, x - theta]`. No node takes a class that its component lacks."""
        margin, components = (
            np.where(self.linked, x, self.gamma) - self.theta,
            self.graph.components,
        )
        for absent, level in enumerate(self.levels[::-1]):
            lacks = ~np.isin(components, components[self.targets[:, absent] == 1])
            margin[lacks & (margin * (level - self.theta) <= 0)] = level - self.theta
        return np.column_stack([-margin, margin])


# The variables of both relaxations are for the unit sphere, which is what suits the solvers.


def _lifted_sphere(size: int, n: float) -> tuple[Any, Any, Any, list[cp.Constraint]]:
    """The blocks of `[[1, v'], [v, vv']] >= 0`, with `tr vv' = n`.

    Times its corner, the objective's constant counts in a solver's relative gap.
    """
    lifted = cp.Variable((size + 1, size + 1), name="lifted", symmetric=True)
    one, u, U = lifted[0, 0], lifted[1:, 0], lifted[1:, 1:]
    return one, np.sqrt(n) * u, n * U, [lifted >> 0, one == 1, cp.trace(U) == 1]


def _ball(size: int, n: float) -> tuple[cp.Expression, list[cp.Constraint]]:
    """`v`, with `v'v <= n`."""
    u = cp.Variable(size, name="u")
    return np.sqrt(n) * u, [cp.norm(u) <= 1]

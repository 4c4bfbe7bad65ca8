"""Other ways than LEAD to use many graphs."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.immutable import shares_arguments
from cvxprop.core.problem import Problem
from cvxprop.estimators.base import parameters
from cvxprop.estimators.label_sets import LabelSets
from cvxprop.estimators.many_graphs import ManyGraphClassifier
from cvxprop.formulations.local_global import LocalGlobal
from cvxprop.formulations.votes import learner_scores
from cvxprop.graphs.graph import Graph, cached_on
from cvxprop.support.checks import as_array, as_count, as_number, read_only
from cvxprop.support.errors import InputError
from cvxprop.support.folds import label_folds
from cvxprop.support.memory import require_memory


@parameters
class MajorityVote(ManyGraphClassifier):
    """Labels each row by a vote of the learner's answers on many graphs.

    The rows are assigned in order of their votes, until each class has the share of the unlabelled
    rows that it has of the labelled ones. The learner's problems choose their own solver, so
    `solver` has no effect.

    Parameters
    ----------
    $many_graph_parameters
    $learner

    Attributes
    ----------
    $many_graph_attributes

    References
    ----------
    $lead

    Examples
    --------
    >>> X, y = np.r_[0:9, 30:39][:, None], [3] + [-1] * 16 + [7]
    >>> MajorityVote(metric="euclidean").fit(X, y).predict([[2]])
    array([3])
    """

    learner: Any = LocalGlobal

    def _combine(self, labels: LabelSets) -> np.ndarray:
        scores, codes = (
            learner_scores(self.graphs_, labels.codes, self.learner, None),
            labels.codes.copy(),
        )
        k, free = len(labels.classes), np.flatnonzero(codes < 0)
        # The mean score only breaks ties between equal numbers of votes.
        votes = (np.eye(k)[scores.argmax(axis=2)].sum(axis=0) + 0.1 * scores.mean(axis=0))[free]
        ends = np.round(np.bincount(codes[codes >= 0]).cumsum() / (codes >= 0).sum() * len(free))
        room = np.diff(ends, prepend=0)
        for entry in np.argsort(-votes, axis=None, kind="stable"):
            node, label = free[entry // k], entry % k
            if codes[node] < 0 and room[label] > 0:
                codes[node], room[label] = label, room[label] - 1
        return np.eye(k)[codes]


@parameters
class CrossValidatedGraph(ManyGraphClassifier):
    """Runs the learner on the one graph that is most accurate in cross-validation.

    A class's only label is never held out, and the earliest of equally good graphs is taken. The
    learner's problems choose their own solver, so `solver` has no effect.

    Parameters
    ----------
    $many_graph_parameters
    $learner
    cv : int, default=5
        The number of folds.

    Attributes
    ----------
    best_graph_ : hashable
        The chosen graph's name in `graphs_`.
    $many_graph_attributes

    References
    ----------
    "Graph Quality Judgement: A Large Margin Expedition", where it is called GSSL-CV.

    Examples
    --------
    >>> X, y = np.r_[0:9, 30:39][:, None], [3, 3] + [-1] * 14 + [7, 7]
    >>> CrossValidatedGraph(metric="euclidean").fit(X, y).best_graph_
    '3-NN euclidean'
    """

    learner: Any = LocalGlobal
    cv: int = 5

    def _combine(self, labels: LabelSets) -> np.ndarray:
        codes, correct = labels.codes, np.zeros(len(self.graphs_))
        folds = label_folds(codes, as_count(self.cv, "cv", 2), keep_sole_labels=True)
        for held_out in folds if len(self.graphs_) > 1 else []:
            rest = codes.copy()
            rest[held_out] = -1
            guesses = learner_scores(self.graphs_, rest, self.learner, None).argmax(axis=2)
            correct += (guesses == codes)[:, held_out].sum(axis=1)
        self.best_graph_ = list(self.graphs_)[correct.argmax()]
        return learner_scores({0: self.graphs_[self.best_graph_]}, codes, self.learner, None)[0]


class CGL(Problem):
    """The problem of mixing graph kernels so that the labels have the least norm.

    With the kernels `K_t` and the targets `Y`::

        minimise  tr Y'(sum_t x_t K_t + gamma I)^-1 Y   subject to  x >= 0,  sum(x) = 1

    This is our convex reading of Argyriou, Herbster and Pontil's combination of graph Laplacians.
    The solution's `x` holds the kernels' weights.

    Parameters
    ----------
    kernels : array-like of shape (n_graphs, n_labeled, n_labeled)
        Each graph's positive semidefinite kernel, on the labelled nodes.
    targets : array-like of shape (n_labeled, n_columns)
        The values to fit, such as ±1 for each class.
    gamma : float, default=1e-5
        The ridge that is added to the mixed kernel.

    References
    ----------
    "Graph Quality Judgement: A Large Margin Expedition", which compares LEAD with it.

    Examples
    --------
    >>> kernels = [np.array([[1, -1], [-1, 1]]), np.ones((2, 2))]
    >>> CGL(kernels, [[1], [-1]]).solve().x.round(3) + 0
    array([1., 0.])
    """

    @shares_arguments
    def __init__(self, kernels: Any, targets: Any, *, gamma: float = 1e-5) -> None:
        self.kernels = read_only(as_array(kernels, "kernels", 3))
        self.targets, self.gamma = (
            read_only(as_array(targets, "targets", 2)),
            as_number(gamma, "gamma"),
        )
        if self.kernels.shape[1:] != (len(self.targets),) * 2:
            raise InputError(f"kernels must be T x l x l for the l = {len(self.targets)} targets.")
        ridge = self.gamma * np.eye(len(self.targets))
        self._even = self.kernels.mean(axis=0) + ridge
        self.scale = float(np.sum(self.targets * np.linalg.solve(self._even, self.targets)))

    def formulate(self) -> cp.Problem:
        """State the problem, in coordinates where the evenly mixed kernel is the identity.

        Returns
        -------
        cvxpy.Problem
            The statement, whose variable is named "x".
        """
        x = cp.Variable(len(self.kernels), name="x")
        white = np.linalg.inv(np.linalg.cholesky(self._even))
        parts = white @ (self.kernels + self.gamma * np.eye(len(white))) @ white.T
        mixed = sum(x[t] * (part + part.T) / 2 for t, part in enumerate(parts))
        fit = cp.matrix_frac(white @ self.targets / np.sqrt(self.scale), mixed)
        return cp.Problem(cp.Minimize(self.scale * fit), [x >= 0, cp.sum(x) == 1])


@parameters
class CGLClassifier(ManyGraphClassifier):
    """Kernel ridge regression with the mix of Laplacian kernels that `CGL` chooses.

    Each kernel is the pseudo-inverse of a graph's Laplacian, scaled to unit Frobenius norm. The
    kernels are dense, which limits the method to some thousands of rows.

    Parameters
    ----------
    $many_graph_parameters
    gamma : float, default=1e-5
        The ridge that is added to the mixed kernel.

    Attributes
    ----------
    graph_weights_ : ndarray of shape (n_graphs,)
        The kernels' weights, which sum to 1.
    problem_ : CGL
        The problem that chose them.
    $many_graph_attributes

    References
    ----------
    $lead

    Examples
    --------
    >>> X, y = np.arange(18.0)[:, None], [3] + [-1] * 16 + [7]
    >>> CGLClassifier(metric="euclidean").fit(X, y).predict([[2], [15]])
    array([3, 7])
    """

    gamma: float = 1e-5

    def _combine(self, labels: LabelSets) -> np.ndarray:
        known, k = labels.known, len(labels.classes)
        require_memory(8 * (len(self.graphs_) + 4) * len(known) ** 2, "CGL", "Use LEADClassifier.")
        columns = np.stack([_kernel(graph)[:, known] for graph in self.graphs_.values()])
        targets = 2 * labels.members[known] - 1
        self.problem_ = CGL(
            columns[:, known], targets[:, 1:] if k == 2 else targets, gamma=self.gamma
        )
        self.graph_weights_ = self.problem_.solve(self.solver, tol=1e-4).x
        mixed = np.tensordot(self.graph_weights_, columns, 1)
        scores = mixed @ np.linalg.solve(mixed[known] + self.gamma * np.eye(known.sum()), targets)
        return np.eye(k)[scores.argmax(axis=1)]


def _kernel(graph: Graph) -> np.ndarray:
    def compute() -> np.ndarray:
        # Adding the projection onto the null space makes the Laplacian invertible.
        same = graph.components[:, None] == graph.components
        null, unit = same / same.sum(axis=1), graph.degrees.mean() or 1.0
        inverse = np.linalg.inv(graph.laplacian().toarray() / unit + null) - null
        return inverse / (np.linalg.norm(inverse) or 1.0)

    return cached_on(graph, "laplacian kernel", compute)

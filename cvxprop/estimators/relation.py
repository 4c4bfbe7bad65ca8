"""Multi-label classification over the product of a graph of rows and a graph of labels."""

from typing import Any, Self

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.utils.validation import check_is_fitted

from cvxprop.core.solve.solving import solve
from cvxprop.estimators.base import parameters
from cvxprop.estimators.graph_mixin import GraphMixin
from cvxprop.estimators.label_sets import LabelSets
from cvxprop.estimators.neighborhood import unreached_from
from cvxprop.estimators.ranker import LabelRanker
from cvxprop.evaluation.metrics import row_aucs
from cvxprop.formulations.relation import RelationPropagation
from cvxprop.graphs.graph import Graph
from cvxprop.support.checks import as_array, as_count, as_number
from cvxprop.support.errors import InputError
from cvxprop.support.folds import label_folds

_STRENGTHS = (0.0, 0.01, 0.1, 1.0)


@parameters
class RelationPropagationClassifier(GraphMixin, LabelRanker):
    """Multi-label propagation over the product of a graph of rows and a graph of labels.

    With `A` the Kronecker product of the two graphs' normalised weights, it solves the problem
    `RelationPropagation`::

        minimise  vec(F)'(I - A) vec(F)   subject to  F = Y where Y is known

    The labels' graph is `(1 - kappa) I + kappa label_similarity`. A new row's scores are the
    weighted mean of its neighbours' `scores_`, and `predict` gives it as many labels as the
    labelled rows near it have.

    Parameters
    ----------
    $graph_parameters
    label_similarity : array-like of shape (n_classes, n_classes), optional
        The similarities of the labels, none of them negative. By default they are the cosines
        between the labels' columns over the labelled rows.
    kappa : float, sequence of float or "cv", default="cv"
        How much the labels inform each other, from 0, which keeps them independent, to 1, which is
        Wu's method. A sequence is chosen from by cross-validating the per-example AUC, and its
        first entry is left only for a clear gain. "cv" stands for `(0, 0.01, 0.1, 1)`.
    cv : int, default=5
        The number of folds. With fewer than two labelled rows a fold, the first `kappa` is taken.
    n_components : int or tuple of two int, optional
        The numbers of eigenvectors of the rows' and the labels' graphs to which the answer is
        restricted. By default the whole problem is solved.

    Attributes
    ----------
    $label_names
    $label_sets
    scores_ : ndarray of shape (n_samples, n_classes)
        The score of each label for each training row.
    kappa_ : float
        The `kappa` that was used.
    $unreached_
    $problem_
    $features

    References
    ----------
    $wu
    See sections 3.1 and 3.2.

    Examples
    --------
    >>> Y = [[1, 1, 0], [-1, -1, -1], [-1, -1, -1], [0, 0, 1]]
    >>> model = RelationPropagationClassifier(n_neighbors=1).fit([[0], [1], [8], [9]], Y)
    >>> model.transduction_[1:3]
    array([[1, 1, 0],
           [0, 0, 1]])
    """

    label_similarity: Any = None
    kappa: Any = "cv"
    cv: int = 5
    n_components: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        """Build the graph, choose `kappa`, and score the labels of every row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The labelled and the unlabelled rows together, or the graph if it is "precomputed".
        y : array-like of shape (n_samples, n_classes) or (n_samples,)
            A 0/1 label matrix, or one class a row. An unknown cell holds -1 or NaN.

        Returns
        -------
        self
            The fitted classifier.
        """
        graph, nodes = self._fit_graph(X, y)
        labels = self._read_labels(y, graph.n_nodes, nodes)
        members, observed = labels.members, labels.observed
        given = _STRENGTHS if isinstance(self.kappa, str) and self.kappa == "cv" else self.kappa
        strengths = [
            as_number(kappa, "kappa", 0, 1, closed="[]") for kappa in np.ravel(given).tolist()
        ]
        self.kappa_ = self._cross_validate(graph, members, observed, strengths)
        self.problem_ = self._make_problem(graph, members, observed, self.kappa_)
        self.solution_ = solve(self.problem_, self.solver)
        self.unreached_ = unreached_from(labels.known, graph)
        self._shares = labels.shares
        self.scores_ = np.where(self.unreached_[:, None], self._shares, self.solution_.scores)
        self._set_sizes = _smoothed_set_sizes(graph, labels)
        given_first = np.where(observed, np.where(members, np.inf, -np.inf), self.scores_)
        self.transduction_ = self._best_labels(given_first, self._set_sizes)
        if self._multilabel:
            self.transduction_[observed] = members[observed]
        return self

    def _rank(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        values, default = (
            np.c_[self.scores_, self._set_sizes],
            np.r_[self._shares, self._shares.sum()],
        )
        means = self._neighborhood.average(self, X, values, default)
        return means[:, :-1], means[:, -1]

    def _make_problem(
        self, graph: Graph, members: np.ndarray, observed: np.ndarray, kappa: float
    ) -> RelationPropagation:
        identity = np.eye(members.shape[1])
        if self.label_similarity is None:
            related = np.maximum(cosine_similarity(members[observed.any(axis=1)].T), identity)
        else:
            related = as_array(self.label_similarity, "label_similarity", 2)
            if related.shape != identity.shape or related.min() < 0:
                raise InputError(f"label_similarity must be {identity.shape}, and not negative.")
        similarities = [graph, (1 - kappa) * identity + kappa * related]
        values = np.where(observed, members, np.nan)
        return RelationPropagation(similarities, values, n_components=self.n_components)

    def _cross_validate(
        self, graph: Graph, members: np.ndarray, observed: np.ndarray, strengths: list[float]
    ) -> float:
        n_folds, known = as_count(self.cv, "cv", 2), observed.min(axis=1)
        if len(strengths) == 1 or known.sum() < 2 * n_folds:
            return strengths[0]
        scores = np.empty((len(strengths), *members.shape))
        truth = np.where(known[:, None], members, -1)
        for held_out in label_folds(truth, n_folds, np.random.default_rng(0)):
            rest = observed.copy()
            rest[held_out] = False
            for position, kappa in enumerate(strengths):
                solution = solve(self._make_problem(graph, members, rest, kappa), self.solver, 1e-4)
                scores[position, held_out] = solution.scores[held_out]
        aucs = np.array([row_aucs(members[known], each[known]) for each in scores])
        if aucs.shape[1] < 2:
            return strengths[0]
        gains = aucs - aucs[0]
        sure_gains = gains.mean(axis=1) - gains.std(axis=1) / np.sqrt(gains.shape[1])
        return strengths[int(sure_gains.argmax())]


def _smoothed_set_sizes(graph: Graph, labels: LabelSets) -> np.ndarray:
    """A row's number of labels, or the mean of its labelled neighbours', or else of all rows'."""
    known, observed = labels.known, labels.observed
    sizes = known * np.where(observed, labels.members, labels.shares).sum(axis=1)
    near, usual = graph.weights @ (known * 1.0), np.full(len(sizes), sizes[known].mean())
    smoothed = np.divide(graph.weights @ sizes, near, out=usual, where=near > 0)
    return np.where(observed.all(axis=1), sizes, smoothed)

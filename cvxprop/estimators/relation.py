"""Multi-label classification over the product of a graph of rows and a graph of labels."""

from typing import Any, Self

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.utils.validation import check_is_fitted

from cvxprop.core.classification import warn_unreached
from cvxprop.estimators.base import parameters
from cvxprop.estimators.graph_mixin import GraphMixin
from cvxprop.estimators.label_sets import LabelSets
from cvxprop.estimators.ranker import LabelRanker
from cvxprop.evaluation.metrics import row_aucs
from cvxprop.evaluation.splits import label_folds
from cvxprop.formulations.relation import RelationPropagation
from cvxprop.graphs.graph import Graph
from cvxprop.support.checks import as_array, as_count, as_number
from cvxprop.support.errors import InputError

_STRENGTHS = (0.0, 0.01, 0.1, 1.0)


@parameters
class RelationPropagationClassifier(GraphMixin, LabelRanker):
    """Minimises the energy on the product of the row and label graphs; see `RelationPropagation`.

    The labels' similarity is `(1 - kappa) I + kappa S`, where `S` is `label_similarity`, or the
    cosine between the labels over the labelled rows. `kappa=0` keeps the labels independent, and
    `kappa=1` is the thesis. A list, or "cv" for a default one, is chosen from by `cv`-fold
    cross-validation of the per-example AUC, which leaves its first entry only for a clear gain.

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
        """Score every row's labels. Sets `scores_`, `transduction_`, `kappa_` and `unreached_`."""
        graph, nodes = self._fit_graph(X, y)
        labels = self._read_labels(y, graph.n_nodes, nodes)
        members, known = labels.members, labels.known
        given = _STRENGTHS if isinstance(self.kappa, str) and self.kappa == "cv" else self.kappa
        strengths = [
            as_number(kappa, "kappa", 0, 1, closed="[]") for kappa in np.ravel(given).tolist()
        ]
        self.kappa_ = self._cross_validate(graph, members, known, strengths)
        self.problem_ = self._make_problem(graph, members, known, self.kappa_)
        self.solution_ = self.problem_._solve(self.solver)
        self.unreached_ = ~graph._structure.connected_to(known)
        warn_unreached(self.unreached_)
        self._shares = labels.shares
        self.scores_ = np.where(self.unreached_[:, None], self._shares, self.solution_.scores)
        self._set_sizes = _smoothed_set_sizes(graph, labels)
        given_or_found = np.where(known[:, None], members, self.scores_)
        self.transduction_ = self._best_labels(given_or_found, self._set_sizes)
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
        self, graph: Graph, members: np.ndarray, known: np.ndarray, kappa: float
    ) -> RelationPropagation:
        identity = np.eye(members.shape[1])
        if self.label_similarity is None:
            related = np.maximum(cosine_similarity(members[known].T), identity)
        else:
            related = as_array(self.label_similarity, "label_similarity", 2)
            if related.shape != identity.shape or related.min() < 0:
                raise InputError(f"label_similarity must be {identity.shape}, and not negative.")
        similarities = [graph, (1 - kappa) * identity + kappa * related]
        values = np.where(known[:, None], members, np.nan)
        return RelationPropagation(similarities, values, n_components=self.n_components)

    def _cross_validate(
        self, graph: Graph, members: np.ndarray, known: np.ndarray, strengths: list[float]
    ) -> float:
        n_folds = as_count(self.cv, "cv", 2)
        if len(strengths) == 1 or known.sum() < 2 * n_folds:
            return strengths[0]
        scores = np.empty((len(strengths), *members.shape))
        truth = np.where(known[:, None], members, -1)
        for held_out in label_folds(truth, n_folds, np.random.default_rng(0)):
            rest = known.copy()
            rest[held_out] = False
            for position, kappa in enumerate(strengths):
                solution = self._make_problem(graph, members, rest, kappa)._solve(self.solver, 1e-4)
                scores[position, held_out] = solution.scores[held_out]
        aucs = np.array([row_aucs(members[known], each[known]) for each in scores])
        if aucs.shape[1] < 2:
            return strengths[0]
        gains = aucs - aucs[0]
        sure_gains = gains.mean(axis=1) - gains.std(axis=1) / np.sqrt(gains.shape[1])
        return strengths[int(sure_gains.argmax())]


def _smoothed_set_sizes(graph: Graph, labels: LabelSets) -> np.ndarray:
    """The mean number of labels on a row's labelled neighbours, or else on all rows."""
    sizes, known = labels.members.sum(axis=1), labels.known
    near, usual = graph.weights @ (known * 1.0), np.full(len(sizes), sizes[known].mean())
    return np.where(known, sizes, np.divide(graph.weights @ sizes, near, out=usual, where=near > 0))

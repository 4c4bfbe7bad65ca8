"""Multi-label classification over the product of a graph of rows and a graph of labels."""

from typing import Any, Self

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.utils.validation import check_is_fitted

from cvxprop.core.classification import warn_unreached
from cvxprop.estimators.base import parameters
from cvxprop.estimators.multilabel import MultiLabelClassifier, top_labels
from cvxprop.estimators.neighborhood import Neighborhood
from cvxprop.evaluation.metrics import row_aucs
from cvxprop.evaluation.splits import label_folds
from cvxprop.formulations.relation import RelationPropagation
from cvxprop.graphs.graph import Graph
from cvxprop.support.checks import as_array, as_count, as_number
from cvxprop.support.errors import InputError

_STRENGTHS = (0.0, 0.01, 0.1, 1.0)


@parameters
class RelationPropagationClassifier(MultiLabelClassifier):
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

    graph: Any = "knn"
    n_neighbors: int = 10
    metric: str = "euclidean"
    length_scale: Any = None
    label_similarity: Any = None
    kappa: Any = "cv"
    cv: int = 5
    n_components: Any = None
    solver: str | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Score every row's labels. Sets `scores_`, `transduction_`, `kappa_` and `unreached_`."""
        self._neighborhood, graph = Neighborhood.fit(self, X)
        labels, known = self._read_labels(y, graph.n_nodes)
        given = _STRENGTHS if isinstance(self.kappa, str) and self.kappa == "cv" else self.kappa
        strengths = [
            as_number(kappa, "kappa", 0, 1, closed="[]") for kappa in np.ravel(given).tolist()
        ]
        self.kappa_ = self._cross_validate(graph, labels, known, strengths)
        self.problem_ = self._make_problem(graph, labels, known, self.kappa_)
        self.solution_ = self.problem_._solve(self.solver)
        self.unreached_ = ~graph._structure.connected_to(known)
        warn_unreached(self.unreached_)
        self._shares = labels[known].mean(axis=0)
        self.scores_ = np.where(self.unreached_[:, None], self._shares, self.solution_.scores)
        self._set_sizes = self._smoothed_set_sizes(graph, labels, known)
        predicted = top_labels(self.scores_, self._set_sizes)
        self.transduction_ = np.where(known[:, None], labels, predicted).astype(int)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The weighted mean of the `scores_` of each row's training neighbours."""
        check_is_fitted(self)
        return self._neighborhood.average(self, X, self.scores_, self._shares)

    def predict(self, X: Any) -> np.ndarray:
        """A 0/1 matrix of each row's best labels, as many as the labelled rows near it have."""
        check_is_fitted(self)
        values, default = (
            np.c_[self.scores_, self._set_sizes],
            np.r_[self._shares, self._shares.sum()],
        )
        means = self._neighborhood.average(self, X, values, default)
        return top_labels(means[:, :-1], means[:, -1])

    def _make_problem(
        self, graph: Graph, labels: np.ndarray, known: np.ndarray, kappa: float
    ) -> RelationPropagation:
        identity = np.eye(labels.shape[1])
        if self.label_similarity is None:
            related = np.maximum(cosine_similarity(labels[known].T), identity)
        else:
            related = as_array(self.label_similarity, "label_similarity", 2)
            if related.shape != identity.shape or related.min() < 0:
                raise InputError(f"label_similarity must be {identity.shape}, and not negative.")
        similarities = [graph, (1 - kappa) * identity + kappa * related]
        values = np.where(known[:, None], labels, np.nan)
        return RelationPropagation(similarities, values, n_components=self.n_components)

    def _cross_validate(
        self, graph: Graph, labels: np.ndarray, known: np.ndarray, strengths: list[float]
    ) -> float:
        n_folds = as_count(self.cv, "cv", 2)
        if len(strengths) == 1 or known.sum() < 2 * n_folds:
            return strengths[0]
        scores = np.empty((len(strengths), *labels.shape))
        truth = np.where(known[:, None], labels, -1)
        for held_out in label_folds(truth, n_folds, np.random.default_rng(0)):
            rest = known.copy()
            rest[held_out] = False
            for position, kappa in enumerate(strengths):
                solution = self._make_problem(graph, labels, rest, kappa)._solve(self.solver, 1e-4)
                scores[position, held_out] = solution.scores[held_out]
        aucs = np.array([row_aucs(labels[known], each[known]) for each in scores])
        if aucs.shape[1] < 2:
            return strengths[0]
        gains = aucs - aucs[0]
        sure_gains = gains.mean(axis=1) - gains.std(axis=1) / np.sqrt(gains.shape[1])
        return strengths[int(sure_gains.argmax())]

    @staticmethod
    def _smoothed_set_sizes(graph: Graph, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The mean number of labels on a row's labelled neighbours, or else on all rows."""
        sizes, near = labels.sum(axis=1), graph.weights @ (known * 1.0)
        usual = np.full(len(sizes), sizes[known].mean())
        return np.where(
            known, sizes, np.divide(graph.weights @ sizes, near, out=usual, where=near > 0)
        )

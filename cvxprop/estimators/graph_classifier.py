"""The base of the classifiers that solve one problem on one graph."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from cvxprop.core.solution import normalize_mass, read_prior
from cvxprop.estimators.base import PartlyLabeledClassifier, as_distributions, parameters
from cvxprop.estimators.neighborhood import Neighborhood
from cvxprop.graphs.graph import Graph
from cvxprop.support.checks import warn_if_reordered
from cvxprop.support.labels import Labels


@parameters
class GraphClassifier(PartlyLabeledClassifier):
    """Builds a graph, solves a problem on it, and labels new rows from their neighbours.

    `graph` is "knn" (with `n_neighbors` and `metric`), "rbf" (with `length_scale`), a function of
    `X`, or "precomputed". `class_prior` turns on class mass normalisation. Fitting sets
    `transduction_`, `label_distributions_`, `unreached_`, `problem_` and `solution_`.
    """

    graph: Any = "knn"
    n_neighbors: int = 10
    metric: str = "euclidean"
    length_scale: Any = None
    solver: str | None = None
    class_prior: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        """Label every row of `X` from the known entries of `y`."""
        self._neighborhood, graph = self._fit_graph(X)
        labels = self._read_labels_of(graph, X, y)
        self._keep_scores(*self._propagate(graph, labels), labels)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The weighted mean of the `label_distributions_` of each row's training neighbours."""
        check_is_fitted(self)
        return self._neighborhood.average(self, X, self.label_distributions_, self._shares)

    def _fit_graph(self, X: Any) -> tuple[Neighborhood, Graph]:
        return Neighborhood.fit(self, X)

    def _read_labels_of(self, graph: Graph, X: Any, y: Any) -> Labels:
        """By name for a precomputed graph, and otherwise by position."""
        if self._neighborhood.points is None:
            return self._read_labels(y, graph.n_nodes, graph.nodes)
        warn_if_reordered(X, y)
        return self._read_labels(y, graph.n_nodes)

    def _make_problem(self, graph: Graph, y: Any) -> Any:
        """The problem for labels whose unknown entries are NaN."""
        raise NotImplementedError

    def _propagate(self, graph: Graph, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
        """Scores that are not negative, and the unreached nodes."""
        self.problem_ = self._make_problem(graph, as_categorical(labels))
        self.solution_ = self.problem_.solve(self.solver)
        return self.solution_.scores, self.solution_.unreached

    def _keep_scores(self, scores: np.ndarray, unreached: np.ndarray, labels: Labels) -> None:
        known = labels.codes >= 0
        self._shares = np.bincount(labels.codes[known]) / known.sum()
        distributions = as_distributions(scores, self._shares)
        distributions[unreached] = self._shares
        if self.class_prior is not None:
            prior = read_prior(self.class_prior, self.classes_, self._shares)
            scaled = normalize_mass(distributions, ~known & ~unreached, prior)
            distributions = as_distributions(scaled, self._shares)
        self.label_distributions_, self.unreached_ = distributions, unreached
        self.transduction_ = self.classes_[distributions.argmax(axis=1)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "transduction_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.graph, str) and self.graph == "precomputed"
        return tags


def as_categorical(labels: Labels) -> pd.Categorical:
    """Labels that have been read, in a form that a problem reads the same with `unlabeled=None`."""
    return pd.Categorical.from_codes(labels.codes, labels.classes, ordered=True)

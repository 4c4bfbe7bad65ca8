"""Classifiers that smooth the labels over one graph."""

from typing import Any

from cvxprop.estimators.base import parameters
from cvxprop.estimators.graph_classifier import GraphClassifier
from cvxprop.formulations.harmonic import Harmonic
from cvxprop.formulations.local_global import LocalGlobal
from cvxprop.graphs.graph import Graph


@parameters
class HarmonicClassifier(GraphClassifier):
    """Minimises `sum_e w_e ||F_i - F_j||^2` with the labels clamped; see `Harmonic`.

    >>> HarmonicClassifier(n_neighbors=1).fit([[0], [1], [8], [9]], [3, -1, -1, 7]).transduction_
    array([3, 3, 7, 7])
    """

    def _make_problem(self, graph: Graph, y: Any) -> Harmonic:
        return Harmonic(graph, y, unlabeled=None)


@parameters
class LocalGlobalClassifier(GraphClassifier):
    """Minimises the normalised energy plus `mu ||F - Y||^2`; see `LocalGlobal`.

    >>> model = LocalGlobalClassifier(n_neighbors=1).fit([[0], [1], [8], [9]], [3, -1, -1, 7])
    >>> model.predict([[2], [7]])
    array([3, 7])
    """

    alpha: float = 0.99

    def _make_problem(self, graph: Graph, y: Any) -> LocalGlobal:
        return LocalGlobal(graph, y, alpha=self.alpha, unlabeled=None)

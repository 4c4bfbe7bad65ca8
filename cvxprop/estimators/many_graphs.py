"""The base of the classifiers that are given many graphs of the same rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxprop.estimators.base import parameters
from cvxprop.estimators.graph_classifier import GraphClassifier
from cvxprop.estimators.graph_functions import call_builder
from cvxprop.estimators.label_sets import LabelSets
from cvxprop.estimators.neighborhood import GRAPH_KINDS, Neighborhood, training_points
from cvxprop.formulations.votes import read_graphs
from cvxprop.graphs.builders import knn_graphs, rbf_graph
from cvxprop.graphs.graph import Graph
from cvxprop.numerics.neighbors import METRICS
from cvxprop.support.checks import Matrix, as_choice, as_count, row_names
from cvxprop.support.errors import InputError


@parameters
class ManyGraphClassifier(GraphClassifier):
    """Keeps the graphs as `graphs_`. A subclass gives `_combine`, which makes scores of them."""

    n_neighbors: Any = (3, 5, 7)
    metric: Any = METRICS

    def _propagate(self, graph: Graph, labels: LabelSets) -> tuple[np.ndarray, np.ndarray]:
        return self._combine(labels), np.zeros(graph.n_nodes, dtype=bool)

    def _scores_given(self, labels: LabelSets) -> np.ndarray:
        return self._combine(labels)

    def _fitted_graph(self) -> Graph:
        return next(iter(self.graphs_.values()))

    def _combine(self, labels: LabelSets) -> np.ndarray:
        """The `n x k` scores, from `graphs_`."""
        raise NotImplementedError

    def _build_graph(self, X: Any) -> tuple[Neighborhood, Graph]:
        """The first of `graphs_`, which all have the same nodes."""
        neighborhood, self.graphs_ = self._build_graphs(X)
        return neighborhood, next(iter(self.graphs_.values()))

    def _build_graphs(self, X: Any) -> tuple[Neighborhood, dict[Any, Graph]]:
        if self._is_precomputed:
            graphs = read_graphs(X)
            self.n_features_in_ = next(iter(graphs.values())).n_nodes
            return Neighborhood(None), graphs
        points = training_points(self, X)
        n = points.shape[0]
        ks = sorted({min(as_count(k, "n_neighbors"), n - 1) for k in np.ravel(self.n_neighbors)})
        metrics = [
            as_choice(metric, "metric", METRICS) for metric in np.ravel(self.metric).tolist()
        ]
        graphs = read_graphs(self._make_graphs(X, points, ks, metrics))
        if (size := next(iter(graphs.values())).n_nodes) != n:
            raise InputError(f"The graphs have {size} nodes for {n} rows of X.")
        named = {name: Graph(graph, nodes=row_names(X)) for name, graph in graphs.items()}
        return Neighborhood(points, ks[-1], metrics[0]), named

    def _make_graphs(self, X: Any, points: Matrix, ks: list[int], metrics: list[str]) -> Any:
        kind = self.graph
        if isinstance(kind, str):
            return (
                knn_graphs(points, ks, metrics)
                if as_choice(kind, "graph", GRAPH_KINDS) == "knn"
                else rbf_graph(points, self.length_scale)
            )
        if isinstance(kind, Mapping | list | tuple):
            named = kind if isinstance(kind, Mapping) else dict(enumerate(kind))
            return {name: call_builder(g, X) if callable(g) else g for name, g in named.items()}
        return call_builder(kind, X) if callable(kind) else kind

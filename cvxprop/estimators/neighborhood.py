"""The graph of an estimator's training rows, and how new rows attach to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cvxprop.core.meaning import unreached_warnings
from cvxprop.estimators.base import checked_features
from cvxprop.graphs.builders import (
    knn_graph,
    neighbor_matrix,
    neighbor_weights,
    rbf_graph,
    read_length_scale,
    scaled_squared_distances,
)
from cvxprop.graphs.graph import Graph, as_graph, structure_of
from cvxprop.graphs.reuse import reusable
from cvxprop.numerics.neighbors import METRICS, nearest
from cvxprop.support.checks import (
    Matrix,
    as_choice,
    as_count,
    as_matrix,
    check_nonnegative,
    row_names,
)
from cvxprop.support.errors import InputError, warn

GRAPH_KINDS = ("knn", "rbf", "precomputed")
_CHUNK = 2**22


def training_points(estimator: BaseEstimator, X: Any) -> Matrix:
    """The checked rows of `X`, of which a graph needs two."""
    points = checked_features(estimator, X, fitting=True)
    if points.shape[0] < 2:
        raise InputError("X has 1 sample, and a graph needs at least two.")
    return points


def unreached_from(known: np.ndarray, graph: Graph) -> np.ndarray:
    """A mask of the nodes that no known row reaches, with one warning if there are any."""
    unreached = ~structure_of(graph).connected_to(known)
    for warning in unreached_warnings(unreached):
        warn(str(warning), type(warning))
    return unreached


@dataclass(frozen=True)
class Neighborhood:
    """The training rows (None for a precomputed graph), and the rule that links a row to them."""

    points: Matrix | None
    k: int = 1
    metric: str = "euclidean"
    length_scale: np.ndarray | None = None

    @classmethod
    def fit(cls, estimator: Any, X: Any, weights: str = "gaussian") -> tuple["Neighborhood", Graph]:
        """The neighbourhood and the graph that an estimator's arguments ask for."""
        kind, metric = estimator.graph, as_choice(estimator.metric, "metric", METRICS)
        if not callable(kind) and not isinstance(kind, str):
            raise InputError(
                'To use a graph that you have, pass graph="precomputed" and fit on it.'
            )
        if kind == "precomputed" or (kind == "knn" and isinstance(X, Graph)):
            graph = X if isinstance(X, Graph) else _graph_of(X)
            estimator.n_features_in_ = graph.n_nodes
            return cls(None), graph
        points = training_points(estimator, X)
        k = min(as_count(estimator.n_neighbors, "n_neighbors"), points.shape[0] - 1)
        scales = None
        if callable(kind):
            graph = as_graph(kind(X))
            if graph.n_nodes != points.shape[0]:
                raise InputError(f"graph(X) has {graph.n_nodes} nodes for {points.shape[0]} rows.")
        elif as_choice(kind, "graph", GRAPH_KINDS) == "rbf":
            scales = read_length_scale(estimator.length_scale, points)
            graph = rbf_graph(points, scales)
        else:
            graph = knn_graph(points, k, metric=metric, weights=weights)
        return cls(points, k, metric, scales), Graph(graph, nodes=row_names(X))

    def average(self, estimator: BaseEstimator, X: Any, values: np.ndarray, default: Any) -> Any:
        """For each row of `X`, the weighted mean of its neighbours' `values`, or `default`."""
        check_is_fitted(estimator)
        if self.points is None:
            return _weighted_means(_given_links(X, len(values)), values, default)
        queries = checked_features(estimator, X, fitting=False)
        if self.length_scale is None:
            return _weighted_means(self.nearest_links(queries), values, default)
        step = max(1, _CHUNK // len(values))
        chunks = (queries[start : start + step] for start in range(0, queries.shape[0], step))
        return np.vstack([_weighted_means(self._rbf_links(q), values, default) for q in chunks])

    def nearest_links(self, queries: Matrix) -> sp.csr_array:
        """Gaussian weights on each query's nearest training rows."""
        assert self.points is not None
        distances, indices = nearest(self.points, self.k, self.metric, queries)
        weights = _prefer_twins(neighbor_weights(distances, self.metric, "gaussian"), distances)
        return neighbor_matrix(weights, indices, self.points.shape[0])

    def _rbf_links(self, queries: Matrix) -> np.ndarray:
        assert self.points is not None
        assert self.length_scale is not None
        exponents = scaled_squared_distances(queries, self.points, self.length_scale)
        # Relative to the nearest, so that a far query's weights do not all underflow.
        weights = np.exp(exponents.min(axis=1, keepdims=True) - exponents)
        return _prefer_twins(weights, np.where(exponents < 1e-12, 0.0, exponents))


@reusable
def _graph_of(W: Any) -> Graph:
    return Graph(W)


def _prefer_twins(weights: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """A query that equals training rows takes their answer, so `predict` agrees with `fit`."""
    twins = distances == 0
    return np.where(twins.any(axis=1, keepdims=True), twins, weights)


def _given_links(X: Any, n: int) -> Matrix:
    links = as_matrix(X.weights if isinstance(X, Graph) else X, "X")
    check_nonnegative(links, "X")
    if links.shape[1] != n:
        raise InputError(
            f"X has {links.shape[1]} features, but with a precomputed graph it must hold each new "
            f"node's weights to the {n} training nodes."
        )
    return links


def _weighted_means(links: Matrix, values: np.ndarray, default: Any) -> np.ndarray:
    totals = links.sum(axis=1)[:, None]
    return np.where(totals > 0, links @ values / np.where(totals > 0, totals, 1.0), default)

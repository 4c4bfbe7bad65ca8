"""The graph of an estimator's training rows, and how new rows attach to it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from cvxprop.estimators.base import checked_features
from cvxprop.estimators.distances import holds_distances, nearest_given
from cvxprop.estimators.graph_functions import call_builder, is_foreign, is_kernel
from cvxprop.graphs.builders import (
    graph_of_neighbors,
    knn_graph,
    neighbor_matrix,
    neighbor_weights,
    rbf_graph,
    read_length_scale,
    scaled_squared_distances,
)
from cvxprop.graphs.graph import Graph, as_graph, structure_of
from cvxprop.graphs.reuse import reusable
from cvxprop.labels.solution_warnings import unreached_warnings
from cvxprop.numerics.neighbors import METRICS, nearest
from cvxprop.numerics.structure import weighted_means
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
        kind = estimator.graph
        metric = as_choice(estimator.metric, "metric", (*METRICS, "precomputed"))
        if not callable(kind) and not isinstance(kind, str):
            raise InputError(
                'To use a graph that you have, pass graph="precomputed" and fit on it.'
            )
        if metric == "precomputed":
            return _Distances.fit(estimator, X, weights)
        if kind == "precomputed" or (kind == "knn" and isinstance(X, Graph)):
            graph = X if isinstance(X, Graph) else _graph_of(X)
            estimator.n_features_in_ = graph.n_nodes
            return cls(None), graph
        points = training_points(estimator, X)
        k = min(as_count(estimator.n_neighbors, "n_neighbors"), points.shape[0] - 1)
        neighborhood = cls(points, k, metric)
        if callable(kind):
            rows = X.copy() if isinstance(X, pd.DataFrame) else points
            if is_kernel(kind, rows):
                neighborhood = _Kernel(points, k, metric, kernel=kind, rows=rows)
            if holds_distances(built := call_builder(kind, X)):
                warn("graph= gives distances, but weights are similarities. Use a kernel.")
            graph = as_graph(built)
            if graph.n_nodes != points.shape[0]:
                raise InputError(f"graph(X) has {graph.n_nodes} nodes for {points.shape[0]} rows.")
        elif as_choice(kind, "graph", GRAPH_KINDS) == "rbf":
            scales = read_length_scale(estimator.length_scale, points)
            neighborhood, graph = cls(points, k, metric, scales), rbf_graph(points, scales)
        else:
            graph = knn_graph(points, k, metric=metric, weights=weights)
        return neighborhood, Graph(graph, nodes=row_names(X))

    def average(self, estimator: BaseEstimator, X: Any, values: np.ndarray, default: Any) -> Any:
        """For each row of `X`, the weighted mean of its neighbours' `values`, or `default`."""
        check_is_fitted(estimator)
        return np.vstack([weighted_means(w, values, default) for w in self._links(estimator, X)])

    def _links(self, estimator: Any, X: Any) -> Iterator[Matrix]:
        """The weights from the rows of `X` to the training rows, some rows at a time."""
        if self.points is None:
            yield _given_links(X, estimator.n_features_in_)
            return
        queries = checked_features(estimator, X, fitting=False)
        if self.length_scale is not None:
            yield from (self._rbf_links(queries[rows]) for rows in self._chunks(queries))
            return
        if is_foreign(estimator.graph, self.metric) and self._twins(queries).nnz < queries.shape[0]:
            kernel = ", or make it a kernel of two arguments, such as rbf_kernel(X, Y)"
            warn(
                f"New rows are linked to their {self.metric} neighbours, which graph= may not "
                "agree with. Fit on all the rows and read transduction_"
                f"{'' if hasattr(estimator, 'graphs_') else kernel}."
            )
        yield self.nearest_links(queries)

    def _chunks(self, queries: Matrix) -> list[slice]:
        assert self.points is not None
        step = max(1, _CHUNK // self.points.shape[0])
        return [slice(start, start + step) for start in range(0, queries.shape[0], step)]

    def _twins(self, queries: Matrix, metric: str = "euclidean") -> sp.csr_array:
        """A link from each query that equals a training row."""
        assert self.points is not None
        distances, indices = nearest(self.points, 1, metric, queries)
        return neighbor_matrix((distances == 0) * 1.0, indices, self.points.shape[0])

    def _unless_twins(self, links: Matrix, queries: Matrix, metric: str = "euclidean") -> Any:
        """The links, except that a query which equals a training row has that one alone."""
        twins = self._twins(queries, metric)
        return twins + sp.diags_array(1 - twins.sum(axis=1)) @ links

    def nearest_links(self, queries: Matrix) -> sp.csr_array:
        """Gaussian weights on each query's nearest training rows."""
        assert self.points is not None
        found = nearest(self.points, self.k, self.metric, queries)
        return _gaussian_links(*found, self.points.shape[0])

    def _rbf_links(self, queries: Matrix) -> np.ndarray:
        assert self.points is not None
        assert self.length_scale is not None
        exponents = scaled_squared_distances(queries, self.points, self.length_scale)
        # Relative to the nearest, so that a far query's weights do not all underflow.
        weights = np.exp(exponents.min(axis=1, keepdims=True) - exponents)
        return _prefer_twins(weights, np.where(exponents < 1e-12, 0.0, exponents))


@dataclass(frozen=True)
class _Distances(Neighborhood):
    """Every `X` holds distances to the training rows."""

    @classmethod
    def fit(cls, estimator: Any, X: Any, weights: str = "gaussian") -> tuple[Neighborhood, Graph]:
        if estimator.graph not in ("knn", "precomputed") or isinstance(X, Graph):
            raise InputError('metric="precomputed" needs graph="knn", and a matrix of distances.')
        k = as_count(estimator.n_neighbors, "n_neighbors")
        graph = graph_of_neighbors(*nearest_given(X, k), "precomputed", weights, row_names(X))
        estimator.n_features_in_ = graph.n_nodes
        return cls(None, k), graph

    def _links(self, estimator: Any, X: Any) -> Iterator[Matrix]:
        n = estimator.n_features_in_
        yield _gaussian_links(*nearest_given(X, self.k, n), n)


@dataclass(frozen=True, kw_only=True)
class _Kernel(Neighborhood):
    """The user's function links new rows to the training `rows`, in the form that they came in."""

    kernel: Callable[..., Any]
    rows: Any

    def _links(self, estimator: Any, X: Any) -> Iterator[Matrix]:
        queries = given = checked_features(estimator, X, fitting=False)
        if isinstance(self.rows, pd.DataFrame):
            given = pd.DataFrame(X, columns=self.rows.columns)
        for rows in self._chunks(queries):
            links = as_matrix(self.kernel(_safe_indexing(given, rows), self.rows), "graph(X, Y)")
            check_nonnegative(links, "graph(X, Y)")
            yield self._unless_twins(links, queries[rows])


@reusable
def _graph_of(W: Any) -> Graph:
    remedy = 'For distances, pass metric="precomputed".'
    if holds_distances(W):
        warn(f"X looks like distances, but the weights of a graph are similarities. {remedy}")
    try:
        return Graph(W)
    except InputError as error:
        raise type(error)(f"{error} {remedy}") from None


def _gaussian_links(distances: np.ndarray, indices: np.ndarray, n: int) -> sp.csr_array:
    weights = neighbor_weights(distances, "euclidean", "gaussian")
    return neighbor_matrix(_prefer_twins(weights, distances), indices, n)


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

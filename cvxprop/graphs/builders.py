"""Graphs from points."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors

from cvxprop.graphs.graph import Graph
from cvxprop.graphs.reuse import reusable
from cvxprop.numerics.neighbors import METRICS, nearest, pair_distances
from cvxprop.numerics.structure import divide_rows, entry_rows, with_values
from cvxprop.support.checks import (
    Matrix,
    as_array,
    as_choice,
    as_count,
    as_matrix,
    as_number,
    in_order_of,
    refuse_entries,
    row_names,
)
from cvxprop.support.errors import InputError
from cvxprop.support.memory import require_memory

WEIGHTS = ("gaussian", "binary", "similarity")
_SCALE_NEIGHBORS = 10
_SAMPLE = 20


@reusable
def knn_graph(
    X: Any,
    k: int = 10,
    *,
    metric: str = "euclidean",
    weights: str = "gaussian",
    approximate: bool = False,
) -> Graph:
    """Link each row of `X` to its `k` nearest rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The points. The index of a DataFrame names the nodes.
    k : int, default=10
        The number of neighbours, which must be less than the number of rows.
    metric : {"euclidean", "manhattan", "cosine"}, default="euclidean"
        The distance `d`. Under the cosine, a row of zeros is left without links.
    weights : {"gaussian", "binary", "similarity"}, default="gaussian"
        - "gaussian" is `exp(-4 d_ij^2 / d_k(i)^2)`, averaged with its transpose, where `d_k(i)` is
          the distance from `i` to its `k`-th neighbour.
        - "binary" is 1 if either point is among the other's nearest.
        - "similarity" is the Spectral Graph Transducer's graph: each row of similarities is scaled
          to sum to 1, and the transpose is added. The similarities are cosines under "cosine", and
          otherwise the Gaussian weights.
    approximate : bool, default=False
        Whether to use a quicker search that may miss some neighbours. It needs the `ann` extra.

    Returns
    -------
    Graph
        The graph, with a node for each row.

    Examples
    --------
    >>> cx.knn_graph([[0.0], [2.0], [3.0]], k=1, weights="binary").edges.tolist()
    [[0, 1], [1, 2]]
    """
    points = as_matrix(X, "X")
    k = read_neighbor_count(k, points)
    as_choice(metric, "metric", METRICS)
    as_choice(weights, "weights", WEIGHTS)
    distances, indices = nearest(points, k, metric, approximate=approximate)
    return graph_of_neighbors(distances, indices, metric, weights, row_names(X))


def read_neighbor_count(k: Any, points: Matrix) -> int:
    """A number of neighbours that these points have, and that fits in memory."""
    k, n = as_count(k, "k"), points.shape[0]
    if k >= n:
        raise InputError(f"k={k} needs more than {k} points, but X has {n}. Lower k.")
    require_memory(120 * n * k, f"A graph with {k:,} neighbours for {n:,} points", "Lower k.")
    return k


def read_linkable_points(X: Any, metric: str) -> Matrix:
    """Checked points, for a graph in which every row must have links."""
    points = as_matrix(X, "X")
    is_cosine = as_choice(metric, "metric", METRICS) == "cosine"
    if is_cosine and len(zero := np.flatnonzero(abs(points).sum(axis=1) == 0)):
        raise InputError(f"Row {zero[0]} of X is zero, so it has no cosine. Drop it.")
    return points


@reusable
def knn_graphs(points: Matrix, ks: list[int], metrics: list[str]) -> dict[str, Graph]:
    """The unweighted graph for each metric and `k`, from one search per metric."""
    graphs = {}
    for metric in metrics:
        distances, indices = nearest(points, max(ks), metric)
        for k in ks:
            name = f"{k}-NN {metric}"
            graphs[name] = graph_of_neighbors(distances[:, :k], indices[:, :k], metric, "binary")
    return graphs


def graph_of_neighbors(
    distances: np.ndarray, indices: np.ndarray, metric: str, weights: str, nodes: Any = None
) -> Graph:
    """The graph of `knn_graph`, from a search that has been done."""
    links = neighbor_matrix(neighbor_weights(distances, metric, weights), indices, len(indices))
    if weights == "binary":
        return Graph(links.maximum(links.T), nodes=nodes)
    if weights == "similarity":
        return share_and_mirror(links, nodes)
    return Graph((links + links.T) / 2, nodes=nodes)


def share_and_mirror(links: sp.csr_array, nodes: Any) -> Graph:
    """Each row scaled to sum to 1, plus the transpose."""
    shares = divide_rows(links, links.sum(axis=1))
    return Graph(shares + shares.T, nodes=nodes)


def neighbor_weights(distances: np.ndarray, metric: str, weights: str) -> np.ndarray:
    """The one-way weight of each neighbour; 0 for a missing one."""
    found = np.isfinite(distances)
    if weights == "binary":
        return found.astype(float)
    if weights == "similarity" and metric == "cosine":
        return np.where(distances < 1 - 1e-12, 1 - distances, 0.0)
    distances = np.where(found, distances, 0.0)
    reach = distances.max(axis=1, keepdims=True)
    return found * np.exp(-4 * (distances / np.where(reach > 0, reach, 1.0)) ** 2)


def neighbor_matrix(values: np.ndarray, indices: np.ndarray, n_columns: int) -> sp.csr_array:
    """The CSR array with `values[i]` in the columns `indices[i]` of row `i`."""
    n, k = indices.shape
    parts = (values.flatten(), indices.flatten(), np.arange(0, n * k + 1, k))
    matrix = sp.csr_array(parts, shape=(n, n_columns))
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


@reusable
def rbf_graph(X: Any, length_scale: Any = None) -> Graph:
    """Link every pair of rows by a Gaussian weight.

    The weight of rows `i` and `j` is `exp(-sum_a (x_ia - x_ja)^2 / length_scale_a^2)`. The graph is
    dense, so beyond some thousands of rows use `knn_graph`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The points. The index of a DataFrame names the nodes.
    length_scale : float or array-like of shape (n_features,), optional
        One scale for all features, or one for each, such as `learn_length_scales` gives. By default
        it is half the mean distance to the tenth nearest distinct point, which matches the weights
        of `knn_graph`.

    Returns
    -------
    Graph
        The graph, with a node for each row.

    References
    ----------
    Zhu, Ghahramani and Lafferty, "Semi-Supervised Learning Using Gaussian Fields and Harmonic
    Functions", 2003.

    Examples
    --------
    >>> print(cx.rbf_graph([[0.0], [2.0]], length_scale=2.0).edge_weights.round(4))
    [0.3679]
    """
    points = as_matrix(X, "X")
    n = points.shape[0]
    require_memory(56 * n**2, f"A dense graph of {n:,} points", "Use knn_graph, which is sparse.")
    scales = read_length_scale(in_order_of(getattr(X, "columns", None), length_scale), points)
    exponents = scaled_squared_distances(points, points, scales)
    return Graph(np.exp(-np.maximum(exponents, exponents.T)), nodes=row_names(X))


def read_length_scale(length_scale: Any, points: Matrix) -> np.ndarray:
    """One positive scale per feature."""
    n, features = points.shape
    if length_scale is None:
        return np.full(features, _default_length_scale(points) if n > 1 else 1.0)
    scales = np.atleast_1d(as_array(length_scale, "length_scale"))
    refuse_entries(scales, scales <= 0, "length_scale", "Scales must be positive.")
    if scales.shape not in ((1,), (features,)):
        raise InputError(
            f"length_scale has shape {scales.shape}; give one number, or one per feature."
        )
    return np.broadcast_to(scales, features)


def _default_length_scale(points: Matrix) -> float:
    if isinstance(points, np.ndarray):
        points = np.unique(points, axis=0)
    else:
        rows = zip(
            *(np.split(a, points.indptr[1:-1]) for a in (points.indices, points.data)), strict=True
        )
        points = points[
            list({(i.tobytes(), v.tobytes()): n for n, (i, v) in enumerate(rows)}.values())
        ]
    k = min(_SCALE_NEIGHBORS, points.shape[0] - 1)
    return float(nearest(points, k, "euclidean")[0][:, -1].mean() / 2) if k else 1.0


def scaled_squared_distances(queries: Matrix, points: Matrix, scales: np.ndarray) -> np.ndarray:
    """The exponents of the RBF weights, as a dense array."""
    left, right = (
        part / scales
        if isinstance(part, np.ndarray)
        else with_values(part, part.data / scales[part.indices])
        for part in (queries, points)
    )
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return pairwise_distances(left, right, metric="sqeuclidean")  # from differences, so exact
    return pairwise_distances(left, right, metric="euclidean", squared=True)


@reusable
def epsilon_graph(X: Any, radius: float) -> Graph:
    """Link, with weight 1, every pair of rows that are at most `radius` apart.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The points. The index of a DataFrame names the nodes.
    radius : float
        The greatest Euclidean distance of a link.

    Returns
    -------
    Graph
        The graph, with a node for each row. A row with no other in reach is isolated.

    Examples
    --------
    >>> cx.epsilon_graph([[0.0], [1.0], [3.0]], radius=1.0).edges.tolist()
    [[0, 1]]
    """
    points, radius = as_matrix(X, "X"), as_number(radius, "radius")
    n = points.shape[0]
    shifted = points - points.mean(axis=0) if isinstance(points, np.ndarray) else points
    # Search a little further, to cover the search's rounding, then decide by exact distances.
    wider = np.sqrt(radius**2 * (1 + 1e-9) + 1e-13 * (shifted**2).sum(axis=1).max())
    search = NearestNeighbors(radius=wider).fit(shifted)
    sample = search.radius_neighbors(shifted[:: max(1, n // _SAMPLE)], return_distance=False)
    typical = np.mean([len(found) for found in sample])
    require_memory(
        80 * n * typical, f"A graph with {typical:,.0f} links per point", "Lower radius."
    )
    links = sp.csr_array(search.radius_neighbors_graph())
    distances = pair_distances(points, points, entry_rows(links), links.indices, "euclidean")
    return Graph(with_values(links, distances <= radius * (1 + 1e-12)), nodes=row_names(X))

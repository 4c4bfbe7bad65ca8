import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

import cvxprop as cx
import problems.reweighting
from cvxprop.numerics.neighbors import nearest, search
from tests.cases import islands

W = np.array([[5.0, 2, 0], [2, 0, 1], [0, 1, 0]])
CLEAN = W - np.diag(np.diag(W))


@pytest.mark.parametrize(
    "given",
    [
        W,
        W.astype(int).tolist(),
        sp.coo_matrix(W),
        sp.csc_array(W.astype(np.float32)),
        pd.DataFrame(W, index=list("abc"), columns=list("abc"))[list("cab")],
        nx.from_numpy_array(W),
        W + 1e-15 * np.eye(3, k=1),
    ],
)
def test_every_container_gives_the_same_graph(given):
    np.testing.assert_allclose(cx.Graph(given).weights.toarray(), CLEAN, rtol=1e-14)


def test_derived_matrices_agree():
    graph = cx.Graph(W)
    B = graph.incidence.toarray()
    np.testing.assert_array_equal(B, [[1, -1, 0], [0, 1, -1]])
    np.testing.assert_array_equal(B.T * graph.edge_weights @ B, graph.laplacian().toarray())
    root = np.sqrt(graph.degrees)
    np.testing.assert_allclose(graph.normalized().toarray(), CLEAN / np.outer(root, root))


def test_a_graph_is_immutable_and_keeps_names():
    given = sp.csr_array(W)
    graph = pickle.loads(pickle.dumps(cx.Graph(given)))
    assert given[0, 0] == 5
    with pytest.raises(ValueError, match="read-only"):
        graph.weights.data[0] = 7
    with pytest.raises(AttributeError):
        graph.weights = given
    assert cx.Graph(nx.grid_2d_graph(1, 2)).nodes.tolist() == [(0, 0), (0, 1)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([[0, -1], [-1, 0]], r"W\[0, 1\] is -1"),
        (sp.csr_array([[0, 1], [np.nan, 0]]), r"W\[1, 0\] is NaN"),
        ([[0, np.inf], [np.inf, 0]], "inf"),
        ([[0, 1], [0, 0]], "walk_graph"),
        ([[0, 1e-200], [2e-200, 0]], "walk_graph"),
        (nx.DiGraph([(0, 1)]), "walk_graph"),
        (np.ones((2, 3)), "square"),
        (np.ones((0, 0)), "empty"),
        ([["a", "b"], ["c", "d"]], "real numbers"),
        (np.eye(2) * 1j, "complex"),
    ],
)
def test_bad_weights(given, message):
    with pytest.raises(cx.InputError, match=message):
        cx.Graph(given)


def test_gaussian_weights_follow_the_formula():
    weights = cx.knn_graph([[0], [2], [3]], k=1).weights.toarray()
    np.testing.assert_allclose(
        weights, np.exp(-4) * np.array([[0, 0.5, 0], [0.5, 0, 1], [0, 1, 0]])
    )


def test_more_identical_points_than_k():
    graph = cx.knn_graph(np.zeros((30, 2)), k=3)
    assert set(graph.edge_weights) == {0.5, 1.0}
    assert graph.degrees.min() > 0


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("weights", ["gaussian", "binary", "similarity"])
def test_dense_and_sparse_points_agree_despite_ties(metric, weights):
    X = np.random.default_rng(0).poisson(0.4, (80, 12))
    graphs = [cx.knn_graph(x, 5, metric=metric, weights=weights) for x in (X, sp.csr_array(X))]
    np.testing.assert_allclose(*(graph.weights.toarray() for graph in graphs), atol=1e-12)


@pytest.mark.parametrize("small", [0, 10**8], ids=["tree or kernel", "scan"])
@pytest.mark.parametrize("features", [3, 21])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("offset", [0.0, 1e7])
def test_every_search_is_exact(monkeypatch, small, features, metric, offset):
    monkeypatch.setattr(search, "_SMALL", small)
    X = np.random.default_rng(0).normal(size=(1100, features))
    X[::2] += offset
    X[:20] = X[0]
    exact = cdist(X, X, metric.replace("manhattan", "cityblock"))
    np.fill_diagonal(exact, np.inf)
    distances, indices = nearest(X, 7, metric)
    np.testing.assert_allclose(distances, np.sort(exact)[:, :7], rtol=1e-9, atol=1e-14)
    np.testing.assert_allclose(np.take_along_axis(exact, indices, 1), distances, atol=1e-12)
    queries = X[::-3] + 0.1
    exact = cdist(queries, X, metric.replace("manhattan", "cityblock"))
    distances, _ = nearest(X, 7, metric, queries)
    np.testing.assert_allclose(distances, np.sort(exact)[:, :7], rtol=1e-9, atol=1e-14)


def test_rows_that_mostly_repeat_find_their_copies(monkeypatch):
    monkeypatch.setattr(search, "_SMALL", 0)
    X = np.r_[np.random.default_rng(0).integers(2, size=(900, 3)), [[0.5, 0, 0]] * 3]
    distances, indices = nearest(X, 7, "euclidean")
    np.testing.assert_array_equal(distances[-1], [0, 0, *[0.5] * 5])
    assert not distances[:900].any()
    assert all(len({row, *found}) == 8 for row, found in enumerate(indices))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_points_units_do_not_matter(unit):
    X = np.random.default_rng(0).normal(size=(30, 3))
    for build in (cx.knn_graph, cx.rbf_graph):
        np.testing.assert_allclose(build(X * unit).edge_weights, build(X).edge_weights, rtol=1e-9)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_rbf_and_epsilon_graphs(container):
    X = container(np.array([[0.0, 0], [1, 2], [1, 2], [4, 0]]))
    assert cx.rbf_graph(X, [1, 2]).weights[0, 1] == pytest.approx(np.exp(-2))
    assert cx.rbf_graph(X).weights[0, 3] == pytest.approx(np.exp(-16 / ((8 + 13**0.5) / 6) ** 2))
    assert cx.epsilon_graph(X, 5**0.5).edges.tolist() == [[0, 1], [0, 2], [1, 2]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cx.knn_graph([[0], [np.nan], [1]], 1), r"X\[1, 0\] is NaN"),
        (lambda: cx.knn_graph([0, 1, 2], 1), "2 dimension"),
        (lambda: cx.knn_graph(np.eye(3), 3), "Lower k"),
        (lambda: cx.knn_graph(np.eye(3), 1.5), "whole number"),
        (lambda: cx.knn_graph(np.eye(3), 1, metric="l7"), "metric"),
        (lambda: cx.rbf_graph(np.eye(3), [1, 2]), "one per feature"),
        (lambda: cx.rbf_graph(np.eye(3), 0), "positive"),
        (lambda: cx.epsilon_graph(np.eye(3), -1), "radius"),
    ],
)
def test_bad_points(build, message):
    with pytest.raises(cx.InputError, match=message):
        build()


def test_reweighting_takes_each_component_apart_and_keeps_the_names():
    graph, y = islands()
    named = cx.Graph(graph, nodes=list("abcdefghi"))
    found = cx.reweighted_graph(named, y)
    alone = problems.reweighting.reweighted(graph.weights[:5, :5].toarray(), np.array(y[:5]) >= 0)
    np.testing.assert_allclose(found.weights[:5, :5].toarray(), alone, rtol=1e-6)
    assert (found.weights[5, 6], found.nodes.tolist()) == (1.0, list("abcdefghi"))
    A = np.diag(np.where(np.array(y) >= 0, 3.0, 1.0))
    wnll = cx.reweighted_graph(graph, y, "wnll").weights.toarray()
    np.testing.assert_allclose(wnll, A @ graph.weights + graph.weights @ A)

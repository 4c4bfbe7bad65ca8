"""Spanning trees, b-matchings, locally linear weights, and Okapi's term weights."""

from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.metrics import pairwise_distances

import cvxprop as cx
from cvxprop.numerics.neighbors import search
from tests.cases import blobs

BUILDERS = [partial(cx.spanning_tree_graph, trees=3), cx.b_matching_graph, cx.locally_linear_graph]


def clusters(seed, features):
    """Of all sizes, and so far apart that no list of neighbours joins them."""
    generator = np.random.default_rng(seed)
    centres = 30 * generator.normal(size=(7, features)).repeat([1, 2, 5, 30, 40, 50, 90], axis=0)
    return generator.permutation(centres + generator.normal(size=centres.shape))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize(("features", "is_large"), [(3, False), (3, True), (12, True)])
def test_each_tree_is_the_shortest_of_what_is_left(monkeypatch, metric, features, is_large):
    monkeypatch.setattr(search, "_SMALL", 0 if is_large else 10**8)
    X = clusters(0, features)
    lengths, union = pairwise_distances(X, metric=metric), 0
    for trees in (1, 2, 3):
        tree = minimum_spanning_tree(sp.csr_array(lengths * (union == 0))).toarray() > 0
        union = union + tree + tree.T
        found = cx.spanning_tree_graph(X, trees, metric=metric).weights.toarray()
        np.testing.assert_array_equal(found, union)


@pytest.mark.parametrize("seed", range(4))
def test_a_tree_among_copies_and_ties_is_still_shortest(seed):
    X = np.random.default_rng(seed).integers(3, size=(150, 1 + seed)).astype(float)
    graph, lengths = cx.spanning_tree_graph(X), pairwise_distances(X)
    assert (graph.n_edges, graph.components.max()) == (149, 0)
    shortest = minimum_spanning_tree(lengths + 1).sum() - 149
    assert lengths[*graph.edges.T].sum() == pytest.approx(shortest)
    assert cx.spanning_tree_graph(X, 3).n_edges <= 3 * 149


def test_a_star_leaves_only_a_forest():
    assert cx.spanning_tree_graph(np.r_[np.zeros((1, 30)), np.eye(30)], 2).n_edges == 30 + 29


@pytest.mark.parametrize(
    "X",
    [
        clusters(0, 2),
        np.zeros((61, 2)),
        np.r_[np.zeros((1, 40)), np.eye(40)],
        np.eye(4).repeat(25, 0),
    ],
    ids=["clusters", "copies", "star", "crowds"],
)
@pytest.mark.parametrize("b", [1, 3])
def test_every_degree_is_b(X, b):
    graph = cx.b_matching_graph(X, b)
    assert (graph.degrees == b).all()
    assert set(graph.edge_weights) <= {0.5, 1.0}


def test_a_crowd_of_copies_does_not_widen_the_search():
    assert len(cx.BMatching(np.r_[np.zeros((500, 2)), blobs(50)[0] + 9], 2).edges) <= 550 * 6


def test_locally_linear_weights_rebuild_a_grid_evenly():
    X = np.argwhere(np.ones((5, 5))).astype(float)
    problem = cx.LocallyLinear(X, 4)
    np.testing.assert_allclose(problem.solve().x[12], 0.25, atol=1e-4)
    assert cx.verify(problem).ok
    assert cx.verify(cx.LocallyLinear(X.repeat(3, axis=0), 4)).ok
    even = problem.with_terms(lambda w: 1e3 * cp.sum_squares(w)).solve()
    np.testing.assert_allclose(even.x, 0.25, atol=1e-2)


@pytest.mark.parametrize("build", BUILDERS)
def test_names_sparse_input_and_units(build):
    X = blobs(60, features=12)[0].clip(0)
    graph = build(pd.DataFrame(X, [f"row {i}" for i in range(60)]))
    assert graph.nodes[59] == "row 59"
    for same in (sp.csr_matrix(X), X * 1e-9, X * 1e6 + 1e7):
        np.testing.assert_allclose(
            build(same).weights.toarray(), graph.weights.toarray(), atol=1e-6
        )


def test_they_serve_estimators_and_lead():
    X, y, truth = blobs(80, classes=2, labels=4, spread=3.0)
    models = [cx.estimators.PoissonClassifier(graph=build) for build in BUILDERS]
    for model in [*models, cx.estimators.LEADClassifier(graph=BUILDERS)]:
        assert model.fit(X, y).score(X + 0.01, truth) > 0.9


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda X: cx.b_matching_graph(X, 4), "b=4 needs more than 4 points"),
        (lambda X: cx.b_matching_graph(X, 1.5), "whole number"),
        (lambda X: cx.spanning_tree_graph(X, 3), "at least 6 points"),
        (lambda X: cx.spanning_tree_graph(X, metric="cosine"), "Row 0 of X is zero"),
        (lambda X: cx.locally_linear_graph(X, 4), "Lower k"),
        (lambda X: cx.okapi_weights(-X), "term counts"),
    ],
)
def test_what_cannot_be_built_is_refused(build, cause):
    with pytest.raises(cx.InputError, match=cause):
        build(np.arange(4.0)[:, None])


def test_okapi_weights():
    counts = pd.DataFrame([[2, 0, 0], [1, 5, 0], [1, 0, 0], [0, 0, 0]], list("abcd"), list("xyz"))
    weights = cx.okapi_weights(counts)
    damping = 1.2 * (0.25 + 0.75 * 6 / 2.25)
    assert weights.loc["b", "y"] == pytest.approx(np.log(1 + 3.5 / 1.5) * 5 * 2.2 / (5 + damping))
    assert ((weights > 0) == (counts > 0)).all(axis=None)
    np.testing.assert_array_equal(cx.okapi_weights(sp.coo_matrix(counts)).toarray(), weights)
    assert not cx.okapi_weights(np.zeros((2, 2))).any()


def test_a_far_outlier_does_not_spoil_the_matching_of_the_rest():
    X = blobs(200)[0]
    near, far = (cx.b_matching_graph(np.r_[X, [[x, 0]]], 4).weights[:200, :200] for x in (1e4, 1e9))
    assert (far * pairwise_distances(X)).sum() == pytest.approx(
        (near * pairwise_distances(X)).sum(), rel=0.01
    )


def test_a_feature_in_large_units_does_not_make_the_error_count_as_zero():
    others = np.random.default_rng(0).normal(size=(120, 3))
    problem = cx.LocallyLinear(np.c_[86_400 * np.repeat(np.arange(30), 4), others / 10])
    with pytest.warns(cx.AccuracyWarning):
        assert problem.solve().status == "inaccurate"

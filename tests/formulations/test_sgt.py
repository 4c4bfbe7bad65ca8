import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx
from cvxprop.estimators import SGTClassifier
from cvxprop.numerics import eigen
from tests.cases import CASES, blobs, ends, islands, labelled_graph, path


@pytest.mark.parametrize("form", ["sdp", "compact"])
@pytest.mark.parametrize("n_components", [6, None])
def test_the_hard_case_reaches_the_sphere(form, n_components):
    y = [-1, -1, -1, 0, 1, 0, -1, -1, -1]  # symmetric, so b misses the lowest eigenvector
    problem = cx.SGT(path(9), y, c=0.1, n_components=n_components, form=form)
    assert problem.solve().info["hard_case"]
    report = cx.verify(problem)
    assert report.ok
    assert all(abs(row.gap) < 1e-5 * row.objective for row in report.rows)


def test_a_point_inside_the_sphere_fails():
    problem = cx.SGT(*labelled_graph(24, 2), n_components=6, form="compact")
    assert "infeasible" in cx.verify(problem, 0.9 * problem.solve().x).rows[0].note


def test_extra_terms_are_never_completed():
    problem = cx.SGT(*labelled_graph(24, 2), c=1.0, n_components=6, form="compact")
    with pytest.raises(cx.SolveError, match="lower bound"):
        problem.with_terms(constraints=lambda z: [cp.abs(z) <= 0.1]).solve()
    solution = problem.solve()
    nudged = problem.with_terms(constraints=lambda z: [z[9] >= solution.x[9] + 1e-3]).solve()
    assert nudged.x[9] >= solution.x[9] + 1e-3
    assert nudged.objective == pytest.approx(solution.objective, rel=1e-3)


@pytest.mark.parametrize(
    "W",
    [
        nx.to_scipy_sparse_array(nx.grid_2d_graph(6, 6)),
        nx.to_scipy_sparse_array(nx.complete_graph(12)),
        sp.block_diag([path(9), path(9), path(5), path(4)], format="csr"),
    ],
    ids=["grid", "complete", "components"],
)
@pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")
def test_equal_eigenvalues_do_not_make_the_order_matter(W):
    n = W.shape[0]
    y, order = np.array([0, 0, *ends(n - 2, -1, 1)]), np.random.default_rng(0).permutation(n)
    first = cx.SGT(W, y, n_components=4).solve()
    second = cx.SGT(W[order][:, order], y[order], n_components=4).solve()
    assert second.objective == pytest.approx(first.objective, rel=1e-9)


@pytest.mark.parametrize("graph", [nx.grid_2d_graph(28, 28), nx.hypercube_graph(10)])
def test_the_sparse_eigensolver_finds_every_copy(graph):
    S = cx.Graph(graph).normalized()
    values, vectors = eigen.top_eigenpairs(S, 25)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(S.toarray())[:-26:-1], atol=1e-10)
    np.testing.assert_allclose(S @ vectors, vectors * values, atol=1e-8)


@pytest.mark.parametrize("count", [5, 150], ids=["above the cutoff", "below it"])
def test_the_polynomial_filter(monkeypatch, count):
    monkeypatch.setattr(eigen, "_LONG", 0)
    monkeypatch.setattr(eigen, "_CHEAP_SEPARATOR", 0)
    S = labelled_graph(800, k=10)[0].normalized()
    expected = np.linalg.eigvalsh(S.toarray())[: -count - 1 : -1]
    np.testing.assert_allclose(eigen.top_eigenpairs(S, count)[0], expected, atol=1e-10)


def test_lanczos_matches_the_dense_solver_and_scales():
    problem = cx.SGT(*labelled_graph(400, 2), n_components=None)
    np.testing.assert_allclose(problem.solve("lanczos").x, problem.solve("secular").x, atol=1e-4)
    large = cx.SGT(*labelled_graph(6000, 2, k=10), n_components=None).solve()
    assert large.solver == "lanczos"
    assert large.x @ large.x == pytest.approx(6000)


def test_isolated_nodes_are_left_out():
    graph, y = islands()
    with pytest.warns(cx.UnreachedWarning):
        whole, part = cx.SGT(graph, y).solve(), cx.SGT(graph.weights[:7, :7], y[:7]).solve()
    assert whole.objective == pytest.approx(part.objective)
    assert (whole.x[7], whole.unreached[7], whole.labels[8]) == (0, True, 1)


def test_refusals():
    with pytest.raises(cx.InputError, match="two classes.*SGTClassifier"):
        cx.SGT(*labelled_graph())
    with cx.memory_limit(16), pytest.raises(cx.TooLargeError, match='form="compact"'):
        cx.SGT(path(300), ends(300), n_components=None).solve("generic")


def test_many_classes_and_label_matrices_share_one_eigenbasis():
    X, y, truth = blobs(90, spread=3.0)
    model = SGTClassifier(n_components=10).fit(X, y)
    assert len({id(problem.eigenvectors) for problem in model.problem_}) == 1
    matrix = np.c_[np.eye(3)[truth], np.zeros(90), np.ones(90)]
    model.fit(X, np.where(y[:, None] >= 0, matrix, -1))
    assert np.mean(model.transduction_ == matrix) > 0.95
    np.testing.assert_array_equal(model.predict(X), model.transduction_)


@pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")
def test_the_full_problem_is_certified_beside_many_unlabelled_components():
    graph, y = labelled_graph(450, 2)
    W = sp.block_diag([graph.weights, *(path(3, 10.0 ** -(i % 6)) for i in range(40))])
    assert cx.SGT(W, [*y, *[-1] * 120], n_components=None).solve().certificate.meets(1e-6)


def test_a_large_constant_in_the_relaxation_blurs_no_verdict():
    X, _, truth = blobs(30, 2, spread=2.0)
    y = np.where(np.arange(30) < 12, truth, -1)
    problem = cx.SGT(cx.knn_graph(X, 5), y, n_components=None, form="compact")
    assert cx.verify(problem).ok
    assert problem.solve("generic").certificate.meets(1e-6)


def test_a_point_on_the_sphere_is_certified_by_its_true_gap():
    problem = CASES["sgt"].make()
    best = problem.solve()
    assert problem.certify(-best.x) == pytest.approx(problem.objective(-best.x) - best.objective)
    assert problem.certify(best.x / 2) is None

"""The tuned solver: every method, against closed forms, with honest certificates."""

from contextlib import nullcontext
from dataclasses import astuple
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import cvxprop as cx
from benchmarks import families
from cvxprop.numerics.laplacian import LaplacianSystem, cholesky, coarsening, direct
from cvxprop.numerics.laplacian.direct import eliminate
from cvxprop.numerics.laplacian.iterative import Iterative
from cvxprop.numerics.laplacian.multigrid import Level
from cvxprop.numerics.laplacian.walk import Walk
from cvxprop.numerics.structure import Structure
from cvxprop.numerics.threads import ThreadPool, thread_count
from tests.cases import dense, ends, labelled_graph, path

each_method = pytest.mark.parametrize("method", ["direct", "cg", "multigrid", "cholesky"])


def harmonic_closed_form(problem):
    W, u, F = dense(problem), ~problem.labeled, problem.targets.copy()
    L = np.diag(W.sum(axis=1)) - W
    F[u] = np.linalg.solve(L[u][:, u], W[u] @ F)
    return F


def local_global_closed_form(problem):
    S = problem.graph.normalized().toarray()
    return np.linalg.solve(
        np.eye(len(S)) - problem.alpha * S, (1 - problem.alpha) * problem.targets
    )


@each_method
@pytest.mark.parametrize("classes", [2, 10, 19])
@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_certificates_cover_the_error(method, classes, tol):
    graph, y = labelled_graph(700, classes, k=8)
    for problem, closed_form in (
        (cx.Harmonic(graph, y), harmonic_closed_form),
        (cx.LocalGlobal(graph, y), local_global_closed_form),
    ):
        solution, exact = problem.solve(method=method, tol=tol), closed_form(problem)
        assert solution.info["method"] == method
        assert np.abs(solution.x - exact).max() <= solution.certificate <= tol
        assert np.abs(solution.scores - problem.scores(exact)).max() <= solution.certificate


@each_method
def test_the_kernels_pass_against_the_generic_solver(method):
    for problem in (cx.Harmonic(*labelled_graph()), cx.LocalGlobal(*labelled_graph())):
        assert cx.verify(problem, problem.solve(method=method)).ok


@each_method
def test_a_path_splits_in_the_middle(method):
    scores = cx.Harmonic(path(100), ends(100)).solve(method=method).scores
    np.testing.assert_allclose(scores[:, 1], np.linspace(0, 1, 100), atol=1e-6)
    for alpha in (0.2, 0.99):
        labels = cx.LocalGlobal(path(100), ends(100), alpha=alpha).solve(method=method).labels
        assert labels.tolist() == [0] * 50 + [1] * 50


@each_method
def test_a_zero_right_hand_side(method):
    labels = cx.Harmonic(path(6), [0, 1, -1, -1, -1, -1]).solve(method=method).labels
    assert labels.tolist() == [0, 1, 1, 1, 1, 1]


def test_only_rows_that_underflow_are_unreached():
    with pytest.warns(cx.UnreachedWarning):
        solution = cx.LocalGlobal(path(1000), ends(1000), alpha=0.2).solve()
    assert solution.labels[:270].tolist() == [0] * 270
    assert solution.labels[-270:].tolist() == [1] * 270
    assert not solution.unreached[:270].any()
    assert solution.unreached[300:700].all()


@pytest.mark.parametrize("n", [400, 6000])
@pytest.mark.parametrize("weak", [1e-9, 1e-40])
def test_weak_links_get_the_right_answer_and_a_proof_or_a_warning(n, weak):
    links = np.ones(n - 1)
    links[[10, -10]] = weak, 3 * weak
    warned = pytest.warns(cx.AccuracyWarning, match="bound reached")
    with warned if weak < 1e-15 else nullcontext():
        solution = cx.Harmonic(path(n, links), ends(n)).solve()
    resistance = np.append(0, np.cumsum(1 / links))
    error = np.abs(solution.x[:, 1] - resistance / resistance[-1]).max()
    assert error <= min(solution.certificate + 1e-12, 1e-6)


@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-9])
@pytest.mark.parametrize("method", ["auto", "cholesky"])
def test_the_bound_holds_where_weights_span_ten_decades(method, tol):
    W = families.ten_decades(3000)
    problem = cx.Harmonic(W, families.random_labels(W.shape[0]))
    solution = problem.solve(method=method, tol=tol)
    exact = eliminate(Walk.of(W, np.zeros(W.shape[0]), problem.labeled), problem.targets)
    assert np.abs(solution.x - exact).max() <= solution.certificate <= tol


@pytest.mark.filterwarnings("ignore::cvxprop.DegenerateWarning")
@pytest.mark.parametrize("n", [8000, 64_000])
@pytest.mark.parametrize(
    ("family", "method", "most"),
    [
        (families.square_lattice, "multigrid", 32),
        (families.cubic_lattice, "multigrid", 20),
        (families.mesh, "multigrid", 35),
        (families.six_decades, "cholesky", 55),
        (families.ten_decades, "cholesky", 70),
        (families.random_tree, "cholesky", 1),
        (families.binary_tree, "cholesky", 1),
        (families.star, "cholesky", 1),
        (families.power_law, "cg", 36),
    ],
)
def test_each_family_takes_few_cycles_at_any_size(family, method, most, n):
    W = family(n)
    solution = cx.Harmonic(W, families.random_labels(W.shape[0], 3)).solve()
    assert (solution.status, solution.info["method"]) == ("optimal", method)
    assert solution.info["iterations"] <= most


def test_a_slow_multigrid_gives_way_to_the_factors():
    graph, y = labelled_graph(6000, k=12)
    weights = 10 ** np.random.default_rng(0).uniform(-40, 0, graph.n_edges)
    solution = cx.Harmonic(families.of_edges(*graph.edges.T, weights), y).solve()
    assert (solution.status, solution.info["method"]) == ("optimal", "cholesky")


def random_walk(n):
    graph, y = labelled_graph(n)
    generator = np.random.default_rng(0)
    return Walk.of(graph.weights, generator.random(n) / 10, y >= 0), generator.random((2, n, 4))


def test_the_compiled_residual_equals_the_plain_one():
    walk, (x, b) = random_walk(300)
    with ThreadPool() as pool:
        compiled = Iterative(Level(walk, None), pool, "cg", False).residual(x, b)
    for found, expected in zip(astuple(compiled), astuple(walk.residual(x, b)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9)


@each_method
def test_solves_share_one_set_up(monkeypatch, method):
    graph, y = labelled_graph(3000, k=8)
    system = LaplacianSystem(Structure(graph.weights), np.zeros(3000), y >= 0)
    first, second = (np.where((y >= 0)[:, None], values, 0.0) for values in ([1.0], [2.0, -3.0]))
    np.testing.assert_allclose(system.solve(first, 1e-8, method=method).x, 1, atol=1e-8)
    for module, set_up in ((direct, "symmetric_lu"), (coarsening, "_group"), (cholesky, "_link")):
        monkeypatch.delattr(module, set_up)
    np.testing.assert_allclose(system.solve(second, 1e-8, method=method).x - [2, -3], 0, atol=1e-8)


def test_other_labels_share_the_graphs_hierarchy(monkeypatch):
    graph, y = labelled_graph(6000, k=8)
    first = cx.Harmonic(graph, y).solve(method="multigrid")
    monkeypatch.delattr(coarsening, "_group")
    for labels in (11, 600, 3000):
        more = np.where(np.arange(6000) < labels, np.arange(6000) % 3, -1)
        again = cx.Harmonic(graph, more).solve(method="multigrid", warm_start=first)
        assert again.info["iterations"] <= first.info["iterations"] + 3
        direct = cx.Harmonic(graph, more).solve(method="direct")
        np.testing.assert_allclose(again.x, direct.x, atol=1e-6)


def test_elimination_solves_the_system():
    walk, (_, b) = random_walk(900)
    assert np.abs(walk.residual(eliminate(walk, b), b).values).max() < 1e-13


def test_large_graphs_choose_by_shape_and_threads_change_nothing():
    graph, y = labelled_graph(30_000, k=10)
    problem = cx.Harmonic(graph, y)
    solution = problem.solve()
    assert solution.info["method"] == "multigrid"
    with threadpool_limits(1):
        assert thread_count() == 1
        np.testing.assert_allclose(problem.solve().x, solution.x, atol=1e-9)
    warm = cx.LocalGlobal(graph, y).solve()
    assert cx.LocalGlobal(graph, y).solve(warm_start=warm).info["iterations"] == 0

    random = sp.random_array((8000, 8000), density=1e-3, rng=0)
    assert cx.Harmonic(random + random.T, ends(8000)).solve().info["method"] == "cg"


@pytest.mark.parametrize("seed", range(12))
def test_poissons_bound_holds_at_the_level_of_rounding(seed):
    graph, y = labelled_graph(12 + 3 * seed, 3, seed)
    y[6 : 6 + seed % 3] = 0
    problem = cx.Poisson(graph, y)
    solution = problem.solve(method="direct")
    # The optimality conditions, refined with residuals that are exact.
    W, d = graph.weights.toarray(), graph.degrees[:, None]
    bordered = np.block([[graph.laplacian().toarray(), d], [d.T, 0]])
    exact = np.vectorize(Fraction, otypes=[object])
    W, x, sources = exact(W), exact(solution.x), exact(problem.sources)
    d = W.sum(axis=1, keepdims=True)
    residual = np.r_[sources - d * x + W @ x, -d.T @ x].astype(float)
    assert np.abs(np.linalg.solve(bordered, residual)[:-1]).max() <= solution.certificate

"""Independent classes in blocks, here and on a cluster."""

import os
import tracemalloc
from contextlib import suppress

import joblib
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx
from cvxprop.numerics import blocks
from cvxprop.numerics.laplacian import DirichletProblem
from tests.cases import local_cluster

pytestmark = pytest.mark.filterwarnings(
    "ignore::cvxprop.UnreachedWarning", "ignore::cvxprop.DegenerateWarning"
)
METHODS = [cx.Harmonic, cx.LocalGlobal, cx.Poisson, cx.Propagation, cx.MinCut]


def case(n, k):
    """With an island that no label reaches."""
    X = np.random.default_rng(0).random((n, 2))
    X[-12:] += 10
    return cx.knn_graph(X, 6), np.r_[np.arange(2 * k) % k, np.full(n - 2 * k, -1)]


@pytest.mark.parametrize("method", METHODS)
def test_blocks_give_the_answer_of_all_classes_at_once(monkeypatch, method):
    problem = method(*case(400, 70))
    in_blocks = problem.solve()
    monkeypatch.setattr(blocks, "WIDEST", 1000)
    at_once = problem.solve(tol=1e-9)
    assert in_blocks.status == "optimal"
    np.testing.assert_allclose(in_blocks.scores, at_once.scores, atol=1e-6)
    assert in_blocks.objective == pytest.approx(at_once.objective)


@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_a_bound_relative_to_each_row_holds_across_blocks(tol):
    problem = cx.LocalGlobal(*case(1500, 70), alpha=0.7)
    rough, exact = problem.solve(tol=tol, method="cg"), problem.solve(tol=1e-11)
    assert np.abs(rough.scores - exact.scores).max() <= rough.certificate <= tol


@pytest.mark.parametrize("method", METHODS[:3])
def test_the_peak_is_within_four_answers(method):
    graph, y = sp.diags_array([np.ones(4499)] * 2, offsets=[1, -1]), case(4500, 2000)[1]
    method(graph, y.clip(max=2)).solve()  # what is imported would count too
    tracemalloc.start()
    solution = method(graph, y).solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 4 * solution.x.nbytes


@pytest.mark.parametrize("method", METHODS)
def test_an_answer_that_cannot_fit_is_refused(method):
    graph, y = case(4000, 1000)
    with cx.memory_limit(0.05), pytest.raises(cx.TooLargeError, match="1,000 classes on 4,000"):
        method(graph, y).solve()


def test_a_solver_that_keeps_the_classes_together_says_so():
    problem = cx.Harmonic(*case(60, 3)).with_terms(constraints=lambda F: F.sum(axis=1) == 1)
    for solver in ("structured", "generic"):
        with pytest.warns(UserWarning, match="cannot honour n_jobs="):
            assert problem.solve(solver, n_jobs=2).status == "optimal"


@pytest.mark.parametrize("jobs", [0, 1.5, "all"])
def test_the_number_of_jobs_is_checked(jobs):
    with pytest.raises(cx.InputError, match="n_jobs must be"):
        cx.Harmonic(*case(60, 3)).solve(n_jobs=jobs)


@pytest.mark.parametrize("method", METHODS)
def test_workers_give_the_serial_answer(method):
    problem = method(*case(200, 7))
    with joblib.parallel_config(backend="threading"):
        shared = problem.solve(n_jobs=3)
    np.testing.assert_allclose(shared.scores, problem.solve().scores, atol=1e-6)
    assert shared.status == "optimal"


def test_a_cluster_gets_the_graph_once_for_each_worker_and_survives_the_loss_of_one(
    monkeypatch, tmp_path
):
    problem, packed = cx.Harmonic(*case(600, 200)), DirichletProblem.__reduce__
    serial, caller = problem.solve(), os.getpid()

    def arrive(unpack, arguments):
        if os.getpid() != caller:
            (tmp_path / f"{os.getpid()}-{os.urandom(4).hex()}").touch()
            with suppress(FileExistsError):
                (tmp_path / "killed").touch(exist_ok=False)
                os._exit(1)
        return unpack(*arguments)

    monkeypatch.setattr(DirichletProblem, "__reduce__", lambda energy: (arrive, packed(energy)))
    with local_cluster():
        shared = problem.solve(n_jobs=2)
    np.testing.assert_allclose(shared.x, serial.x, atol=1e-12)
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("*-*"))) == 3  # two tasks, and one of them again

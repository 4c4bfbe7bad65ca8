"""The Laplacian-preconditioned method, on graphs small enough for the generic solver to judge."""

import gc
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from benchmarks.catalogue import CATALOGUE, Case
from tests.cases import blobs, ends, labelled_graph, path

pytestmark = pytest.mark.usefixtures("compiled")


def huber(d):
    return cp.huber(d, 0.1)


def assert_solved(problem, tol=1e-4, method="augmented Lagrangian"):
    solution = problem.solve("structured", tol=tol)
    row = cx.verify(problem, solution).rows[0]
    assert (solution.info["method"], row.verdict) == (method, "pass")
    assert solution.certificate.meets(tol)
    assert row.gap <= solution.certificate
    return solution


ARGUMENTS = {
    "huber": {"edge_loss": huber},
    "power 3": {"edge_loss": lambda d: cp.abs(d) ** 3},
    "power 1.5": {"edge_loss": lambda d: cp.abs(d) ** 1.5},
    "one-sided": {"edge_loss": lambda d: huber(d) + cp.square(cp.pos(d))},
    "per class": {"edge_loss": lambda d: cp.multiply(np.array([[1, 2, 5]]), huber(d))},
    "kinked labels": {"edge_loss": huber, "label_loss": lambda F, Y: cp.abs(F - Y)},
    "normalized": {"edge_loss": huber, "normalized": True},
    "tight bounds": {
        "edge_loss": huber,
        "label_loss": lambda F, Y: (F - Y) ** 2,
        "bounds": (0.3, 0.6),
    },
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_smooth_losses(name):
    assert_solved(cx.Propagation(*labelled_graph(300), **ARGUMENTS[name]))


@pytest.mark.parametrize("position", [2, 3, 5, 6, 7, 8, 9])
def test_the_catalogues_smooth_statements(position):
    X, y, truth = blobs(300, labels=4)
    case = Case.of(cx.knn_graph(X, 6).weights, truth, y, pairs=10)
    assert_solved(list(CATALOGUE.values())[position](case, False))


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    graph, y = labelled_graph(300)
    assert_solved(cx.Propagation(unit * graph.weights, y, edge_loss=huber))


def test_a_fine_tolerance():
    assert_solved(cx.Propagation(*labelled_graph(300), edge_loss=huber), tol=1e-8)


@pytest.mark.parametrize("n", [10_000, 100_000])
def test_a_long_path_takes_few_steps(n):
    solution = cx.Propagation(path(n), ends(n), edge_loss=huber).solve()
    assert solution.objective == pytest.approx(2 / (n - 1), rel=1e-4)
    assert solution.info["iterations"] < 50


def test_a_solve_leaves_no_large_arrays_to_the_garbage_collector():
    problem = cx.Propagation(path(10_000), ends(10_000), edge_loss=huber)
    problem.solve()
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        problem.solve()
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert left < peak / 20


def test_duals_are_the_generic_solvers():
    problem = cx.Propagation(*labelled_graph(300), edge_loss=huber).with_terms(
        constraints=lambda F: {"sizes": cp.sum(F, axis=0) == [80, 100, 120]}
    )
    duals = assert_solved(problem).duals["sizes"]
    np.testing.assert_allclose(duals, problem.solve("generic").duals["sizes"], atol=2e-5)


def test_an_infeasible_statement_is_still_told():
    problem = cx.Propagation(*labelled_graph(300), edge_loss=huber).with_terms(
        constraints=lambda F: [cp.sum(F, axis=1) == 1, cp.sum(F, axis=0) == 150]
    )
    with pytest.raises(cx.SolveError, match="infeasible"):
        problem.solve("structured")


def test_kinks_on_every_edge_stay_with_the_primal_dual_method():
    problem = cx.Propagation(*labelled_graph(300), edge_loss=lambda d: cp.pos(cp.abs(d) - 0.05))
    assert_solved(problem, method="primal-dual")

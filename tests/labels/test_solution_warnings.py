"""Answers that mean less than they seem to, and messages that must name their cause."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx
from cvxprop.labels import ties
from tests.cases import blobs, ends, labelled_graph, path
from tests.verification.test_verdicts import moons


def cloud():
    return blobs(400, labels=4, spread=2.0, features=5)


@pytest.mark.parametrize("solver", ["primal_dual", "generic", "max_flow"])
def test_rows_of_zeros_are_tied_and_take_their_neighbours_class(solver):
    X, y, _ = cloud()
    problem = cx.MinCut(cx.knn_graph(X), y)
    with pytest.warns(cx.DegenerateWarning, match="scores are zero.*simplex") as caught:
        solution = problem.solve(solver)
    zero = solution.x.max(axis=1) < 1e-3
    assert len(caught) == 1
    assert zero.sum() > 50
    assert solution.tied[zero].all()
    assert not solution.unreached.any()
    assert (solution.labels == cloud()[2])[zero].mean() > 0.6


def test_an_estimator_breaks_ties_as_its_solution_does():
    X, y, _ = cloud()
    with pytest.warns(cx.DegenerateWarning):
        model = cx.estimators.PropagationClassifier(edge_loss=cp.abs).fit(X, y)
    np.testing.assert_array_equal(model.transduction_, model.solution_.labels)


def test_only_the_classes_that_are_tied_can_win():
    scores = np.array([[0, 0, 1], [0.5, 0.5, 0], [0, 1, 0], [1, 0, 0]])
    with pytest.warns(cx.DegenerateWarning, match="1 of 4 nodes"):
        solution = cx.Harmonic(path(4, [9, 1, 1]), [2, -1, 1, 0]).read(scores)
    assert solution.labels.tolist() == [2, 1, 1, 0]


def test_a_close_race_is_no_tie():
    with warnings.catch_warnings(action="error"):
        assert not cx.Harmonic(path(20_000), ends(20_000)).solve().tied.any()


def test_scores_that_are_all_ones_suggest_the_simplex():
    problem = cx.Propagation(*moons(), label_loss=lambda F, Y: -cp.multiply(Y, cp.log(F)))
    with pytest.warns(cx.DegenerateWarning, match="compete.*simplex"):
        assert problem.solve().tied.all()


def lopsided():
    X = np.random.default_rng(0).normal(size=(200, 2))
    return X, np.r_[[0] * 14, [1] * 6, [-1] * 180]


def test_nearly_all_in_one_class_names_the_remedies():
    X, y = lopsided()
    with pytest.warns(cx.DegenerateWarning, match="class 0.*with_class_prior.*Poisson"):
        cx.LocalGlobal(cx.knn_graph(X), y, alpha=0.9999).solve()
    with warnings.catch_warnings(action="error"):
        cx.estimators.LocalGlobalClassifier(alpha=0.9999, class_prior="uniform").fit(X, y)


@pytest.mark.filterwarnings("ignore::cvxprop.AccuracyWarning")
def test_an_odd_power_gets_the_hint():
    problem = cx.Propagation(
        *moons(), edge_loss=lambda d: d**3, label_loss=lambda F, Y: cp.square(F - Y)
    )
    with pytest.warns(cx.DegenerateWarning, match="take cp.abs first"):
        problem.solve()


def test_a_domain_that_holds_the_range_is_fast():
    problem = cx.Propagation(*moons(), edge_loss=lambda d: -cp.log1p(d / 2))
    assert problem.solve().solver == "primal_dual"
    assert cx.verify(problem).ok


@pytest.mark.parametrize("solver", [None, "generic"])
def test_a_parameter_that_shrinks_the_loss_changes_no_label(solver):
    M = cp.Parameter(nonneg=True, value=1.0)
    problem = cx.Propagation(*moons(), edge_loss=lambda d: M * cp.huber(d, 0.1))
    before, M.value = problem.solve(solver), 1e-8
    after = problem.solve(solver)
    np.testing.assert_array_equal(after.labels, before.labels)
    assert after.objective == pytest.approx(1e-8 * before.objective, rel=2e-4)


@pytest.mark.filterwarnings("ignore::cvxprop.DegenerateWarning")
def test_a_steep_power_is_solved_or_warned_about():
    problem = cx.Propagation(*moons(), edge_loss=lambda d: cp.power(d, 32))
    with pytest.warns(cx.DegenerateWarning):
        tied = problem.solve("structured")
    for solution in (tied, problem.solve()):
        assert solution.certificate <= 1e-4 * solution.objective
        assert solution.objective == pytest.approx(tied.objective, rel=1e-4, abs=0)
    with pytest.warns(cx.AccuracyWarning):
        problem.solve("structured", max_iter=200)


@pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")
@pytest.mark.parametrize("n_components", [5, None])
def test_islands_without_labels_change_nothing_in_the_sgt(n_components):
    graph, y = labelled_graph(40, 2)
    W = sp.block_diag([graph.weights, *[path(3)] * 10])
    alone = cx.SGT(graph, y, n_components=n_components).solve()
    beside = cx.SGT(W, [*y, *[-1] * 30], n_components=n_components).solve()
    np.testing.assert_allclose(beside.x, np.r_[alone.x, np.zeros(30)], atol=1e-6)
    assert beside.unreached.sum() == 30


def test_no_label_crosses_to_another_component_in_the_sgt():
    W = sp.block_diag([path(6), sp.csr_array((1, 1))])
    assert cx.SGT(W, [0, -1, -1, -1, -1, -1, 1]).solve().labels.tolist() == [0] * 6 + [1]


def test_a_trace_of_a_product_gets_its_spelling():
    class Trace(cx.GraphProblem):
        def formulate(self):
            F = cp.Variable(self.targets.shape, name="F")
            return cp.Problem(cp.Minimize(cp.trace(F.T @ self.graph.laplacian() @ F)))

    product = r"F.T @ \[40 x 40\] @ F"
    # Only later versions of CVXPY merge the trace and the product into one term.
    merges = isinstance(cp.trace(cp.Variable((2, 2)) @ np.eye(2)).args[0], cp.multiply)
    term = rf"trace\({product}\)" if merges else product
    with pytest.raises(cx.InputError, match=rf"`{term}`.*quad_form\(F\[:, c\]"):
        Trace(*labelled_graph()).solve()


def test_a_softmax_label_loss_is_read():
    def softmax(F, Y):
        return cp.log_sum_exp(F, axis=1) - cp.sum(cp.multiply(Y, F), axis=1)

    problem = cx.Propagation(*labelled_graph(), label_loss=softmax)
    assert "AddExpression" not in repr(problem.explain())
    assert cx.verify(problem).ok


def test_cvxpys_own_options_reach_cvxpy():
    problem = cx.Harmonic(*labelled_graph())
    solution = problem.solve("CLARABEL", canon_backend="SCIPY", ignore_dpp=True)
    np.testing.assert_allclose(solution.x, problem.solve().x, atol=1e-6)


@pytest.mark.parametrize("solver", [None, "generic"])
def test_scores_that_cancel_are_tied(solver):
    with pytest.warns(cx.DegenerateWarning):
        assert np.flatnonzero(cx.Poisson(path(41), ends(41)).solve(solver).tied) == [20]


@pytest.mark.filterwarnings("ignore::cvxprop.DegenerateWarning")
def test_both_ways_of_counting_votes_agree(monkeypatch):
    X, y, _ = cloud()
    problem = cx.MinCut(cx.knn_graph(X), y)
    by_factor = problem.solve().labels
    monkeypatch.setattr(ties, "_QUICK_TO_FACTOR", 0)
    np.testing.assert_array_equal(problem.solve().labels, by_factor)

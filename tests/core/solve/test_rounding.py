"""Rounding, outliers and heavy penalties excuse no gap and no broken constraint."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from scipy.stats import binom
from sklearn.datasets import make_moons

import cvxprop as cx
from tests.cases import labelled_graph
from tests.core.solve.test_statuses import least, status_of

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("nonneg", [False, True])
def test_a_far_points_own_rounding_is_no_excuse(nonneg, monkeypatch):
    monkeypatch.setattr("cvxprop.verification.reference.references._STRUCTURED_SECONDS", 0.1)
    x, far = cp.Variable(9, nonneg=nonneg), np.full(9, 2.5e13)
    problem = least(cp.sum(1e-14 * x + cp.inv_pos(x)) + cp.sum_squares(cp.diff(x)))
    if status_of(problem, "structured", max_iter=500) == "optimal":
        assert problem.value == pytest.approx(1.8e-6, 1e-3)
    assert not cx.verify(problem, far, solver="structured").ok


@pytest.mark.parametrize("budget", [0, 10])
def test_an_outlier_does_not_loosen_a_budget(budget):
    x, targets = cp.Variable(60), np.random.default_rng(0).normal(size=60)
    targets[10] = 1e9
    energy = cp.sum_squares(cp.diff(x))
    problem = least(cp.sum_squares(x - targets), energy <= budget, x[0] - x[1] == 7)
    assert status_of(problem, "structured", max_iter=3000) != "optimal"


@pytest.mark.parametrize(
    "row", [np.eye(3)[0] - 1 / 3, [0.1, 0.2, -0.3], np.float32([0.1, 0.2, 0.7])]
)
@pytest.mark.parametrize("bounded", [False, True])
def test_a_fixed_row_may_miss_its_sum_by_rounding(row, bounded):
    x, total = cp.Variable((2, 3)), round(sum(row))
    limits = [x[0] == row, cp.sum(x, axis=1) == total] + [x >= -1] * bounded
    found = cx.solve(least(cp.sum_squares(x), *limits), "structured")
    assert found.objective == pytest.approx(np.dot(row, row) + total / 3, 1e-4)


@pytest.mark.parametrize(("weight", "level"), [(1e11, 0), (1e9, 300)])
def test_a_heavy_penalty_that_is_met_excuses_no_gap(weight, level):
    graph = cx.knn_graph(make_moons(200, noise=0.2, random_state=0)[0], k=5)
    x, y = cp.Variable(200), np.arange(10) % 2
    variation = graph.edge_weights @ cp.abs(graph.incidence @ x)
    problem = least(variation + weight * cp.norm1(x[:10] - y - level))
    if status_of(problem, "structured", max_iter=3000) == "optimal":
        assert problem.value == pytest.approx(least(variation, x[:10] == y).solve("CLARABEL"), 1e-3)


@pytest.mark.parametrize("level", [1e8, 1.7e9])
def test_a_level_that_a_quadratic_form_cancels_hides_no_better_point(level):
    B = sp.diags_array([1.0, -1.0], offsets=[0, 1], shape=(1199, 1200)).tocsr()
    X, v = np.random.default_rng(0).integers(-3, 4, (1200, 2)).astype(float), cp.Variable(2)
    energy = cp.quad_form((X + np.array([level, 0])) @ v, B.T @ B, assume_PSD=True)
    problem = least(energy + cp.sum_squares(X @ (v - 1)))
    best = np.linalg.solve((B @ X).T @ (B @ X) + X.T @ X, X.T @ X.sum(axis=1))
    is_optimal = status_of(problem, None) == "optimal"
    if not np.allclose(v.value, best, atol=0.01):
        assert not is_optimal
        assert not cx.verify(problem, v.value).ok


def with_an_unknown_scale(smoothing):
    x, scale, targets = cp.Variable(64), cp.Variable(), np.random.default_rng(0).normal(size=64)
    fit = cp.quad_over_lin(x - targets, scale) + 64 * scale
    return least(fit + smoothing * cp.sum_squares(cp.diff(x)))


def test_a_scale_is_estimated_from_a_start_at_zero():
    problem = with_an_unknown_scale(30)
    best = problem.solve("CLARABEL")
    assert status_of(problem, "structured") != "failed"
    assert problem.objective.value == pytest.approx(best, 1e-4)


def test_rounding_over_a_scale_of_zero_is_no_excuse():
    problem = with_an_unknown_scale(0.3)
    best = problem.solve("CLARABEL")
    is_optimal = status_of(problem, "structured", max_iter=500) == "optimal"
    assert not is_optimal or problem.value == pytest.approx(best, 1e-4)
    assert cx.solve(problem).objective == pytest.approx(best, 1e-4)


@pytest.mark.parametrize(("level", "unit"), [(1e3, 1e-4), (50, 1e-5), (1e4, 1e-4)])
def test_a_faint_signal_beside_offsets_is_not_taken_for_an_exact_fit(level, unit):
    random, x = np.random.default_rng(0), cp.Variable(15)
    signal, offsets = random.normal(size=15), level * random.uniform(1, 3, 15)

    def smoothing(offsets, unit):
        fit = cp.sum(cp.huber(x - (offsets + unit * signal), 0.3 * unit))
        return least(fit + cp.sum_squares(cp.diff(x) - np.diff(offsets)))

    best, problem = smoothing(0 * offsets, 1.0).solve("CLARABEL"), smoothing(offsets, unit)
    assert status_of(problem, None) == "optimal"
    assert problem.objective.value == pytest.approx(unit**2 * best, rel=1e-4, abs=0)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_optimum_of_zero_on_either_bound(sign):
    x = cp.Variable()
    assert status_of(least(sign * x, sign * x >= 0), None) == "optimal"


@pytest.mark.parametrize("seed", range(20))
def test_a_singular_form_is_zero_up_to_rounding(seed):
    random, x = np.random.default_rng(seed), cp.Variable(4)
    null, root = random.dirichlet(np.ones(4)), random.normal(size=(4, 4))
    root -= np.outer(root @ null, null) / (null @ null)
    problem = least(cp.quad_form(x, root.T @ root), x >= 0, cp.sum(x) == 1)
    assert status_of(problem, None) == "optimal"
    assert x.value == pytest.approx(null, abs=1e-4)


def test_the_bound_of_a_huge_early_value_is_not_rounded_up():
    random, eye = np.random.default_rng(173), sp.eye_array(200, format="csr")
    ends = random.integers(0, 200, 600)
    A, x = eye[ends] - eye[(ends + random.integers(1, 200, 600)) % 200], cp.Variable(200)
    counts = random.poisson(np.exp(A @ (2 * random.normal(size=200))))
    problem = least(cp.sum(cp.exp(A @ x)) - counts @ (A @ x) + cp.sum_squares(x), cp.sum(x) == 0)
    best = problem.solve("CLARABEL")
    status = status_of(problem, "structured")
    assert status != "optimal" or problem.value == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(("start", "price"), [(22, 1.0), (30, 1.0), (24, 1e7)])
def test_tiny_bounds_are_not_overstepped(start, price):
    counts = np.arange(51)
    chances, p = binom.pmf(counts, 50, 0.2), cp.Variable(51, nonneg=True)
    losses = price * (counts - start).clip(0)
    problem = cp.Problem(cp.Maximize(losses @ p), [cp.sum(p) == 1, p <= 2 * chances])
    assert status_of(problem, None) == "optimal"
    assert problem.value == pytest.approx(2 * losses @ chances, rel=1e-4, abs=0)


def test_a_bound_just_above_a_sums_minimum_inflates_no_unit():
    random, w = np.random.default_rng(0), cp.Variable(3)
    A = random.normal(size=(2000, 3))
    y = A @ [0, 1, -1] + random.normal(size=2000)
    fit, (residual,) = np.linalg.lstsq(A, y, rcond=None)[:2]
    room = 1e-5 * residual
    problem = cp.Problem(cp.Maximize(w[0]), [cp.sum(cp.square(A @ w - y)) <= residual + room])
    solution = cx.solve(problem, "structured")
    assert solution.certificate.unit <= abs(solution.objective)
    end = fit[0] + np.sqrt(room * np.linalg.inv(A.T @ A)[0, 0])
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(end, rel=1e-4))


@pytest.mark.parametrize(("solver", "order", "n"), [("structured", 2, 20_000), (None, 4, 1000)])
def test_rows_that_are_each_nearly_met_prove_nothing(solver, order, n, monkeypatch):
    monkeypatch.setattr("cvxprop.verification.reference.references._STRUCTURED_SECONDS", 0.1)
    t, x = np.linspace(0, 1, n), cp.Variable(n)
    y = np.sin(3 * t)
    bends = cp.diff(x, order)
    problem = least(cp.sum_squares(x - y), bends >= 0 if order == 2 else bends == 0)
    fit = np.polyval(np.polyfit(t, y, order - 1), t)
    if status_of(problem, solver, max_iter=200) == "optimal":
        assert problem.value == pytest.approx(np.sum((fit - y) ** 2), rel=1e-4)
    assert cx.verify(problem, fit, solver=solver or "generic").verdict in ("pass", "inconclusive")


@pytest.mark.parametrize("price", [1e13, 1e20, 1e30])
def test_a_huge_price_that_is_not_paid_excuses_no_gap(price):
    random, X = np.random.default_rng(0), cp.Variable((20, 20), nonneg=True)
    costs = np.where(random.random(X.shape) < 0.3, price, random.random(X.shape))
    problem = least(cp.sum(cp.multiply(costs, X)), X.sum(0) == 1, X.sum(1) == 1)
    best = costs[linear_sum_assignment(costs)].sum()
    for solver in (None, "structured"):
        status = status_of(problem, solver, max_iter=500)
        assert status != "optimal" or problem.value == pytest.approx(best, rel=1e-4)


def test_a_problem_with_only_fixed_entries():
    x = cp.Variable(2)
    assert status_of(least(cp.norm1(x) + 1, x == 0), None) == "optimal"


def with_an_empty_row(constant):
    A, b = np.array([[1.0, -1, 0], [0, 0, 0], [0, 1, 1]]), np.array([0.3, constant, 1])
    x = cp.Variable(3)
    return least(cp.sum_squares(x), A @ x == b), np.linalg.pinv(A) @ b


@pytest.mark.parametrize("solver", [None, "structured"])
def test_a_row_without_variables_may_be_off_by_its_neighbours_rounding(solver):
    problem, best = with_an_empty_row(0.1 + 0.2 - 0.3)
    assert status_of(problem, solver) == "optimal"
    assert problem.value == pytest.approx(best @ best, rel=1e-4)
    assert cx.verify(problem, best, solver=solver or "generic").ok


@pytest.mark.parametrize("solver", [None, "structured"])
def test_a_row_without_variables_may_be_off_by_no_more(solver):
    problem, best = with_an_empty_row(1e-12)
    assert status_of(problem, solver, max_iter=200) != "optimal"
    assert not cx.verify(problem, best).ok


@pytest.mark.parametrize("no_limit", [1e9, 1e20, np.inf])
def test_a_huge_limit_excuses_no_impossible_row(no_limit):
    x, A = cp.Variable(2), np.array([[1.0, 1], [0, 0], [1, -1]])
    problem = least(cp.sum_squares(x - 1), A @ x <= np.array([1, -5, no_limit]))
    assert status_of(problem, None) in ("infeasible", "infeasible_inaccurate")
    assert not cx.verify(problem, np.full(2, 0.5)).ok


@pytest.mark.parametrize("size", [1, 5, 40])
def test_a_tabulated_loss_at_its_own_least_value_is_optimal(size):
    found = cx.solve(least(-cp.sum(cp.entr(cp.Variable(size)))))
    assert (found.status, found.objective) == ("optimal", pytest.approx(-size / np.e, rel=1e-9))


@pytest.mark.parametrize("seed", [28, 48])
def test_an_exact_fit_that_only_cvxpy_reads_is_optimal(seed):
    random, x = np.random.default_rng(seed), cp.Variable(8, complex=True)
    B = random.normal(size=(8, 12))
    found = cx.solve(least(cp.sum_squares(x @ B - random.normal(size=8) @ B)))
    assert (found.status, found.objective) == ("optimal", pytest.approx(0, abs=1e-20))


@pytest.mark.filterwarnings("ignore::cvxprop.AccuracyWarning")
@pytest.mark.parametrize("decades", [1, 8])
@pytest.mark.parametrize("is_first", [False, True])
def test_a_divergence_near_its_constant_side_is_resolved_or_unproved(decades, is_first):
    prior, x = 500 * np.logspace(-decades, 0, 40), cp.Variable(40)
    sides = (lambda x: (prior, x)) if is_first else (lambda x: (x, prior))
    best = cp.sum(cp.kl_div(*sides(1.0001 * prior))).value
    problem = least(cp.sum(cp.kl_div(*sides(x))), cp.sum(x) == 1.0001 * prior.sum())
    found = cx.solve(problem, "structured", max_iter=1000)
    assert found.status == "optimal" or decades > 4
    assert found.status != "optimal" or found.objective == pytest.approx(best, rel=2e-4)


@pytest.mark.filterwarnings("ignore::cvxprop.AccuracyWarning")
def test_what_a_root_gains_beside_a_fixed_zero_counts_in_the_gap():
    x = cp.Variable(200)
    found = cx.solve(least(-cp.sum(cp.power(x, 0.125)), cp.sum(x) <= 1990, x[:1] == 0))
    assert abs(found.objective + 199 * 10**0.125) <= 1.01 * found.certificate < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_divergence_that_reaches_zero_is_optimal(seed):
    prior, x = np.random.default_rng(seed).dirichlet(np.ones(50)), cp.Variable(50)
    found = cx.solve(least(cp.sum(cp.kl_div(x, prior)), cp.sum(x) == 1))
    assert (found.status, found.x) == ("optimal", pytest.approx(prior, abs=1e-7))


def test_a_norm_that_underflows_in_cvxpy_is_still_read():
    x = cp.Variable(20)
    problem = least(cp.pnorm(x, 64), cp.sum(x) == 1e-5)
    assert cx.solve(problem, "structured").objective == pytest.approx(
        5e-7 * 20 ** (1 / 64), rel=1e-3
    )


def held_by_a_price(price, n=100, *, is_reward=False):
    """Labels that a linear penalty holds exactly, so that the optimum is the harmonic function."""
    graph, y = labelled_graph(n)
    harmonic = cx.Harmonic(graph, y)
    F, Y = cp.Variable((n, 3)), np.eye(3)[y] * (y >= 0)[:, None]
    energy = cp.sum(graph.edge_weights @ cp.square(graph.incidence @ F))
    penalty = price * cp.sum(cp.multiply(Y, (not is_reward) - F))
    return least(energy + penalty, F >= 0, cp.sum(F, axis=1) == 1), F, harmonic.solve(tol=1e-12).x


@pytest.mark.parametrize("is_reward", [False, True])
@pytest.mark.parametrize("price", [1e4, 1e7])
def test_a_heavy_price_on_a_simplex_does_not_loosen_the_gap(price, is_reward):
    problem, F, best = held_by_a_price(price, is_reward=is_reward)
    solution = cx.solve(problem, solver="structured")
    assert solution.status == "optimal"
    assert solution.certificate.unit < 100
    np.testing.assert_allclose(F.value, best, atol=1e-2)


def test_a_price_that_a_constant_cancels_hides_no_slip(monkeypatch):
    monkeypatch.setattr("cvxprop.verification.reference.references._STRUCTURED_SECONDS", 0.1)
    problem, F, best = held_by_a_price(1e12)
    if status_of(problem, "structured", max_iter=500) == "optimal":
        np.testing.assert_allclose(F.value, best, atol=1e-2)
    blurred = np.where(best.max(axis=1, keepdims=True) < 1, 0.9 * best + 0.1 / 3, best)
    assert not cx.verify(problem, blurred, solver="structured").ok


@pytest.mark.parametrize(("n", "price", "solver"), [(5, 1e9, "structured"), (5000, 1e6, None)])
def test_a_price_that_a_constant_cancels_exactly_is_optimal(n, price, solver):
    x, (prices, caps) = cp.Variable(n), np.random.default_rng(0).uniform(1, 2, (2, n))
    assert status_of(least(price * prices @ (caps - x), x <= caps, x >= 0), solver) == "optimal"


def test_float32_is_given_up_where_a_heavy_price_stalls_it():
    problem, *_ = held_by_a_price(1e6, 1500)
    assert cx.solve(problem, solver="structured", max_iter=5000).status == "optimal"


@pytest.mark.parametrize("constant", [0, 10, 1e4])
def test_a_constant_does_not_end_the_retries_beside_a_forbidden_route(constant):
    prices = np.random.default_rng(0).uniform(1e-7, 1e-6, (20, 5))
    prices[1, 4], x = 10, cp.Variable(prices.shape, nonneg=True)
    cost = cp.sum(cp.multiply(prices, x))
    problem = least(cost + constant, cp.sum(x, axis=1) == 100, cp.sum(x, axis=0) <= 1500)
    assert status_of(problem, None) == "optimal"
    assert cost.value == pytest.approx(100 * prices.min(axis=1).sum(), rel=1e-4)


def test_an_objective_of_fixed_entries_alone_is_optimal():
    x = cp.Variable((2, 2))
    problem = least(cp.xexp(cp.pos(x))[1, 0], x == np.array([[1, 2], [3, 0.5]]))
    assert status_of(problem, None) == "optimal"
    assert problem.value == pytest.approx(3 * np.exp(3))


def test_constants_that_cancel_in_a_relaxation_are_no_misreading(monkeypatch):
    monkeypatch.setattr("cvxprop.verification.reference.references._STRUCTURED_SECONDS", 0.3)
    prices, x = np.random.default_rng(1).uniform(1, 9, 10), cp.Variable(10)
    problem = least(prices @ x, cp.sum(1 - cp.exp(-x)) >= 10 - 1e-6)
    short = -np.log(1e-6 * prices / prices.sum()) - 0.5
    assert cx.verify(problem, short, solver="structured").verdict == "fail"

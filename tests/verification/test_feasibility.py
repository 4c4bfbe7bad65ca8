"""No large entry excuses a small one's breach, and rows must be mended together."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx
from cvxprop.verification.reference.optima import Optimum
from cvxprop.verification.reference.references import References
from tests.cases import path
from tests.verification.test_verdicts import minimize


@pytest.mark.parametrize("size", [1.0, 1e3, 1e4, 1e5])
def test_no_optimum_fails_against_a_reference_outside_a_large_cone(size):
    v, t = size * np.array([[1.0], [2], [2]]), cp.Variable((1, 1))
    schur = minimize(t, cp.bmat([[t, v.T], [v, np.eye(3)]]) >> 0)
    allowed = {"pass"} if size == 1 else {"pass", "inconclusive"}
    assert cx.verify(schur, v.T @ v).verdict in allowed
    assert cx.verify(schur, 0.999 * v.T @ v).verdict == "fail"
    exponential = minimize(t, cp.ExpCone(2 * np.log([size]), np.ones(1), t[0]))
    assert cx.verify(exponential, [[size**2]]).verdict in allowed


@pytest.mark.parametrize("kind", ["exponential", "power", "many powers"])
def test_a_large_cone_hides_no_breach_of_a_small_one(kind):
    least, z, ones = np.array([1e6, 2e6, 1, 2]), cp.Variable(4), np.ones(4)
    cone = {
        "exponential": cp.ExpCone(np.log(least), ones, z),
        "power": cp.PowCone3D(z, ones, np.sqrt(least), ones / 2),
        "many powers": cp.PowConeND(cp.vstack([z, ones]), np.sqrt(least), np.full((2, 4), 0.5)),
    }[kind]
    problem = minimize(cp.sum(z), cone)
    assert cx.verify(problem, least[[0, 1, 3, 2]] * (1 + 1e-7)).verdict == "fail"
    assert cx.verify(problem, least * (1 - 1e-8)).verdict != "fail"


def test_a_large_variance_hides_no_correlation_above_one():
    S = cp.Variable((2, 2), PSD=True)
    problem = minimize(0, cp.diag(S) == [1e4, 1e-4])
    assert cx.verify(problem, [[1e4, 1.5], [1.5, 1e-4]]).verdict == "fail"
    assert cx.verify(problem, [[1e4, 1.0], [1.0, 1e-4]]).verdict == "pass"


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (-1, "fail"), (1.02, "fail")])
def test_a_slip_in_a_fine_discretisation(factor, verdict):
    n = 3000
    s, u = np.arange(1, n + 1) / (n + 1), cp.Variable(n)
    second = (n + 1) ** 2 * sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n))
    problem = minimize(0, second @ u == 1 + second @ np.ones(n))
    candidate = (1 + factor * s * (1 - s) / 2).astype(np.float32)
    assert cx.verify(problem, candidate).verdict == verdict


def test_a_large_column_hides_no_breach_in_a_small_one_at_scale(monkeypatch):
    monkeypatch.setattr("cvxprop.verification.reference.references._MOST_FOR_UNITS", 0)
    values = np.full((20, 2), np.nan)
    values[[0, -1]] = [[1e5, 0.01], [2e5, 0.05]]
    problem = cx.Harmonic(path(20), cx.Values(values))
    candidate = np.linspace(values[0], values[-1], 20).astype(np.float32)
    assert cx.verify(problem, candidate, solver="structured").ok
    assert cx.verify(problem, candidate * [1, 0], solver="structured").verdict == "fail"


def test_a_cone_at_its_apex_may_be_missed_by_a_solvers_noise():
    z = cp.Variable(2)
    problem = minimize(cp.sum(z), cp.PowCone3D(z, z, np.array([0.0, 1.0]), np.full(2, 0.5)))
    assert cx.verify(problem, [-3e-11, 1]).verdict == "pass"


def test_noise_that_only_raises_a_norm_excuses_no_breach():
    n, x = 1000, cp.Variable(1001)
    s, bends = np.linspace(0, 1, n + 1), n**2 * cp.diff(x, 2)
    problem = minimize(0, cp.norm(bends, "inf") <= 4.5, x[0] == 0, x[n] == 1)
    assert cx.verify(problem, 3 * s**2 - 2 * s**3).verdict == "fail"
    assert cx.verify(problem, 2.25 * s**2 - 1.25 * s).verdict == "pass"


CONVEXITY = {
    "least": lambda d, x: cp.min(d) >= 0,
    "largest": lambda d, x: cp.max(-d) <= 0,
    "norm": lambda d, x: cp.norm_inf(d) <= 1e-9,
    "curved": lambda d, x: 1e6 * d >= cp.square(x[1:-1]) / 4,
}


@pytest.mark.parametrize("condition", CONVEXITY.values(), ids=CONVEXITY)
def test_rows_on_a_fine_grid_must_be_mended_together_however_they_are_stated(condition):
    t, x = np.linspace(0, 1, 1000), cp.Variable(1000)
    problem = minimize(0, condition(cp.diff(x, 2), x), x[0] == 1, x[-1] == 2)
    assert cx.verify(problem, 1 + t + t * (1 - t)).verdict == "fail"


def test_a_solvers_noise_at_the_apex_of_a_cone_is_no_breach():
    x = cp.Variable(4)
    problem = minimize(x[0] + cp.abs(x[3] - 1), cp.SOC(x[0], x[1:3]))
    assert cx.verify(problem, np.array([1e-15, -4e-16, 2e-15, 1])).ok
    assert cx.verify(problem, np.array([0, 0, 1e-2, 1])).verdict == "fail"


@pytest.mark.parametrize(("start", "kind"), [(1e3, np.float32), (1.7e12, float)])
def test_rounding_far_along_a_flat_direction_is_no_breach(start, kind):
    times, lengths = cp.Variable(6), np.array([1.1, 2.3, 4.7, 3.9, 8.2])
    problem = cp.Problem(cp.Minimize(times[-1] - times[0]), [cp.diff(times) >= lengths])
    right = (start + np.r_[0, lengths.cumsum()]).astype(kind)
    assert cx.verify(problem, right).verdict != "fail"
    assert not cx.verify(problem, np.full(6, start)).ok


def test_a_reference_that_overspends_a_tiny_budget_beats_nothing():
    x, t = cp.Variable(5), cp.Variable(5)
    problem = cp.Problem(cp.Minimize(cp.sum(x)), [cp.exp(-x) <= t, cp.sum(t) <= 1e-12])
    right = {x: np.full(5, np.log(5e12)), t: np.full(5, 2e-13)}
    assert cx.verify(problem, right).verdict != "fail"


def test_exact_integers_have_no_margin_in_a_constraint():
    taken, weights = cp.Variable(4, boolean=True), np.array([1500001, 1500000, 1200000, 1799990])
    problem = cp.Problem(cp.Maximize(np.array([5, 5, 4, 6]) @ taken), [weights @ taken <= 3e6])
    verdicts = [cx.verify(problem, point).verdict for point in ([0, 0, 1, 1], [1, 1, 0, 0])]
    assert verdicts == ["pass", "fail"]


def test_a_choice_that_overspends_by_one_in_a_million_is_no_optimum():
    pytest.importorskip("pyscipopt")
    costs = np.array([454785, 307915, 216389, 206611, 525308, 565102])
    taken, gains = cp.Variable(6, boolean=True), np.array([26, 19, 14, 15, 30, 28])
    worth = gains @ taken - 0.1 * cp.square(cp.sum(taken))
    problem = cp.Problem(cp.Maximize(worth), [costs @ taken <= 1256222])
    assert cx.verify(problem, [1, 1, 1, 1, 0, 0]).verdict != "fail"
    assert not cx.verify(problem, [0, 1, 1, 1, 1, 0]).ok


@pytest.mark.filterwarnings("ignore::cvxprop.AccuracyWarning")
@pytest.mark.parametrize("loss", [cp.norm2, cp.sum_squares])
def test_a_million_seats_are_apportioned_to_the_last(loss):
    pytest.importorskip("pyscipopt")
    quotas = np.array([406450.7, 46092.77, 346681.06, 15106.63, 100600.85, 85067.99])
    best, seats = np.floor(quotas) + np.r_[1, 1, 0, 0, 1, 1], cp.Variable(6, integer=True)
    problem = minimize(loss(seats - quotas), cp.sum(seats) == 1_000_000)
    points = (best, best + np.r_[2, -2, 0, 0, 0, 0], quotas.round(), best[::-1])
    assert [cx.verify(problem, point).verdict for point in points] == ["pass"] + ["fail"] * 3
    if loss is cp.norm2:
        solution = cx.solve(problem, time_limit=5)
        assert solution.status != "optimal" or solution.x.round().sum() == 1_000_000


def test_a_structured_reference_takes_no_sizes_from_a_far_candidate():
    random, x = np.random.default_rng(0), cp.Variable(30)
    A = random.integers(-3, 4, (10, 30)).astype(float)
    A[:, -1] = -A[:, :-1] @ np.arange(30.0, 1, -1)
    problem = cp.Problem(cp.Minimize(0), [A @ x == 2])
    unseen = 1e6 * np.arange(30.0, 0, -1)
    assert not cx.verify(problem, unseen, solver="structured").ok
    assert cx.verify(problem, np.linalg.lstsq(A, np.full(10, 2))[0], solver="structured").ok


@pytest.mark.parametrize("blur", [0, 5e-6])
def test_the_blur_in_a_zero_of_the_reference_narrows_no_margin(monkeypatch, blur):
    x, optima = cp.Variable(2), References.__iter__
    problem = minimize(x[0] + 2 * x[1], x >= 0, cp.sum(x) == 1)
    rough = Optimum(np.array([1 - blur, blur]), np.array(blur), "CLARABEL")
    monkeypatch.setattr(References, "__iter__", lambda self: iter([rough, *optima(self)]))
    assert cx.verify(problem, [1 + 3e-8, -3e-8]).ok
    assert cx.verify(problem, [1 + 3e-5, -3e-5]).verdict == "fail"


@pytest.mark.parametrize(("size", "seed"), [(3, 0), (3, 1), (10, 1), (50, 0)])
def test_terms_that_cancel_to_zero_narrow_no_margin(size, seed):
    prior, p = np.random.default_rng(seed).dirichlet(np.full(size, 3)), cp.Variable(size)
    tempered = prior**1.01 / np.sum(prior**1.01)
    for terms in (cp.rel_entr(p, prior), cp.rel_entr(prior, p)):
        problem = minimize(cp.sum(terms), cp.sum(p) == 1)
        verdicts = [cx.verify(problem, x).verdict for x in (prior, np.float32(prior), tempered)]
        assert verdicts == ["pass", "pass", "fail"]


@pytest.mark.parametrize(
    "prior", [[0.3, 0.7, 1e-10], [0.1, 0.2, 0.7, 1e-10], [100, 200, 700, 1e-7]]
)
def test_a_tiny_entry_is_not_blamed_for_the_rounding_of_the_others(prior):
    prior, p = np.array(prior), cp.Variable(len(prior))
    problem = minimize(cp.sum(cp.rel_entr(p, prior)), cp.sum(p) == prior.sum())
    assert "fail" not in [cx.verify(problem, x).verdict for x in (prior, np.float32(prior))]


@pytest.mark.parametrize("least_cost", [0, 1])
def test_many_zeros_do_not_each_take_a_margin(least_cost):
    x = cp.Variable(3000, nonneg=True)
    problem = minimize((least_cost + np.linspace(0, 1, 3000)) @ x, cp.sum(x) == 1)
    for spill, is_right in [(9e-7, False), (1e-10, True), (0, True)]:
        candidate = np.r_[1 - 2999 * spill, np.full(2999, spill)]
        assert cx.verify(problem, candidate).ok == is_right


@pytest.mark.parametrize("risk", [1e-7, 1e-14])
def test_an_answer_that_a_budget_makes_tiny_has_its_own_size(risk):
    covariance, means, x = np.array([[2.0, 1], [1, 2]]), np.array([1.0, -2]), cp.Variable(2)
    best = np.linalg.solve(covariance, means)
    best *= risk / np.sqrt(best @ means)
    problem = minimize(-means @ x, cp.quad_form(x, covariance) <= risk**2)
    verdicts = [cx.verify(problem, k * best).verdict for k in (0.999, 1, 1.001)]
    assert verdicts == ["fail", "pass", "fail"]


@pytest.mark.parametrize("size", [200, 2000])
def test_the_rounding_of_a_long_sum_beats_no_exact_choice(size):
    x, count = cp.Variable(size), size // 10
    for gains in (np.arange(1.0, size + 1), np.sort(np.random.default_rng(0).normal(size=size))):
        problem = minimize(-gains @ x, x >= 0, x <= 1, cp.sum(x) == count)
        best = np.r_[np.zeros(size - count), np.ones(count)]
        assert [cx.verify(problem, c).verdict for c in (best, np.roll(best, -1))] == [
            "pass",
            "fail",
        ]

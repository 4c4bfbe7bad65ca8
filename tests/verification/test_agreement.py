"""What the candidate and the reference agree on buys no allowance, and rounding is no fault."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

import cvxprop as cx
from benchmarks.known_optima import AGREEMENTS, FAMILIES, agreeing_pair
from tests.cases import labelled_graph
from tests.verification.test_verdicts import minimize


def verdicts(problem, *candidates):
    return [cx.verify(problem, candidate).verdict for candidate in candidates]


@pytest.mark.parametrize("kind", AGREEMENTS)
@pytest.mark.parametrize("family", range(len(FAMILIES)), ids=[f.__name__ for f in FAMILIES])
def test_no_agreement_makes_a_verdict_false(family, kind, request):
    if (FAMILIES[family].__name__, kind) == ("smoothing_at_a_level", "units"):
        reason = "with a unit for each entry, no level shows, and the slip is 1e-3 of each entry"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    problem, right, wrong, _ = agreeing_pair(family + len(FAMILIES) * AGREEMENTS.index(kind))
    assert cx.verify(problem, right).verdict == "pass"
    assert cx.verify(problem, wrong).verdict != "pass"


@pytest.mark.parametrize("unit", [1e-10, 1.0, 1e10])
@pytest.mark.parametrize("level", [0.0, 1e7, 1e10])
def test_a_common_level_earns_no_allowance(level, unit):
    x, a = cp.Variable(2), unit * (level + np.array([0.0, 3.0]))
    problem = minimize(cp.sum_squares(x - a), x[1] <= x[0])
    found = verdicts(problem, np.full(2, a.mean()), a, np.full(2, a[0]))
    assert found == ["pass", "fail", "fail"]


def smoothing(strength, levels, is_transposed=False):
    """A noisy signal on a path, in a variable that has these levels added."""
    Z = np.random.default_rng(0).normal(size=(12, 2))
    x = cp.Variable(Z.T.shape if is_transposed else Z.shape)
    F = (x.T if is_transposed else x) - np.broadcast_to(levels, Z.shape)
    return minimize(cp.sum_squares(F - Z) + strength * cp.sum_squares(cp.diff(F))), x


def smoothed(strength):
    problem, x = smoothing(strength, 0.0)
    problem.solve("CLARABEL")
    return x.value


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("levels", [[300, 3000], [5e5, 5e6], [0, 1e6], [1e9, -1e9], [1e4, 1e8]])
def test_nor_does_a_level_for_each_column(levels, is_transposed):
    answers = [smoothed(strength) + levels for strength in (0.3, 0.315)]
    problem = smoothing(0.3, levels, is_transposed)[0]
    assert verdicts(problem, *(F.T if is_transposed else F for F in answers)) == ["pass", "fail"]


@pytest.mark.parametrize("size", [1e3, 1e6, 1e9])
def test_a_level_for_each_entry_hides_no_percent(size):
    levels = np.random.default_rng(1).uniform(-size, size, (12, 2))
    answers = [smoothed(strength) + levels for strength in (0.3, 0.38)]
    assert verdicts(smoothing(0.3, levels)[0], *answers) == ["pass", "fail"]


@pytest.mark.parametrize("solver", ["generic", "structured"])
@pytest.mark.parametrize("miss", [0.3, -0.3])
def test_a_flat_optimum_at_a_level_passes_no_clearly_worse_answer(miss, solver):
    x, signal = cp.Variable(6), np.array([0.0, 1, -1, 2, 0, 1])
    fit = cp.norm_inf(x - 1e4 - signal / 100)
    problem, best = minimize(fit + 3 * cp.norm(cp.diff(x))), np.full(6, 1e4 + 0.005)
    assert cx.verify(problem, best, solver=solver).verdict != "fail"
    assert not cx.verify(problem, best + miss / 100 * np.eye(6)[0], solver=solver).ok


def test_a_rough_bound_excuses_no_breach_under_levels():
    Z, x = np.random.default_rng(1).normal(size=(12, 3)), cp.Variable((12, 3))

    def above(floor):
        losses = cp.sum(cp.huber(x - (floor + Z), 0.3)) + 3 * cp.sum(cp.huber(cp.diff(x), 0.3))
        return minimize(losses, x >= floor)

    above(0 * Z).solve("CLARABEL")
    wrong, levels = x.value.copy(), 0 * Z + [2e7, -1.5e7, 2e6]
    wrong.flat[wrong.argmin()] = -0.3
    assert not cx.verify(above(levels), levels + wrong, solver="structured").ok


@pytest.mark.parametrize("a", [[1e9, -1e9, 0], [1e9, -1e9]])
def test_entries_that_cancel_earn_no_allowance(a):
    x, a = cp.Variable(len(a)), np.array(a)
    problem = minimize(cp.sum_squares(x - a), cp.sum(x) == 6)
    lopsided = a + 6 * np.eye(len(a))[0]
    assert verdicts(problem, a + 6 / len(a), a, lopsided) == ["pass", "fail", "fail"]


@pytest.mark.parametrize("cost", [1e4, 1e8, 1e10])
def test_a_cost_that_both_pay_earns_no_allowance(cost):
    x = cp.Variable(3)
    problem = minimize([cost, 1, 2] @ x, x >= 0, x[0] >= 1, cp.sum(x) == 2)
    assert verdicts(problem, [1, 1, 0], [1, 0, 1]) == ["pass", "fail"]
    assert not cx.verify(problem, [1 - 1e-7, 0, 1 + 1e-7]).ok  # its gain would hide the loss


@pytest.mark.parametrize("link", [0.0, 1e-9])
def test_a_strong_cluster_excuses_nothing_on_a_weak_one(link):
    graph, y = labelled_graph()
    W = sp.block_diag([graph.weights, 1e-9 * graph.weights]).tolil()
    W[39, 79] = W[79, 39] = link
    problem = cx.Harmonic(W.tocsr(), np.r_[y, y])
    right = problem.solve().x
    weak = ~problem.labeled & (np.arange(80) >= 40)
    assert cx.verify(problem).ok
    assert verdicts(problem, np.where(weak[:, None], right[:, ::-1], right)) == ["fail"]


def test_a_solution_of_another_problem_gets_nothing_for_a_level():
    x, a = cp.Variable(2), 1e7 + np.array([0.0, 3.0])
    unconstrained = cx.solve(minimize(cp.sum_squares(x - a)))
    assert verdicts(minimize(cp.sum_squares(x - a), x[1] <= x[0]), unconstrained) == ["fail"]


@pytest.mark.parametrize("dust", [1e-15, 0.1 + 0.2 - 0.3, -1e-300])
def test_rounding_in_the_data_is_no_fault(dust):
    x, y = cp.Variable(2), cp.Variable(name="y")
    fit = cp.sum_squares(x - [1, 0])
    assert verdicts(minimize(fit, x[1] == dust), [1, 0], [1, 1e-3]) == ["pass", "fail"]
    assert cx.verify(minimize(fit + cp.square(y), y == dust), {x: [1, 0], y: 0}).ok


def test_a_variable_without_a_cost_leaves_no_doubt():
    s, y = cp.Variable(name="s"), cp.Variable(name="y")
    problem = minimize(y, s == 4, y == 42, s + y >= 3)
    assert verdicts(problem, {s: 4, y: 42}, {s: 4.1, y: 42}) == ["pass", "fail"]


@pytest.mark.parametrize("apart", [3e-6, 1e-8])
@pytest.mark.parametrize("loss", [cp.sum_squares, cp.norm1])
def test_huge_entries_that_cancel_at_the_optimum_earn_no_allowance(loss, apart):
    a, z, noise = np.random.default_rng(0).normal(size=(3, 50))
    A, t, x = np.c_[a, a + apart * z, np.ones(50)], a + z + 0.1 * noise, cp.Variable(3)
    fit = np.linalg.lstsq(A, t, rcond=1e-15)[0]
    assert verdicts(minimize(loss(A @ x - t)), np.zeros(3), fit / 2) == ["fail", "fail"]


@pytest.mark.parametrize("unit", [1e-3, 1e-4, 1e-6])
def test_a_small_entry_with_a_large_price_cannot_overspend(unit):
    x, price = cp.Variable(3), np.array([1 / unit, 1, unit])
    for objective in (-cp.sum(cp.log(x)), cp.sum_squares(cp.multiply(price, x) - 2)):
        problem = minimize(objective, price @ x <= 3)
        assert verdicts(problem, 1 / price, [1.01, 1, 1] / price) == ["pass", "fail"]


@pytest.mark.filterwarnings("ignore::cvxprop.AccuracyWarning")
@pytest.mark.parametrize("weight", [1e10, 1e12])
def test_a_heavy_weight_at_its_kink_hides_no_broken_budget(weight):
    x, weights = cp.Variable(20), np.r_[weight, np.ones(19)]
    problem = minimize(cp.sum_squares(x - 2), weights @ cp.abs(x - 1) <= 1.9)
    assert cx.verify(problem, np.r_[1, np.full(19, 1.1)]).verdict != "fail"
    solution = cx.solve(problem)
    assert solution.status != "optimal" or solution.objective == pytest.approx(16.39, rel=1e-3)


@pytest.mark.parametrize("move", [1e-5, 1e-4, 1e-3])
def test_a_move_along_a_flat_face_is_not_charged_for_entries_that_agree(move):
    a, b, c = (cp.Variable(name=name) for name in "abc")
    objective = cp.abs(a - 1 - (b - 1e3)) + cp.abs(c - 5) + cp.abs(c - 6) / 2
    problem = minimize(objective, b >= 1e3, b <= 1e3 + move, a + b + c <= 1e4)
    assert verdicts(problem, *({a: 1 + move, b: 1e3 + move, c: 5 + e} for e in (1e-9, 1e-2))) == [
        "pass",
        "fail",
    ]


@pytest.mark.parametrize("error", [0, 1e-15, 1e-12, 7.2e-10, 1e-9, 1e-2])
def test_an_optimum_of_zeros_at_the_end_of_a_domain(error):
    x = cp.Variable(4)
    problem = minimize(cp.sum(x**1.5) + cp.sum_squares(x + 1))
    assert verdicts(problem, np.full(4, error)) == ["pass" if error < 1e-6 else "fail"]


def test_a_zero_in_a_summed_divergence_leaves_the_others_their_allowance():
    labels = np.c_[np.ones(5), [1, 0, 0, 1, 0], [0, 1, 0, 1, 1], np.zeros(5)].astype(int)
    mean = cx.RankPropagation(np.ones(5), labels).solve().x
    problem = cx.RankPropagation(np.ones(5), labels, loss=lambda S, own: cp.kl_div(own, S))
    assert verdicts(problem, mean, problem.solve().x) == ["pass", "pass"]


@pytest.mark.parametrize("error", [1e-13, 1e-9, 1e-2])
def test_zeros_at_the_end_of_a_domain_in_a_loop(error):
    x, targets = cp.Variable(4), np.array([1, -1, 2, -0.5])
    problem = minimize(sum(x[i] ** 1.5 + cp.square(x[i] - targets[i]) for i in range(4)))
    best = ((np.sqrt(2.25 + 16 * targets.clip(0)) - 1.5) / 4) ** 2
    assert verdicts(problem, best + error * (targets < 0)) == ["pass" if error < 1e-6 else "fail"]


@pytest.mark.parametrize("seed", range(8))
def test_a_dispatch_whose_idle_units_are_variables_of_their_own(seed):
    units, prices = [cp.Variable() for _ in range(6)], 3 * np.random.default_rng(seed).random(6)
    cost = sum(x**3 + price * x for x, price in zip(units, prices, strict=True))
    problem = minimize(cost, sum(units) == 1, *(x >= 0 for x in units))
    problem.solve("CLARABEL")
    assert cx.verify(problem, {x: x.value for x in units}).ok
    assert not cx.verify(problem, dict.fromkeys(units, 1 / 6)).ok


@pytest.mark.parametrize(("order", "size"), [(3, 100), (3, 1000), (4, 1000)])
def test_a_point_that_nearly_has_no_differences_refutes_no_polynomial(order, size):
    t, x = np.linspace(-1, 1, size), cp.Variable(size)
    y = 0.1 * np.random.default_rng(0).normal(size=size) - t**order
    problem = minimize(cp.sum_squares(x - y), cp.diff(x, order) == 0)
    [verdict] = verdicts(problem, np.polyval(np.polyfit(t, y, order - 1), t))
    assert verdict == "pass" or (verdict == "inconclusive" and size > 100)


def test_a_zero_that_its_bound_barely_holds():
    x = cp.Variable(4)
    problem = minimize(cp.sum_squares(x - [1, -2, 3, 0]), x >= 0)
    found = verdicts(problem, *([1, 0, 3, last] for last in (1e-5, 1e-4, 1e-2)))
    assert found == ["pass", "pass", "fail"]


def test_clarabels_projection_of_data_with_zeros():
    x, targets = cp.Variable(50), np.random.default_rng(0).normal(size=50).round(1)
    problem = minimize(cp.sum_squares(x - targets), x >= 0)
    problem.solve("CLARABEL")
    assert verdicts(problem, x.value, x.value + 1e-2 * (targets == 0)) == ["pass", "fail"]


def test_tiny_entries_in_a_unit_of_their_own_are_no_noise():
    problem, _, wrong, _ = agreeing_pair(174)
    assert cx.verify(problem, wrong).verdict == "fail"


@pytest.mark.parametrize(("penalty", "verdict"), [(0.5, "pass"), (2.0, "fail")])
def test_a_solution_of_a_larger_objective_brings_no_allowance(penalty, verdict):
    targets, x = np.random.default_rng(0).normal(size=50), cp.Variable(50)
    fit = cp.sum_squares(x - targets)
    solution = cx.solve(cp.Problem(cp.Minimize(1e5 * (fit + cp.norm1(x) / 2))))
    problem = cp.Problem(cp.Minimize(fit + penalty * cp.norm1(x)))
    assert cx.verify(problem, solution).rows[0].verdict == verdict


@pytest.mark.parametrize("seed", range(6))
def test_a_kernels_tail_does_not_set_the_units(seed):
    points, x = np.random.default_rng(seed).normal(size=(10, 2)), cp.Variable(10)
    W = np.exp(-10 * np.sum((points[:, None] - points) ** 2, axis=2)) - np.eye(10)
    L, y = np.diag(W.sum(axis=1)) - W, np.arange(5.0) % 2
    problem = minimize(cp.quad_form(x, L, assume_PSD=True), x[:5] == y)
    best = np.r_[y, -np.linalg.lstsq(L[5:, 5:], L[5:, :5] @ y, rcond=None)[0]]
    report = cx.verify(problem, np.r_[y, np.full(5, 2.0)])
    assert report.verdict == "fail"
    assert report.reference.objective == pytest.approx(best @ L @ best, rel=1e-4)
    assert cx.verify(problem, best).verdict != "fail"


def test_a_rounded_answer_passes_with_the_flows_left_out():
    costs, demands = np.random.default_rng(1).uniform(1, 2, (2, 4))
    made, flows = cp.Variable(4), cp.Variable(3)
    problem = minimize(costs @ cp.square(made), made - demands == np.diff(np.eye(4)) @ flows)
    best = demands.sum() / costs / np.sum(1 / costs)
    assert verdicts(problem, best * (1 + 5e-7), best * (1 + 1e-5)) == ["pass", "fail"]


def test_a_long_tail_excuses_no_slip_in_the_large_entries():
    scores, x = 5 * np.random.default_rng(0).normal(size=3000), cp.Variable(3000)
    problem = cp.Problem(cp.Maximize(scores @ x + cp.sum(cp.entr(x))), [cp.sum(x) == 1])
    assert cx.verify(problem, softmax(scores)).ok
    assert cx.verify(problem, softmax(1.05 * scores)).verdict == "fail"
    assert not cx.verify(problem, softmax(1.02 * scores)).ok


@pytest.mark.parametrize("seed", [1, 9, 27])
def test_rounding_along_a_curved_constraint_is_no_fault(seed):
    random, x = np.random.default_rng(seed), cp.Variable(200)
    random.normal(size=200)
    best = (costs := random.lognormal(0, 2, 200)) ** -0.5
    problem = minimize(costs @ x, cp.sum(cp.inv_pos(x)) <= np.sum(1 / best))
    assert cx.verify(problem, best.astype(np.float32)).verdict in ("pass", "inconclusive")
    assert cx.verify(problem, 1.001 * best).verdict == "fail"


def test_a_huge_shared_cost_does_not_stop_the_structured_reference_at_the_candidate():
    a, x = np.r_[1e9, np.random.default_rng(0).normal(size=199)], cp.Variable(200)
    problem = minimize(cp.sum_squares(x - a) / 2 + 0.1 * cp.norm1(x))
    right, wrong = (np.sign(a) * (np.abs(a) - t).clip(0) for t in (0.1, 0.15))
    assert cx.verify(problem, right, solver="structured").ok
    assert not cx.verify(problem, wrong, solver="structured").ok


@pytest.mark.parametrize(
    "bound",
    [
        lambda over: cp.max(over) <= 0,
        lambda over: cp.sum(cp.pos(over)) <= 0.01,
        lambda over: cp.norm(over, "inf") <= 0.01,
        lambda over: cp.norm(over) <= 0.01,
    ],
)
def test_a_large_entry_lends_no_margin_through_a_maximum_or_a_norm(bound):
    x, caps = cp.Variable(3), np.array([1e7, 1, 1])
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - 2 * caps)), [bound(x - caps)])
    assert cx.verify(problem, caps + np.array([8, 0, 3])).verdict == "fail"

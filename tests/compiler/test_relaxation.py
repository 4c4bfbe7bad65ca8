"""Bounds on sums of losses, and functions of such sums, against Clarabel."""

from contextlib import suppress

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.compiler.test_convex_statements import GRAPH, TARGETS, B, check, rows

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

VIEWS = np.random.default_rng(1).random((3, B.shape[0]))


def variation(F, axis=None):
    return cp.sum(cp.abs(B @ F), axis=axis)


def energies(F):
    return [cp.sum(weights @ cp.square(B @ F)) for weights in VIEWS]


PENALTIES = {
    "maximum": lambda F: cp.maximum(*energies(F)),
    "max": lambda F: cp.max(cp.hstack(energies(F))),
    "two largest": lambda F: cp.sum_largest(cp.hstack(energies(F)), 2),
    "soft maximum": lambda F: cp.log_sum_exp(cp.hstack(energies(F))),
    "squared variation": lambda F: cp.square(variation(F)) / 500,
    "excess variation": lambda F: cp.pos(variation(F) - 60),
    "squared variation of each class": lambda F: cp.sum_squares(variation(F, 0)) / 200,
    "worst class": lambda F: cp.max(variation(F, 0)) / 4,
    "least entropy": lambda F: -cp.min(cp.sum(cp.entr(F), axis=0)),
    "logarithm of a concave sum": lambda F: -5 * cp.log(cp.sum(cp.sqrt(F))),
    "a norm or a sum": lambda F: cp.maximum(cp.norm(F, "fro"), cp.sum(F) / 10, 1),
}
CONSTRAINTS = {
    "variation": lambda F: variation(F) <= 40,
    "nearly none": lambda F: variation(F) <= 0.01,
    "each class": lambda F: variation(F, 0) <= [5, 15, 100],
    "energy": lambda F: cp.quad_form(F[:, 0], GRAPH.laplacian(), assume_PSD=True) <= 1,
    "Huber": lambda F: cp.NonNeg(5 - cp.sum(cp.huber(B @ F, 0.1))),
    "two losses": lambda F: cp.sum(rows(F)) + cp.sum_squares(F) <= 50,
    "under a sum": lambda F: cp.norm(B @ F[:, 0]) <= cp.mean(F[:, 1]),
    "entropy": lambda F: cp.sum(cp.entr(F)) >= 40,
    "largest": lambda F: cp.sum_largest(cp.abs(B @ F), 10) <= 3,
    "log-sum-exp": lambda F: cp.log_sum_exp(F) <= 5,
    "square of a sum": lambda F: cp.square(variation(F)) <= 900,
    "norm of sums": lambda F: cp.norm(cp.hstack([variation(F), cp.sum(cp.abs(F))])) <= 60,
    "maximum of sums": lambda F: cp.maximum(*energies(F)) + variation(F) / 10 <= 8,
}


@pytest.mark.parametrize("penalty", PENALTIES.values(), ids=PENALTIES)
def test_functions_of_sums(penalty):
    check(penalty)


@pytest.mark.parametrize("constraint", CONSTRAINTS.values(), ids=CONSTRAINTS)
def test_bounded_sums(constraint):
    check(constraint=constraint)


@pytest.mark.parametrize("seed", range(8))
def test_both_on_the_compiled_path(compiled, seed):
    rng = np.random.default_rng(seed)
    check(*(list(kinds.values())[rng.integers(len(kinds))] for kinds in (PENALTIES, CONSTRAINTS)))


def test_a_slack_budget_has_no_price():
    F = cp.Variable((1000, 3))
    targets = np.geomspace(1, 1e3, F.size).reshape(F.shape)
    limit = cp.sum(cp.abs(cp.diff(F))) <= 1e6
    solution = cx.solve(cp.Problem(cp.Minimize(cp.sum_squares(F - targets)), [limit]), "structured")
    assert (solution.status, limit.dual_value) == ("optimal", 0)
    assert F.value == pytest.approx(targets)


def test_an_epigraph_variable_gets_its_value_and_the_bounds_their_duals():
    F, t = cp.Variable((40, 3)), cp.Variable(nonneg=True)
    limits = [energy <= t for energy in energies(F)]
    problem = cp.Problem(cp.Minimize(t), [*limits, F[:6] == TARGETS[:6], t <= 100])
    best, duals = problem.solve("CLARABEL"), np.ravel([c.dual_value for c in limits])
    assert cx.solve(problem, "structured", tol=1e-6).status == "optimal"
    assert t.value == pytest.approx(best, rel=2e-6)
    assert [c.dual_value for c in limits] == pytest.approx(duals, abs=0.02)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
@pytest.mark.parametrize("scaled", ["objective", "row", "variable"])
def test_units_change_nothing(scaled, unit):
    def problem(objective=1.0, row=1.0, variable=1.0):
        F = cp.Variable((40, 3)) / variable
        fit = objective * cp.sum_squares(F - TARGETS)
        return cp.Problem(cp.Maximize(-fit), [row * variation(F) <= row * 40])

    solution = cx.solve(problem(**{scaled: unit}), "structured")
    assert solution.status == "optimal"
    value = solution.objective / (unit if scaled == "objective" else 1)
    assert value == pytest.approx(problem().solve("CLARABEL"), rel=1e-4)


@pytest.mark.parametrize("weights", [(1, 5), (1, 1e4), (1e-2, 1e4), (5, 1)])
@pytest.mark.parametrize("is_bound", [False, True])
def test_a_warm_start_survives_another_parameter(weights, is_bound):
    x, t, weight = cp.Variable(40), cp.Variable(), cp.Parameter(nonneg=True, value=weights[0])
    fit = cp.sum_squares(x - TARGETS[:, 0])
    problem = cp.Problem(cp.Minimize(cp.maximum(weight * cp.norm1(x), fit)))
    if is_bound:
        problem = cp.Problem(cp.Minimize(fit + weight * t + 1), [cp.norm1(x) <= t])
    earlier, weight.value = cx.solve(problem, "structured"), weights[1]
    solution = cx.solve(problem, "structured", warm_start=earlier)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(problem.solve("CLARABEL"), rel=1e-4)


@pytest.mark.parametrize(
    ("stated", "best"),
    [
        (lambda f, g, s: (f - 1e-4 * cp.log(s), [g <= s]), -np.inf),
        (lambda f, g, s: (cp.exp(1e-5 * cp.maximum(s, f)) - s, []), -1051292.5),
        (lambda f, g, s: (f + cp.inv_pos(1e-3 - g), []), 1000.0),
    ],
    ids=["a logarithm of the bound", "a far optimum", "a narrow domain"],
)
@pytest.mark.filterwarnings("ignore::cvxprop.AccuracyWarning")
def test_a_gap_is_true_where_the_outer_function_is_hard(stated, best):
    x = cp.Variable(40)
    objective, limits = stated(
        cp.sum_squares(x - TARGETS[:, 0]), cp.sum(cp.huber(x)), cp.Variable()
    )
    problem = cp.Problem(cp.Minimize(objective), limits)
    with suppress(cx.SolveError):
        solution = cx.solve(problem, "structured", max_iter=300)
        assert solution.objective >= best
        if solution.certificate.kind == "gap" and best < 0:
            assert solution.objective - solution.certificate <= best + 1
    assert problem.status not in ("unbounded", "infeasible") or best == -np.inf


def test_an_objective_and_a_bound_that_are_matrices_of_one_entry():
    x, P = cp.Variable((3, 1)), np.eye(3) + 0.1
    problem = cp.Problem(cp.Minimize(cp.quad_form(x - 1, P)), [cp.quad_form(x, P) <= 1])
    assert cx.solve(problem, "structured").objective == pytest.approx((3.9**0.5 - 1) ** 2, rel=1e-4)


def test_a_budget_of_nothing():
    x, y = cp.Variable(40), TARGETS[:, 0]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - y)), [cp.norm1(cp.diff(x)) <= 0])
    assert cx.solve(problem, "structured").objective == pytest.approx(40 * y.var(), rel=1e-4)


def test_a_linear_objective_is_bounded_by_its_constraint_alone():
    F = cp.Variable((40, 3))
    problem = cp.Problem(cp.Maximize(cp.sum(cp.multiply(TARGETS, F))), [cp.sum(F**4) <= 2])
    best = problem.solve("CLARABEL")
    assert cx.solve(problem, "structured").objective == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("objective", [lambda F, t: cp.sum_squares(F), lambda F, t: t])
def test_a_budget_that_cannot_be_met_is_proved_infeasible(objective):
    F = cp.Variable((40, 3))
    limits = [F[:6] == TARGETS[:6], variation(F) <= 0.5]
    problem = cp.Problem(cp.Minimize(objective(F, cp.Variable())), limits)
    with pytest.raises(cx.SolveError, match="infeasible"):
        cx.solve(problem, "structured")
    assert problem.status == "infeasible"


def test_an_unbounded_lagrangian_is_no_claim_about_the_statement():
    F = cp.Variable((40, 3))
    problem = cp.Problem(cp.Minimize(cp.sum(F)), [variation(F) <= 1])
    with pytest.raises(cx.SolveError, match="may be unbounded"):
        cx.solve(problem, "structured")
    assert problem.status != "unbounded"


def test_limits_warm_starts_and_verify():
    y = np.r_[np.arange(3), np.full(37, -1)]
    plain = variation(cx.Harmonic(GRAPH, y).solve().x).value
    problem = cx.Harmonic(GRAPH, y).with_terms(
        constraints=lambda F: {"tv": variation(F) <= 0.9 * plain}
    )
    assert "a multiplier for each sum" in str(problem.explain())
    with pytest.warns(cx.AccuracyWarning):
        assert problem.solve("structured", max_iter=5).status == "iteration_limit"
    with pytest.warns(cx.AccuracyWarning):
        assert problem.solve(callback=lambda info: True).status == "stopped"
    cold, exact = problem.solve("structured"), problem.solve("CLARABEL")
    assert cold.duals["tv"] == pytest.approx(exact.duals["tv"], rel=0.05)
    assert (cold.history.bound <= exact.objective + 1e-7).all()
    assert problem.solve("structured", warm_start=cold).info["iterations"] < cold.info["iterations"]
    assert cx.verify(problem, lambda p: exact.x, solver="structured").ok


@pytest.mark.parametrize("seed", range(6))
def test_a_budget_of_zero_is_not_infeasible(seed):
    random, x = np.random.default_rng(seed), cp.Variable(30)
    graph, z = cx.knn_graph(random.normal(size=(30, 5)), 8), random.normal(size=6)
    energy = cp.Minimize(graph.edge_weights @ cp.square(graph.incidence @ x))
    found = cx.solve(cp.Problem(energy, [cp.sum_squares(x[::5] - z) <= 0]), "structured")
    assert found.objective == pytest.approx(cp.Problem(energy, [x[::5] == z]).solve(), 1e-4)


def test_an_indicator_under_a_maximum_goes_to_the_generic_solver():
    x = cp.Variable(3)
    parts = [cp.abs(x[i] - i) + cp.transforms.indicator([x[i] >= i + 1]) for i in range(3)]
    assert cx.solve(cp.Problem(cp.Minimize(cp.max(cp.hstack(parts))))).objective == pytest.approx(1)

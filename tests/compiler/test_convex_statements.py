"""Maxima, norms, pairs and convex constraints, against Clarabel: value, duals and certificate."""

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.cases import labelled_graph

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

GRAPH = labelled_graph()[0]
B, TARGETS = GRAPH.incidence, np.random.default_rng(0).uniform(0.1, 1, (40, 3))
LIMITS = np.linspace(0.1, 0.4, B.shape[0])


def rows(F):
    return cp.norm(B @ F, 2, axis=1)


PENALTIES = {
    "max": lambda F: 3 * cp.max(B @ F),
    "min": lambda F: -3 * cp.min(F),
    "range": lambda F: cp.ptp(F[:, 0]),
    "max of rows": lambda F: cp.sum(cp.max(F + 1 - TARGETS[::-1], axis=1)),
    "max of columns": lambda F: cp.sum(cp.max(F, axis=0, keepdims=True)),
    "maximum of three": lambda F: cp.sum(cp.maximum(F, F[::-1], 0.5)),
    "sum_largest": lambda F: cp.sum_largest(B @ F, 7.5),
    "sum_smallest": lambda F: -cp.sum_smallest(F[:, 1], 4),
    "largest magnitudes": lambda F: cp.sum_largest(cp.abs(B @ F), 10),
    "largest squares": lambda F: cp.sum_largest(cp.vec(cp.square(B @ F), "F"), 30),
    "largest Huber loss": lambda F: 5 * cp.max(cp.huber(B @ F, 0.1)),
    "largest power of each row": lambda F: cp.sum(cp.max(cp.abs(B @ F) ** 1.5, axis=1)) / 5,
    "longest row": lambda F: cp.max(rows(F)),
    "longest rows, squared": lambda F: cp.sum_largest(rows(F) ** 2, 12),
    "3-norm": lambda F: cp.pnorm(B @ F[:, 0], 3),
    "1.5-norm": lambda F: cp.pnorm(B @ F, 1.5),
    "mixed norm": lambda F: cp.mixed_norm(B @ F, 2, 3),
    "nuclear norm": lambda F: cp.normNuc(F),
    "spectral norm": lambda F: cp.sigma_max(F.T - 0.5),
    "kl_div": lambda F: cp.sum(cp.kl_div(F[:20], F[20:])),
    "rel_entr": lambda F: LIMITS[:40] @ cp.rel_entr(F[:, 0], F[0, 1]),
    "quad_over_lin": lambda F: cp.quad_over_lin(B @ F[:, 0], F[0, 1]) / 10,
    "cumsum of classes": lambda F: cp.sum(cp.abs(cp.cumsum(B @ F, axis=1))) / 10,
    "cumsum of nodes": lambda F: cp.sum(cp.huber(cp.cumsum(F - 0.5, axis=0))) / 10,
    "kron": lambda F: cp.sum(cp.abs(cp.kron(np.array([[1, -2], [0, 1]]), F[:5]) - 0.2)),
    "convolve": lambda F: cp.norm1(cp.convolve([1, -2, 0.5], F[:, 0])) / 5,
}
CONSTRAINTS = {
    "magnitude": lambda F: cp.abs(B @ F) <= 0.2,
    "magnitude under an entry": lambda F: 2 * cp.abs(F[:, 0] - 0.5) + 0.1 <= F[:, 1],
    "maximum": lambda F: cp.maximum(F[:, 0], 2 * F[:, 1], 0.1) <= F[:, 2],
    "minimum": lambda F: cp.minimum(F[:, 0], F[:, 1]) >= 0.5,
    "max of rows": lambda F: cp.max(F, axis=1) <= np.linspace(0.5, 1, 40),
    "inf-norm": lambda F: cp.NonNeg(0.2 - cp.norm_inf(B @ F[:, 0])),
    "ball": lambda F: cp.norm(B @ F, "fro") <= 2,
    "balls of rows": lambda F: 2 * rows(F) <= 2 * LIMITS,
    "balls of columns": lambda F: cp.norm(F, 2, axis=0) <= [2, 3, 10],
    "longest row": lambda F: cp.max(rows(F)) <= 0.3,
    "squares": lambda F: cp.sum_squares(F - 0.2) / 3 <= 2,
    "1-ball": lambda F: cp.norm1(B @ F[:, 0]) <= 10,
    "3-ball": lambda F: cp.pnorm(F, 3) <= 2,
    "nuclear ball": lambda F: cp.normNuc(F) <= 7,
    "spectral ball": lambda F: cp.sigma_max(F) <= 4,
    "square of each": lambda F: cp.square(B @ F[:, 0]) <= LIMITS**2,
    "Huber of each": lambda F: 3 * cp.huber(B @ F, 0.1) <= 0.1,
    "logarithm of each": lambda F: cp.log(F) >= -0.7,
    "exponential of each": lambda F: cp.exp(2 * F[:, 0] - F[:, 1]) <= 2,
    "square of each norm": lambda F: rows(F) ** 2 <= 0.1,
}


def check(penalty=lambda F: 0, constraint=None):
    F = cp.Variable((40, 3))
    objective = cp.sum_squares(F - TARGETS) + penalty(F)
    constraints = [constraint(F)] if constraint else []
    problem = cp.Problem(cp.Minimize(objective), constraints)
    best = problem.solve("CLARABEL")
    solution = cx.solve(problem, "structured")
    assert solution.status == "optimal"
    assert -1e-5 * abs(best) <= objective.value - best <= solution.certificate + 1e-6 * abs(best)
    for limit in constraints:
        assert np.max(limit.residual) <= 1e-5
        assert np.shape(limit.dual_value) == limit.shape
        excess = -limit.expr if isinstance(limit, cp.NonNeg) else limit.expr
        priced = objective + cp.sum(cp.multiply(limit.dual_value, excess))
        assert cx.solve(cp.Problem(cp.Minimize(priced)), "generic").objective == pytest.approx(
            best, rel=1e-3
        )


@pytest.mark.parametrize("penalty", PENALTIES.values(), ids=PENALTIES)
def test_penalties(penalty):
    check(penalty)


@pytest.mark.parametrize("constraint", CONSTRAINTS.values(), ids=CONSTRAINTS)
def test_constraints(constraint):
    check(constraint=constraint)


@pytest.mark.parametrize("seed", range(12))
def test_a_penalty_under_a_constraint_on_the_compiled_path(compiled, seed):
    rng = np.random.default_rng(seed)
    check(*(list(kinds.values())[rng.integers(len(kinds))] for kinds in (PENALTIES, CONSTRAINTS)))


def test_a_bound_that_rounds_onto_a_pole_is_not_called_met():
    x = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x + 5)), [cp.inv_pos(x + 1) <= 1e17])
    with pytest.warns(cx.AccuracyWarning), np.errstate(divide="ignore"):
        assert cx.solve(problem, "structured").status == "inaccurate"


def test_a_divergence_from_zero_goes_to_the_generic_solver():
    x = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum(cp.kl_div(x, np.array([0.0, 1.0, 2.0])))))
    assert cx.solve(problem).x == pytest.approx([0, 1, 2], abs=1e-3)


@pytest.mark.parametrize("loss", [cp.square, cp.abs])
def test_many_largest_losses_at_a_threshold_that_lags(compiled, loss):
    differences = labelled_graph(100)[0].incidence
    F, targets = cp.Variable((100, 3)), np.random.default_rng(0).random((100, 3))
    worst = cp.sum_largest(loss(differences @ F), 300)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(F - targets) + worst / 20))
    best, solution = problem.solve("CLARABEL"), cx.solve(problem, "structured")
    assert (solution.status, solution.info["method"]) == ("optimal", "primal-dual")
    assert solution.info["iterations"] < 200
    assert -1e-6 * best <= solution.objective - best <= solution.certificate + 1e-6 * best

"""Bounds on each row's loss, losses of losses, means and arrays, against Clarabel."""

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from cvxprop.compiler import read_problem
from tests.compiler.test_convex_statements import LIMITS, TARGETS, B, check, rows

pytestmark = pytest.mark.filterwarnings(
    "ignore:Solution may be inaccurate", "ignore:.*SCIPY backend", "ignore:.*dimension greater"
)

SIGNS = np.where(TARGETS > 0.7, 1.0, -1.0)
NEIGHBOURS = np.random.default_rng(2).integers(40, size=(40, 4))
SHARES = np.random.default_rng(3).random((40, 4, 1))


def around(F):
    return F[NEIGHBOURS] - cp.reshape(F, (40, 1, 3), "C")


CONSTRAINTS = {
    "squares of each row": lambda F: cp.sum(cp.square(F), axis=1) <= 0.5,
    "magnitudes of each row": lambda F: cp.sum(cp.abs(B @ F), axis=1) <= LIMITS,
    "Huber of each column": lambda F: 2 * cp.sum(cp.huber(F.T - 0.3, 0.1), axis=0) + 1 <= 1.1,
    "entropy of each row": lambda F: cp.sum(cp.entr(F), axis=1) >= 1,
    "log-sum-exp of each row": lambda F: cp.log_sum_exp(F - 1.5, axis=1) <= 0,
    "norm under an entry": lambda F: cp.norm(F[:, :2], 2, axis=1) <= F[:, 2],
    "norms under one entry": lambda F: rows(F) <= F[0, 0] / 3,
    "square under an entry": lambda F: cp.square(F[:, 0]) <= F[:, 1] - 0.3,
    "exponential under an entry": lambda F: cp.exp(F[:, 0]) <= 3 * F[:, 1],
    "two losses": lambda F: cp.square(F[:, 0]) + cp.abs(F[:, 1] - F[:, 2]) <= 0.3,
    "weighted squares": lambda F: cp.square(F) @ np.arange(1, 4) <= 1,
    "Huber of a norm under an entry": lambda F: cp.huber(cp.norm(F[:, :2], 2, axis=1)) <= F[:, 2],
    "flat losses of columns": lambda F: cp.sum(cp.pos(cp.abs(30 * F.T) - 10), axis=0) <= 5,
    "weighted flat losses": lambda F: cp.sum(cp.multiply(TARGETS, cp.pos(30 * F - 8)), axis=1) <= 9,
    "magnitudes of an array": lambda F: cp.abs(around(F)) <= 0.3,
}
PENALTIES = {
    "exclusive lasso": lambda F: cp.sum_squares(cp.sum(cp.abs(F - 0.4), axis=1)),
    "largest hinges": lambda F: cp.sum_largest(cp.pos(1 - cp.multiply(SIGNS, F)), 20),
    "largest logistic losses": lambda F: cp.sum_largest(cp.logistic(cp.multiply(-SIGNS, F)), 20),
    "largest rise on each edge": lambda F: cp.sum(cp.max(cp.pos(B @ F), axis=1)) / 10,
    "worst row": lambda F: 5 * cp.max(cp.sum(cp.square(B @ F), axis=1)),
    "norm of hinges": lambda F: cp.norm(cp.pos(B @ F[:, 0] - 0.1)),
    "3-norm of squares": lambda F: cp.pnorm(cp.square(B @ F[:, 0]), 3),
    "larger of two losses": lambda F: cp.sum(cp.maximum(cp.abs(F[:, 0] - 0.5), cp.square(F[:, 1]))),
    "excess of each row": lambda F: cp.sum(cp.pos(cp.sum(cp.square(F), axis=1) - 0.5)),
    "hyperedges in a loop": lambda F: sum(
        cp.square(cp.pos(cp.max(F[e, 0]) - cp.min(F[e, 0]))) for e in NEIGHBOURS
    ),
    "an array's entries": lambda F: cp.sum(cp.multiply(SHARES, cp.huber(around(F), 0.1))),
    "an array's means": lambda F: cp.sum_squares(cp.sum(cp.multiply(SHARES, around(F)), axis=1)),
    "an array's largest": lambda F: cp.sum(cp.max(cp.abs(around(F)), axis=1)) / 5,
}


@pytest.mark.parametrize("constraint", CONSTRAINTS.values(), ids=CONSTRAINTS)
def test_constraints(constraint):
    check(constraint=constraint)


@pytest.mark.parametrize("penalty", PENALTIES.values(), ids=PENALTIES)
def test_penalties(penalty):
    check(penalty)


@pytest.mark.parametrize("seed", range(4))
def test_both_on_the_compiled_path(compiled, seed):
    rng = np.random.default_rng(seed)
    check(*(list(kinds.values())[rng.integers(len(kinds))] for kinds in (PENALTIES, CONSTRAINTS)))


@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize("loss", [cp.square, cp.abs, cp.pos])
def test_a_mean_is_never_made_dense(loss, axis):
    F, targets = cp.Variable((1000, 2)), np.random.default_rng(0).normal([1, 5], size=(1000, 2))

    def problem(mean, *constraints):
        total = cp.sum_squares(F - targets) + cp.sum(loss(F - mean))
        return cp.Problem(cp.Minimize(total), list(constraints))

    mean = cp.mean(F, axis=axis, keepdims=True)
    stated, own = problem(mean), cp.Variable(mean.shape)
    assert read_problem(stated).form.work < 10 * F.size
    best, solution = problem(own, own == mean).solve("CLARABEL"), cx.solve(stated, "structured")
    assert solution.status == "optimal"
    assert stated.objective.value == pytest.approx(solution.objective, rel=1e-12)
    assert -1e-7 * best <= solution.objective - best <= solution.certificate + 1e-7 * best


def test_a_mean_that_an_atom_repeats_is_never_made_dense():
    x, y = cp.Variable(1000), np.random.default_rng(0).normal(size=1000)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - y) + cp.sum(cp.maximum(x, cp.mean(x)))))
    assert read_problem(problem).form.work < 10 * x.size
    solution = cx.solve(problem, "structured")
    assert solution.status == "optimal"
    assert problem.objective.value == pytest.approx(solution.objective, rel=1e-12)


def test_a_constant_under_a_maximum_does_not_loosen_the_tolerance():
    def solved(constant):
        F = cp.Variable((40, 3))
        worst = cp.sum_largest(cp.sum(cp.square(F), axis=1) + constant, 3)
        return cx.solve(cp.Problem(cp.Minimize(cp.sum_squares(F - TARGETS) + worst)), "structured")

    assert solved(1e9).objective - 3e9 == pytest.approx(solved(0).objective, rel=1e-4)


def test_cones_in_a_loop_are_one_term():
    F = cp.Variable((40, 3))
    limits = [cp.norm(F[i, :2]) <= F[i, 2] for i in range(40)]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(F - TARGETS)), limits)
    assert len(read_problem(problem).form.constraints) == 1
    best, duals = problem.solve("CLARABEL"), np.ravel([limit.dual_value for limit in limits])
    assert cx.solve(problem, "structured", tol=1e-7).objective == pytest.approx(best, rel=1e-6)
    assert [limit.dual_value for limit in limits] == pytest.approx(duals, abs=1e-3)


def test_a_long_running_sum():
    x, signal = cp.Variable(4000), np.sin(np.arange(4000) / 50)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(cp.cumsum(x) - signal) + cp.sum_squares(x)))
    best, solution = problem.solve("CLARABEL"), cx.solve(problem, "structured", tol=1e-3)
    assert problem.objective.value == pytest.approx(solution.objective, rel=1e-9)
    assert solution.status == "optimal"
    assert -1e-7 <= solution.objective - best <= solution.certificate + 1e-7


def test_a_variable_of_three_dimensions():
    X, targets = cp.Variable((6, 5, 3), nonneg=True), np.random.default_rng(0).random((6, 5, 3))
    jumps = cp.sum(cp.abs(X[1:] - X[:-1])) + cp.sum(cp.abs(X[:, 1:] - X[:, :-1]))
    rows_sum = cp.sum(X, axis=2) == 1
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X - targets) + jumps / 10), [rows_sum])
    problem.solve("CLARABEL")
    exact = X.value
    assert cx.solve(problem, "structured", tol=1e-8).x == pytest.approx(exact, abs=1e-3)
    assert rows_sum.dual_value.shape == (6, 5)

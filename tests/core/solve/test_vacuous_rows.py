"""A condition that holds everywhere but for rounding constrains nothing."""

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.core.solve.test_statuses import least, status_of

RANDOM = np.random.default_rng(0)
A, TARGETS = RANDOM.normal(size=(30, 3)), RANDOM.normal(size=30) + 1
L = cx.knn_graph(A, k=4).laplacian()
CONDITIONS = {
    "a sum": lambda x, unit: cp.sum(unit * L @ x) == 0,
    "an inequality": lambda x, unit: cp.sum(unit * L @ (x - 3)) >= 0,
    "its reverse": lambda x, unit: cp.sum(unit * L @ (x - 3)) <= 0,
    "symmetry": lambda x, unit: (M := (unit * A).T @ cp.diag(x / 3) @ A) == M.T,
}


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
@pytest.mark.parametrize("condition", CONDITIONS.values(), ids=CONDITIONS)
def test_a_stated_one(condition, unit):
    x = cp.Variable(30)
    problem = least(cp.sum_squares(x - TARGETS), condition(x, unit))
    assert cx.solve(problem).x == pytest.approx(TARGETS, abs=1e-5)
    assert cx.verify(problem, TARGETS).ok


def test_its_constant_and_the_other_rows_still_count():
    x = cp.Variable(30)
    rows = cp.hstack([cp.sum(L @ x), 1e-20 * (A[:, 0] @ x)])
    assert A[:, 0] @ cx.solve(least(cp.sum_squares(x), rows == [0, 1e-20])).x == pytest.approx(1)
    assert "infeasible" in status_of(least(cp.sum_squares(x), rows == [1, 0]), None)


@pytest.mark.parametrize("unit", [1e-5, 1e-3, 1e3])
@pytest.mark.parametrize("loss", [cp.lambda_max, lambda M: cp.lambda_sum_largest(M, 2)])
def test_the_symmetry_that_an_eigenvalue_needs(loss, unit):
    def problem(unit):
        x, B = cp.Variable(8, nonneg=True), unit * A[:8]
        return least(loss(B.T @ cp.diag(x / unit) @ B), cp.sum(x) == unit)

    best = problem(1).solve("CLARABEL")
    assert cx.solve(problem(unit)).objective == pytest.approx(best * unit**2, rel=1e-4)


def test_a_huge_limit_is_no_rounding():
    x = cp.Variable(30)
    assert status_of(least(cp.sum_squares(x), A[:, 0] @ x >= 1e45), None) != "infeasible"


@pytest.mark.parametrize("unit", [1e-9, 1, 1e8])
def test_its_constant_is_judged_in_the_datas_units(unit):
    x, t = cp.Variable(30), unit * TARGETS
    fit = cp.sum_squares(x - t)
    assert cx.solve(least(fit, cp.sum(L @ (x - t)) == 0)).x == pytest.approx(t, abs=1e-5 * unit)
    assert status_of(least(fit, cp.sum(L @ x) == unit), None) != "optimal"
    assert status_of(least(fit, cp.sum(L @ x) == np.sum(L @ t)), None) != "infeasible"


@pytest.mark.parametrize("limited", [cp.sum, cp.norm, cp.sum_squares, cp.exp, lambda x: -cp.log(x)])
def test_an_infinite_limit_binds_nothing(limited):
    x = cp.Variable(3)
    objective = cp.Minimize(cp.sum_squares(x - 1) + cp.norm1(x))
    problem = cp.Problem(objective, [limited(x) <= np.inf, cp.abs(x) <= np.array([np.inf, 0.1, 2])])
    solution = cx.solve(problem)
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(2.41))
    assert cx.verify(problem, np.array([0.5, 0.1, 0.5])).ok


@pytest.mark.parametrize("cap", [1, 1e8, 1e15])
def test_a_small_complex_equality_is_no_rounding_beside_a_large_limit(cap):
    w, h = cp.Variable(3, complex=True), 1e-6 * (A[0] + 1j * A[1])
    found = cx.solve(least(cp.norm(w - 1), h @ w == 0, cp.abs(w) <= 10 * cap))
    assert found.objective == pytest.approx(abs(h.sum()) / np.linalg.norm(h), rel=1e-4)


def test_a_complex_equality_that_is_taken_for_rounding_is_still_checked():
    w, h = cp.Variable(3, complex=True), 1e-15 * (A[0] + 1j * A[1])
    status = status_of(least(cp.norm(w - 1) + 1, h @ w == 0), None)
    assert status != "optimal" or abs(h @ w.value) < 1e-20


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_rows_that_cancel_a_users_first_draw_are_kept(seed):
    direction, b = np.random.default_rng(seed).normal(size=(2, 8))
    x, P = cp.Variable(8), np.eye(8) - np.outer(direction, direction) / (direction @ direction)
    found = cx.solve(cp.Problem(cp.Minimize(cp.sum_squares(x - b)), [P @ x == 0]))
    assert found.objective == pytest.approx(b @ P @ b, rel=1e-6)

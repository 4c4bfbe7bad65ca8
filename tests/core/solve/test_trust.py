"""A solver that shows no proof is believed only where its tolerances mean something."""

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.core.solve.test_statuses import least, status_of


@pytest.mark.parametrize("solver", ["HIGHS", "SCIPY"])
def test_a_huge_limit_is_not_infinite(solver):
    x, y = cp.Variable(2, bounds=[0, 1e25]), cp.Variable(2)
    for problem in (least(-cp.sum(x)), least(-cp.sum(y), y <= 1e25)):
        assert status_of(problem, solver) != "unbounded"


def test_a_steep_chain_is_no_conflict():
    x = cp.Variable(30)
    assert status_of(least(x[-1], x[0] >= 1, x[1:] >= 10 * x[:-1]), "OSQP") != "infeasible"


@pytest.mark.parametrize(("unit", "status"), [(1, "optimal"), (1e-6, "optimal_inaccurate")])
def test_tiny_costs(unit, status):
    x = cp.Variable(3, boolean=True)
    assert status_of(least(-unit * np.array([3, 4, 5]) @ x, cp.sum(x) <= 2), None) == status


@pytest.mark.parametrize("boolean", [True, (np.arange(6),)], ids=["all", "by index"])
@pytest.mark.parametrize(("unit", "M"), [(1, 10), (1, 5e6), (1e5, 100)])
def test_a_big_m_admits_no_fraction(unit, M, boolean):
    pytest.importorskip("pyscipopt")
    random, x, z = np.random.default_rng(0), cp.Variable(6), cp.Variable(6, boolean=boolean)
    A, dense = random.normal(size=(20, 6)), random.normal(size=6)
    problem = least(cp.sum_squares(unit * A @ x - A @ dense), cp.abs(x) <= M * z, cp.sum(z) <= 2)
    status = status_of(problem, None)
    assert (status == "optimal") == (np.sum(unit * np.abs(x.value) > 1e-4) <= 2)
    assert not cx.verify(problem, {x: dense / unit, z: np.zeros(6)}).ok


@pytest.mark.parametrize("unit", [1, 1e-4])
def test_integer_least_squares_below_the_solvers_tolerance(unit):
    pytest.importorskip("pyscipopt")
    A, x = np.random.default_rng(0).normal(size=(8, 4)), cp.Variable(4, integer=True)
    fit = cp.sum_squares(unit * A @ x - unit * A @ [1.1, 3, 2, 0.9])
    if status_of(least(fit, x >= 0, x <= 4), None) == "optimal" or unit == 1:
        assert x.value == pytest.approx([1, 3, 2, 1], abs=1e-5)


def test_a_quadratic_form_of_integers_beside_a_parameter():
    pytest.importorskip("pyscipopt")
    z, cash = cp.Variable(2, integer=True), cp.Variable(nonneg=True)
    risk = cp.quad_form(z, np.array([[2.0, 1], [1, 2]]))
    problem = least(risk - z @ [5, 7] - cash / 10, z.sum() + cash == cp.Parameter(value=10.0))
    assert (status_of(problem, None), problem.value) == ("optimal", pytest.approx(-6.8))


def test_a_finite_set_is_not_relaxed():
    x = cp.Variable(3)
    problem = least(cp.norm1(x - [0.4, 1.3, 2.6]), cp.FiniteSet(x, [0, 1, 3]))
    assert cx.solve(problem).x == pytest.approx([0, 1, 3])
    assert status_of(least(0, *problem.constraints, cp.sum(x) == 8), None) == "infeasible"
    with pytest.raises(cx.SolveError, match="FiniteSet needs"):
        cx.solve(problem, "CLARABEL")


def test_a_diagonal_matrix_of_integers():
    Z = cp.Variable((2, 2), diag=True, integer=True)
    solution = cx.solve(cp.Problem(cp.Minimize(cp.sum(cp.abs(Z - np.diag([2.4, -1.3]))))))
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(0.7))


def test_highs_is_not_believed_about_a_quadratic_program_with_its_ridge():
    x = cp.Variable(2)
    assert status_of(least(x[0] ** 2 + x[1], x[0] >= 1), "HIGHS") != "optimal"
    assert status_of(least(cp.sum_squares(1e-3 * x - [30, 50]), x >= 0), "HIGHS") != "unbounded"
    assert status_of(least(cp.sum_squares(x - [3, -5]), x >= 0), "HIGHS") == "optimal"


def test_scip_is_not_believed_about_a_row_that_it_skips():
    pytest.importorskip("pyscipopt")
    x = cp.Variable(integer=True)
    assert status_of(least(-x, 0 * x == 1, x >= 0), "SCIP") != "unbounded"


def test_sorted_squares_of_integers_are_not_linear():
    pytest.importorskip("pyscipopt")
    problem = least(cp.dotsort(cp.square(cp.Variable(2, integer=True) - 0.5), [3, 1]))
    assert cx.solve(problem).objective == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_scip_cuts_off_no_choice_in_large_units(seed):
    pytest.importorskip("pyscipopt")
    random, z = np.random.default_rng(seed), cp.Variable(7, boolean=True)
    A, y, costs = 1e4 * random.normal(size=(12, 7)), 2e4 * random.normal(size=12), random.random(7)
    choices = np.array([c for c in np.ndindex((2,) * 7) if sum(c) == 3])
    misses = choices @ A.T - y
    radius = 1.001 * np.quantile(norms := np.linalg.norm(misses, axis=1), 0.3)
    found = cx.solve(least(costs @ z, z.sum() == 3, cp.norm(A @ z - y) <= radius))
    assert found.objective == pytest.approx((choices @ costs)[norms <= radius].min())
    for unit in (0.1, 10):
        quartic = least(cp.sum((unit * A @ z - unit * y) ** 4), z.sum() == 3)
        assert status_of(quartic, None, time_limit=1) not in ("optimal", "infeasible")

"""A loss whose curvature depends on the size of its argument is solved in any units."""

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.core.solve.test_statuses import least, status_of

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
PRICES = np.arange(1.0, 9.0)


def assert_solved(problem, x, exact, solver):
    x.value = exact
    best, x.value = problem.objective.value, None
    options = {"max_iter": 2000} if solver else {}
    solution = cx.solve(problem, solver, **options)
    assert solution.status == "optimal"
    assert problem.objective.value == pytest.approx(best, rel=solution.tol, abs=0)


@pytest.mark.parametrize("solver", [None, "structured"])
@pytest.mark.parametrize("unit", [1e-6, 1e3, 1e9])
@pytest.mark.parametrize("power", [1.5, 4])
def test_a_total_is_shared_among_powers(power, unit, solver):
    x, shares = cp.Variable(8, nonneg=True), PRICES ** (1 / (1 - power))
    problem = least(PRICES @ x**power, cp.sum(x) == unit * shares.sum())
    assert_solved(problem, x, unit * shares, solver)


@pytest.mark.parametrize("solver", [None, "structured"])
def test_traffic_takes_the_same_time_on_every_road(solver):
    free, capacity, x = np.array([10.0, 20, 25]), np.array([200.0, 400, 300]), cp.Variable(3)
    flows = capacity * ((26 / free - 1) / 0.15) ** 0.25
    delay = free @ x + (0.03 * free / capacity**4) @ x**5
    assert_solved(least(delay, cp.sum(x) == flows.sum(), x >= 0), x, flows, solver)


@pytest.mark.parametrize("unit", [1e-6, 1e3, 1e6])
@pytest.mark.parametrize(("loss", "power"), [(cp.inv_pos, 0.5), (lambda x: -cp.log(x), 1.0)])
def test_a_budget_far_from_the_first_point_is_spent(loss, power, unit):
    x, shares = cp.Variable(8), PRICES**power
    problem = least(PRICES @ loss(x), cp.sum(x) <= unit * shares.sum())
    assert_solved(problem, x, unit * shares, "structured")


def test_a_bound_on_fourth_powers_in_the_thousands():
    x = cp.Variable(12)
    assert_solved(least(-cp.sum(x), cp.sum(x**4) <= 12e12), x, np.full(12, 1e3), None)


def test_a_bound_of_zero_on_a_sum_of_logarithms():
    x = cp.Variable(12)
    assert_solved(least(cp.sum(x), cp.sum(cp.log(x)) >= 0), x, np.ones(12), "structured")


@pytest.mark.parametrize("unit", [1.0, 1e3, 1e6])
def test_other_units_do_not_hide_a_conflict_with_a_power(unit):
    x = cp.Variable(3)
    problem = least(cp.sum(x**4), cp.sum(x) == 3 * unit, cp.sum(x**4) <= 2.9 * unit**4)
    assert status_of(problem, None) != "optimal"

"""The statuses unbounded and infeasible need a ray, also on a curved cone."""

import warnings

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.core.solve.test_statuses import least, status_of

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize(
    "objective",
    [
        lambda x: -25 * x - cp.entr(x),
        lambda x: -30 * x + cp.kl_div(x, 1),
        lambda x: -2 * x + cp.power(x, 1.01),
        lambda x: x - 2 * cp.power(x, 0.99),
    ],
)
def test_a_function_that_is_nearly_linear_is_not_unbounded(objective):
    assert status_of(least(cp.sum(objective(cp.Variable(3)))), None) != "unbounded"


def test_nor_is_a_power_cone():
    x, t = cp.Variable(), cp.Variable()
    assert status_of(least(t - 2 * x, cp.PowCone3D(t, 1, x, 0.99)), None) != "unbounded"


@pytest.mark.parametrize(
    "objective", [lambda x: cp.exp(-x) - x, lambda x: cp.norm(x) - 2 * x, cp.log_sum_exp]
)
def test_a_ray_of_a_curved_cone_is_a_proof(objective):
    assert status_of(least(cp.sum(objective(cp.Variable(3)))), None) == "unbounded"


@pytest.mark.parametrize("weight", [1e3, 1e5, 1e7])
def test_a_lightly_weighted_logarithm_that_nothing_limits(weight):
    flows = cp.Variable(3)
    problem = least(-np.array([weight, weight, 1]) @ cp.log(flows), flows[0] + flows[1] <= 10)
    assert status_of(problem, None) != "optimal"
    assert not cx.verify(problem, [5, 5, 1e11]).ok
    capped = least(problem.objective.expr, *problem.constraints, flows <= 1e3)
    assert status_of(capped, None) == "optimal"


@pytest.mark.parametrize("solver", [None, "SCS"])
def test_a_huge_power_is_no_conflict(solver):
    random, x = np.random.default_rng(0), cp.Variable(5)
    residuals = random.normal(size=(30, 5)) @ x - 100 * random.normal(size=30)
    t, loss = cp.Variable(), cp.sum(cp.abs(residuals) ** 10)
    for problem in (least(loss), least(t, loss <= t), least(cp.sum(cp.exp(x)), x >= 40)):
        assert status_of(problem, solver) != "infeasible"


@pytest.mark.parametrize("loss", [lambda x: -cp.entr(x), lambda x: -cp.log(x), cp.exp, cp.logistic])
@pytest.mark.parametrize(("mean", "status"), [(4.01, "infeasible"), (3.99, "optimal")])
def test_a_conflict_is_proved_whatever_the_objective(loss, mean, status):
    p = cp.Variable(4, nonneg=True)
    problem = least(cp.sum(loss(p)), cp.sum(p) == 1, np.arange(1, 5) @ p >= mean)
    assert status_of(problem, None) == status


def test_a_conflict_beside_a_power_is_still_proved():
    x = cp.Variable(5)
    assert status_of(least(cp.sum(x**4), x >= 1, cp.sum(x) <= 1), None) == "infeasible"
    held = cp.sum(x**4) + cp.transforms.indicator([x >= 1])
    assert status_of(least(held, cp.sum(x) <= 1), None) == "infeasible"


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_a_slow_ray_beside_a_large_entry_is_no_optimum(solver):
    x = cp.Variable(7)
    A = np.array([[6, 0, -5, 0, 0, -2, 0], [0, 1, 0, 2, 0, 0, -2], [0, 3, 10, 0, 2, 0, -6]])
    costs = np.array([0, -6, -50, 21, -8, 7, 12 - 2**-10])  # the ray is 2 e_1 + e_6
    problem = least(costs @ x, A @ x == A @ [100, 1, 1e7, 0, 0, 0, 0], x >= 0)
    with pytest.raises(cx.SolveError, match="unbounded"):
        cx.solve(problem, solver)


@pytest.mark.parametrize(("rate", "periods"), [(1.1, 280), (2, 45)])
def test_a_state_that_grows_for_long_is_no_ray(rate, periods):
    x, u = cp.Variable(periods + 1), cp.Variable(periods)
    dynamics = [x[0] == 1, x[1:] == rate * x[:-1] + u]
    assert status_of(least(-x[-1], *dynamics, cp.abs(u) <= 1), None) != "unbounded"


def test_a_start_at_a_pole_is_no_ray():
    x = cp.Variable(6, nonneg=True, value=np.zeros(6))
    problem = least(cp.sum(cp.kl_div(1.0 + np.arange(6) % 3, x)) + 0.3 * cp.sum(x))
    with warnings.catch_warnings(action="ignore", category=cx.AccuracyWarning):
        found = cx.solve(problem, "structured", warm_start=True, max_iter=2000)
    assert found.status != "optimal" or found.objective == pytest.approx(12 * np.log(1.3), rel=1e-4)

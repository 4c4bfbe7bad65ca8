"""A constraint's limit gives it, and the answer, a size, however small that is."""

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.core.solve.test_statuses import least, status_of

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("total", [1e-6, 1e-12])
def test_a_small_total_of_many_entries_is_met_in_its_own_units(total):
    x = cp.Variable(3200)
    assert status_of(least(-cp.sum(cp.log(x)), cp.sum(x) == total), None) == "optimal"
    assert x.value.sum() / total == pytest.approx(1, rel=2e-6)  # of both sides


@pytest.mark.parametrize("excess", [1e-3, 1e-4])
def test_many_small_cones_do_not_add_up_to_a_breach(excess):
    x, total = cp.Variable(300), 1e-3
    too_even = cp.sum(cp.entr(x)) >= (1 + excess) * total * np.log(300 / total)
    problem = least(cp.sum(cp.exp(x / total)), cp.sum(x) == total, too_even)
    assert status_of(problem, None) != "optimal"


@pytest.mark.parametrize(
    ("solver", "size", "radius"), [("structured", 10, 1e-2), (None, 200, 1e-6)]
)
def test_a_small_residual_is_held_to_the_terms_that_cancel_in_it(solver, size, radius):
    random, x = np.random.default_rng(0), cp.Variable(size)
    truth, A = random.normal(size=size), random.normal(size=(size // 2, size))
    problem = least(cp.norm1(x), cp.norm1(A @ x - A @ truth) <= radius)
    assert status_of(problem, solver) == "optimal"


@pytest.mark.parametrize("size", [1e-6, 1e-9, 1e-12])
def test_an_answer_that_a_determinant_makes_tiny_is_not_zero(size):
    Z = cp.Variable((2, 2), PSD=True)
    problem = least(cp.trace(Z), cp.log_det(Z) >= 2 * np.log(size))
    is_optimal = status_of(problem, None) == "optimal"
    assert is_optimal == (problem.value / size == pytest.approx(2, rel=1e-4))
    assert not any(cx.verify(problem, k * size * np.eye(2)).ok for k in (0.999, 1.001, 100))


@pytest.mark.parametrize("power", [-0.5, -1, -2])
def test_a_budget_on_a_function_with_a_pole(power):
    x = cp.Variable(3)
    problem = least(cp.sum(x), cp.sum(cp.power(x, power)) <= 3)
    assert status_of(problem, "structured") == "optimal"
    assert problem.value == pytest.approx(3, rel=1e-4)

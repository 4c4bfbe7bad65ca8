"""What a perspective, a support function or a partial minimum holds is solved as stated."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize

import cvxprop as cx
from tests.core.solve.test_statuses import least

FUNCTIONS = {
    "reciprocals": lambda x: cp.sum(cp.inv_pos(x)),
    "roots": lambda x: -cp.sum(cp.sqrt(x)),
    "cubes": lambda x: cp.sum(x**3) + 1,
    "a p-norm": lambda x: cp.pnorm(x - 1, 3),
    "exponentials": lambda x: cp.sum(cp.xexp(x)),
    "an eigenvalue": lambda x: cp.lambda_max(cp.diag(x) + np.ones((3, 3))),
    "affine": lambda x: cp.sum(x) + 3,
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_perspective_keeps_its_cones_apart(function):
    x, s, t = cp.Variable(3, nonneg=True), cp.Variable(nonneg=True), cp.Variable()
    at = np.array([1.0, 2, 3])
    problem = least(t, cp.perspective(function(x), s) <= t, x == at, s == 2)
    best = 2 * function(cp.Constant(at / 2)).value
    assert cx.solve(problem).objective == pytest.approx(best, rel=1e-6)
    assert cx.verify(problem, {x: at, s: 2, t: best}).ok
    assert cx.verify(problem, {x: at, s: 2, t: best + 0.1}).verdict == "fail"


def test_an_exponent_in_a_perspective_is_not_rounded():
    x, s = cp.Variable(), cp.Variable(nonneg=True)
    problem = least(-x, cp.perspective(x**1.0004, s) <= 1e-3, s == 1)
    assert cx.solve(problem).objective == pytest.approx(-(1e-3 ** (1 / 1.0004)), rel=1e-4)
    assert cx.verify(problem, {x: 1e-3, s: 1}).verdict == "fail"


def test_no_bounds_are_inferred_in_a_partial_minimum():
    w, y, b = cp.Variable(2), cp.Variable(), cp.Variable(boolean=True)
    inner = least(y, cp.max(cp.abs(2 * (np.array([[1, 2], [3, -1]]) @ w))) <= y)
    problem = least(-w[0] - b, partial_optimize(inner, [y], [w]) <= 14)
    assert cx.solve(problem).objective == pytest.approx(-4)


def test_a_perspective_may_end_at_a_scale_of_zero():
    x, s, on = cp.Variable(), cp.Variable(nonneg=True), cp.Variable(boolean=True)
    problem = least(cp.perspective(cp.abs(x) + 1, s, f_recession=cp.abs(x)), x >= 3, s == on)
    assert (cx.solve(problem).objective, problem.value) == pytest.approx((3, 3))


def test_the_convex_hull_of_two_discs():
    (a, b), (s, r) = (cp.Variable(2), cp.Variable(2)), (cp.Variable(nonneg=True) for _ in "sr")
    discs = cp.perspective(cp.norm(a - [2, 0]) - 1, s), cp.perspective(cp.norm(b + 2) - 1, r)
    problem = least(-a[0] - b[0], s + r == 1, *(disc <= 0 for disc in discs))
    assert cx.solve(problem).objective == pytest.approx(-3)
    assert problem.constraints[1].dual_value > 0.5


def test_a_finite_set_in_a_partial_minimum_is_not_relaxed():
    x, y, t = (cp.Variable() for _ in range(3))
    next_up = partial_optimize(least(y, y >= x, cp.FiniteSet(y, [0, 3, 5])), [y])
    for problem in (least(next_up, x == 1), least(t, next_up <= t, x == 1)):
        assert (cx.solve(problem).objective, problem.value) == pytest.approx((3, 3))


def test_a_constraint_that_is_used_inside_too_has_its_own_dual():
    x, y = cp.Variable(), cp.Variable()
    above = y >= x + 1
    cx.solve(least(partial_optimize(least(y**2, above), [y]) + 3 * y, above, x == 0))
    assert above.dual_value == pytest.approx(3)


def test_one_partial_minimum_is_not_taken_at_two_points():
    x, y = cp.Variable(), cp.Variable()
    square = partial_optimize(least(y**2, y >= x + 1), [y])
    problem = least(partial_optimize(least(square, x >= 0), [x]) + square, x == 1)
    with pytest.raises(cx.InputError, match="again for each use"):
        cx.solve(problem)

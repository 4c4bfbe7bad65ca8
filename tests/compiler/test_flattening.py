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

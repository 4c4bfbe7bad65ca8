"""Nothing is lost where a complex problem is split into real and imaginary parts."""

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.core.solve.test_statuses import least


@pytest.mark.parametrize("axis", [0, 1])
def test_complex_squares_are_summed_along_their_axis(axis):
    C, X = np.array([[3, 4j], [1 + 1j, -2]]), cp.Variable((2, 2), complex=True)
    problem = least(cp.sum_squares(X - C), cp.sum_squares(X, axis=axis) <= 1)
    best = C / np.linalg.norm(C, axis=axis, keepdims=True)
    assert cx.solve(problem).x == pytest.approx(best, abs=1e-4)
    assert cx.verify(problem, best).ok


@pytest.mark.parametrize("leaf", [cp.Constant, lambda c: cp.Parameter(complex=True, value=c)])
def test_a_small_real_part_counts(leaf):
    z, c = cp.Variable(complex=True), np.complex128(5e-6 + 2e-5j)
    problem = least(cp.abs(z), cp.real(leaf(c) * z) >= 1e-5)
    assert cx.solve(problem).objective == pytest.approx(1e-5 / abs(c))
    assert cx.verify(problem, {z: -0.5j}).verdict == "fail"


@pytest.mark.parametrize("attribute", ["nonneg", "imag"])
def test_an_attribute_that_would_be_lost_is_refused(attribute):
    X = cp.Variable((2, 2), hermitian=True, **{attribute: True})
    problem = least(cp.real(X[0, 0]), cp.abs(X) <= 1)
    with pytest.raises(cx.SolveError, match="State it as a constraint"):
        cx.solve(problem)
    assert cx.verify(problem, np.zeros((2, 2))).verdict == "inconclusive"


def test_an_imaginary_part_that_is_rounding_does_not_bind_a_real_variable():
    x, row = cp.Variable(3), np.array([1 + 2e-16j, 1 + 1e-16j, 1 + 4e-16j])
    found = cx.solve(least(cp.sum(cp.exp(x)), row @ x == 3))
    assert (found.status, found.objective) == ("optimal", pytest.approx(3 * np.e, rel=1e-6))

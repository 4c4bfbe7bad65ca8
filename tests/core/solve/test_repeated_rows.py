"""A long sum that many rows repeat is dense for CVXPY, although the statement is small."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx
from cvxprop.core.solve.repeated_rows import repeated_coefficients

N = 240
ONES = np.ones((N, 1))
GROUPS = np.arange(N) % 2
MEMBERS = sp.csr_array(np.eye(2)[GROUPS])
PATH = sp.diags_array([1.0] * 13, offsets=range(-6, 7), shape=(N, N))
x, X = cp.Variable(N), cp.Variable((N, 3))
REPEATED = {
    "mean": x - cp.mean(x),
    "weighted mean": x - np.arange(1, N + 1) @ x,
    "column means": X - cp.mean(X, axis=0, keepdims=True),
    "low rank": ONES @ (ONES.T @ X),
    "low rank on the right": (X.T @ ONES) @ ONES.T,
    "group means": x - MEMBERS @ (MEMBERS.T @ x),
    "group means by index": x - (MEMBERS.T @ x)[GROUPS],
    "a Kronecker product": cp.kron(ONES, ONES.T @ X),
    "a long kernel": cp.convolve(np.ones(N), x),
}
NOT_REPEATED = {
    "hops": PATH @ (PATH @ (PATH @ (PATH @ x))),
    "an offset": x - cp.Variable(),
    "a maximum": x - cp.max(x),
    "row sums": X - cp.sum(X, axis=1, keepdims=True),
    "a short kernel": cp.convolve(np.ones(5), x),
    "a dense map": np.ones((N, N)) @ x,
}


def count(expression):
    return repeated_coefficients(cp.Problem(cp.Minimize(cp.sum(expression))))


@pytest.mark.parametrize("name", REPEATED)
def test_the_count_is_near_that_of_cvxpy(name):
    problem = cp.Problem(cp.Minimize(0), [(rows := REPEATED[name]) == 1])
    assert count(rows) == pytest.approx(problem.get_problem_data("CLARABEL")[0]["A"].nnz, rel=0.02)


@pytest.mark.parametrize("name", NOT_REPEATED)
def test_short_rows_and_stated_matrices_are_not_counted(name):
    assert count(NOT_REPEATED[name]) == 0


def test_shrinkage_to_the_mean_of_a_long_vector_is_solved_and_verified():
    y, x = np.random.default_rng(0).normal(size=10_000), cp.Variable(10_000)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - y) + y.size * cp.var(x)))
    best = (y + y.mean()) / 2
    with cx.memory_limit(1):
        np.testing.assert_allclose(cx.solve(problem, tol=1e-9).x, best, atol=1e-4)
        assert [cx.verify(problem, c).verdict for c in (best, y / 3)] == ["pass", "fail"]
        with pytest.raises(cx.TooLargeError, match="a variable of its own"):
            cx.solve(problem, solver="CLARABEL")


def test_a_convolution_that_fits_no_memory_is_refused_before_it_is_built():
    x = cp.Variable(30_000)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(cp.convolve(np.ones(6000), x) - 1)))
    with cx.memory_limit(1), pytest.warns(match="dense map"), pytest.raises(cx.TooLargeError):
        cx.solve(problem)


C = np.eye(3) + 0.1
LONG_PRODUCTS = {
    "on the right": X @ C,
    "on the left": C @ X.T,
    "by broadcasting": cp.maximum(np.zeros((3, N)), x[None, :]),
}


@pytest.mark.parametrize("name", LONG_PRODUCTS)
def test_a_long_product_with_a_dense_matrix_avoids_the_backend_that_squares_it(name, monkeypatch):
    backends, build = [], cp.Problem.get_problem_data

    def recorded(problem, *arguments, **options):
        backends.append(options.get("canon_backend"))
        return build(problem, *arguments, **options)

    monkeypatch.setattr(cp.Problem, "get_problem_data", recorded)
    problem = cp.Problem(cp.Minimize(cp.sum(cp.pos(LONG_PRODUCTS[name] + 1))), [X >= 0, x >= 0])
    assert cx.solve(problem, "CLARABEL").objective == pytest.approx(3 * N)
    assert set(backends) == {"SCIPY"}

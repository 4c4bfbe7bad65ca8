"""A verdict does not rest on a value that CVXPY gets wrong."""

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.verification.test_agreement import verdicts
from tests.verification.test_verdicts import minimize


@pytest.mark.parametrize(("p", "unit"), [(64, 1e-6), (200, 1e-3), (50, 1e6), (200, 20)])
def test_a_high_norm_neither_overflows_nor_underflows(p, unit):
    x, a = cp.Variable(5), unit * np.arange(1.0, 6)
    problem, right = minimize(cp.pnorm(x - a, p), cp.sum(x) == 0), a - a.mean()
    assert verdicts(problem, right, right + unit * np.array([1, -1, 0, 0, 0])) == ["pass", "fail"]


@pytest.mark.parametrize("seed", range(3))
def test_an_eigenvalue_that_rounds_below_zero(seed):
    noise = np.random.default_rng(seed).normal(size=(4, 4))
    energies, U = np.linalg.eigh(H := noise + noise.T)

    def gibbs(beta):
        weights = np.exp(-beta * (energies - energies[0]))
        return U * weights / weights.sum() @ U.T

    Q = cp.Variable((4, 4), PSD=True)
    problem = minimize(20 * cp.trace(H @ Q) - cp.von_neumann_entr(Q), cp.trace(Q) == 1)
    outside = gibbs(20) + 1e-2 * (np.outer(U[:, 0], U[:, 0]) - np.outer(U[:, 3], U[:, 3]))
    assert verdicts(problem, gibbs(20), gibbs(0.1), outside) == ["pass", "fail", "fail"]


@pytest.mark.parametrize("seed", range(6))
def test_an_affine_argument_that_rounds_below_zero(seed):
    random = np.random.default_rng(seed)
    U, a, x = np.linalg.qr(random.normal(size=(6, 6)))[0], random.normal(size=6), cp.Variable(6)
    z = ((np.sqrt(2.25 + 16 * a.clip(0)) - 1.5) / 4) ** 2
    problem = minimize(cp.sum(cp.power(U @ x, 1.5)) + cp.sum_squares(U @ x - a))
    assert verdicts(problem, U.T @ z, U.T @ (z - 0.01)) == ["pass", "fail"]


@pytest.mark.parametrize("weighted", [lambda c, t: c @ t, lambda c, t: cp.sum(cp.multiply(c, t))])
def test_a_weight_of_zero_beats_an_infinite_loss_in_a_constraint(weighted):
    c, x = np.array([0, 0, 1, 2, 3, 4.0]), cp.Variable(6)
    problem = minimize(cp.sum(x), weighted(c, cp.log(x)) >= c[2:] @ np.log(c[2:]))
    assert verdicts(problem, c, c[::-1]) == ["pass", "fail"]


@pytest.mark.parametrize("size", [1e100, 1e160, 1e300])
def test_a_candidate_that_diverged(size):
    x = cp.Variable(2)
    assert verdicts(minimize(cp.sum_squares(x - [1, 2])), [size, -size]) == ["fail"]


def test_a_perspective_whose_optimum_is_at_its_tip():
    x, t = cp.Variable(2, name="x"), cp.Variable(nonneg=True)
    problem = minimize(cp.perspective(cp.sum_squares(x), t) + t + cp.sum_squares(x - 0.3))
    assert verdicts(problem, [0, 0], [0.3, 0.3]) == ["pass", "fail"]


def test_a_huge_part_in_a_null_space_hides_nothing_from_the_structured_solver():
    random, w = np.random.default_rng(2), cp.Variable(4)
    A, b = np.c_[np.ones(300), np.eye(3)[random.integers(3, size=300)]], random.normal(size=300)
    junk = 1e15 * np.array([1, -1, -1, -1]) + [0, 3, 0, 0]
    problem = minimize(cp.sum_squares(A @ w - b))
    assert cx.verify(problem, junk, solver="structured").verdict == "fail"


@pytest.mark.parametrize("scale", [1e-6, 1, 1e3])
def test_a_support_function_is_not_taken_at_a_rough_solves_word(scale):
    x, y = cp.Variable(3), cp.Variable(3)
    l1, target = cp.suppfunc(y, [y <= 1, y >= -1])(x), scale * np.array([0.5, 1, 3])
    problem = minimize(scale * l1 + cp.sum_squares(x - target) / 2)
    assert cx.verify(problem, scale * np.array([0, 0, 2])).ok
    assert cx.verify(problem, scale * np.array([0, 0, 2.5])).verdict == "fail"


def test_a_tall_nuclear_norm_is_checked_without_its_conic_form(monkeypatch):
    monkeypatch.delattr("cvxprop.verification.reference.references.Program")
    Y = np.random.default_rng(0).normal(size=(400, 3))
    X, (U, values, W) = cp.Variable(Y.shape), np.linalg.svd(Y, full_matrices=False)
    problem = minimize(cp.sum_squares(X - Y) / 2 + 10 * cp.normNuc(X))
    assert cx.verify(problem, U * (values - 10) @ W, solver="structured").ok


def test_a_reference_that_runs_away_from_a_pole_fails_nothing(monkeypatch):
    monkeypatch.setattr("cvxprop.verification.reference.references.steps_in", lambda *_: 3000)
    y, x, e = np.array([3, 0.2, -2, 0.1]), cp.Variable(4), cp.Variable(4, nonneg=True)
    fractions = sum(cp.quad_over_lin(x[i], e[i]) for i in range(4))
    problem = minimize((cp.sum_squares(x - y) + fractions + e.sum()) / 2)
    assert cx.verify(problem, {e: (abs(y) - 1).clip(0)}, solver="structured").verdict != "fail"


@pytest.mark.parametrize("seed", [2, 3])
def test_noise_in_the_null_space_of_a_given_matrix_fails_nothing(seed):
    Y = np.random.default_rng(seed).normal(size=(4, 3))
    (U, values, _), W = np.linalg.svd(Y, full_matrices=False), cp.Variable((4, 3))
    D, weight = cp.Variable((4, 4), PSD=True), values[-1] + 0.1
    problem = minimize(cp.sum_squares(W - Y) + weight * (cp.matrix_frac(W, D) + cp.trace(D)))
    best = U * (values - weight).clip(0) @ U.T
    assert cx.verify(problem, {D: best}).verdict != "fail"
    assert cx.verify(problem, {D: best + 0.1 * np.eye(4)}).verdict == "fail"


@pytest.mark.parametrize("unseen", [0, -1e-9])
def test_a_hair_from_a_pole_is_not_on_it(unseen):
    p, counts = cp.Variable(4), np.array([5e6, 3e6, 2e6, 1])
    problem = minimize(-counts @ cp.log(p), p.sum() == 1)
    assert cx.verify(problem, counts / counts.sum()).ok
    assert cx.verify(problem, np.array([0.5, 0.3, 0.2, unseen])).verdict == "fail"


@pytest.mark.parametrize("level", [37.2, 300.1, 12345.678])
def test_rounding_far_along_a_flat_direction_is_no_fault(level):
    W = np.triu(np.random.default_rng(0).integers(0, 4, (50, 50)), 1)
    problem = minimize(cp.quad_form(cp.Variable(50), np.diag(W.sum(0) + W.sum(1)) - W - W.T))
    assert cx.verify(problem, np.full(50, level)).verdict != "fail"

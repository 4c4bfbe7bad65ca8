"""Statements that could get a false or a useless certificate. Each has a tame twin to judge by."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx

N = 20
z = np.random.default_rng(0).normal(size=N)
D = sp.csr_array(np.diff(np.eye(N), axis=0))
CYCLE = np.eye(N) - np.roll(np.eye(N), 1, 1)


def problem(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), constraints)


def fused(x):
    return cp.sum_squares(x - z) + cp.norm1(D @ x)


def tilted(x):
    return cp.sum(cp.abs(D @ x) ** 3) + 0.1 * z @ x


def on_simplex(objective):
    F = cp.Variable((N, 3), nonneg=True)
    return problem(objective(F) + cp.sum_squares(F - z[:, None] * [1, 0, -1]), cp.sum(F, 1) == 1)


ORDINARY = {
    "exp": lambda x, t: problem(cp.sum_squares(x - z) + cp.sum(cp.exp(x))),
    "logistic": lambda x, t: problem(cp.sum_squares(x - z) + cp.sum(cp.logistic(x))),
    "root": lambda x, t: problem(cp.sum_squares(x - z) - cp.sum(cp.sqrt(x))),
    "exp and a line": lambda x, t: problem(cp.sum(cp.exp(x)) - np.exp(z) @ x),
    "zero optimum": lambda x, t: problem(cp.sum((x - z) ** 4) + 1),
    "epigraph": lambda x, t: problem(cp.sum_squares(x - z) + t, x <= t),
    "scalar norm": lambda x, t: problem(cp.norm(t - 1) ** 2 + t),
    "infinite limit": lambda x, t: problem(fused(x), D @ x <= np.r_[np.inf, np.zeros(N - 2)]),
    "bounds that touch": lambda x, t: problem(fused(x), x >= 0.1 + 0.2 - 0.3, x <= 0),
    "class balance": lambda x, t: on_simplex(lambda F: -cp.sum(cp.entr(cp.sum(F, axis=0) / N))),
    "mixed norm": lambda x, t: on_simplex(lambda F: cp.mixed_norm(D @ F, 2, 1)),
}
TWINS = {
    "asymmetric form": lambda x, t, hard: problem(
        cp.quad_form(x, CYCLE if hard else (CYCLE + CYCLE.T) / 2, assume_PSD=True),
        x[0] == 0,
        x[10] == 1,
    ),
    "large fixed entry": lambda x, t, hard: problem(fused(x), t == 1e12 * hard),
    "large free entry": lambda x, t, hard: problem(fused(x) + cp.square(t - 1e10 * hard)),
    "large bystander": lambda x, t, hard: problem(
        cp.sum_squares(x - z), D @ x >= 0, t == 1e9 * hard
    ),
    "common level": lambda x, t, hard: problem(cp.sum_squares(x - z - 1e6 * hard), D @ x >= 0),
    "form on a level": lambda x, t, hard: problem(
        cp.quad_form(x - z - 1e7 * hard, D.T @ D + sp.eye_array(N), assume_PSD=True)
        + cp.norm1(D @ x)
    ),
    "far bounds": lambda x, t, hard: problem(tilted(x), x[0] == 0, *[x >= -1e9, x <= 1e9] * hard),
}


def agrees(hard, tame):
    best, solution = tame.solve("CLARABEL"), cx.solve(hard, "structured", max_iter=5000)
    assert solution.certificate.kind == "gap"
    assert solution.objective == pytest.approx(best, rel=1e-4, abs=1e-7)
    assert solution.objective - best <= solution.certificate + 1e-7 * max(abs(best), 1)


@pytest.mark.parametrize("make", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_statements_are_certified(make):
    agrees(*(make(cp.Variable(N), cp.Variable()) for _ in range(2)))


@pytest.mark.parametrize("make", TWINS.values(), ids=TWINS)
def test_large_numbers_do_not_loosen_the_answer(make):
    agrees(*(make(cp.Variable(N), cp.Variable(), hard) for hard in (True, False)))


def test_a_constant_beside_a_loose_box():
    x = cp.Variable(N)
    best = problem(tilted(x), x[0] == 0).solve("CLARABEL")
    cx.solve(problem(tilted(x) + 1e9, x[0] == 0, x >= -1e6, x <= 1e6), "structured")
    assert tilted(x).value == pytest.approx(best, rel=1e-3)


def test_conflicts_beside_a_large_entry_and_with_a_domain():
    x, t = cp.Variable(N), cp.Variable()
    with pytest.raises(cx.SolveError, match="infeasible"):
        cx.solve(
            problem(fused(x), t == 1e7, x[0] + x[1] >= 1, x[0] + x[1] <= 0),
            "structured",
            max_iter=2000,
        )
    with pytest.raises(cx.SolveError, match="infeasible"):
        cx.solve(
            problem(-cp.sum(cp.log(D @ x)), x[0] == 1, x[-1] == 0), "structured", max_iter=2000
        )


def test_the_dual_of_a_fixed_entry_includes_its_own_loss():
    t = cp.Variable()
    assert cx.solve(problem(cp.abs(t), t == 5), "structured").duals == {0: -1}

"""Statements that could get a false or a useless certificate. Each has a tame twin to judge by."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx
from cvxprop.compiler import Compiled
from cvxprop.numerics.structure import Structure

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


def two_rings(size):
    starts, eye = np.tile(np.arange(size), 3), sp.eye_array(size, format="csr")
    ring = eye[starts] - eye[(starts + np.repeat([1, 2, 7], size)) % size]
    return sp.block_diag([ring] * 2, format="csr"), cp.Variable((2 * size, 3))


@pytest.mark.parametrize("size", [15, 1000])
@pytest.mark.parametrize("loss", [cp.abs, cp.square])
def test_the_level_of_one_component_excuses_no_conflict_in_another(loss, size):
    (B, F), h = two_rings(size), size
    objective = cp.Minimize(cp.sum(loss(B @ F)) + cp.sum_squares(F[0]))
    cycle = [F[h] - F[h + 1] >= 1, F[h + 1] >= F[h + 2], F[h + 2] >= F[h]]
    with pytest.raises(cx.SolveError, match="infeasible"):
        cx.solve(cp.Problem(objective, [F[1:h] == 1e7, *cycle]), "structured")


def test_an_energy_keeps_its_digits_where_components_have_far_levels():
    B, F = two_rings(15)
    energy = Compiled(cp.Problem(cp.Minimize(cp.sum_squares(B @ F)))).form.quadratics[0]
    X = np.random.default_rng(0).integers(4, size=F.shape) / 3
    image, value = energy.product(far := X + np.repeat([[0], [3e8]], 15, axis=0))
    assert value == pytest.approx(np.sum((B @ far) ** 2), rel=1e-12)
    np.testing.assert_allclose(image, B.T @ (B @ far), atol=1e-12)


@pytest.mark.filterwarnings("ignore::cvxprop.AccuracyWarning")
def test_a_loss_of_a_whole_matrix_whose_rows_have_unlike_units():
    generator, eye = np.random.default_rng(0), sp.eye_array(2000, format="csr")
    A, W = (eye[1:] - eye[:-1]) * 10 ** generator.uniform(-3, 3, 2000), cp.Variable((2000, 3))
    fit = cp.sum(cp.norm(W - generator.normal(size=W.shape), 2, axis=1))
    problem = cp.Problem(cp.Minimize(cp.max(cp.abs(A @ W)) + fit))
    assert cx.solve(problem, "structured", max_iter=5).objective == pytest.approx(problem.value)


def test_components_of_a_graph_with_parallel_edges():
    others = np.array([1, 1, 2, 0, 0, 2, 0, 1, 4, 4, 3, 3])
    links = sp.csr_array((np.ones(12), others, [0, 3, 6, 8, 10, 12]))
    assert Structure(links).components.tolist() == [0, 0, 0, 1, 1]

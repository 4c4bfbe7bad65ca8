"""Realistic slips in a derivation, each with the diagnosis that it must get."""

import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from cvxprop.verification.diagnosis.lookalikes import lookalike
from tests.cases import islands, labelled_graph

GRAPH, Y = labelled_graph()
SPREAD, HARMONIC = cx.LocalGlobal(GRAPH, Y, alpha=0.9), cx.Harmonic(GRAPH, Y)
POISSON = cx.Poisson(GRAPH, Y)
W, D, I = GRAPH.weights.toarray(), GRAPH.degrees[:, None], np.eye(40)  # noqa: E741
S, L, T = GRAPH.normalized().toarray(), GRAPH.laplacian().toarray(), SPREAD.targets
F, H, P = (problem.solve().x for problem in (SPREAD, HARMONIC, POISSON))
Z = np.random.default_rng(0).normal(size=40)
solve = np.linalg.solve


def denoising(weight, matrix=L):
    f = cp.Variable(40, name="f")
    smoothness = cp.quad_form(f, matrix, assume_PSD=True)
    return cp.Problem(cp.Minimize(cp.sum_squares(f - Z) + weight * smoothness))


def lasso():
    x = cp.Variable(40)
    weight = cp.Parameter(name="lam", nonneg=True, value=0.6)
    return cp.Problem(cp.Minimize(cp.sum_squares(x - Z) + weight * cp.norm1(x)))


def regression():
    A, B = np.random.default_rng(1).normal(size=(2, 10, 3))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ cp.Variable((3, 3)) - B)))
    return problem, np.linalg.lstsq(A, B, rcond=None)[0]


def soft(**arguments):
    return cx.Propagation(GRAPH, Y, label_loss=lambda F, Y: cp.square(F - Y), **arguments)


def textbook(p):
    S = p.graph.normalized().toarray()
    return (1 - p.alpha) * solve(np.eye(len(S)) - p.alpha * S, p.targets)


def capped():
    return HARMONIC.with_terms(constraints=lambda F: {"cap": F[6:, 0] <= 0.5})


SLIPS = {
    "no 1 - alpha": (SPREAD, solve(I - 0.9 * S, T), "a constant factor: it is 10 times"),
    "2L for L": (SPREAD, solve(2 * (I - S) + I / 9, T / 9), "alpha=0.947, not 0.9"),
    "L/2 for L": (SPREAD, solve((I - S) / 2 + I / 9, T / 9), "alpha=0.818, not 0.9"),
    "alpha for 1 - alpha": (SPREAD, 0.9 * solve(I - 0.1 * S, T), "alpha=0.1, not 0.9"),
    "left in the walk's variables": (SPREAD, F / np.sqrt(D), "each is divided by √d"),
    "the wrong way back": (SPREAD, F * np.sqrt(D), "each is multiplied by √d"),
    "scores for x": (SPREAD, F / F.sum(axis=1, keepdims=True), "rows: its rows sum to 1"),
    "an isolated node": (cx.LocalGlobal(*islands()), textbook, "only on the isolated node 8"),
    "classes as they first appear": (HARMONIC, H[:, [1, 2, 0]], "columns [1, 2, 0]"),
    "a class in each row": (HARMONIC, H.T, "a transpose"),
    "plus and minus one": (HARMONIC, 2 * H - 1, "2 times the optimum minus 1"),
    "labels not put back": (HARMONIC, H - T, "at x[0, 0], x[1, 1], x[2, 2] and 3 more"),
    "L_ul for W_ul": (HARMONIC, 2 * T - H, "On the unlabelled rows, it is right up to its sign"),
    "two at once": (SPREAD, solve(I - 0.5 * S, T), "2 times the optimum for alpha=0.5, not 0.9"),
    "a constraint forgotten": (capped(), H, "called 'cap'"),
    "W - D for L": (POISSON, -P, "its sign"),
    "the plain mean for the degrees'": (
        POISSON,
        P - P.mean(axis=0),
        "a shift of each of the columns",
    ),
    "the label weight squared": (
        soft(label_weight=3.0),
        soft(label_weight=9.0).solve().x,
        "label_weight=9, not 3",
    ),
    "the other Laplacian": (
        soft(bounds=None),
        soft(bounds=None, normalized=True).solve().x,
        "normalized=True",
    ),
    "a threshold not halved": (lasso(), np.sign(Z) * (np.abs(Z) - 0.6).clip(0), "lam=1.2, not 0.6"),
    "a penalty dropped": (lasso(), Z, "lam=0, not 0.6"),
    "a term counted twice": (
        denoising(1.0),
        solve(I + 2 * L, Z),
        "`sum_squares(f - [40])` times 0.5",
    ),
    "not centred": (denoising(1.0), solve(I + L, Z - Z.mean()), "a shift: it is the optimum plus"),
    "the product the wrong way round": (regression()[0], regression()[1].T, "a transpose"),
}


@pytest.mark.parametrize("name", SLIPS)
def test_the_report_begins_with_the_slip(name):
    problem, candidate, diagnosis = SLIPS[name]
    report = cx.verify(problem, candidate)
    assert report.verdict == "fail"
    assert diagnosis in repr(report).splitlines()[1]


def test_noise_gets_no_false_explanation():
    noisy = F + 0.01 * np.random.default_rng(0).normal(size=F.shape)
    assert cx.verify(SPREAD, noisy).rows[0].note.startswith("Its residual reaches")


def test_the_search_leaves_a_parameter_as_it_was():
    problem = lasso()
    assert not cx.verify(problem, Z).ok
    assert problem.parameters()[0].value == 0.6


@pytest.mark.parametrize("solver", ["generic", "structured"])
def test_the_residual_of_a_smooth_objective_is_its_gradient(solver):
    x = solve(I + 2 * L, Z)
    gradient, accuracy = 2 * (x - Z) + 2 * L @ x, 1e-5 if solver == "generic" else 5e-2
    residual = cx.verify(denoising(1.0), x, solver=solver).residual
    np.testing.assert_allclose(residual, gradient, atol=accuracy * np.abs(gradient).max())


@pytest.mark.parametrize("solver", ["generic", "structured"])
@pytest.mark.parametrize("kink", [0.0, 0.3])
def test_the_residual_of_a_curved_objective_is_its_gradient(kink, solver):
    x, point = cp.Variable(40), Z[::-1]
    objective = cp.sum(cp.logistic(x)) + cp.sum_squares(x - Z)
    problem = cp.Problem(cp.Minimize(objective + kink * cp.norm1(x - 10) if kink else objective))
    gradient = 1 / (1 + np.exp(-point)) + 2 * (point - Z) - kink
    residual = cx.verify(problem, point, solver=solver).residual
    np.testing.assert_allclose(residual, gradient, atol=1e-7)


def test_the_residual_leaves_out_what_constraints_and_kinks_balance():
    assert np.abs(cx.verify(HARMONIC, H).residual).max() < 1e-5
    x = np.sign(Z) * (np.abs(Z) - 0.3).clip(0)
    x[np.abs(Z).argmax()] *= 1.1
    assert np.flatnonzero(np.abs(cx.verify(lasso(), x).residual) > 1e-4) == [np.abs(Z).argmax()]


def test_the_residual_is_summarised_by_rows_class_and_degree():
    weights = np.ones((40, 3))
    weights[:, 1] = np.linspace(1.5, 3, 40)
    note = cx.verify(SPREAD, solve(I - 0.9 * S, 0.1 * weights * T)).rows[0].note
    assert "and 0 on the unlabelled rows; by class, 1: 0.1" in note
    loose = cx.verify(denoising(1.0), solve(I + L, Z + D[:, 0] ** 2 / 50)).rows[0].note
    assert "it grows with the degree (rank correlation 1.00)" in loose


def test_the_residual_of_many_weighted_edges_takes_little_memory(monkeypatch):
    monkeypatch.setattr("cvxprop.verification.rows.other_setting", lambda *_: None)  # for speed
    n, rng = 3000, np.random.default_rng(0)
    F, weights, targets = cp.Variable((n, 3)), rng.uniform(1, 2, n - 1), rng.normal(size=(n, 3))
    energy = cp.sum(weights @ cp.square(F[1:] - F[:-1]))
    problem = cp.Problem(cp.Minimize(energy + cp.sum_squares(F - targets)))
    cx.verify(problem, targets, solver="structured")  # compiles the kernels
    tracemalloc.start()
    residual = cx.verify(problem, targets, solver="structured").residual
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    flows = np.pad(2 * weights[:, None] * np.diff(targets, axis=0), [(1, 1), (0, 0)])
    assert residual == pytest.approx(-np.diff(flows, axis=0), abs=1e-6)
    assert peak < 8 * n * n  # one dense Jacobian


def test_a_report_keeps_its_residual_in_a_pickle():
    report = cx.verify(SPREAD, F)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(report)).residual, report.residual)


def test_the_one_wrong_variable_is_named():
    w, b = cp.Variable(name="w"), cp.Variable(name="b")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w * Z + b - (2 * Z + 3))))
    assert (
        cx.verify(problem, {w: 2, b: -3})
        .rows[0]
        .note.startswith("It differs from the optimum only in b.")
    )


def test_a_loose_bound_does_not_blur_the_residual():
    x = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum(x)), [x >= 0, x <= 1e4])
    np.testing.assert_allclose(cx.verify(problem, [1, 0, 0]).residual, [1, 0, 0], atol=1e-4)


@pytest.mark.parametrize("share", [0.3, 0.03])
def test_steep_directions_excuse_no_clear_slip_along_a_flat_one(share):
    axes, x = np.linalg.qr(np.random.default_rng(1).normal(size=(4, 4)))[0], cp.Variable(4)
    P, best = axes * [1e-7, 1, 1, 1] @ axes.T, axes @ [1e-7**-0.5, 1, 1, 1]
    problem = cp.Problem(cp.Minimize(cp.quad_form(x, cp.psd_wrap(P)) / 2 - (P @ best) @ x))
    assert cx.verify(problem, best).ok
    assert not cx.verify(problem, best - share * 1e-7**-0.5 * axes[:, 0]).ok


def test_a_factor_that_prints_as_one_is_not_named():
    optimum = np.array([2e-9, 1, 1])
    assert "1.00001 times" in str(lookalike((1 + 1e-5) * optimum, optimum, None, 2e-3))
    assert lookalike((1 + 1e-7) * optimum, optimum, None, 2e-3) is None


def test_no_setting_is_named_by_a_solve_that_stays_at_the_candidate(monkeypatch):
    monkeypatch.setattr("cvxprop.verification.diagnosis.settings._optimum_of", lambda _, x: x)
    report = cx.verify(SPREAD, F + Z[:, None])
    assert report.verdict == "fail"
    assert "This is the optimum" not in repr(report)


@pytest.mark.parametrize("level", [1e3, 1e4, 1e5])
def test_a_square_that_is_multiplied_out_hides_no_visible_residual(level):
    t, x = np.linspace(0, 1, 50), cp.Variable(3)
    A, y = np.vander(t, 3), level * (1 + t) + np.random.default_rng(1).normal(size=50)
    problem = cp.Problem(cp.Minimize(cp.quad_form(x, A.T @ A) - 2 * (A.T @ y) @ x + y @ y))
    best = np.linalg.lstsq(A, y, rcond=None)[0]
    assert cx.verify(problem, best).ok
    assert not cx.verify(problem, best + np.array([0, 0, 5e-4 * level])).ok

"""Whatever CVXPY can state gets a verdict."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy.transforms.partial_optimize import partial_optimize

import cvxprop as cx
from cvxprop.support.errors import InfeasibleError
from tests.verification.test_agreement import verdicts
from tests.verification.test_verdicts import minimize


def test_a_partial_minimum():
    x, t = cp.Variable(2, name="x"), cp.Variable(2)
    norm = partial_optimize(minimize(cp.sum(t), -t <= x, x <= t), opt_vars=[t])
    assert verdicts(minimize(norm + cp.sum_squares(x - 2)), [1.5, 1.5], [2, 2]) == ["pass", "fail"]
    inside = minimize(cp.sum_squares(x - 2), norm <= 2)
    assert verdicts(inside, [1, 1], [2, 2], [1.5, 0.5]) == ["pass", "fail", "fail"]


@pytest.mark.filterwarnings("ignore:.*dimension greater than 2")
def test_each_matrix_of_a_batch_is_semidefinite():
    X, B = cp.Variable((2, 2, 2)), np.array([np.diag([1e6, -1.0]), np.diag([1.0, -1.0])])
    try:
        problem = minimize(cp.sum_squares(X - B), X >> 0)
    except ValueError:
        pytest.skip("this version of CVXPY has no batches")
    broken = np.array([B[0].clip(0), B[1]])
    assert verdicts(problem, B.clip(0), broken) == ["pass", "fail"]


@pytest.mark.skipif(not hasattr(cp.constraints, "NonPos"), reason="CVXPY has dropped it")
def test_a_deprecated_constraint_works_and_adds_no_warning():
    x = cp.Variable(2)
    with warnings.catch_warnings(action="ignore"):
        problem = minimize(cp.sum_squares(x - [1, -1]), cp.constraints.NonPos(x))
    with warnings.catch_warnings(action="error"):
        assert cx.verify(problem, [0, -1]).ok
    assert "at x[0]" in cx.verify(problem, [1, -1]).rows[0].note


def test_a_complex_variable():
    z, target = cp.Variable(2, complex=True), np.array([3 + 4j, 0.5j])
    problem = minimize(cp.sum_squares(z - target), cp.abs(z) <= 1)
    right = np.array([0.6 + 0.8j, 0.5j])
    assert verdicts(problem, right, right.conj(), target) == ["pass", "fail", "fail"]


def test_a_perspective_of_a_semidefinite_matrix():
    x, P, s = cp.Variable(3), cp.Variable((3, 3), PSD=True), cp.Variable(nonneg=True)
    matrix = np.eye(3) + 0.5
    loss = cp.perspective(cp.matrix_frac(x, P), s) - 2 * x[0]
    problem = minimize(loss, matrix == P, s == 1)
    found = [cx.verify(problem, {x: c * matrix[0], P: matrix, s: 1}).verdict for c in (1, 1.1)]
    assert found == ["pass", "fail"]


def test_a_perspective():
    x, s = cp.Variable(name="x"), cp.Variable(nonneg=True)
    problem = minimize(cp.perspective(cp.square(x), s) + s, x >= 2)
    assert verdicts(problem, {x: 2, s: 2}, {x: 2, s: 3}) == ["pass", "fail"]


@pytest.mark.skipif(not hasattr(cp, "logic"), reason="this version of CVXPY has none")
def test_logic():
    p, q = cp.Variable(boolean=True), cp.Variable(boolean=True)
    problem = minimize(p + 2 * q, cp.logic.Or(p, q) == 1)
    found = verdicts(problem, {p: 1, q: 0}, {p: 0, q: 1}, {p: 0, q: 0})
    assert found == ["pass", "fail", "fail"]


@pytest.mark.parametrize(
    ("cone", "least"),
    [(lambda t: cp.ExpCone(1, 1, t), np.e), (lambda t: cp.PowCone3D(t, 1, 2, 0.5), 4.0)],
)
def test_a_cone_is_measured_more_finely_than_a_solver_would(cone, least):
    t = cp.Variable()
    problem = minimize(t, cone(t))
    assert verdicts(problem, least, least * (1 - 1e-4)) == ["pass", "fail"]
    assert cx.verify(problem, least).rows[0].violation < 1e-14


def test_a_hair_outside_the_domain_of_a_constraint_is_no_fault():
    x = cp.Variable(2)
    problem = minimize(x[0] - x[1], cp.power(x, 1.5) <= 8)
    assert verdicts(problem, [-1e-13, 4], [-0.1, 4]) == ["pass", "fail"]


def test_a_design_whose_information_is_singular():
    X, weights = np.random.default_rng(32).normal(size=(12, 5)), cp.Variable(12, nonneg=True)
    X[:2] *= 5
    variance = cp.matrix_frac(0.3 * X[0] + 0.7 * X[1], X.T @ cp.diag(weights) @ X)
    problem = cp.Problem(cp.Minimize(variance), [cp.sum(weights) == 1])
    designs = np.pad([[0.3, 0.7], [0.4, 0.6], [1, 0]], [(0, 0), (0, 10)])
    assert [cx.verify(problem, d).verdict for d in designs] == ["pass", "fail", "fail"]


def test_a_cone_with_no_interior_point_fails_no_right_answer():
    m = cp.Variable(5)
    moments = cp.bmat([[m[i + j] for j in range(3)] for i in range(3)])
    problem = minimize(-m[1], moments >> 0, m[0] == 1, m[4] == 0)
    assert cx.verify(problem, np.eye(5)[0]).verdict in ("pass", "inconclusive")


def test_a_parameter_that_cannot_be_set():
    x, half = cp.Variable(2), cp.Parameter(nonneg=True, value=1.0)
    weight = cp.CallbackParam(lambda: 2 * half.value, nonneg=True)
    problem = minimize(cp.sum_squares(x - [3, -2]) + weight * cp.norm1(x))
    assert verdicts(problem, [2, -1], [1, 0]) == ["pass", "fail"]


def test_a_sparse_candidate_for_a_complex_variable():
    Z = cp.Variable((2, 2), complex=True)
    assert cx.verify(minimize(cp.sum_squares(Z - np.eye(2))), sp.eye_array(2, format="csr")).ok


def test_a_real_variable_in_a_hermitian_form():
    x, b = cp.Variable(2), np.array([1.0, 3])
    problem = minimize(cp.quad_form(x, np.array([[2, 1j], [-1j, 2]])) - 2 * b @ x)
    assert cx.verify(problem, b / 2).ok
    assert "2 times the optimum" in cx.verify(problem, b).rows[0].note


def test_an_equation_with_a_complex_factor():
    z = cp.Variable(2, complex=True)
    problem = minimize(cp.sum_squares(z), 1j * z == [1, 2j])
    assert cx.solve(problem).status == "optimal"
    assert verdicts(problem, [-1j, 2], [1j, 2]) == ["pass", "fail"]


def test_a_verdict_outlives_its_diagnosis(monkeypatch):
    monkeypatch.setattr("cvxprop.verification.rows.lookalike", lambda *_: 1 / 0)
    row = cx.verify(minimize(cp.sum_squares(cp.Variable(2) - 1)), [1, 2]).rows[0]
    assert row.verdict == "fail"
    assert "search for a cause failed" in row.note


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e4])
def test_a_choice_among_stock_values_is_judged_in_any_unit(unit):
    pytest.importorskip("pyscipopt")
    stock, wanted, x = unit * np.array([1, 2.2, 4.7, 10]), unit * np.array([1.3, 6]), cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - wanted)), [cp.FiniteSet(x, stock)])
    reports = [cx.verify(problem, point) for point in (stock[[0, 2]], stock[[0, 0]], wanted)]
    assert [report.rows[0].verdict for report in reports] == ["pass", "fail", "fail"]


def test_a_solver_that_finds_no_optimum_fails_only_if_there_is_one():
    x = cp.Variable(3)
    conflict = minimize(cp.sum_squares(x), x <= 0.3, cp.sum(x) == 1)
    for problem in (conflict, minimize(cp.sum(x), x <= 1)):
        for solver in ("generic", "structured"):
            assert cx.verify(problem, solver=solver).verdict == "inconclusive"

    class Nearest(cx.Problem):
        def formulate(self):
            return minimize(cp.sum_squares(cp.Variable(3, name="x") - 1))

    @cx.fast_path(Nearest)
    def denial(problem):
        raise InfeasibleError("No point will do.")

    (row,) = cx.verify(Nearest()).rows
    assert (row.verdict, row.note) == ("fail", "It raised InfeasibleError: No point will do.")

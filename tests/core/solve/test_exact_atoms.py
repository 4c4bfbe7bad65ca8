"""The solver gets the problem that was stated, and not CVXPY's approximation of it."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy.transforms.partial_optimize import partial_optimize

import cvxprop as cx
from tests.core.solve.test_statuses import least, status_of

A = np.array([[1.0, 2], [3, -1], [-1, 1]])
TARGETS = 2 * A @ [1, 2] + [0.1, -0.1, 0.1]
LOSSES = {
    "absolute": lambda x: cp.sum(cp.abs(2 * (A @ x) - TARGETS)),
    "hinge": lambda x: cp.sum(cp.pos(1 - cp.multiply([1, -1, 1], A @ x))) + cp.norm1(x) / 10,
    "nested": lambda x: cp.max(2 * (np.abs(A) @ cp.abs(x - 0.5)) - TARGETS),
    "scalar": lambda x: cp.abs(2 * (A[0] @ x) - 7),
}


@pytest.mark.parametrize("solver", ["HIGHS", "SCIPY"])
@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_a_multiple_of_a_dense_product_gets_no_bounds(loss, solver):
    best = least(loss(cp.Variable(2))).solve("CLARABEL")
    assert cx.solve(least(loss(cp.Variable(2))), solver).objective == pytest.approx(best, abs=1e-6)


def test_nor_does_it_with_integers():
    x = cp.Variable(2, integer=True)
    assert cx.solve(least(cp.sum(x), cp.abs(2 * (A @ x) - TARGETS) <= 1)).x.tolist() == [1, 2]
    problem = least(LOSSES["absolute"](cp.Variable(2, integer=True, bounds=[-5, 5])))
    assert [cx.verify(problem, x).verdict for x in ([0, 0], [1, 2])] == ["fail", "pass"]


@pytest.mark.parametrize("kind", [np.diag, sp.diags_array])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_quadratic_constraint_in_unlike_units(kind, sign):
    x, P = cp.Variable(2), cp.Constant(kind(sign * np.array([1e10, 1])))
    ball = sign * cp.quad_form(x, P) <= 1
    solution = cx.solve(least(-np.array([1e5, 1]) @ x, ball))
    assert solution.status == "optimal"
    assert [solution.objective, np.sum(ball.dual_value)] == pytest.approx(
        [-(2**0.5), 0.5**0.5], 1e-3
    )


def test_rounding_on_a_diagonal_is_not_scaled_up():
    x = cp.Variable(2)
    ball = cp.quad_form(x, np.diag([1, -1e-18])) <= 1
    assert cx.solve(least(-cp.sum(x), ball, x[1] <= 2)).objective == pytest.approx(-3, 1e-4)


def test_a_weak_link_in_a_quadratic_constraint_proves_no_ray():
    D, x = np.diff(np.eye(4), axis=0), cp.Variable(4)
    energy = cp.quad_form(x, cp.psd_wrap(D.T @ np.diag([1, 1e-11, 1]) @ D))
    assert status_of(least(x[3], x[0] == 0, energy <= 1), None) != "unbounded"


@pytest.mark.parametrize("power", [0.0004, 0.5002, 0.7137])
def test_an_exponent_near_a_simple_fraction(power):
    x, costs = cp.Variable(5), np.array([1, 1.2, 1.4, 1.7, 2])
    best = 1000 * costs ** (1 / (power - 1))
    problem = least(costs @ x, cp.sum(x**power - 1) / power >= np.sum(best**power - 1) / power)
    if status_of(problem, "generic") == "optimal" or power > 0.5:
        assert problem.value == pytest.approx(costs @ best, rel=1e-4)
        assert cx.verify(problem, best).ok
    assert not cx.verify(problem, np.full(5, best.mean())).ok


@pytest.mark.parametrize("solver", [None, "OSQP"])
@pytest.mark.parametrize(
    ("matrix", "unit"),
    [([[1, 2], [2, 1]], 1e-12), ([[1, 1], [0, 1]], 1e-9), ([[1, 2], [2, 1]], 1.0)],
    ids=["tiny", "asymmetric", "asserted"],
)
def test_a_matrix_that_only_seems_semidefinite(matrix, unit, solver):
    x = cp.Variable(2)
    form = cp.quad_form(x, unit * np.array(matrix), assume_PSD=unit == 1)
    assert status_of(least(form / unit - x[0] / 10, cp.abs(x) <= 1), solver) != "optimal"


@pytest.mark.parametrize("solver", [None, "structured"])
@pytest.mark.parametrize("approx", [True, False])
def test_an_even_power_has_the_domain_that_cvxpy_solves_it_on(approx, solver):
    x = cp.Variable()
    problem = least((x + 1) ** 2 + cp.power(x, 6, approx=approx))
    best, solution = problem.solve("CLARABEL"), cx.solve(problem, solver)
    assert solution.objective == pytest.approx(best, rel=1e-4)
    assert cx.verify(problem, solution).ok


def test_an_old_value_outside_a_domain_is_no_obstacle():
    x = cp.Variable(2, value=[-1, -1])
    problem = least(cp.sum(cp.maximum(-cp.sqrt(x), -1)) + cp.sum_squares(x - 4))
    assert cx.solve(problem, "generic").objective == pytest.approx(-2)


def test_a_power_of_zero_keeps_its_shape():
    x = cp.Variable(3)
    problem = cp.Problem(cp.Maximize(cp.sum(x)), [cp.sum(x**0 + x) <= 9])
    assert cx.solve(problem).objective == pytest.approx(6)


@pytest.mark.parametrize("solver", [None, "structured"])
def test_the_upper_triangle_of_a_constant(solver):
    X, B = cp.Variable((4, 4)), np.arange(16.0).reshape(4, 4)
    pull = cp.sum_squares(cp.upper_tri(X) - cp.upper_tri(B + 1))
    assert cx.solve(least(cp.sum_squares(X - B) + pull), solver).objective == pytest.approx(3, 1e-3)


def test_the_upper_triangle_beside_a_column_of_limits():
    X, limits = cp.Variable((3, 3)), np.array([[-1.0], [-2], [-3]])
    problem = least(cp.sum_squares(X), cp.upper_tri(X) <= limits)
    assert status_of(problem, None) == "optimal"
    best = np.array([[0, -1, -2], [0, 0, -3], [0, 0, 0.0]])
    assert [cx.verify(problem, point).verdict for point in (best, best.T)] == ["pass", "fail"]


def test_a_statement_that_trips_the_reader_goes_to_the_generic_solver(monkeypatch):
    monkeypatch.setattr("cvxprop.core.solve.structured.read_problem", lambda problem: [][0])
    problem = least(cp.sum_squares(cp.Variable(2) - 1) + 1)
    assert status_of(problem, None) == "optimal"
    with pytest.raises(cx.InputError, match="could not be read"):
        cx.solve(problem, "structured")


@pytest.mark.parametrize(
    ("attribute", "nearest"),
    [("diag", lambda T: np.diag(T.diagonal())), ("symmetric", lambda T: (T + T.T) / 2)],
)
def test_a_complex_matrix_keeps_its_shape(attribute, nearest):
    T = np.array([[1, 2j], [3 + 1j, 4j]])
    Z = cp.Variable((2, 2), complex=True, **{attribute: True})
    found = cx.solve(least(cp.sum_squares(Z - T)))
    assert found.objective == pytest.approx(np.sum(np.abs(nearest(T) - T) ** 2), rel=1e-4)


def test_bounds_that_a_perspective_would_misread_are_refused():
    y, s = cp.Variable(2, bounds=[0, 1]), cp.Variable(nonneg=True)
    problem = least(cp.perspective(cp.sum_squares(y - 4), s), s == 0.5)
    with pytest.raises(cx.SolveError, match="bounds in a perspective"):
        cx.solve(problem)
    report = cx.verify(problem, {y: np.ones(2), s: 0.5})
    assert report.verdict == "inconclusive"
    assert "bounds in a perspective" in report.rows[0].note


def test_a_bound_on_an_indicator():
    y = cp.Variable(2)
    problem = least(cp.sum_squares(y - [-1, 2]), cp.transforms.indicator([y >= 0]) <= 1)
    assert cx.solve(problem).objective == pytest.approx(1)


def test_more_eigenvalues_than_there_are():
    X = cp.Variable((2, 2), symmetric=True)
    found = cx.solve(least(cp.lambda_sum_largest(X, 3), np.eye(2) == X))
    assert found.objective == pytest.approx(2)


def test_a_tiny_matrix_is_not_taken_for_symmetric():
    z = cp.Variable(2)
    problem = least(1e9 * cp.quad_form(z, cp.psd_wrap(1e-9 * np.array([[1, 1], [0, 1]]))) - z[0])
    status_of(problem, None)
    assert problem.value == pytest.approx(-1 / 3)


def test_a_penalty_that_shares_a_partial_minimum_between_two_points_is_refused():
    problem = cx.Harmonic(np.eye(3, k=1) + np.eye(3, k=-1), [0, -1, 1])

    def penalty(x):
        u, z, s = (cp.Variable(nonneg=True) for _ in range(3))
        inner = partial_optimize(cp.Problem(cp.Minimize(cp.abs(u - z) + cp.square(z))), [z])
        return inner + cp.perspective(inner, s) + cp.abs(s - 1) + cp.abs(u - cp.sum(x))

    with pytest.raises(cx.InputError, match="partial_optimize again"):
        problem.with_terms(penalty=penalty).solve()


@pytest.mark.parametrize("solver", ["generic", "structured"])
@pytest.mark.parametrize("as_weights", [cp.upper_tri, lambda W: W[np.triu_indices(3, 1)][:, None]])
def test_an_upper_triangle_is_evaluated_as_the_column_that_it_is(solver, as_weights):
    X, W = cp.Variable((3, 3)), np.array([[0, 1, 5], [1, 0, 9], [5, 9, 0.0]])
    cost = cp.sum(cp.multiply(as_weights(W), cp.upper_tri(X)))
    problem = least(cost, X == X.T, X >= 0, cp.diag(X) == 0, cp.sum(X) == 2)
    found = cx.solve(problem, solver)
    assert found.status == "optimal"
    assert [found.objective, problem.value] == pytest.approx([1, 1], rel=1e-4)
    verdicts = [cx.verify(problem, 1.0 * (edge == W), solver=solver).verdict for edge in (1, 9)]
    assert verdicts == ["pass", "fail"]


@pytest.mark.filterwarnings("ignore")
def test_an_infinite_divergence_is_not_optimal():
    problem = least(cp.sum(cp.kl_div(np.array([np.inf, 1]), cp.Variable(2))))
    assert status_of(problem, None) != "optimal"


@pytest.mark.parametrize("shape", [(2,), (1, 2), (3, 1)])
@pytest.mark.parametrize(("atom", "factor"), [(cp.kl_div, 1.0), (cp.rel_entr, 1 / np.e)])
def test_a_divergence_broadcasts_its_prior(atom, factor, shape):
    X, prior = cp.Variable((3, 2)), np.arange(1.0, 1 + np.prod(shape)).reshape(shape)
    problem = cp.Problem(cp.Minimize(cp.sum(atom(X, prior) + X)))
    best = np.broadcast_to(factor * prior / np.e, X.shape)
    assert cx.solve(problem, solver="CLARABEL").status == "optimal"
    np.testing.assert_allclose(X.value, best, rtol=1e-3)
    assert cx.verify(problem, best).ok
    assert not cx.verify(problem, 1.1 * best).ok

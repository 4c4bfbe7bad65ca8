"""General linear and quadratic programs, with the traits of Netlib's and Maros and Mészáros's."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx
from cvxprop.core.solve.solver_call import SolverCall
from tests.core.solve.test_statuses import least, status_of


def planted(rows, columns, density, seed=0):
    """`A`, a sparse point `x >= 0`, and costs for which it is optimal under `A x = b`."""
    random = np.random.default_rng(seed)
    A = sp.random_array((rows, columns), density=density, format="csr", random_state=random)
    A.data = random.normal(size=A.nnz) * 10 ** random.uniform(-1, 2, A.nnz)
    best = 10 ** random.uniform(0, 4, columns) * (random.random(columns) < rows / columns / 2)
    return A, best, A.T @ random.normal(size=rows) + random.random(columns) * (best == 0)


@pytest.mark.parametrize("seed", range(3))
def test_constants_that_are_rounding_set_no_units(seed):
    A, best, costs = planted(60, 120, 0.03, seed)
    x, b = cp.Variable(120), A @ best
    problem = least(costs @ x, A @ x == np.where(b == 0, 1e-17 * (A @ np.ones(120)), b), x >= 0)
    assert status_of(problem, None) == "optimal"
    assert problem.value == pytest.approx(costs @ best, rel=1e-6)


def test_a_general_program_takes_one_solve_of_clarabel(monkeypatch):
    A, best, costs = planted(100, 4000, 0.2)
    x, runs, run = cp.Variable(4000), [], SolverCall.run
    monkeypatch.setattr(SolverCall, "run", lambda *a, **k: runs.append(1) or run(*a, **k))
    found = cx.solve(least(costs @ x, A @ x == A @ best, x >= 0))
    assert (found.solver, found.status, len(runs)) == ("CLARABEL", "optimal", 1)
    assert found.history["iteration"].iloc[-1] < 50  # so the structured solver took no steps


@pytest.mark.parametrize("seed", range(3))
def test_a_conflict_among_many_rows_is_proved(seed):
    A, best, costs = planted(60, 120, 0.1, seed)
    x = cp.Variable(120)
    below = costs @ x <= costs @ best - 1e-2 * abs(costs @ best)
    assert status_of(least(cp.sum(x), A @ x == A @ best, x >= 0, below), None) == "infeasible"


def test_a_finely_discretised_oscillator_has_ordinary_units():
    steps, h = 1000, 2e-4
    x, u = cp.Variable((steps + 1, 2)), cp.Variable(steps)
    rates = cp.vstack([x[:-1, 1], u - x[:-1, 0]]).T
    costs = h * (cp.sum_squares(x) + cp.sum_squares(u))
    problem = least(costs, x[1:] == x[:-1] + h * rates, x[0] == [15, 5])
    units = SolverCall(problem, "CLARABEL", {}).program.units
    assert 1e-3 < units.min() <= units.max() < 1e5
    problem.solve("CLARABEL")
    assert cx.verify(problem, {x: x.value, u: u.value}).ok


def test_slack_rows_leave_rounding_no_say_in_a_verdict():
    x = cp.Variable(3)
    problem = least(cp.sum_squares(x - [0.02, -1, 1]), x[1] - x[2] >= 1e-16, x[2] == 2e-16, x <= 9)
    assert cx.verify(problem, [0.02, -1e-13, 1e-13]).ok


@pytest.mark.parametrize("seed", range(15, 25))
def test_rounding_in_rows_of_millions_cuts_off_no_integer_point(seed):
    random, z = np.random.default_rng(seed), cp.Variable(12, boolean=True)
    A, costs = random.uniform(3e5, 3e6, (3, 12)).round(2), random.integers(1, 20, 12)
    chosen = np.isin(range(12), random.choice(12, 3, replace=False))
    found = cx.solve(least(costs @ z, A @ z == A @ chosen))
    assert (found.status, found.objective) == ("optimal", pytest.approx(costs @ chosen))


def test_an_unknown_that_bounds_all_others_is_cheap_to_factor():
    n = 6000
    x, targets = cp.Variable(n + 1), np.linspace(0, 1, n)
    below_last = sp.hstack([sp.eye_array(n), -np.ones((n, 1))])
    rising = sp.eye_array(n - 1, n + 1) - sp.eye_array(n - 1, n + 1, k=1)
    rows = sp.csr_array(sp.vstack([below_last, rising]))
    problem = cp.Problem(cp.Minimize(x[n]), [rows @ x <= 0, x[:n] >= targets])
    with cx.memory_limit(0.2):
        found = cx.solve(problem)
    assert found.solver == "CLARABEL"
    assert found.objective == pytest.approx(1, rel=1e-6)


def test_a_deep_recursion_is_solved_without_being_read(monkeypatch):
    monkeypatch.delattr("cvxprop.core.solve.structured.read_problem")
    service, queue = cp.Variable(20), 0
    for step in service:
        queue = cp.pos(queue + 1 - step)
    found = cx.solve(least(queue + cp.sum_squares(service)))
    assert (found.status, found.objective) == ("optimal", pytest.approx(15, rel=1e-6))


def test_a_dense_quadratic_form_is_cheap_to_factor():
    root, x = np.random.default_rng(0).normal(size=(400, 400)), cp.Variable(400)
    problem = least(cp.quad_form(x, cp.psd_wrap(root @ root.T)) - x.sum(), x >= 0)
    assert cx.solve(problem).solver == "CLARABEL"


def in_unlike_units(seed):
    """A linear program with a planted optimum, and its value. Its numbers span twelve decades."""
    random = np.random.default_rng(seed)
    A = random.normal(size=(8, 16)) * (random.random((8, 16)) < 0.5)
    best, slopes, prices, slacks = 10 ** random.uniform(-6, 6, (4, 16))
    is_used, binds = random.random((2, 16)) < 0.5
    best, x = best * is_used, cp.Variable(16)
    costs, limits = slopes * ~is_used - A.T @ (prices * binds)[:8], A @ best + (slacks * ~binds)[:8]
    return least(costs @ x, A @ x <= limits, x >= 0), costs @ best


def test_a_linear_program_that_clarabel_leaves_unproved_goes_to_highs():
    solvers = set()
    for problem, value in map(in_unlike_units, [0, 25, 40, 77, 91]):
        found = cx.solve(problem)
        assert (found.status, found.objective) == ("optimal", pytest.approx(value, rel=1e-4))
        assert problem.solver_stats.solver_name == found.solver
        rows, signs = problem.constraints
        assert min(rows.dual_value.min(), signs.dual_value.min()) >= 0
        assert -rows.dual_value @ rows.args[1].value == pytest.approx(value, rel=1e-4)
        assert cx.solve(problem, "CLARABEL").solver == "CLARABEL"
        solvers.add(found.solver)
    assert solvers == {"CLARABEL", "HIGHS"}

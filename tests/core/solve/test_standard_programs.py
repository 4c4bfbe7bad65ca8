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

"""A solver that shows no proof is believed only where its tolerances mean something."""

import cvxpy as cp
import numpy as np
import pytest

from tests.core.solve.test_statuses import least, status_of


@pytest.mark.parametrize("solver", ["HIGHS", "SCIPY"])
def test_a_huge_limit_is_not_infinite(solver):
    x, y = cp.Variable(2, bounds=[0, 1e25]), cp.Variable(2)
    for problem in (least(-cp.sum(x)), least(-cp.sum(y), y <= 1e25)):
        assert status_of(problem, solver) != "unbounded"


def test_a_steep_chain_is_no_conflict():
    x = cp.Variable(30)
    assert status_of(least(x[-1], x[0] >= 1, x[1:] >= 10 * x[:-1]), "OSQP") != "infeasible"


@pytest.mark.parametrize(("unit", "status"), [(1, "optimal"), (1e-6, "optimal_inaccurate")])
def test_tiny_costs(unit, status):
    x = cp.Variable(3, boolean=True)
    assert status_of(least(-unit * np.array([3, 4, 5]) @ x, cp.sum(x) <= 2), None) == status


@pytest.mark.parametrize("M", [10, 1e6])
def test_a_big_m_admits_no_fraction(M):
    pytest.importorskip("pyscipopt")
    random, x, z = np.random.default_rng(0), cp.Variable(6), cp.Variable(6, boolean=True)
    A = random.normal(size=(20, 6))
    fit = cp.sum_squares(A @ x - A @ random.normal(size=6))
    status = status_of(least(fit, cp.abs(x) <= M * z, cp.sum(z) <= 2), None)
    assert (status == "optimal") == (np.sum(np.abs(x.value) > 1e-4) <= 2)

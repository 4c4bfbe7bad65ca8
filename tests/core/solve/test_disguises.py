"""Other units, a level or a repeated constraint make no status false."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

from tests.core.solve.test_statuses import SOLVERS, least, status_of

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


class Disguised:
    """A small problem of known status, and the same in other units, at a level, or repeated."""

    def __init__(self, seed, status):
        rng = self.rng = np.random.default_rng(seed)
        self.A, inside = rng.normal(size=(8, 4)), rng.normal(size=4)
        self.b = self.A @ inside + rng.uniform(0.1, 1, 8)
        self.c, self.target = -self.A.T @ rng.uniform(0.1, 1, 8), 3 * rng.normal(size=4)
        self.loss = [None, cp.sum_squares, cp.norm1, cp.norm][seed % 4]
        if status == "infeasible":
            mix = rng.uniform(0.1, 1, 7)
            self.A[-1], self.b[-1] = -mix @ self.A[:-1], -mix @ self.b[:-1] - 0.5
        if status == "unbounded":
            self.A[:, 0], self.c[0], self.loss = -np.abs(self.A[:, 0]), -1.0, None

    def problem(self, disguise):
        rng, x = self.rng, cp.Variable(4)
        units, rows, size, level = np.ones(4), np.ones(8), 1.0, 0.0
        factor = 10 ** (rng.choice([-1, 1]) * rng.uniform(4, 10))
        if disguise == "variable":
            units[rng.integers(4)] = factor
        rows[rng.integers(8)] = factor if disguise == "row" else 1.0
        size = factor if disguise == "objective" else 1.0
        level = max(factor, 1 / factor) ** 0.8 if disguise == "level" else 0.0
        t = cp.multiply(x, 1 / units) - level
        objective = self.c @ t + (self.loss(t - self.target) if self.loss else 0)
        constraint = sp.diags_array(rows) @ self.A @ t <= rows * self.b
        return least(size * objective, *[constraint] * (3 if disguise == "repeat" else 1)), t, size


def check_disguise(seed, status, disguise, solver):
    case = Disguised(seed, status)
    plain = case.problem(None)[0]
    best = plain.solve("CLARABEL")
    assert plain.status == status
    problem, t, size = case.problem(disguise)
    found = status_of(problem, solver, **({"max_iter": 3000} if solver else {}))
    assert found in (status, "failed") or "inaccurate" in found
    if found == "optimal":
        assert problem.value / size == pytest.approx(best, rel=1e-3, abs=1e-3)
        assert (case.A @ t.value - case.b).max() < 1e-3
    return found == status


@SOLVERS
@pytest.mark.parametrize("status", ["optimal", "infeasible", "unbounded"])
@pytest.mark.parametrize("disguise", ["variable", "row", "objective", "level", "repeat"])
def test_no_disguise_makes_a_status_false(disguise, status, solver):
    proved = [check_disguise(seed, status, disguise, solver) for seed in range(8)]
    assert sum(proved) >= 6  # or "inaccurate" would always pass


@pytest.mark.parametrize("disguise", ["variable", "row", "objective", "level"])
def test_nor_on_the_compiled_kernels(compiled, disguise):
    proved = [check_disguise(seed, "optimal", disguise, "structured") for seed in range(4)]
    assert sum(proved) >= 3


BOUNDED_POWERS = {
    "cube": lambda x, s: (cp.sum_squares(x - 2 * s), x**3 <= s**3),
    "square": lambda x, s: (cp.sum_squares(x - 2 * s), x**2 <= s**2),
    "ball": lambda x, s: (cp.sum_squares(x - 2 * s), cp.sum_squares(x) <= x.size * s**2),
    "inverse": lambda x, s: (cp.sum(x) + cp.norm1(cp.diff(x)), cp.inv_pos(x) <= 1 / s),
    "scaled inverse": lambda x, s: (cp.sum(x) + cp.norm1(cp.diff(x)), s * cp.inv_pos(x) <= 1),
    "sum of inverses": lambda x, s: (cp.sum_squares(x), cp.sum(cp.inv_pos(x)) <= x.size / s),
}


def is_proved_in(unit, state):
    x = cp.Variable(12)
    objective, bound = state(x, unit)
    if "inaccurate" in (status := status_of(least(objective, bound), None)):
        return False
    assert status == "optimal"
    assert x.value / unit == pytest.approx(1, abs=1e-2)
    assert np.all(bound.dual_value > 0)
    return True


@pytest.mark.parametrize("state", BOUNDED_POWERS.values(), ids=BOUNDED_POWERS)
def test_a_bound_on_a_power_holds_in_any_unit(state):
    assert all(is_proved_in(unit, state) for unit in (1e-5, 1e5))
    assert sum(is_proved_in(unit, state) for unit in (1e-8, 1e8)) >= 1

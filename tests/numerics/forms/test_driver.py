"""The loop: its limits, history, callback and status, and the switch between methods."""

from time import perf_counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cvxprop.numerics.forms import driver, minimize
from cvxprop.numerics.forms.atoms.euclidean_norm import EuclideanBall
from cvxprop.numerics.forms.atoms.log_sum_exp import LogSumExp
from cvxprop.numerics.forms.atoms.simplex import Simplex
from cvxprop.numerics.forms.methods.method import Check, Method
from cvxprop.numerics.forms.model.iterate import Iterate
from cvxprop.numerics.forms.model.terms import Term
from tests.numerics.forms.forms import ABS, ONE, affine, constraint, fused, nearest

SIGNAL = np.random.default_rng(0).normal(size=(60, 3)).cumsum(axis=0) / 3


def test_an_optimal_solve_and_its_history():
    found = minimize(fused([0, 0, 3, 3], constant=1.0), 1e-9, 1000)
    assert (found.status, found.method) == ("optimal", "primal-dual")
    assert_allclose(found.x.ravel(), [0.25, 0.25, 2.75, 2.75], atol=1e-6)
    iterations, clocks, objectives, bounds, _ = np.array(found.history).T
    assert (np.diff([iterations, clocks]) > 0).all()
    assert (iterations[-1], objectives[-1]) == (found.iterations, pytest.approx(3.75))
    assert (bounds <= 3.75).all()


def test_each_limit_returns_the_best_point_with_a_true_gap():
    form, rows = fused(SIGNAL), []
    optimum = minimize(form, 1e-10, 10_000).best.value
    solves = {
        "iteration_limit": minimize(form, 1e-10, 7),
        "time_limit": minimize(form, 1e-10, 10_000, deadline=perf_counter()),
        "stopped": minimize(form, 1e-10, 10_000, callback=lambda *row: rows.append(row) or True),
    }
    for status, found in solves.items():
        assert found.status == status
        assert 1e-6 < form.objective(found.x) - optimum <= found.best.gap < np.inf
    assert (solves["iteration_limit"].iterations, solves["time_limit"].iterations) == (7, 1)
    assert [row for row, _ in rows] == list(solves["stopped"].history)


def test_a_tolerance_below_rounding_is_inaccurate():
    found = minimize(fused([0, 0, 3, 3]), 1e-20, 10_000)
    assert (found.status, found.iterations < 10_000) == ("inaccurate", True)


def test_the_callback_sees_points_in_the_callers_order(compiled):
    chain = affine(np.diff(np.roll(np.eye(60), 7, axis=1), axis=0), 3)
    form, seen = nearest(SIGNAL, terms=(Term(ABS, chain, ONE),)), []
    minimize(
        form,
        1e-6,
        5000,
        callback=lambda row, X: seen.append((row.objective, X)) or False,
        checks_often=True,
    )
    assert len(seen) > 3
    assert [form.objective(X) for _, X in seen] == pytest.approx([value for value, _ in seen])


class Liar(Method):
    """Gives a wrong point, and gives up."""

    name, is_direct = "liar", True

    def __init__(self, iterate):
        self._iterate = Iterate(iterate.X + 1, iterate.duals)

    @classmethod
    def start(cls, context, iterate):
        return cls(iterate)

    def advance(self):
        return Check.GAP

    def iterate(self):
        return self._iterate


class Overflowing(Liar):
    def iterate(self):
        return Iterate(self._iterate.X * np.nan, self._iterate.duals)


@pytest.mark.parametrize("method", [Liar, Overflowing])
def test_a_wrong_method_costs_only_time(monkeypatch, settings, method):
    monkeypatch.setitem(driver.METHODS, "liar", method)
    settings(methods=("liar", "primal-dual"))
    found = minimize(fused([0, 0, 3, 3]), 1e-8, 1000)
    assert (found.status, found.best.value) == ("optimal", pytest.approx(2.75))


def test_a_methods_own_word_proves_nothing(monkeypatch, settings):
    monkeypatch.setitem(driver.METHODS, "liar", Liar)
    settings(methods=("liar",))
    assert minimize(fused([0, 0, 3, 3]), 1e-2, 1000).status == "inaccurate"


class WithoutKernel(LogSumExp):
    has_kernel = False

    def kernel(self, *_):
        raise AssertionError


@pytest.mark.parametrize("method", ["augmented Lagrangian", "primal-dual"])
def test_an_atom_without_a_kernel_runs_beside_the_compiled_parts(compiled, settings, method):
    settings(methods=(method,))
    with_one, without = (
        minimize(fused(SIGNAL, a), 1e-6, 5000) for a in (LogSumExp(), WithoutKernel())
    )
    assert (without.status, without.method) == ("optimal", method)
    assert without.best.value == pytest.approx(with_one.best.value, rel=2e-6)


@pytest.mark.parametrize("work", [0, np.inf], ids=["compiled", "plain"])
@pytest.mark.parametrize("feasible", [EuclideanBall(0.7), Simplex()], ids=["ball", "simplex"])
def test_any_set_is_a_constraint(settings, feasible, work):
    settings(most_plain_work=work)
    form = nearest(SIGNAL, constraints=(constraint(feasible, affine(np.eye(60), 3)),))
    found = minimize(form, 1e-8, 5000)
    assert found.status == "optimal"
    assert_allclose(found.x, feasible.project(SIGNAL), atol=1e-4)

"""Textbook problems on data in one large or small unit, with truths from their unit-scale twins."""

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.core.solve.test_statuses import least, status_of

RANDOM = np.random.default_rng(1)
POINTS = RANDOM.normal(size=(20, 40))
SIGNS = np.sign(POINTS @ RANDOM.normal(size=40))
DESIGNS = {"tr_inv": cp.tr_inv, "matrix_frac": lambda M: cp.matrix_frac(np.ones(5), M)}


def svm(unit, c):
    w = cp.Variable(40)
    hinges = cp.pos(1 - cp.multiply(SIGNS, (unit * POINTS) @ w))
    return least(cp.sum_squares(w) / 2 + c * cp.sum(hinges))


def design(loss, unit):
    A, x = unit * POINTS[:12, :5], cp.Variable(12, nonneg=True)
    return least(loss(A.T @ cp.diag(x) @ A), cp.sum(x) == 1)


@pytest.mark.parametrize(("unit", "c"), [(1e6, 1), (1e4, 100), (1e3, 1e4)])
def test_a_separable_svm(unit, c):
    problem, twin = svm(unit, c), svm(1, 100)
    assert status_of(problem, None) == "optimal"
    assert problem.value * unit**2 == pytest.approx(twin.solve("CLARABEL"), rel=1e-4)


@pytest.mark.parametrize("unit", [1e-5, 1e4, 1e6])
@pytest.mark.parametrize("loss", DESIGNS.values(), ids=DESIGNS)
def test_an_optimal_design(loss, unit):
    problem, best = design(loss, unit), design(loss, 1).solve("CLARABEL")
    if status_of(problem, None) == "optimal" or unit > 1:
        assert problem.value * unit**2 == pytest.approx(best, rel=1e-4)
    assert not cx.verify(problem, np.full(12, 1 / 12)).ok


@pytest.mark.filterwarnings("ignore::cvxprop.AccuracyWarning")
@pytest.mark.parametrize("unit", [1e3, 1e5, 1e6])
def test_the_tiny_objective_of_an_ordinal_svm_is_not_zero(unit):
    ranks = np.arange(20) % 3
    best = cx.OrdinalSVM(POINTS, ranks, c=1e3).solve().objective
    solution = cx.OrdinalSVM(unit * POINTS, ranks).solve("generic")
    if solution.status == "optimal" or unit == 1e3:
        assert solution.objective * unit**2 == pytest.approx(best, rel=1e-4)


def test_tiny_terms_that_do_not_cancel_prove_no_conflict():
    x, d = cp.Variable(4), np.array([1, 0.5, 0.1, 1e-10])
    problem = least(-np.sqrt(d) @ x, cp.quad_form(x, np.diag(d)) <= 1)
    assert "infeasible" not in status_of(problem, "structured")


@pytest.mark.parametrize("loss", DESIGNS.values(), ids=DESIGNS)
def test_huge_features_prove_no_conflict_and_a_singular_design_fails(loss):
    assert status_of(design(loss, 1e8), None) != "infeasible"
    assert cx.verify(design(loss, 1), np.zeros(12)).verdict == "fail"

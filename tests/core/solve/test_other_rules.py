"""Geometric and quasiconvex programs, which CVXPY takes under options of their own."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize

import cvxprop as cx


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_a_geometric_program_is_certified_in_any_units(scale, unit):
    sides, most = cp.Variable(2, pos=True), cp.Parameter(pos=True, value=2 * unit)
    problem = cp.Problem(cp.Maximize(scale * cp.prod(sides / unit)), [cp.sum(sides) <= most])
    for side in (1, 3):
        most.value = 2 * side * unit
        solution = cx.solve(problem, gp=True)
        assert (solution.status, problem.status) == ("optimal", "optimal")
        assert abs(problem.value - scale * side**2) <= solution.certificate + 1e-12 * scale
        assert solution.certificate.unit == solution.objective == problem.value
        assert solution.x == pytest.approx([side * unit] * 2, rel=1e-3)
        assert problem.constraints[0].dual_value == pytest.approx(2, rel=1e-3)


def test_a_geometric_program_can_be_infeasible():
    x = cp.Variable(pos=True)
    problem = cp.Problem(cp.Minimize(x), [x <= 1e-9, x >= 2e-9])
    with pytest.raises(cx.SolveError, match="infeasible"):
        cx.solve(problem, gp=True)
    assert problem.status == "infeasible"


def test_what_the_logarithms_lose_is_not_certified():
    X, d = cp.Variable((2, 3), pos=True), cp.Variable(2, pos=True)
    diagonal = cp.Problem(cp.Minimize(cp.sum(cp.diag(d))), [d >= 0.25])
    assert cx.solve(diagonal, gp=True).status == "inaccurate" or diagonal.value < 0.51
    rows = cp.Problem(cp.Minimize(cp.sum(X**-1)), [cp.sum(X**2, axis=1) <= 1])
    assert cx.solve(rows, gp=True).status == "optimal"
    assert rows.value == pytest.approx(6 * np.sqrt(3))


def test_a_geometric_program_keeps_its_integers():
    x = cp.Variable(pos=True, integer=True)
    with pytest.raises(cx.InputError, match="integers"):
        cx.solve(cp.Problem(cp.Minimize(x), [x >= 1.2, x <= 1.8]), gp=True)


def test_a_bisection_proves_nothing():
    x, y = cp.Variable(), cp.Variable(pos=True)
    problem = cp.Problem(cp.Minimize(x / y), [x >= 1, y <= 4])
    assert cx.solve(problem, qcp=True).status == "inaccurate"
    assert (problem.status, problem.value) == ("optimal_inaccurate", pytest.approx(0.25, rel=1e-4))
    problem = cp.Problem(problem.objective, [x >= 1, x <= 0])
    with pytest.raises(cx.SolveError, match="infeasible"):
        cx.solve(problem, qcp=True)
    assert problem.status == "infeasible_inaccurate"


def test_a_convex_problem_needs_no_bisection():
    x = cp.Variable()
    solution = cx.solve(cp.Problem(cp.Minimize(cp.square(x)), [x >= 2]), qcp=True)
    assert solution.certificate.meets(1e-4)
    assert solution.objective == pytest.approx(4)


def test_a_positive_objective_is_not_said_to_improve_without_end():
    x = cp.Variable(pos=True)
    with pytest.raises(cx.SolveError, match=r"no minimum.* nears 0"):
        cx.solve(cp.Problem(cp.Minimize(1 / x), [x >= 1]), gp=True)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_diagonal_variable_and_an_indicator_in_any_unit(unit):
    D, x = cp.Variable((2, 2), diag=True), cp.Variable(3)
    fit = cp.Problem(cp.Minimize(cp.sum_squares(D - unit * np.array([[1, 2], [3, 4]]))))
    assert cx.solve(fit).objective == pytest.approx(13 * unit**2, rel=1e-4)
    held = cp.norm1(x - unit * np.arange(1, 4)) + cp.transforms.indicator([x >= 0])
    assert cx.solve(cp.Problem(cp.Minimize(held))).x == pytest.approx(unit * np.arange(1, 4), 1e-4)


@pytest.mark.parametrize("solver", [None, "structured"])
def test_a_penalty_may_be_an_indicator_or_a_partial_minimum(solver):
    def distance_below(F):
        t = cp.Variable()
        return 100 * partial_optimize(cp.Problem(cp.Minimize(t), [t >= 0, t >= 4 - F[1]]), [t])

    chain = cx.Harmonic(cx.Graph(np.eye(3, k=1) + np.eye(3, k=-1)), cx.Values([1, np.nan, 5]))
    for penalty in (lambda F: cp.transforms.indicator([F[1] >= 4]), distance_below):
        found = chain.with_terms(penalty=penalty).solve(solver)
        assert found.x.ravel() == pytest.approx([1, 4, 5], abs=1e-3)


HELD = {
    "a finite set": (lambda x: cp.FiniteSet(x, [0, 1]), [0, 1]),
    "a matrix": (lambda x: cp.diag(x - 0.5) >> 0, [0.5, 0.8]),
    "a norm": (lambda x: cp.SOC(x[0], x[1:] + 1), [0.3, -0.7]),
}


@pytest.mark.parametrize(("constraint", "best"), HELD.values(), ids=HELD)
def test_an_indicator_holds_any_kind_of_constraint(constraint, best):
    x = cp.Variable(2)
    held = cp.abs(x - [0.3, 0.8]) @ [2, 1] + cp.transforms.indicator([constraint(x)])
    found = cx.solve(cp.Problem(cp.Minimize(held)))
    assert (found.status, found.x) == ("optimal", pytest.approx(best, abs=1e-4))

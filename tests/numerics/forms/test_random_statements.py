"""The structured solver against Clarabel, on random statements in several spellings."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import make_moons

import cvxprop as cx
from tests.cases import labelled_graph
from tests.grammar import SUITED, Nested, Statement

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def reference(problem):
    with warnings.catch_warnings(action="ignore"):  # of CVXPY's own bound inference
        return problem.solve("CLARABEL")


def huber_of_norm(rows, axis):
    return cp.huber(cp.norm(rows, 2, axis=axis), 0.5)


def lagrangian_minimum(statement):
    """The least of the objective plus each constraint times its dual, near the present answer.

    It is the optimum exactly if the duals are optimal, even where they are not unique.
    """
    problem = statement.problem
    total = statement.sense * problem.objective.expr
    for constraint in problem.constraints:
        dual, sign = constraint.dual_value, -1 if isinstance(constraint, cp.NonNeg) else 1
        assert np.shape(dual) == constraint.shape
        assert isinstance(constraint, cp.constraints.Equality) or np.min(dual) >= 0
        total += sign * cp.sum(cp.multiply(dual, constraint.expr))
    near = [cp.abs(variable - variable.value) <= 0.1 for variable in problem.variables()]
    return reference(cp.Problem(cp.Minimize(total), near))


def check(statement, tol):
    problem, sense = statement.problem, statement.sense
    best = sense * reference(problem)
    solution = cx.solve(problem, "structured", tol=tol)
    size = max(abs(best), 1.0)
    assert (solution.certificate.kind, problem.status) == ("gap", "optimal")
    assert problem.value == pytest.approx(solution.objective, rel=1e-9, abs=1e-9)
    assert -2 * tol * size <= sense * problem.value - best <= solution.certificate + 1e-7 * size
    assert solution.certificate <= tol * size
    for constraint in problem.constraints:
        assert np.max(constraint.residual) <= 1e-6 * max(np.abs(constraint.args[0].value).max(), 3)
    assert lagrangian_minimum(statement) >= best - 10 * tol**0.75 * size
    return best, solution


@pytest.mark.parametrize("seed", range(60))
def test_value_feasibility_duals_and_certificate(seed):
    optima = [
        check(Statement(seed, spelling), tol)[0] for spelling, tol in enumerate((1e-4, 1e-6, 1e-2))
    ]
    assert optima == pytest.approx([optima[0]] * 3, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("seed", range(100, 116))
def test_the_same_on_the_compiled_primal_dual_steps(compiled, settings, seed):
    settings(methods=("primal-dual",))
    check(Statement(seed, n=40), 1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_nested_atoms_and_convex_constraints(seed):
    first, second = (check(Nested(seed, spelling), 1e-4)[0] for spelling in range(2))
    assert first == pytest.approx(second, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("method", SUITED)
def test_each_other_method_finishes_the_statements_that_suit_it(compiled, settings, method):
    settings(methods=(method, "primal-dual"))
    finishers = [check(SUITED[method](seed, n=40), 1e-4)[1].info["method"] for seed in range(12)]
    # The augmented Lagrangian is meant to give way where its duals settle slowly.
    assert finishers.count("primal-dual") <= (method == "augmented Lagrangian")


@pytest.mark.parametrize("loss", [cp.abs, lambda d: cp.norm(d, axis=1)])
def test_kinks_on_every_edge_take_few_steps_where_data_is_scarce(compiled, settings, loss):
    X, truth = make_moons(1500, noise=0.2, random_state=0)
    y = cx.evaluation.hide_labels(truth, 20)
    problem = cx.Propagation(
        cx.knn_graph(X), y, edge_loss=loss, label_loss=lambda F, Y: (F - Y) ** 2
    )
    slow = problem.solve("structured")
    settings(least_kinked_nodes=1000)
    fast = problem.solve("structured")
    assert (fast.status, fast.info["method"]) == ("optimal", "augmented Lagrangian")
    assert fast.info["iterations"] < slow.info["iterations"] / 3
    assert abs(fast.objective - slow.objective) <= max(fast.certificate, slow.certificate)


@pytest.mark.parametrize("tol", [1e-4, 1e-7])
@pytest.mark.parametrize("sharpness", [0.1, 1, 30])
@pytest.mark.parametrize("loss", [cp.log_sum_exp, cp.norm, cp.norm_inf, huber_of_norm])
def test_row_losses_on_the_compiled_kernels(compiled, loss, sharpness, tol):
    B, F = labelled_graph()[0].incidence, cp.Variable((40, 3))
    fit = cp.sum_squares(F - np.random.default_rng(0).normal(size=F.shape))
    problem = cp.Problem(cp.Minimize(fit + cp.sum(loss(sharpness * B @ F, axis=1)) / sharpness))
    best, solution = reference(problem), cx.solve(problem, "structured", tol=tol)
    assert solution.certificate.meets(tol)
    slack = 1e-7 * abs(best)
    assert -slack <= solution.objective - best <= solution.certificate + slack

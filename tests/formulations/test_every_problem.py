"""What holds of every problem in the table."""

import pickle
import runpy
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.cases import CASES

pytestmark = pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")
BOOK = sorted((Path(__file__).parents[2] / "problems").glob("*.py"))


def cases(keep=lambda case: True):
    return pytest.mark.parametrize(
        "case", [pytest.param(c, id=n) for n, c in CASES.items() if keep(c)]
    )


@cases()
def test_fast_paths_pass_against_the_generic_solver(case):
    report = cx.verify(case.make())
    assert report.ok, report
    if case.unique:
        assert max(row.distance for row in report.rows) < case.unit * case.tol**0.5


@cases(lambda case: case.book)
def test_the_problem_book_agrees(case):
    problem = case.make()
    solution, book = problem.solve(), case.book(problem)
    assert book.solve("CLARABEL") == pytest.approx(solution.objective, rel=case.tol, abs=1e-8)
    if book.var_dict["x"].shape == solution.x.shape and len(book.variables()) == 1:
        assert cx.verify(book, solution.x, tol=case.tol).ok


@cases()
@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
def test_named_solvers_reach_the_same_objective(case, solver):
    problem = case.make()
    solution = problem.solve(solver, tol=case.tol)
    assert solution.solver == solver
    assert solution.objective == pytest.approx(problem.solve().objective, rel=case.tol, abs=1e-8)


def stated_value(problem, x):
    """The objective by CVXPY alone: the statement, solved with its main variable held at `x`."""
    is_local = isinstance(problem, cx.BalancedCut) or getattr(problem, "queries", None) is not None
    stated = (problem.step(x) if is_local else problem).to_cvxpy()
    if len(stated.variables()) == 1:
        stated.var_dict["x"].value = x
        return stated.objective.value
    held = cp.Problem(stated.objective, [*stated.constraints, stated.var_dict["x"] == x])
    return held.solve("SCIP" if held.is_mixed_integer() else "CLARABEL")


@cases()
def test_the_objective_is_the_statements(case):
    problem = case.make()
    solution = problem.solve()
    assert solution.certificate.meets(case.tol)
    if isinstance(problem, cx.SGT):  # on the sphere, the relaxation has no interior to solve over
        problem = SimpleNamespace(to_cvxpy=problem.unrelaxed, objective=problem.objective)
    assert solution.objective == pytest.approx(stated_value(problem, solution.x), rel=1e-7)
    if len(problem.to_cvxpy().variables()) == 1:  # a shortcut must be right away from the optimum
        x = solution.x + np.random.default_rng(0).uniform(0, 0.1, solution.x.shape)
        assert problem.objective(x) == pytest.approx(stated_value(problem, x), rel=1e-9)


@cases()
def test_problems_pickle_and_repeat(case):
    problem = case.make()
    solution = problem.solve()
    dumps = cloudpickle.dumps if hasattr(problem, "edge_loss") else pickle.dumps  # for lambdas
    np.testing.assert_array_equal(pickle.loads(dumps(problem)).solve().x, solution.x)
    np.testing.assert_array_equal(problem.replace().solve().x, solution.x)
    assert pickle.loads(pickle.dumps(solution)).certificate.kind == solution.certificate.kind
    with pytest.raises(AttributeError, match="immutable"):
        problem.scale = 2.0


@cases()
def test_everything_displays(case):
    problem = case.make()
    for shown in (problem, problem.solve(), problem.explain()):
        assert "\n" in repr(shown)
        assert "<table>" in shown._repr_html_()


@pytest.mark.parametrize("script", BOOK, ids=lambda script: script.name)
def test_book_files_run_and_agree(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert ": ok" in printed
    assert "fail" not in printed
    assert "inconclusive" not in printed

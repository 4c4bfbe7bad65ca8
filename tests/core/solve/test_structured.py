"""The structured solver as users meet it: the choice, the messages, and plain CVXPY problems."""

import pickle
import warnings

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from benchmarks.catalogue import CATALOGUE, Case, huber
from benchmarks.second_catalogue import SECOND_CATALOGUE
from cvxprop.core.solve import choice
from cvxprop.numerics.forms.methods.primal_dual.iterates import Iterates
from tests.cases import blobs, ends, labelled_graph, path


def case(n):
    X, y, truth = blobs(n, labels=3, features=4)
    return Case.of(cx.knn_graph(X, 5).weights, truth, y, pairs=n // 15, measurements=X)


def solved(problem, **options):
    plain = isinstance(problem, cp.Problem)
    return (
        cx.solve(problem, "structured", **options)
        if plain
        else problem.solve("structured", **options)
    )


def balanced(n=60, loss=huber):
    problem = cx.Propagation(*labelled_graph(n), edge_loss=loss)
    sizes = np.array([0.5, 0.3, 0.2]) * n
    return problem.with_terms(
        constraints=lambda F: {"rows": cp.sum(F, axis=1) == 1, "sizes": cp.sum(F, axis=0) == sizes}
    )


@pytest.fixture
def nothing_is_quick(monkeypatch):
    monkeypatch.setattr(choice, "_QUICK", 0.0)


@pytest.mark.parametrize(
    "statement", (CATALOGUE | SECOND_CATALOGUE).values(), ids=lambda statement: statement.__name__
)
def test_the_catalogues_in_both_spellings(statement):
    nodes = 60 if statement in CATALOGUE.values() else 30  # a nuclear norm is slow in Clarabel
    problems = [statement(case(nodes), respelled) for respelled in (False, True)]
    first = problems[0]
    best = (first if isinstance(first, cp.Problem) else first.to_cvxpy()).solve("CLARABEL")
    for problem in problems:
        solution = solved(problem)
        value = solution.objective * (-1 if type(problem.objective) is cp.Maximize else 1)
        assert (solution.certificate.kind, solution.violation < 1e-6) == ("gap", True)
        assert -1e-4 * abs(best) <= value - best <= solution.certificate + 1e-7 * abs(best)
        assert solution.certificate <= 1e-4 * abs(solution.objective)
        assert cx.verify(problem, "structured").verdict == "pass"


def test_bounds_and_simplices_hold_exactly():
    problem = balanced()
    solution, generic = problem.solve("structured", tol=1e-7), problem.solve("CLARABEL")
    assert 0 <= solution.x.min() <= solution.x.max() <= 1
    assert np.abs(solution.x.sum(axis=1) - 1).max() < 1e-15
    assert np.array_equal(solution.x[problem.labeled], problem.targets[problem.labeled])
    np.testing.assert_allclose(solution.x.sum(axis=0), [30, 18, 12], rtol=1e-6)
    # A constant can move between the two constraints' duals.
    np.testing.assert_allclose(
        np.diff(solution.duals["sizes"]), np.diff(generic.duals["sizes"]), atol=1e-5
    )


def test_a_quadratic_statement_is_one_laplacian_solve():
    problem = CATALOGUE["Harmonic with class sizes"](case(60), False)
    solution, generic = problem.solve("structured"), problem.solve("CLARABEL")
    assert solution.info["method"] == "direct"
    np.testing.assert_allclose(solution.x, generic.x, atol=1e-7)
    np.testing.assert_allclose(solution.duals["sizes"], generic.duals["sizes"], atol=1e-7)


def test_the_choice_goes_by_size():
    small, large = balanced(), balanced(1500)
    assert small.solve().solver == "CLARABEL"
    assert "more accurate" in repr(small.explain())
    assert "uses 'structured'" in repr(large.explain())
    for line in (
        "piecewise-quadratic loss",
        "row sums",
        "dense linear equalities",
        "fixed entries",
    ):
        assert line in repr(large.explain())
    solution = large.solve()
    assert (solution.solver, solution.certificate.meets(1e-4)) == ("structured", True)
    assert [(row.name, row.ok) for row in cx.verify(small).rows] == [("structured", True)]


def test_a_long_generic_solve_warns_once_and_names_its_cause(monkeypatch, nothing_is_quick):
    problem = cx.Harmonic(*labelled_graph()).with_terms(lambda F: cp.norm(F, 1))
    with warnings.catch_warnings(action="error", category=cx.PerformanceWarning):
        problem.solve()
        monkeypatch.setattr(choice, "_LONG", 0.0)
        problem.solve("generic")
    with pytest.warns(
        cx.PerformanceWarning, match=r"norm1.*cp.sum\(cp.abs\(M\)\) is fast"
    ) as caught:
        assert problem.solve().solver == "CLARABEL"
    assert [warning.category for warning in caught] == [cx.PerformanceWarning, cx.DegenerateWarning]


def test_a_stalled_solve_hands_over():
    problem = cx.Propagation(path(3000), ends(3000), edge_loss=lambda d: cp.abs(d) ** 1.5)
    solution = problem.solve()
    assert solution.solver == "CLARABEL"
    assert solution.objective == pytest.approx(2 * 2999**-0.5, rel=1e-4)


def test_options_of_the_generic_solver_keep_their_meaning(monkeypatch, nothing_is_quick):
    problem = balanced()
    monkeypatch.setattr(choice, "_LONG", 0.0)
    with pytest.warns(cx.PerformanceWarning, match="stopped short"):
        solution = problem.solve(max_iter=30)  # plenty for Clarabel
    assert (solution.solver, solution.certificate.meets(1e-6)) == ("CLARABEL", True)
    with pytest.warns(cx.PerformanceWarning, match="options tol_feas"):
        assert problem.solve(tol_feas=1e-9).solver == "CLARABEL"
    assert problem.solve(max_iter=5000).solver == "structured"


def test_the_users_functions_run_once_and_parameters_are_read_each_time(nothing_is_quick):
    calls, strength = [], cp.Parameter(nonneg=True, value=1.0)

    def penalty(F):
        calls.append(F)
        return strength * cp.sum_squares(F)

    problem = cx.Harmonic(*labelled_graph()).with_terms(penalty)
    first = problem.solve()
    assert (first.solver, len(calls)) == ("structured", 1)
    strength.value = 0.01
    assert problem.solve().objective == pytest.approx(problem.solve("CLARABEL").objective)
    assert problem.solve().objective < first.objective / 2


def test_warm_starts():
    problem = balanced(150, cp.abs)
    cold = problem.solve("structured")
    assert problem.solve("structured", warm_start=cold).info["iterations"] == 0
    nearby = problem.replace(edge_loss=lambda d: cp.abs(d) + 0.01 * d**2)
    steps = [
        nearby.solve("structured", warm_start=start).info["iterations"] for start in (cold, None)
    ]
    assert steps[0] < steps[1]
    stored = pickle.loads(pickle.dumps(cold))
    assert type(stored.info) is dict
    assert problem.solve("structured", warm_start=stored).objective <= cold.objective + 1e-12


def test_ctrl_c_leaves_the_problem_usable(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    problem = balanced()
    with monkeypatch.context() as patch:
        patch.setattr(Iterates, "restart", interrupt)
        with pytest.raises(KeyboardInterrupt):
            problem.solve("structured")
    assert problem.solve("structured").certificate.meets(1e-4)


@pytest.mark.parametrize(
    "constraints",
    [
        lambda F: [F <= 0.5],
        lambda F: [cp.sum(F, axis=1) == 4],
        lambda F: [cp.sum(F, axis=1) == 1, cp.sum(F, axis=0) == [30, 30, 30]],
        lambda F: [F[10] == F[11], F[10, 0] >= F[11, 0] + 0.01],
        lambda F: [F[0] == F[1]],
        lambda F: [cp.sum(F) == 50, cp.sum(F) == 51],
    ],
)
@pytest.mark.parametrize("bounded", [True, False])
def test_conflicting_constraints(constraints, bounded):
    problem = (
        cx.Propagation(*labelled_graph(), edge_loss=huber)
        if bounded
        else cx.Harmonic(*labelled_graph())
    )
    with pytest.raises(cx.SolveError, match="infeasible"):
        problem.with_terms(constraints=constraints).solve("structured", max_iter=2000)


@pytest.mark.parametrize(
    "objective",
    [
        lambda x, B: cp.sum(x),
        lambda x, B: cp.norm1(x - 1) + 1.01 * cp.sum(x),
        lambda x, B: cp.sum_squares(B @ x) + 1e-6 * cp.sum(x),
        lambda x, B: cp.sum_squares(B @ x) + cp.sum(x),
        lambda x, B: cp.norm1(B @ x) - cp.sum(cp.sqrt(x)),
        lambda x, B: cp.sum_squares(B @ x) - x[0],
        lambda x, B: cp.norm1(B @ x) + cp.abs(x[0]) - 2 * x[5],
        lambda x, B: cp.sum(cp.huber(B @ x)) - cp.log(x[3]),
    ],
)
def test_unbounded_statements(objective):
    problem = cp.Problem(cp.Minimize(objective(cp.Variable(40), labelled_graph()[0].incidence)))
    with pytest.raises(cx.SolveError, match="unbounded"):
        cx.solve(problem, "structured", max_iter=2000)
    assert (problem.status, problem.value) == ("unbounded", -np.inf)


def test_plain_problems_are_left_as_cvxpy_leaves_them():
    x, level = cp.Variable(5, name="signal"), cp.Variable()
    problem = cp.Problem(
        cp.Maximize(-cp.sum_squares(x - np.arange(5)) - cp.norm1(x - level)), [x <= 3, level == 1]
    )
    best, expected = (
        problem.solve("CLARABEL"),
        [x.value, *(c.dual_value for c in problem.constraints)],
    )
    x.value = level.value = None
    cx.register()
    assert problem.solve(method="cvxprop", tol=1e-10) == pytest.approx(best)
    assert (problem.status, x.name(), level.value) == ("optimal", "signal", 1)
    for found, wanted in zip(
        [x.value, *(c.dual_value for c in problem.constraints)], expected, strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
    with pytest.warns(cx.AccuracyWarning):
        cx.solve(problem, "structured", max_iter=1, tol=1e-12)
    assert problem.status == "optimal_inaccurate"
    with pytest.raises(cx.InputError, match="no option 'eps'"):
        cx.solve(problem, "structured", eps=1)


@pytest.mark.parametrize("constant", [0, 1e9])
@pytest.mark.parametrize("size", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_units_and_constants_do_not_loosen_the_answer(unit, size, constant):
    B, z = labelled_graph()[0].incidence, np.random.default_rng(0).normal(size=40)

    def fused(x):
        return cp.sum_squares(x - z) + 0.2 * cp.norm1(B @ x)

    x = cp.Variable(40)
    best = cp.Problem(cp.Minimize(fused(x)), [cp.sum(x) == 3]).solve("CLARABEL")
    cx.solve(
        cp.Problem(cp.Minimize(size * (fused(x / unit) + constant)), [cp.sum(x) == 3 * unit]),
        "structured",
    )
    assert fused(x / unit).value == pytest.approx(best, rel=1e-4)


def test_a_flat_loss_is_solved_or_warned_of():
    problem = cx.Propagation(path(9), ends(9), edge_loss=lambda d: cp.power(d, 32))
    with warnings.catch_warnings(record=True, action="always") as caught:
        solution = problem.solve()
    optimum, is_warned = 16 / 8**32, cx.AccuracyWarning in [warning.category for warning in caught]
    assert solution.objective - optimum <= solution.certificate
    assert is_warned == (solution.status != "optimal")
    assert is_warned or solution.objective == pytest.approx(optimum, rel=1e-4, abs=0)


def test_an_optimum_of_zero_is_certified():
    loss = cx.Propagation(path(30), ends(30), edge_loss=lambda d: cp.pos(cp.abs(d) - 0.1))
    assert loss.solve().objective < 1e-10
    x, A = cp.Variable(6), np.random.default_rng(0).normal(size=(12, 6))
    assert cx.solve(cp.Problem(cp.Minimize(cp.norm1(A @ (x - 1)))), "structured").objective < 1e-9


def test_a_bound_on_a_loss_plus_its_own_argument():
    x = cp.Variable(2)
    scaled = cp.multiply([1, 2], x)
    problem = cp.Problem(cp.Maximize(cp.sum(x)), [cp.pos(cp.square(scaled) + scaled) <= 2])
    assert cx.solve(problem, "structured").objective == pytest.approx(1.5, rel=1e-4)

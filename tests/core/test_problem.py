import subprocess
import sys

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import cvxprop as cx
from tests.cases import ends, labelled_graph, path


def anchored_class():
    class Anchored(cx.Problem):
        def __init__(self, target, pull=1.0):
            self.target, self.pull = np.array(target), pull

        def formulate(self):
            x = cp.Variable(len(self.target))
            return cp.Problem(
                cp.Minimize(cp.sum_squares(x - self.target) + self.pull * cp.sum_squares(x))
            )

    return Anchored


def test_a_new_problem_needs_only_a_statement():
    problem = anchored_class()([2.0, 4.0])
    assert list(problem.to_cvxpy().var_dict) == ["x"]
    for solver in (None, "generic", "SCS"):
        np.testing.assert_allclose(problem.solve(solver).x, [1, 2], atol=1e-7)
    assert problem.solve().certificate < 1e-6
    assert problem.objective([0, 0]) == 20
    np.testing.assert_allclose(problem.replace(pull=3.0).solve().x, [0.5, 1], atol=1e-7)
    with pytest.raises(cx.InputError, match="no argument 'push'"):
        problem.replace(push=1)


def test_registering_fast_paths():
    Anchored, seen = anchored_class(), []
    for cell_run in range(2):

        @cx.fast_path(
            Anchored, name="direct", applies=lambda p: "too strong" if p.pull > 5 else None
        )
        def direct(problem, tol, cell_run=cell_run):
            seen.append((cell_run, tol))
            return problem.target / (1 + problem.pull)

    assert Anchored([2.0]).solve(tol=1e-3).solver == "direct"
    assert seen == [(1, 1e-3)]
    assert Anchored([2.0], 9).solve().solver == "CLARABEL"
    with pytest.raises(cx.InputError, match="too strong"):
        Anchored([2.0], 9).solve("direct")
    with pytest.raises(cx.InputError, match="already has a fast path"):
        cx.fast_path(Anchored, name="direct")(lambda problem: 0)
    with pytest.raises(cx.InputError, match="cannot name"):
        cx.fast_path(Anchored, name="SCS")(direct)
    cx.fast_path(Anchored, name="nan")(lambda problem: np.array([np.nan]))
    with pytest.raises(cx.SolveError, match="NaN"):
        Anchored([2.0]).solve("nan")


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_users_path_on_a_built_in_runs_only_when_named_and_small_problems_never_compile():
    code = """
import sys, cvxprop as cx
print("cvxpy" in sys.modules)
from sklearn.datasets import load_digits
X, y = load_digits(return_X_y=True)
y[30:] = -1
@cx.fast_path(cx.Harmonic)
def mine(problem): return problem.targets
problem = cx.Harmonic(cx.knn_graph(X), y)
print(problem.solve().solver, problem.solve("mine").solver, "numba" in sys.modules)
"""
    assert run(code) == ["False", "laplacian", "mine", "False"]


def test_a_plain_solve_does_not_load_the_built_in_methods():
    code = """
import sys, cvxpy as cp, cvxprop as cx
print(cx.solve(cp.Problem(cp.Minimize(cp.abs(cp.Variable() - 1) + 1))).status)
print("cvxprop.fastpaths" in sys.modules)
"""
    assert run(code) == ["optimal", "False"]


def test_terms_and_duals_are_in_the_problems_units():
    problem = cx.Harmonic(path(3, 1000.0), ends(3))
    capped = problem.with_terms(constraints=lambda x: {"cap": x[1, 0] <= 0.25})
    solution = capped.solve()
    assert solution.duals["cap"] == pytest.approx(1000, rel=1e-6)
    assert "with_terms" in repr(capped.explain())
    assert problem.solve().solver == "laplacian"
    assert capped.replace(y=ends(3, 1, 0)).solve().x[1, 0] == pytest.approx(0.25, abs=1e-6)
    both = capped.with_terms(lambda x: 2000 * cp.square(x[1, 1]), lambda x: [x >= 0]).solve()
    assert both.x[1, 1] == pytest.approx(0.25, abs=1e-6)
    assert both.objective == pytest.approx(1375)
    assert list(both.duals) == ["cap", 1]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"penalty": lambda x: cp.sqrt(x[1, 0])}, r"x\[1, 0\].* is concave"),
        ({"penalty": lambda x: x[0, 0] * x[1, 1]}, r"x\[0, 0\] . x\[1, 1\]"),
        ({"penalty": cp.abs}, "scalar"),
        ({"penalty": lambda x: 1 / 0}, "ZeroDivisionError"),
        ({"constraints": lambda x: {"ring": cp.norm(x[1]) == 1}}, "'ring'"),
        ({"constraints": lambda x: [True]}, "not a CVXPY constraint"),
    ],
)
def test_bad_terms_are_named(terms, message):
    with pytest.raises(cx.InputError, match=message):
        cx.Harmonic(path(3), ends(3)).with_terms(**terms).solve()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"solver": "quick"}, "laplacian"),
        ({"tol": -1}, "tol"),
        ({"max_iter": 3}, "max_iter"),
        ({"method": "magic"}, "multigrid"),
        ({"warm_start": np.zeros(3)}, "warm_start"),
    ],
)
def test_bad_solve_arguments(arguments, message):
    with pytest.raises(cx.InputError, match=message):
        cx.Harmonic(path(3), ends(3)).solve(**arguments)


def test_a_solver_that_cannot_says_why():
    with pytest.raises(cx.SolveError, match="SCIPY"):
        cx.Harmonic(path(3), ends(3)).solve("SCIPY")


def test_later_changes_to_the_inputs_do_not_reach_the_problem():
    W, y = path(4), np.array(ends(4))
    problem = cx.LocalGlobal(W, y)
    before = problem.solve().x
    W.data[0], y[1] = 9.0, 1
    np.testing.assert_array_equal(problem.replace(alpha=0.99).solve().x, before)
    assert problem.replace(alpha=0.5).graph is problem.graph
    with pytest.raises(ValueError, match="read-only"):
        problem.targets[0] = 1


def test_read_certifies_any_point():
    problem = cx.Harmonic(*labelled_graph())
    x = problem.solve().x
    x[10, 0] += 0.125
    assert 0.125 <= problem.read(x).certificate < 0.126


def test_users_text_is_escaped():
    names = ["<b>", "x", "y"]
    y = pd.Series({"<b>": "<script>", "y": "$a$\x1b[2J"})
    problem = cx.Harmonic(cx.Graph(path(3), nodes=names), y)
    for shown in (problem, problem.solve()):
        assert "&lt;script&gt;" in shown._repr_html_()
        assert "$a$" not in shown._repr_html_()
        assert "\x1b" not in repr(shown)


def test_oversized_work_is_refused():
    X = cp.Variable((300, 300), symmetric=True)

    class Huge(cx.Problem):
        def formulate(self):
            return cp.Problem(cp.Minimize(cp.trace(X)), [X >> 0])

    with cx.memory_limit(8):
        with pytest.raises(cx.TooLargeError, match='form="compact"'):
            Huge().solve()
        with pytest.raises(cx.TooLargeError, match="knn_graph.*memory_limit"):
            cx.rbf_graph(np.zeros((235_000, 1)))


def test_a_subclass_does_not_share_its_callers_array():
    class Kept(cx.Problem):
        def __init__(self, target):
            self.target = target

        def formulate(self):
            return cp.Problem(cp.Minimize(cp.sum_squares(cp.Variable(2) - self.target)))

    target = np.ones(2)
    problem = Kept(target)
    target += 4
    np.testing.assert_allclose(problem.solve().x, 1, atol=1e-7)

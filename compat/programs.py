"""Programs that users wrote against a release. Each asserts what it relies on."""

import dataclasses
from functools import cached_property

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvxprop as cx
from compat import data, samples
from compat.data import KERNEL, Y
from compat.user_module import Damped, Ridged, Sharpened, Shrink, direct, ridge

PROGRAMS = []
TARGET = np.array([2.0, -0.2, -3.0])
SHRUNK = np.array([1.5, 0.0, -2.5])


def program(function):
    PROGRAMS.append(function)
    return function


@program
def dataclass_subclass():
    @dataclasses.dataclass
    class Fields(cx.Problem):
        target: np.ndarray
        weight: float = 1.0
        formulate = Shrink.formulate

    @dataclasses.dataclass(frozen=True)
    class FrozenFields(cx.Problem):
        target: np.ndarray
        weight: float = 1.0
        formulate = Shrink.formulate

    for problem in (Fields(TARGET), FrozenFields(TARGET)):
        assert_allclose(problem.solve().x, SHRUNK, atol=1e-4)
        assert_allclose(problem.replace(weight=0.0).solve().x, TARGET, atol=1e-4)
        assert dataclasses.replace(problem, weight=2.0).weight == 2.0


@program
def subclass_stores_its_argument_as_graph():
    class Stores(Damped):
        def __init__(self, W, y):
            super().__init__(W, y)
            self.graph = W

    expected = Damped(KERNEL, Y).solve().x
    for W in (KERNEL, cx.Graph(KERNEL)):
        problem = Stores(W, Y)
        assert isinstance(problem.graph, cx.Graph)
        assert_allclose(problem.solve("generic").x, expected, atol=1e-4)
        assert_allclose(problem.replace(y=Y).solve().x, expected, atol=1e-4)


@program
def subclass_keeps_its_inputs_and_caches_a_property():
    class Centred(Shrink):
        scale = 10.0

        @cached_property
        def centre(self):
            return self.target.mean()

    target = TARGET.copy()
    problem = Centred(target)
    target[:] = 0
    assert problem.centre == TARGET.mean()
    assert_allclose(problem.solve().x, SHRUNK, atol=1e-4)
    with pytest.raises(AttributeError):
        problem.weight = 2.0


@program
def fast_path_with_applies_tol_warm_start_and_options():
    class Mine(Shrink):
        pass

    calls = []

    @cx.fast_path(Mine, name="soft", tol=1e-3, applies=lambda p: None if p.weight else "no weight")
    def threshold(problem, tol, warm_start=None, sweeps=1):
        calls.append((tol, warm_start, sweeps))
        x = np.sign(problem.target) * (np.abs(problem.target) - problem.weight / 2).clip(0)
        return cx.Answer(x, cx.Certificate(1e-12, "gap"), {"sweeps": sweeps})

    problem = Mine(TARGET)
    first = problem.solve()
    assert (first.solver, first.certificate, first.certificate.kind) == ("soft", 1e-12, "gap")
    assert problem.solve("soft", tol=1e-8, warm_start=first, sweeps=3).info["sweeps"] == 3
    assert calls[0] == (1e-3, None, 1)
    assert (calls[1][0], calls[1][1].tolist(), calls[1][2]) == (1e-8, SHRUNK.tolist(), 3)
    assert cx.verify(problem).ok
    assert cx.verify(problem, "soft").ok
    assert "no weight" in repr(problem.replace(weight=0.0).explain())
    for other in (problem.replace(weight=0.0), problem.with_terms(ridge)):
        assert other.solve().solver != "soft"
        with pytest.raises(cx.InputError):
            other.solve("soft")


@program
def fast_path_is_inherited_until_the_statement_changes():
    class Same(Damped):
        pass

    class Other(Damped):
        def formulate(self):
            return cp.Problem(cp.Minimize(ridge(cp.Variable(self.targets.shape, name="x") - 1)))

    assert Same(KERNEL, Y).solve().solver == "direct"
    assert_allclose(Other(KERNEL, Y).solve().x, 1, atol=1e-4)
    expected = cx.Harmonic(KERNEL, Y).with_terms(ridge).solve()
    assert_allclose(Ridged(KERNEL, Y).solve().x, expected.x, atol=1e-4)
    assert Ridged(KERNEL, Y).objective(expected.x) == pytest.approx(expected.objective)


@program
def fast_path_on_a_built_in_problem_runs_when_named_or_verified():
    @cx.fast_path(cx.Poisson)
    def zeros(problem):
        return np.zeros(problem.targets.shape)

    problem = cx.Poisson(KERNEL, Y)
    assert problem.solve().x.any()
    assert not problem.solve("zeros").x.any()
    assert [row.name for row in cx.verify(problem).rows if not row.ok] == ["zeros"]


@program
def certify_gives_the_certificate():
    class Certified(Damped):
        formulate = Damped.formulate

        def certify(self, x):
            return cx.Certificate(np.abs(x - direct(self)).max() + 1e-9)

    problem = Certified(KERNEL, Y)
    assert problem.solve().certificate == pytest.approx(1e-9)
    assert problem.read(direct(problem) + 0.5).certificate == pytest.approx(0.5)
    assert problem.with_terms(ridge).read(direct(problem) + 0.5).certificate == np.inf


@program
def auxiliaries_give_the_other_variables():
    class Epigraph(cx.Problem):
        def formulate(self):
            x, t = cp.Variable(3, name="x"), cp.Variable(3, name="t")
            objective = cp.sum_squares(x - TARGET) + cp.sum(t)
            return cp.Problem(cp.Minimize(objective), [cp.abs(x) <= t])

    class Loose(Epigraph):
        def auxiliaries(self, x):
            return {"t": np.abs(x) + 1}

    assert Epigraph().objective(TARGET) == pytest.approx(5.2, abs=1e-5)
    assert Loose().objective(TARGET) == pytest.approx(8.2)
    assert cx.verify(Epigraph(), SHRUNK).ok
    assert not cx.verify(Epigraph(), TARGET).ok


@program
def scores_give_the_read_out():
    class Signed(cx.ClassificationProblem):
        def formulate(self):
            x = cp.Variable(len(self.labeled), name="x")
            return cp.Problem(cp.Minimize(cp.sum_squares(x - self.targets @ [-1, 1] - 0.1)))

        def scores(self, x):
            return np.c_[-x, x]

    assert Signed(["a", "b", None]).solve().labels.tolist() == ["a", "b", "b"]
    harmonic = cx.Harmonic(KERNEL, Y).solve()
    assert_allclose(Sharpened(KERNEL, Y).solve().scores, harmonic.x**2, atol=1e-5)


@program
def solvers_by_name_with_their_options():
    methods = [("laplacian", {"method": name}) for name in ("auto", "direct", "cg", "multigrid")]
    generic = [("generic", {}), ("CLARABEL", {"max_iter": 200}), ("SCS", {"eps": 1e-9})]
    calls = {
        "harmonic": methods + generic,
        "local-global": methods,
        "poisson": methods,
        "squares": methods,
        "huber": [("primal_dual", {"max_iter": 20_000}), (None, {"max_iter": 20_000})],
        "min-cut": [("max_flow", {}), ("primal_dual", {})],
        "sgt": [("secular", {})],
        "sgt-full": [("secular", {}), ("lanczos", {})],
        "rank-l1": [("mean", {})],
        "relation-rows": [("sylvester", {}), ("matrix_free", {})],
        "relation-truncated": [("truncated", {})],
        "lead": [("alternation", {})],
        "svm-step": [("hinge", {})],
        "label-step": [("sort", {})],
        "ranking-svm": [("hinge", {})],
        "ordinal-svm": [("hinge", {})],
    }
    for name, solvers in calls.items():
        problem = samples.PROBLEMS[name].make()
        start = problem.solve()
        for solver, options in solvers:
            found = problem.solve(solver, tol=1e-4, warm_start=start, **options)
            assert found.objective == pytest.approx(start.objective, rel=1e-3), (name, solver)
    model = cx.estimators.PropagationClassifier(solver="primal_dual").fit(data.X, Y)
    assert model.score(data.X, data.TRUTH) > 0.8

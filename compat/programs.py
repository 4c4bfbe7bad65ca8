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
from compat.releases import FIRST, SECOND
from compat.user_module import (
    Damped,
    Ridged,
    Selecting,
    Sharpened,
    Shrink,
    cap,
    direct,
    fused_lasso,
    ridge,
)

PROGRAMS = {}
TARGET = np.array([2.0, -0.2, -3.0])
SHRUNK = np.array([1.5, 0.0, -2.5])
FUSED = np.array([0.5, 0.5, 2.0, 2.0])


def since(commit):
    """Register a program, with the first release that runs it."""

    def register(program):
        program.since, PROGRAMS[program.__name__] = commit, program
        return program

    return register


@since(FIRST)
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


@since(FIRST)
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


@since(FIRST)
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


@since(FIRST)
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


@since(FIRST)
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


@since(FIRST)
def fast_path_on_a_built_in_problem_runs_when_named_or_verified():
    @cx.fast_path(cx.Poisson)
    def zeros(problem):
        return np.zeros(problem.targets.shape)

    problem = cx.Poisson(KERNEL, Y)
    assert problem.solve().x.any()
    assert not problem.solve("zeros").x.any()
    assert [row.name for row in cx.verify(problem).rows if not row.ok] == ["zeros"]


@since(FIRST)
def certify_gives_the_certificate():
    class Certified(Damped):
        formulate = Damped.formulate

        def certify(self, x):
            return cx.Certificate(np.abs(x - direct(self)).max() + 1e-9)

    problem = Certified(KERNEL, Y)
    assert problem.solve().certificate == pytest.approx(1e-9)
    assert problem.read(direct(problem) + 0.5).certificate == pytest.approx(0.5)
    assert problem.with_terms(ridge).read(direct(problem) + 0.5).certificate == np.inf


@since(FIRST)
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


@since(FIRST)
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


@since(FIRST)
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


@since(SECOND)
def a_plain_problem_is_solved_in_place():
    problem = fused_lasso()
    solution = cx.solve(problem, tol=1e-8, max_iter=20_000)
    assert (problem.status, solution.tol, solution.certificate.kind) == (cp.OPTIMAL, 1e-8, "gap")
    assert solution.certificate.meets(1e-8)
    assert solution.violation <= 1e-6
    assert_allclose([solution.x, problem.var_dict["x"].value], [FUSED, FUSED], atol=1e-3)
    assert_allclose([solution.objective, problem.value], 2.75, atol=1e-5)
    assert_allclose([solution.duals[0], problem.constraints[0].dual_value], 0.5, atol=1e-3)
    for start in (True, False, solution, FUSED):
        assert_allclose(cx.solve(problem, tol=1e-8, warm_start=start).x, FUSED, atol=1e-3)
    for wrong in ({"warm_start": np.zeros(3)}, {"tol": -1.0}):
        with pytest.raises(cx.InputError):
            cx.solve(problem, **wrong)


@since(SECOND)
def a_plain_problem_may_maximise_and_have_parameters_and_many_variables():
    w, b = cp.Variable(3), cp.Variable(nonneg=True)
    weight = cp.Parameter(nonneg=True)
    loss = cp.sum_squares(w - TARGET) + weight * cp.norm1(w) + cp.square(b + 1)
    problem = cp.Problem(cp.Maximize(-loss))
    for weight.value, best, value in ((1.0, SHRUNK, -5.54), (0.0, TARGET, -1.0)):
        assert_allclose(cx.solve(problem, tol=1e-8).x, best, atol=1e-3)  # x is the largest
        assert_allclose([problem.value, b.value], [value, 0], atol=1e-5)


@since(SECOND)
def a_solve_that_is_cut_short_warns_and_returns_its_point():
    problem = samples.constrained()
    plain = problem.to_cvxpy()
    with pytest.warns(cx.AccuracyWarning):
        by_function = cx.solve(plain, tol=1e-9, max_iter=2)
    assert plain.status == cp.OPTIMAL_INACCURATE
    with pytest.warns(cx.AccuracyWarning):
        by_name = problem.solve("structured", tol=1e-9, max_iter=2)
    for solution in (by_function, by_name):
        assert np.isfinite(solution.x).all()
        assert not solution.certificate.meets(1e-9)


@since(SECOND)
def a_problem_with_no_optimum_raises_and_gets_its_status():
    x = cp.Variable(3)
    cases = [
        (cp.Minimize(cp.norm1(x)), [x >= 1, x <= 0], cp.INFEASIBLE, np.inf),
        (cp.Minimize(cp.norm1(x)), [x >= 1, cp.sum(x) <= 2], cp.INFEASIBLE, np.inf),
        (cp.Maximize(-cp.norm1(x)), [x >= 1, cp.sum(x) <= 2], cp.INFEASIBLE, -np.inf),
        (cp.Minimize(cp.sum(x)), [x <= 1], cp.UNBOUNDED, -np.inf),
    ]
    for objective, constraints, status, value in cases:
        problem = cp.Problem(objective, constraints)
        with pytest.raises(cx.SolveError, match=status):
            cx.solve(problem)
        assert (problem.status, problem.value, x.value) == (status, value, None)
    with pytest.raises(cx.SolveError, match="infeasible"):
        cx.Harmonic(KERNEL, Y).with_terms(constraints=lambda F: F <= 0).solve("structured")


@since(SECOND)
def register_adds_a_method_to_cvxpy():
    problem = fused_lasso()
    with pytest.raises(KeyError):
        problem.solve(method="cvxprop")
    cx.register()
    for options in ({}, {"warm_start": True, "max_iter": 20_000}, {"verbose": True}):
        assert problem.solve(method="cvxprop", tol=1e-8, **options) == pytest.approx(2.75, abs=1e-5)
        assert_allclose(problem.var_dict["x"].value, FUSED, atol=1e-3)


@since(SECOND)
def the_structured_solver_runs_by_name_and_gives_cvxpys_duals():
    problem = cx.Harmonic(KERNEL, Y).with_terms(ridge, cap)
    problem = problem.with_terms(constraints=lambda F: {"pin": F[-1, 1:] == 0.4})
    expected, rough = problem.solve("CLARABEL"), problem.solve("structured")
    assert (rough.solver, rough.tol, rough.certificate.kind) == ("structured", 1e-4, "gap")
    assert rough.certificate.meets(1e-4)
    for start in (None, rough, rough.x):
        found = problem.solve("structured", tol=1e-8, max_iter=20_000, warm_start=start)
        assert found.objective == pytest.approx(expected.objective, rel=1e-6)
        assert found.violation <= 1e-6
        assert isinstance(found.duals["mass"], float)
        for name in ("mass", "pin"):
            assert_allclose(found.duals[name], expected.duals[name], rtol=1e-3)
    assert cx.verify(problem, found, solver="structured").ok
    assert not cx.verify(problem, 0.9 * found.x, solver="structured").ok
    model = cx.estimators.HarmonicClassifier(solver="structured").fit(data.X, Y)
    assert model.solution_.solver == "structured"


@since(SECOND)
def the_new_solvers_run_by_name():
    solvers = {
        "b-matching": "simplex",
        "locally-linear": "active_sets",
        "balanced-cut": "projected_gradient",
        "cranking": "newton",
        "stack": "newton",
        "mixture": "dual_simplex",
        "mixture-queries": "ascent",
        "mixture-step": "hinge",
    }
    for name, solver in solvers.items():
        problem = samples.PROBLEMS[name].make()
        start = problem.solve()
        found = problem.solve(solver, tol=1e-4, warm_start=start)
        assert found.objective == pytest.approx(start.objective, rel=1e-3), name


@since(SECOND)
def shortcuts_serve_one_statement():
    class Mine(Shrink):
        pass

    calls = []

    @cx.shortcut(Mine, "shape")
    def shape(problem):
        calls.append("shape")
        return problem.target.shape

    @cx.shortcut(Mine, "objective")
    def objective(problem, x):
        calls.append("objective")
        return np.sum((x - problem.target) ** 2) + problem.weight * np.abs(x).sum()

    @cx.shortcut(Mine, "certificate", applies=lambda p: None if p.weight == 1 else "not 1")
    def distance(problem, x):
        return cx.Certificate(np.abs(x - SHRUNK).max())

    problem = Mine(TARGET)
    assert problem.objective(TARGET) == pytest.approx(5.2)
    assert set(calls) == {"shape", "objective"}
    assert problem.certify(TARGET) == problem.read(TARGET).certificate == 0.5
    assert problem.replace(weight=2.0).certify(TARGET) is None
    calls.clear()
    assert problem.with_terms(ridge).objective(TARGET) == pytest.approx(5.2 + 1.304)
    assert set(calls) == {"shape"}
    assert problem.with_terms(ridge).certify(TARGET) is None
    with pytest.raises(cx.InputError):
        cx.shortcut(cx.Harmonic, "objective")(objective)


@since(SECOND)
def a_users_function_stays_on_if_it_reads_the_overridden_member():
    class Nearest(cx.Problem):
        level = 1.0

        def __init__(self):
            self.offset = 0.0

        @property
        def centre(self):
            return self.level * TARGET

        def shift(self):
            return self.offset

        def floor(self):
            return -100.0

        def formulate(self):
            x = cp.Variable(3, name="x")
            distance = cp.sum_squares(x - self.centre - self.shift())
            return cp.Problem(cp.Minimize(distance), [x >= self.floor()])

    @cx.fast_path(Nearest)
    def centre(problem):
        return problem.centre + problem.shift()

    @cx.shortcut(Nearest, "certificate")
    def error(problem, x):
        return cx.Certificate(np.abs(x - problem.centre - problem.shift()).max())

    class ByProperty(Nearest):
        centre = property(lambda self: 2 * TARGET)

    class ByMethod(Nearest):
        def shift(self):
            return TARGET

    class ThroughAnotherMember(Nearest):
        level = 2.0

    class ByAssignment(Nearest):
        def __init__(self):
            super().__init__()
            self.offset = TARGET

    class Unread(Nearest):
        def floor(self):
            return 0.0

    for cls in (ByProperty, ByMethod, ThroughAnotherMember, ByAssignment):
        for solution in (cls().solve("centre"), cls().solve()):
            assert (solution.solver, solution.certificate) == ("centre", 0), cls
            assert_allclose(solution.x, 2 * TARGET)
        assert cx.verify(cls(), "centre").ok
    assert_allclose(Unread().solve().x, TARGET.clip(0), atol=1e-4)
    assert Unread().certify(TARGET) is None
    assert "floor" in repr(Unread().explain())
    with pytest.raises(cx.InputError, match="floor"):
        Unread().solve("centre")


@since(SECOND)
def a_fast_path_passes_terms_on_and_returns_duals():
    class Outer(Shrink):
        pass

    @cx.fast_path(Outer, with_terms=True)
    def delegate(problem):
        inner = Shrink(problem.target, problem.weight).with_terms_of(problem).solve("generic")
        return cx.Answer(inner.x, duals=inner.duals, objective=inner.objective)

    solution = Outer(TARGET).with_terms(constraints=lambda x: {"cap": x[0] <= 1}).solve()
    assert solution.solver == "delegate"
    assert_allclose(solution.x, [1, 0, -2.5], atol=1e-4)
    assert_allclose([solution.duals["cap"], solution.objective], [1, 4.79], atol=1e-4)


@since(SECOND)
def hooks_give_the_read_out_and_the_units():
    class Far(cx.Problem):
        scale, variable_scale, variable_offset = 1e-6, 1e-3, 1e4

        def formulate(self):
            moved = cp.Variable(3, name="x") - 1e4
            loss = cp.sum_squares(moved - 1e-3 * TARGET) + 1e-3 * cp.norm1(moved)
            return cp.Problem(cp.Minimize(loss))

    class Doubtful(Damped):
        def unreached_at(self, x):
            return np.arange(len(x)) == 20

    assert_allclose(1e3 * (Far().solve("generic").x - 1e4), SHRUNK, atol=1e-4)
    for solver in ("generic", "structured"):
        assert Selecting(TARGET).solve(solver).support.tolist() == [True, False, True]
    with pytest.warns(cx.DegenerateWarning, match="Nothing is selected"):
        Selecting(TARGET).read(np.zeros(3))
    with pytest.warns(cx.UnreachedWarning):
        assert np.flatnonzero(Doubtful(KERNEL, Y).solve().unreached).tolist() == [20]


@since(SECOND)
def a_users_problem_takes_values_and_soft_labels():
    one_hot = np.where(data.KNOWN[:, None], np.eye(3)[Y], np.nan)
    soft = Damped(KERNEL, cx.SoftLabels(one_hot, classes=list("abc"))).solve()
    assert_allclose(soft.scores, Damped(KERNEL, Y).solve().scores)
    assert set(soft.labels) == set("abc")
    problem = Damped(KERNEL, samples.values())
    for solver in ("direct", "generic", "structured"):
        assert_allclose(problem.solve(solver, tol=1e-8).values, direct(problem)[:, 0], atol=1e-3)
    filled, moved = (cx.Values(2 * data.KNOWN_AMOUNTS + shift) for shift in (0, 5))
    expected = cx.Harmonic(KERNEL, filled).solve().values + 5
    assert_allclose(cx.Harmonic(KERNEL, moved).solve().values, expected, atol=1e-4)


@since(SECOND)
def falsify_finds_a_wrong_formula_and_gives_code_that_shows_it():
    assert cx.falsify(Damped, direct, trials=5, random_state=1).ok
    report = cx.falsify(cx.LocalGlobal, lambda problem: problem.targets, trials=5)
    assert (report.verdict, type(report.problem)) == ("fail", cx.LocalGlobal)
    exec(report.code, names := {})
    for problem in (report.problem, names["problem"]):
        assert cx.verify(problem, problem.targets).verdict == "fail"


@since(SECOND)
def labels_are_questioned_and_suggested():
    for cls in (cx.Harmonic, cx.LocalGlobal, cx.Poisson, Damped):
        problem = cls(KERNEL, Y)
        scores, table = problem.solve().scores, problem.leave_one_out()
        assert table.index.tolist() == np.flatnonzero(data.KNOWN).tolist()
        assert list(table) == ["label", "predicted", "margin"]
        assert table["label"].tolist() == Y[data.KNOWN].tolist()
        assert ((table["margin"] > 0) == (table["label"] == table["predicted"])).all()
        ranked = np.sort(scores, axis=1)
        doubt = np.where(data.KNOWN, np.inf, ranked[:, -1] - ranked[:, -2])
        suggested = cx.suggest(problem, 3)
        assert (suggested[0], len(set(suggested) - set(table.index))) == (doubt.argmin(), 3)
    problem = cx.Harmonic(KERNEL, Y)
    without = cx.Harmonic(KERNEL, np.r_[-1, Y[1:]]).solve().scores[0]
    margin = problem.leave_one_out()["margin"][0]
    assert margin == pytest.approx(without[0] - without[1:].max(), abs=1e-5)
    by_class = problem.influence(20).groupby(Y[data.KNOWN]).sum()
    assert_allclose(by_class, problem.solve().scores[20], atol=1e-5)

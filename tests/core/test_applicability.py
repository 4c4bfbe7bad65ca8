"""A fast path is off wherever a subclass may have changed the statement, however that reads it."""

import copy
import operator
import pickle
from dataclasses import dataclass
from functools import cached_property, partial
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from cvxprop.core.applicability import _FREE_IN_BUILT_INS
from cvxprop.core.observation import all_reads
from tests.cases import CASES, ends, path


def helper(problem):
    return problem.pull


def shrink(read, **members):
    """A class whose optimum is `6 / (1 + read(self))`, with a fast path that takes that for 3."""

    def formulate(self):
        x = cp.Variable()
        return cp.Problem(cp.Minimize((x - 6) ** 2 + read(self) * x**2))

    cls = type("Shrink", (cx.Problem,), {"formulate": formulate, **members})
    cx.fast_path(cls, name="half")(lambda problem: 3.0)
    return cls


def child(base, **members):
    return type("Child", (base,), members)


def assigning(base, assign):
    def constructor(self):
        base.__init__(self)
        assign(self)

    return child(base, __init__=constructor)


def solved(problem):
    solution = problem.solve()
    return solution.solver, round(float(solution.x), 5)


ON, OFF = ("half", 3), ("CLARABEL", 1)
READS = {
    "attribute": lambda self: self.pull,
    "helper": helper,
    "string": lambda self: getattr(self, "".join(["pu", "ll"])),
    "attrgetter": operator.attrgetter("pull"),
    "property": lambda self: self.through,
    "cached": lambda self: self.cached,
    "copy": lambda self: copy.copy(self).pull,
}
THROUGH = {"pull": 1.0, "through": property(helper)}
CHANGES = {
    "class": lambda base: child(base, pull=5.0),
    "property": lambda base: child(base, pull=property(lambda _: 5.0)),
    "cached": lambda base: child(base, pull=cached_property(lambda _: 5.0)),
    "instance": lambda base: assigning(base, lambda self: setattr(self, "pull", 5.0)),
    "vars": lambda base: assigning(base, lambda self: vars(self).update(pull=5.0)),
    "mixin": lambda base: type("Child", (type("Mixin", (), {"pull": 5.0}), base), {}),
    "grandchild": lambda base: child(child(base, pull=5.0)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("read", READS)
def test_a_change_is_found_however_it_is_made_and_read(read, change):
    base = shrink(READS[read], **THROUGH, cached=cached_property(helper))
    problem = CHANGES[change](base)()
    assert problem.cached == 5  # now it hides where it came from
    assert (solved(base()), solved(problem)) == (ON, OFF)
    with pytest.raises(cx.InputError, match="Child overrides pull"):
        problem.solve("half")


@pytest.mark.parametrize("read", sorted(READS.keys() - {"copy"}))
def test_what_is_not_read_turns_nothing_off(read):
    base = shrink(READS[read], **THROUGH, cached=cached_property(helper), colour="red")
    mine = assigning(child(base, colour="blue", size=2), lambda self: setattr(self, "note", ""))
    assert solved(mine()) == ON


@pytest.mark.parametrize(
    "read",
    [
        lambda self: type(self).pull,
        lambda self: self.__class__.pull,
        lambda self: vars(type(self)).get("pull", 1.0),
        lambda self: self.of_class(),
        lambda self: 5.0 if type(self).__name__ == "Child" else 1.0,
    ],
)
def test_so_is_one_that_is_read_from_the_class(read):
    base = shrink(read, pull=1.0, of_class=classmethod(helper))
    assert (solved(base()), solved(child(base, pull=5.0)())) == (ON, OFF)


@pytest.mark.parametrize(
    "read",
    [
        helper,
        lambda self: vars(self)["pull"],
        lambda self: self.__dict__.get("pull"),
        lambda self: SimpleNamespace(**vars(self)).pull,
    ],
)
def test_or_from_the_instance_whether_or_not_the_first_constructor_runs(read):
    def store(pull):
        return lambda self: setattr(self, "pull", pull)

    base = shrink(read, __init__=lambda self: setattr(self, "pull", 1.0))
    assert solved(assigning(base, store(1.0))()) == ON
    assert solved(assigning(base, store(5.0))()) == OFF
    assert solved(child(base, __init__=store(5.0))()) == OFF


@pytest.mark.parametrize("change", CHANGES)
def test_a_member_that_the_first_class_lacks_is_a_change(change):
    base = shrink(lambda self: getattr(self, "pull", 1.0))
    assert (solved(base()), solved(CHANGES[change](base)())) == (ON, OFF)


def test_so_is_a_special_method():
    base = shrink(lambda self: self() * getattr(self, "pull", 1.0), __call__=lambda _: 1.0)
    assert solved(child(base, __len__=lambda _: 5)()) == ON
    assert solved(child(base, __call__=lambda _: 5.0)()) == OFF

    def missing(self, name):
        return 5.0 if name == "pull" else object.__getattribute__(self, name)

    assert solved(child(base, __getattr__=missing)()) == OFF


@pytest.mark.parametrize(
    "keep",
    [
        lambda self: lambda: self.pull,
        lambda self: self.method,
        lambda self: partial(helper, self),
    ],
)
def test_a_stored_function_may_read_anything(keep):
    def constructor(self):
        self.kept = keep(self)

    base = shrink(lambda self: self.kept(), pull=1.0, method=helper, __init__=constructor)
    assert (solved(base()), solved(child(base, pull=5.0)())) == (ON, OFF)


def test_a_hook_of_the_constructor_and_a_change_in_place_count():
    def set_up(self):
        self.pull = np.array(1.0)

    def scale(self):
        self.pull *= 5

    base = shrink(helper, __init__=lambda self: self.set_up(), set_up=set_up)
    assert solved(child(base, set_up=lambda self: setattr(self, "pull", 5.0))()) == OFF
    assert solved(assigning(base, scale)()) == OFF


def test_so_does_a_mixin_that_only_super_reaches():
    class Root(cx.Problem):
        def pull(self):
            return 1.0

    class Stated(Root):
        def formulate(self):
            x = cp.Variable()
            return cp.Problem(cp.Minimize((x - 6) ** 2 + super().pull() * x**2))

    cx.fast_path(Stated, name="half")(lambda problem: 3.0)
    assert solved(type("Child", (Stated, child(Root, pull=lambda _: 5.0)), {})()) == OFF


@pytest.mark.parametrize("change", CHANGES)
def test_a_function_that_reads_the_change_stays_on(change):
    base = shrink(helper, pull=1.0)
    cx.fast_path(base, name="exact")(lambda problem: 6 / (1 + helper(problem)))
    cx.fast_path(base, name="scaled")(lambda problem, top: top / (1 + problem.pull))
    cx.shortcut(base, "certificate")(lambda p, x: cx.Certificate(abs(x - 6 / (1 + p.pull))))
    problem = CHANGES[change](base)()
    assert solved(problem) == ("exact", 1)
    assert problem.solve("scaled", top=6).x == 1
    assert problem.read(1.5).certificate == 0.5


@pytest.mark.parametrize(
    "function",
    [
        lambda problem: problem.pull if problem.scale < 0 else 3.0,
        lambda problem: 3 * SimpleNamespace(pull=1.0).pull,
        lambda problem: cx.Answer(3.0, objective=problem.objective(3.0)),
    ],
)
def test_but_not_one_that_only_seems_to(function):
    base = shrink(helper, pull=1.0)
    cx.fast_path(base, name="seeming")(function)
    assert solved(child(base, pull=5.0)()) == OFF


@dataclass
class Nearest(cx.Problem):
    target: float

    def __init_subclass__(cls, *, tag):
        super().__init_subclass__()

    def formulate(self):
        self.x = cp.Variable()
        return cp.Problem(cp.Minimize((self.x - self.target) ** 2))


@dataclass
class Named(Nearest, tag=""):
    name: str = ""


def test_a_dataclass_is_observed_without_a_trace():
    runs = []

    @cx.fast_path(Nearest)
    def direct(problem):
        runs.append(target := problem.target)
        return target

    problem = Named(2.0)
    assert (solved(problem), runs) == (("direct", 2), [2])
    assert solved(pickle.loads(pickle.dumps(problem))) == ("direct", 2)


def test_the_module_of_a_function_or_a_class_decides_nothing():
    base = shrink(helper, pull=1.0, __module__="cvxprop.formulations.shrink")
    assert solved(base()) == ON

    class Squared(cx.Harmonic):
        def scores(self, x):
            return x**2

        scores.__module__ = "cvxprop.formulations.squared"

    # Without its label, node 1 has the scores 2/3 and 1/3.
    table = Squared(path(5), ["a", "a", None, "b", "b"]).leave_one_out()
    assert table["margin"][1] == pytest.approx(4 / 9 - 1 / 9)


@pytest.mark.parametrize("name", CASES)
def test_built_in_statements_read_only_what_their_fast_paths_watch(name):
    problem = CASES[name].make()
    reads = all_reads(type(problem).formulate, problem)
    assert reads & _FREE_IN_BUILT_INS <= {"graph"}
    assert [each for each in reads if not hasattr(problem, each)] == []


def test_so_an_ordinary_subclass_of_one_builds_no_statement(monkeypatch):
    class Sharpened(cx.Harmonic):
        def __init__(self, graph, y):
            super().__init__(graph, y)
            self.power = 2

        def scores(self, x):
            return x**self.power

    monkeypatch.setattr(cp, "Variable", None)
    assert Sharpened(path(4), ends(4)).solve().solver == "laplacian"
    assert cx.RankPropagation.from_preferences([1], [[[1, 1], [1, 2]]]).solve().certificate < 1e-6

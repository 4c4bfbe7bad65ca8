"""A subclass gets the answer to its own statement, and keeps its own attributes."""

from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.cases import ends, labelled_graph, path

GRAPH, Y = labelled_graph()
VALUES = (10 + 10 * np.random.default_rng(0).random((40, 3))) * (Y >= 0)[:, None]


def by_cvxpy(problem):
    stated = problem.to_cvxpy()
    stated.solve("CLARABEL")
    return stated.var_dict["x"].value


def overriding(base, name, value, how):
    def assign(self, graph, y):
        base.__init__(self, graph, y)
        setattr(self, name, value)

    members = {"__init__": assign} if how == "assigned" else {name: how(lambda _: value)}
    return type("Mine", (base,), members)


@pytest.mark.parametrize("how", [property, cached_property, "assigned"])
@pytest.mark.parametrize("base", [cx.Harmonic, cx.LocalGlobal])
def test_other_targets_get_the_answer_to_the_statement(base, how):
    problem = overriding(base, "targets", VALUES, how)(GRAPH, Y)
    solution, expected = problem.solve(), by_cvxpy(problem)
    np.testing.assert_allclose(solution.x, expected, atol=1e-6)
    assert solution.objective == pytest.approx(problem.to_cvxpy().solve("CLARABEL"))
    assert "overrides targets" in repr(problem.explain())
    assert problem.certify(expected) is None


@pytest.mark.parametrize(
    ("base", "name", "value"),
    [
        (cx.Harmonic, "labeled", np.arange(40) < 3),
        (cx.Harmonic, "boundary_values", -VALUES),
        (cx.Poisson, "sources", VALUES - VALUES.mean(axis=0)),
        (cx.LocalGlobal, "mu", 3.0),
        (cx.MinCut, "edge_loss", cp.square),
    ],
)
def test_so_does_any_other_data_that_it_reads(base, name, value):
    problem = overriding(base, name, value, "assigned")(GRAPH, Y)
    np.testing.assert_allclose(problem.solve().x, by_cvxpy(problem), atol=1e-5)


def test_what_the_statement_does_not_read_turns_nothing_off():
    class Mine(cx.LocalGlobal):
        def __init__(self, W, y, alpha=0.5):
            super().__init__(W, y, alpha=alpha)
            self.W, self.graph, self.alpha, self.shape = W, W, alpha, "round"

        def scores(self, x):
            return x

    problem = Mine(path(5).toarray(), ends(5))
    assert problem.solve().solver == "laplacian"
    assert type(problem.W) is type(problem.replace(alpha=0.9).W) is np.ndarray


def test_a_users_fast_path_follows_only_what_it_reads():
    class Shrink(cx.Problem):
        target, pull = 6.0, 1.0

        def formulate(self):
            x = cp.Variable()
            return cp.Problem(cp.Minimize((x - self.target) ** 2 + self.penalty(x)))

        def penalty(self, x):
            return self.pull * x**2

    cx.fast_path(Shrink, name="half")(lambda problem: problem.target / 2)
    for members, solver, x in (
        ({"target": 8.0}, "half", 4),
        ({"pull": 2.0}, "CLARABEL", 2),
        ({"penalty": lambda self, x: 0}, "CLARABEL", 6),
    ):
        solution = type("Child", (Shrink,), members)().solve()
        assert (solution.solver, solution.x) == (solver, pytest.approx(x))


def test_formulate_may_keep_its_variable():
    class Mine(cx.Problem):
        def formulate(self):
            self.F = cp.Variable(2)
            self.limits = [self.F >= 1]
            return cp.Problem(cp.Minimize(cp.sum(self.F)), self.limits)

    class Counting(Mine):
        def formulate(self):
            self.calls = 1

    np.testing.assert_allclose(Mine().solve().x, 1, atol=1e-7)
    with pytest.raises(AttributeError, match="set calls in __init__"):
        Counting().solve()
    with pytest.raises(AttributeError, match=r"replace\(alpha="):
        cx.LocalGlobal(GRAPH, Y).alpha = 0.5


def test_a_certificate_belongs_to_the_first_statement_that_it_is_found_with():
    class Certified(cx.Problem):
        def certify(self, x):
            return cx.Certificate(abs(x - 3) + 1e-7)

    class Three(Certified):
        def formulate(self):
            return cp.Problem(cp.Minimize((cp.Variable() - 3) ** 2))

    class Four(Three):
        def formulate(self):
            return cp.Problem(cp.Minimize((cp.Variable() - 4) ** 2))

    class Mixed(Certified, cx.Problem):
        formulate = Three.formulate

    for cls in (Three, Mixed):
        assert cls().read(3.5).certificate == pytest.approx(0.5)
        assert cls().solve().certificate.kind == "error"
    for problem in (Four(), Three().with_terms(cp.abs)):
        assert problem.read(3.0).certificate == np.inf
        assert "certify() is not used" in repr(problem.explain())


def test_a_built_in_certificate_is_not_offered_for_another_statement():
    problem = cx.Harmonic(path(5), ends(5))
    x = problem.solve().x
    assert problem.certify(x) < 1e-8
    assert problem.with_terms(cp.sum_squares).certify(x) is None


def test_shortcuts_are_used_until_the_statement_changes():
    @dataclass
    class Nearest(cx.Problem):
        target: np.ndarray

        def formulate(self):
            return cp.Problem(cp.Minimize(cp.sum_squares(cp.Variable(2) - self.target)))

    cx.shortcut(Nearest, "objective")(lambda problem, x: -1.0)
    target = np.ones(2)
    problem = Nearest(target)
    target += 1
    assert problem.objective([0, 0]) == -1
    assert problem.with_terms(cp.sum).objective([0, 0]) == 2
    assert cx.verify(problem, [0, 0]).rows[0].objective == 2
    with pytest.raises(cx.InputError, match="subclass of Harmonic"):
        cx.shortcut(cx.Harmonic, "objective")(lambda problem, x: 0.0)
    with pytest.raises(cx.InputError, match="kind must be"):
        cx.shortcut(Nearest, "hessian")


def test_replace_starts_from_the_arguments_as_they_were_given():
    class Halved(cx.Problem):
        def __init__(self, target, pull=0.0):
            target /= 2
            self.target = target

        def formulate(self):
            return cp.Problem(cp.Minimize(cp.sum_squares(cp.Variable(1) - self.target)))

    target = np.array([8.0])
    assert (Halved(target).replace(pull=1.0).target, target) == (4, 8)


@pytest.mark.parametrize(
    "loss", [lambda d: -cp.log(2 - cp.abs(d)), lambda d: cp.inv_pos(2 - cp.abs(d))]
)
def test_the_objective_is_infinite_outside_its_domain(loss):
    problem = cx.Propagation(path(5), ends(5), edge_loss=loss)
    assert np.isfinite(problem.objective(problem.targets))
    assert problem.objective(100 * problem.targets) == np.inf


def test_but_not_by_rounding_or_by_a_variables_attributes():
    class Entropy(cx.Problem):
        def formulate(self):
            x = cp.Variable(2, nonneg=True)
            return cp.Problem(cp.Maximize(cp.entr(1 - x[0]) + x[1]))

    assert Entropy().objective([1 + 1e-11, -2]) == -2
    assert Entropy().objective([1.1, 0]) == -np.inf

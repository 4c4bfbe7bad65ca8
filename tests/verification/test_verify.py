import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import cvxprop as cx
from tests.cases import ends, labelled_graph, path


@pytest.fixture
def problem():
    return cx.LocalGlobal(*labelled_graph(), alpha=0.9)


def without_the_constant(p):
    return np.linalg.solve(np.eye(40) - p.alpha * p.graph.normalized().toarray(), p.targets)


def test_a_wrong_constant_fails_and_is_named(problem):
    report = cx.verify(problem, without_the_constant)
    assert not report.ok
    assert report.rows[0].factor == pytest.approx(10)
    assert "constant factor" in repr(report)
    np.testing.assert_allclose(report.difference, 9 * report.reference.x, rtol=1e-5)
    assert cx.verify(problem, 0.1 * without_the_constant(problem)).ok


def test_worst_finds_the_entry(problem):
    x = problem.solve().x
    x[17, 2] += 0.3
    worst = cx.verify(problem, x).worst(2)
    assert (worst["node"][0], worst["class"][0]) == (17, 2)
    assert worst["difference"][0] == pytest.approx(0.3)


def test_an_infeasible_point_fails_although_its_objective_is_lower():
    row = cx.verify(cx.Harmonic(path(5), ends(5)), np.zeros((5, 2))).rows[0]
    assert (row.verdict, row.violation) == ("fail", 1.0)
    assert row.gap < 0


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_fails(problem, value):
    assert cx.verify(problem, np.full((40, 3), value)).verdict == "fail"


def test_a_wrong_shape_is_an_error(problem):
    with pytest.raises(cx.InputError, match=r"\(40, 3\)"):
        cx.verify(problem, np.zeros(40))


def test_a_subclass_that_changes_its_statement_loses_the_short_cuts():
    class Damped(cx.Harmonic):
        def formulate(self):
            stated = super().formulate()
            extra = cp.sum_squares(stated.var_dict["x"])
            return cp.Problem(cp.Minimize(stated.objective.expr + extra), stated.constraints)

    damped, plain = Damped(path(5), ends(5)), cx.Harmonic(path(5), ends(5)).solve()
    assert "overrides formulate" in repr(damped.explain())
    assert damped.solve().solver == "CLARABEL"
    assert damped.objective(plain.x) == pytest.approx(plain.objective + np.sum(plain.x**2))
    assert [row.name for row in cx.verify(damped).rows] == ["structured"]
    assert cx.verify(damped, plain.x).verdict == "fail"


def test_a_fast_path_is_not_believed():
    class Mine(cx.Harmonic):
        pass

    @cx.fast_path(Mine)
    def boastful(problem):
        return cx.Answer(problem.targets, cx.Certificate(0.0))

    @cx.fast_path(Mine)
    def broken(problem):
        raise KeyError("oops")

    verdicts = {row.name: row.verdict for row in cx.verify(Mine(path(5), ends(5))).rows}
    assert verdicts == {"boastful": "fail", "broken": "fail", "laplacian": "pass"}


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_units_do_not_matter(unit):
    graph, y = labelled_graph()
    problem = cx.Harmonic(graph.weights * unit, y)
    report = cx.verify(problem)
    assert report.ok
    assert report.rows[0].labels_differ == 0
    wrong = problem.solve().x
    wrong[20] += 0.01
    assert not cx.verify(problem, wrong).ok


def test_a_constraint_in_small_units_still_binds():
    x = cp.Variable(2)
    plain = cp.Problem(cp.Minimize(cp.sum_squares(x)), [1e-7 * x[0] >= 1e-7])
    assert "infeasible" in cx.verify(plain, [0.0, 0.0]).rows[0].note


def test_a_pass_with_other_labels_says_so():
    problem = cx.MinCut(path(4, [2, 1, 1]), [0, -1, -1, 1])  # either weak edge can be cut
    x = problem.solve().x
    x[2] = [1, 0] if cx.verify(problem).reference.labels[2] else [0, 1]
    row = cx.verify(problem, x).rows[0]
    assert (row.verdict, row.labels_differ) == ("pass", 1)
    assert "1 label(s) differ" in row.note


def test_a_wrong_label_fails_however_weak_its_edge():
    problem = cx.Harmonic(path(4, [1, 1, 1e-14]), [0, -1, 1, -1])
    x = np.array([[1, 0], [0.5, 0.5], [0, 1], [0, 1]])
    assert cx.verify(problem, x).ok
    x[3] = [1, 0]
    assert cx.verify(problem, x).verdict == "fail"


def test_plain_problems_with_auxiliary_variables():
    x, t = cp.Variable(2, name="x", nonneg=True), cp.Variable(2)
    plain = cp.Problem(cp.Maximize(-cp.sum(t)), [t >= x - [1, -1], t >= [1, -1] - x])
    assert cx.verify(plain, [1.0, 0.0]).ok
    assert cx.verify(plain, [1.5, 0.0]).rows[0].gap == pytest.approx(0.5)
    assert cx.verify(plain, [1.0, -1.0]).rows[0].violation == pytest.approx(1.0)
    assert x.value is None
    assert t.value is None


def test_a_point_outside_an_atoms_domain_fails():
    x = cp.Variable()
    assert not cx.verify(cp.Problem(cp.Minimize(cp.inv_pos(x) + x)), -1.0).ok


def test_a_failed_generic_solve_is_inconclusive(problem):
    impossible = problem.with_terms(constraints=lambda x: [x >= 1, x <= 0])
    report = cx.verify(impossible, problem.targets)
    assert (report.ok, report.verdict) == (False, "inconclusive")
    assert report.to_frame()["note"].str.contains("infeasible").all()


@pytest.mark.parametrize(
    ("target", "constraint"),
    [([2, 2, 2], lambda z: z <= np.array([1, 1, 1e7])), ([2, 2, 1e7], lambda z: z[:2] <= 1)],
)
def test_one_large_number_hides_no_violation(target, constraint):
    z = cp.Variable(3)
    assert not cx.verify(
        cp.Problem(cp.Minimize(cp.sum_squares(z - target)), [constraint(z)]), target
    ).ok


@pytest.mark.parametrize("attribute", ["integer", "symmetric"])
def test_each_attribute_of_a_variable_counts(attribute):
    v, point = cp.Variable((2, 2), nonneg=True, **{attribute: True}), np.array([[1, 0.4], [0, 1]])
    assert cx.verify(cp.Problem(cp.Minimize(cp.sum_squares(v - point))), point).verdict == "fail"


def test_rounding_at_a_boundary_is_no_fault():
    z = cp.Variable(3)
    assert cx.verify(cp.Problem(cp.Minimize(cp.sum_squares(z + 1)), [z >= 0]), [-1e-14] * 3).ok
    entropy = cp.Problem(cp.Maximize(cp.sum(cp.entr(z))), [cp.sum(z) == 1, z[0] == 0])
    assert cx.verify(entropy, [-1e-17, 0.5, 0.5]).ok


def test_a_tiny_objective_is_judged_in_its_own_units():
    graph, y = labelled_graph()
    tiny = cx.Harmonic(graph.weights * 1e-12, y)
    assert not cx.verify(tiny.to_cvxpy(), tiny.targets).ok
    small, usual = (
        cx.Propagation(graph, y, edge_loss=lambda d, c=c: c * cp.huber(d, 0.1)) for c in (1e-9, 1)
    )
    assert small.solve().objective == pytest.approx(1e-9 * usual.solve().objective, rel=2e-4, abs=0)


def test_a_table_is_matched_by_its_names():
    edges = pd.DataFrame({"source": ["z", "b", "c"], "target": ["b", "c", "a"]})
    problem = cx.Harmonic(cx.Graph.from_edges(edges), {"z": "red", "a": "blue"})
    blue = pd.Series(np.arange(4) / 3, list("zbca"))
    right = pd.DataFrame({"red": 1 - blue, "blue": blue}).sort_index()
    assert cx.verify(problem, right).ok
    assert cx.verify(problem, {"x": right}).ok
    assert problem.read(right).labels.tolist() == ["red", "red", "blue", "blue"]
    swapped = pd.DataFrame({"red": blue, "blue": 1 - blue})
    assert cx.verify(problem, swapped).verdict == "fail"
    assert cx.verify(problem, pd.DataFrame(swapped.to_numpy())).ok  # no names, so by position


def test_default_numbers_in_another_order_get_a_warning():
    problem = cx.Harmonic(path(4), [0, -1, -1, 1])
    table = pd.DataFrame(problem.solve().x, index=[0, 3, 1, 2])
    with pytest.warns(UserWarning, match="rows are numbered in another order"):
        assert cx.verify(problem, table).ok


def test_a_function_cannot_change_the_problem_that_it_is_checked_by():
    x, target = cp.Variable(1), cp.Parameter(1, value=[3.0])
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - target)))

    def doubled(_):
        value = target.value
        value *= 2
        return value

    assert (cx.verify(problem, doubled).verdict, target.value[0]) == ("fail", 3)

"""Real values, soft labels and weights, in the problems."""

import pickle
import warnings
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cvxprop as cx
import problems.correct_and_smooth
from tests.cases import blobs, islands, labelled_graph, measurements, path, squared_error

NAN = np.nan
GRAPH, Y = labelled_graph()
NAMED = cx.Graph(path(5), nodes=list("abcde"))
FITTED = partial(cx.Propagation, label_loss=squared_error)
SQUARES = {
    "harmonic": cx.Harmonic,
    "local-global": cx.LocalGlobal,
    "clamped": cx.Propagation,
    "fitted": FITTED,
    "fitted everywhere": partial(FITTED, fit="all"),
}
each_square = pytest.mark.parametrize("make", SQUARES.values(), ids=SQUARES)


class Own(cx.GraphProblem):
    def formulate(self):
        F, graph = cp.Variable(self.targets.shape, name="x"), self.graph
        smoothness = cp.sum(graph.edge_weights @ cp.square(graph.incidence @ F))
        return cp.Problem(
            cp.Minimize(smoothness + cp.sum_squares((F - self.targets)[self.labeled]))
        )


@pytest.mark.parametrize("make", [cx.Harmonic, cx.Propagation])
def test_a_path_is_interpolated(make):
    solution = make(path(5), cx.Values([2.5, NAN, None, NAN, 10.5])).solve()
    assert_allclose(solution.values, [2.5, 4.5, 6.5, 8.5, 10.5])
    assert (solution.solver, solution.certificate.unit) == ("laplacian", 8.0)


@each_square
@pytest.mark.parametrize(
    ("factor", "level"), [(1e9, 0), (1e-9, 0), (1, 1e9), (-3, -1), (1e-9, 1e-3)]
)
def test_the_answer_moves_with_the_values(make, factor, level):
    v = measurements(2)
    problem = make(GRAPH, cx.Values(factor * v + level))
    solution, plain = problem.solve(), make(GRAPH, cx.Values(v)).solve()
    assert solution.solver == "laplacian"
    assert_allclose((solution.values - level) / factor, plain.values, atol=1e-5)
    assert cx.verify(problem).ok


@pytest.mark.parametrize("solver", ["generic", "structured"])
@pytest.mark.parametrize("make", [cx.Harmonic, FITTED, Own])
@pytest.mark.parametrize(("factor", "level"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_other_solvers_keep_up_with_extreme_values(solver, make, factor, level):
    v = measurements()
    solution = make(GRAPH, cx.Values(factor * v + level)).solve(solver)
    assert_allclose(
        (solution.values - level) / factor, make(GRAPH, cx.Values(v)).solve().values, atol=1e-3
    )


@pytest.mark.parametrize(("factor", "level"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_a_wrong_answer_fails_at_any_scale(factor, level):
    problem = cx.Harmonic(GRAPH, cx.Values(factor * measurements() + level))
    right = problem.solve().values
    assert cx.verify(problem, right).ok
    assert not cx.verify(problem, right + factor * ~problem.labeled).ok


@pytest.mark.parametrize("make", [*SQUARES.values(), partial(cx.Propagation, edge_loss=cp.abs)])
@pytest.mark.parametrize("constant", [0.0, 0.1, -1.0, 1e9])
@pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")
def test_a_constant_stays_constant(make, constant):
    graph, y = islands()
    problem = make(graph, cx.Values(np.where(np.array(y) < 0, NAN, constant)))
    assert_allclose(problem.solve().values, constant, rtol=1e-15)
    assert cx.verify(problem).ok


@each_square
@pytest.mark.parametrize("ragged", [False, True])
def test_columns_of_any_size_and_gaps_are_solved_apart(make, ragged):
    v = measurements(3, ragged) * [1e9, 1, 1e-9]
    apart = [make(GRAPH, cx.Values(column)).solve().values for column in v.T]
    assert_allclose(make(GRAPH, cx.Values(v)).solve().values, np.transpose(apart), rtol=1e-7)


def test_a_users_statement_takes_columns_with_different_gaps():
    y = cx.Values(measurements(3, ragged=True))
    assert_allclose(Own(GRAPH, y).solve().values, FITTED(GRAPH, y).solve().values, atol=1e-5)


def test_local_global_divides_by_the_solve_on_the_indicator():
    v = measurements()
    spread = 0.1 * np.linalg.inv(np.eye(40) - 0.9 * GRAPH.normalized().toarray())
    F, reach = spread @ np.nan_to_num(v), spread @ ~np.isnan(v)
    problem = cx.LocalGlobal(GRAPH, cx.Values(v), alpha=0.9)
    for solution in (problem.solve(), problem.read(F), problem.solve("generic")):
        assert_allclose(solution.x[:, 0], F, rtol=1e-6)
        assert_allclose(solution.values, F / reach, rtol=1e-6)


@pytest.mark.parametrize("make", [cx.Harmonic, cx.LocalGlobal, FITTED])
@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_the_certificate_is_in_the_values_units_on_a_large_graph(make, tol):
    X = blobs(6000)[0]
    problem = make(cx.knn_graph(X), cx.Values(np.where(np.arange(6000) < 30, 1e4 * X[:, 0], NAN)))
    rough, exact = problem.solve(tol=tol), problem.solve(tol=1e-10, method="direct")
    assert 1e4 < rough.certificate.unit < 1e5
    assert np.abs(rough.values - exact.values).max() <= rough.certificate
    assert np.abs(rough.x - exact.x).max() <= rough.certificate


@each_square
def test_unreached_nodes_get_the_mean(make):
    with pytest.warns(cx.UnreachedWarning, match="3 of 9 nodes. They get the mean"):
        solution = make(islands()[0], cx.Values({0: 1.0, 3: 2.0, 8: 9.0})).solve()
    assert_allclose(solution.values[solution.unreached], [4.0] * 3)


def test_names_and_shapes_are_kept():
    table = pd.DataFrame({"rain": [8.0, 0.0], "sun": [1.0, 5.0]}, index=["e", "a"])
    given = table.copy()
    solution = cx.Harmonic(NAMED, cx.Values(table)).solve()
    expected = {"rain": [0.0, 2, 4, 6, 8], "sun": [5.0, 4, 3, 2, 1], "unreached": False}
    pd.testing.assert_frame_equal(solution.to_frame(), pd.DataFrame(expected, list("abcde")))
    pd.testing.assert_frame_equal(table, given)
    assert_array_equal(pickle.loads(pickle.dumps(solution)).values, solution.values)
    for y, shape in ((table["rain"], (5,)), (table[["rain"]], (5, 1)), ({"a": 0, "e": 8}, (5,))):
        assert cx.Harmonic(NAMED, cx.Values(y)).solve().values.shape == shape
    worst = cx.verify(cx.Harmonic(NAMED, cx.Values(table)), solution.x + np.eye(5, 2, -1) * [0, 1])
    assert worst.worst(1).loc[0, ["node", "column"]].tolist() == ["c", "sun"]


def test_the_default_box_is_the_range_and_a_given_one_stands():
    y = cx.Values([-2.0, NAN, NAN, NAN, 10.5])
    assert cx.Propagation(path(5), y).bounds == (-2.0, 10.5)
    assert_allclose(FITTED(path(5), y, bounds=(0, 1)).solve().values[[0, -1]], [0, 1], atol=1e-4)
    with pytest.raises(cx.InputError, match="from -2 to 10.5"):
        cx.Propagation(path(5), y, bounds=(0, 1))


@pytest.mark.parametrize("make", [cx.Harmonic, cx.LocalGlobal, cx.Poisson, cx.Propagation, Own])
def test_one_hot_soft_labels_are_the_classes(make):
    P = pd.DataFrame(np.where(Y[:, None] < 0, NAN, np.eye(3)[Y]), columns=["z", "m", "a"])
    soft, hard = make(GRAPH, cx.SoftLabels(P)).solve(), make(GRAPH, Y).solve()
    assert_allclose(soft.scores, hard.scores, atol=1e-7)
    assert_array_equal(soft.labels, P.columns[hard.labels])


def test_soft_labels_follow_the_order_of_the_classes_asked_for():
    P = cx.SoftLabels(pd.DataFrame({"b": [0.9], "a": [0.1]}, index=["c"]), classes=["a", "b"])
    assert_allclose(cx.Harmonic(NAMED, P).solve().scores, [[0.1, 0.9]] * 5)
    assert cx.Poisson(NAMED, P).solve().labels.tolist() == ["b"] * 5


def test_weights_are_one_laplacian_solve_and_zero_hides_a_label():
    weights = np.resize([5.0, 0.2, 1.0, 0.0], 40)
    solution = FITTED(GRAPH, Y, label_weight=weights).solve()
    pull, one_hot = weights * (Y >= 0), np.eye(3)[Y]
    exact = np.linalg.solve(GRAPH.laplacian().toarray() + np.diag(pull), pull[:, None] * one_hot)
    assert solution.solver == "laplacian"
    assert_allclose(solution.x, exact, atol=1e-9)


def test_a_component_whose_labels_weigh_nothing_is_unreached():
    graph, y = islands()
    problem = FITTED(graph, y, label_weight={0: 1.0, 3: 2.0, 8: 0.0})
    with pytest.warns(cx.UnreachedWarning):
        assert problem.solve().unreached.tolist() == [False] * 5 + [True] * 4
    assert cx.verify(problem).ok


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cx.Harmonic(path(3), [2.5, NAN, 1.0]), r"2\.5.*Values\(y\)"),
        (lambda: cx.Harmonic(path(3), np.eye(3)), r"SoftLabels\(y\).*Values\(y\)"),
        (lambda: cx.Values([1, np.inf]), r"v\[1\] is inf"),
        (lambda: cx.Values([NAN, NAN]), "no known value"),
        (lambda: cx.Values(pd.DataFrame({"a": [1], "b": [NAN]})), "in the column b"),
        (lambda: cx.Values(["a", "b"]), "real numbers"),
        (lambda: cx.Values(np.ones((2, 2, 2))), "shape"),
        (lambda: cx.Harmonic(path(3), cx.Values([1, 2])), "2 rows, but there are 3"),
        (lambda: cx.Harmonic(NAMED, cx.Values({"q": 1})), "'q', which is not a node"),
        (lambda: cx.Harmonic(path(2), cx.Values([1, -9]), unlabeled=-9), "NaN means unknown"),
        (lambda: cx.SoftLabels([[1, 0], [1.5, -0.5]]), r"P\[1, 1\] is -0.5"),
        (lambda: cx.SoftLabels([[1, 0], [0.5, 0.4]]), "Row 1 of P sums to 0.9"),
        (lambda: cx.SoftLabels([[1, 0], [0, 0]]), "Row 1 of P sums to 0"),
        (lambda: cx.SoftLabels([[1, 0], [1, NAN]]), r"P\[1, 1\] is NaN"),
        (lambda: cx.SoftLabels([0.3, 0.7]), "column for each"),
        (lambda: cx.SoftLabels([[1, 0]], classes=["a", "a"]), "2 different names"),
        (lambda: cx.Poisson(path(2), cx.Values([1, 2])), "Poisson cannot take Values"),
        (lambda: cx.MinCut(path(2), cx.SoftLabels(np.eye(2))), "MinCut cannot take SoftLabels"),
        (lambda: cx.SGT(path(2), cx.SoftLabels(np.eye(2))), "SGT cannot take"),
        (lambda: cx.LEAD([[1], [0]], cx.Values([1, 2]), baseline=None), "LEAD cannot take"),
        (lambda: FITTED(path(2), [0, 1], label_weight=[1, -2]), r"label_weight\[1\] is -2"),
        (lambda: FITTED(path(2), [0, 1], label_weight=[1, NAN]), r"label_weight\[1\] is NaN"),
        (lambda: FITTED(path(3), [0, 1, -1], label_weight=[0, 0, 1]), "0 on every labelled"),
        (lambda: FITTED(path(3), [0, 1, -1], label_weight=[1, 1]), "2 rows, but there are 3"),
        (lambda: cx.Propagation(path(2), [0, 1], label_weight=[1, 2]), "needs a label_loss"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(cx.InputError, match=message):
        make()


def test_whole_numbers_that_look_like_amounts_get_a_warning():
    amounts = np.where(np.arange(40) < 9, np.arange(40) ** 2 + 50, -1)
    with pytest.warns(UserWarning, match=r"9 classes among 9 labels.*Values\(y\)"):
        cx.Harmonic(GRAPH, amounts)
    with warnings.catch_warnings(action="error"):
        cx.Harmonic(GRAPH, np.where(np.arange(40) < 10, np.arange(40), -1))
        cx.Harmonic(GRAPH, pd.Categorical(amounts))


def test_correct_and_smooth_is_the_books_two_problems():
    P = np.random.default_rng(0).dirichlet([1, 1, 1], 40)
    names = np.array(["a", "b", "c", None])[Y]
    solution = cx.correct_and_smooth(GRAPH, P, names)
    one_hot = cx.Harmonic(GRAPH, Y).targets
    book = problems.correct_and_smooth.build(GRAPH.weights.toarray(), P, one_hot)
    assert cx.verify(book, solution).ok
    assert solution.certificate.meets(1e-6)
    assert_allclose(solution.scores.sum(axis=1), 1)
    shuffled = pd.DataFrame(P, columns=list("abc"))[["c", "a", "b"]]
    assert_array_equal(cx.correct_and_smooth(GRAPH, shuffled, names).labels, solution.labels)


def test_correct_and_smooth_leaves_the_model_where_no_label_reaches():
    P = np.resize([0.2, 0.7, 0.1], (9, 3))
    solution = cx.correct_and_smooth(islands()[0], P, [0, -1, -1, 2, -1, -1, -1, -1, -1])
    assert_allclose(solution.scores[5:], P[5:])
    with pytest.raises(cx.InputError, match="class 'a'.*classes=model.classes_"):
        cx.correct_and_smooth(path(9), P, ["a", "b", *[None] * 7])
    with pytest.raises(cx.InputError, match="no row for the node 1"):
        cx.correct_and_smooth(path(2), [[1, 0], [NAN, NAN]], [0, 1])


def test_a_gap_over_unequal_columns_gets_a_warning():
    problem = FITTED(GRAPH, cx.Values(measurements(2) * [1e3, 1]), edge_loss=cp.huber)
    with pytest.warns(cx.AccuracyWarning, match="Scale the columns alike"):
        problem.solve()


@pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")
@pytest.mark.parametrize("fit", ["labeled", "all"])
def test_a_value_of_weight_zero_is_in_no_mean(fit):
    graph, weights = np.pad(path(5).toarray(), (0, 1)), [1, 1, 1, 0, 1, 1]
    wild, hidden = (
        FITTED(graph, cx.Values([1, NAN, NAN, v, 5, NAN]), label_weight=weights, fit=fit).solve()
        for v in (1000, NAN)
    )
    assert_allclose(wild.values, hidden.values)


@pytest.mark.parametrize("v", [0 * measurements() + 7, measurements() + 1e9])
def test_weighted_values_stay_one_solve_at_any_level(v):
    problem = FITTED(GRAPH, cx.Values(v), label_weight=np.random.default_rng(0).random(40))
    assert problem.solve().solver == "laplacian"
    assert cx.verify(problem).ok


def test_names_are_followed_on_a_graph_without_any():
    v = pd.Series([1.0, 2, 9, 4, 5], list("abcde"))
    weights = pd.Series([1, 1, 1, 1, 0], list("abdec"))
    assert FITTED(path(5), cx.Values(v), label_weight=weights).solve().values[2] == pytest.approx(3)
    P = pd.DataFrame(0.5, list("abcde"), ["x", "y"])
    y = pd.Series(["y", None, None, None, "x"], list("edcba"))
    assert cx.correct_and_smooth(path(5), P, y).to_frame().loc["a", "label"] == "x"
    rows = {0: pd.Series({"u": 1, "v": 20}), 2: None, 4: pd.Series({"v": 20, "u": 1})}
    assert_allclose(cx.Harmonic(path(5), cx.Values(rows)).solve().to_frame()["v"], 20)


def test_every_mark_of_a_gap_is_unknown_and_dates_are_refused():
    assert cx.Harmonic(path(3), cx.Values([1, pd.NA, 5])).solve().values[1] == pytest.approx(3)
    with pytest.raises(cx.InputError, match="dates or durations"):
        cx.Values(pd.Series(pd.to_timedelta([1, None], unit="h")))

"""Leaving a label out, a label's influence, and what to label next."""

from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import cvxprop as cx
from tests.cases import blobs, ends, labelled_graph, measurements, path, squared_error
from tests.labels.test_values import Own

pytestmark = [
    pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning"),
    pytest.mark.filterwarnings("ignore::cvxprop.DegenerateWarning"),
]
X, Y, TRUTH = blobs(60, labels=5)
GRAPH = cx.knn_graph(X, 6)
PIECES = cx.Graph(sp.block_diag([GRAPH.weights, path(3), path(4), path(2), sp.csr_array((2, 2))]))
PIECES_Y = np.r_[Y, 0, -1, -1, 1, -1, 2, 2, -1, -1, 1, -1]


def weighted(graph, y):
    weights = np.resize([0.5, 2.0, 0.0, 1.0, 4.0], len(graph.degrees))
    return cx.Propagation(graph, y, label_loss=squared_error, label_weight=weights)


LINEAR = {
    "harmonic": cx.Harmonic,
    "local-global": cx.LocalGlobal,
    "near": partial(cx.LocalGlobal, alpha=0.2),
    "poisson": cx.Poisson,
    "squares": cx.Propagation,
    "weighted": weighted,
}
each_linear = pytest.mark.parametrize("make", LINEAR.values(), ids=LINEAR)


def margins_by_refitting(make, graph, y, rows=None):
    margins = []
    for row in np.flatnonzero(y >= 0)[:rows]:
        scores = make(graph, np.where(np.arange(len(y)) == row, -1, y)).solve().scores[row]
        margins.append(scores[y[row]] - np.delete(scores, y[row]).max())
    return margins


@each_linear
@pytest.mark.parametrize(("graph", "y"), [(GRAPH, Y), (PIECES, PIECES_Y)], ids=["whole", "pieces"])
def test_leaving_out_is_refitting(make, graph, y):
    table = make(graph, y).leave_one_out()
    assert list(table) == ["label", "predicted", "margin"]
    assert table.attrs["exact"]
    assert_array_equal(table["label"], y[table.index])
    assert_allclose(table["margin"], margins_by_refitting(make, graph, y), atol=1e-8)
    assert_array_equal(table["margin"] < 0, table["label"] != table["predicted"])


@each_linear
def test_leaving_out_on_a_large_graph(make):
    X, y, _ = blobs(5100, labels=20, spread=2.0)
    graph = cx.knn_graph(X)
    margins = make(graph, y).leave_one_out()["margin"]
    assert_allclose(margins[:4], margins_by_refitting(make, graph, y, 4), atol=1e-4)


@pytest.mark.parametrize(
    "make", [Own, partial(cx.Propagation, edge_loss=lambda d: cp.abs(d) ** 3), cx.SGT]
)
def test_other_problems_are_refitted(make):
    graph, y = labelled_graph(classes=2)
    table = make(graph, y).leave_one_out()
    assert_allclose(table["margin"], margins_by_refitting(make, graph, y), atol=1e-6)


def test_many_labels_go_by_folds_and_the_wrong_ones_come_first():
    X, _, truth = blobs(700, spread=5.0)
    y = np.where(np.arange(700) < 5, (truth + 1) % 3, truth)
    table = cx.Harmonic(cx.knn_graph(X), y).leave_one_out()
    assert not table.attrs["exact"]
    assert sorted(table["margin"].nsmallest(5).index) == [0, 1, 2, 3, 4]


def test_extra_terms_and_a_read_out_of_ones_own_are_followed():
    class Doubled(cx.Harmonic):
        def scores(self, x):
            return 2 * x

    graph, y = labelled_graph()
    plain = cx.Harmonic(graph, y).leave_one_out()["margin"]
    assert_allclose(Doubled(graph, y).leave_one_out()["margin"], 2 * plain)
    shrunk = cx.Harmonic(graph, y).with_terms(lambda F: 100 * cp.sum_squares(F))
    assert shrunk.leave_one_out()["margin"].abs().max() < 0.01 < plain.abs().max()


@pytest.mark.parametrize("make", [cx.Harmonic, Own, cx.MinCut])
def test_the_only_label_of_a_class_is_named(make):
    graph = cx.Graph(path(5), nodes=list("abcde"))
    table = make(graph, {"a": "x", "b": "x", "e": "y"}).leave_one_out()
    assert table.attrs["only_labels"] == ["e"]
    assert table.loc["a", "predicted"] == "x"
    assert np.isnan(table.loc["e", "margin"]) if make is cx.MinCut else table.loc["e", "margin"] < 0


@pytest.mark.parametrize("make", [cx.Harmonic, cx.LocalGlobal, Own])
def test_values_are_left_out_too(make):
    graph, v = labelled_graph()[0], measurements()
    v[np.flatnonzero(~np.isnan(v))[8:]] = np.nan
    table = make(graph, cx.Values(v)).leave_one_out()
    first = table.index[0]
    v[first] = np.nan
    assert table["predicted"][first] == pytest.approx(
        make(graph, cx.Values(v)).solve().values[first]
    )


@each_linear
@pytest.mark.parametrize("node", [0, 30, 61, 64, 65, 69])
def test_influences_add_up_to_the_scores(make, node):
    problem = make(PIECES, PIECES_Y)
    influence = problem.influence(node)
    by_class = influence.groupby(PIECES_Y[influence.index]).sum()
    expected = problem.solve().scores[node] * ~problem.unreached[node]
    assert_allclose(by_class, expected, atol=1e-7)


def test_influence_by_name_and_under_another_loss():
    graph, y = cx.Graph(path(5), nodes=list("abcde")), {"a": 0, "d": 1, "e": 1}
    expected = pd.Series([2 / 3, 1 / 3, 0], list("ade"), name="influence")
    pd.testing.assert_series_equal(cx.Harmonic(graph, y).influence("b"), expected)
    removed = cx.Propagation(graph, y, edge_loss=lambda d: cp.abs(d) ** 3).influence("b")
    assert_allclose(removed, [2 / 3, 1 / 3 - 1 / 4, 0], atol=5e-3)
    with pytest.raises(cx.InputError, match="node=1 does not name one node.*'a'"):
        cx.Harmonic(graph, y).influence(1)


def test_suggestions_start_with_unreached_components_and_keep_apart():
    graph = cx.Graph(sp.block_diag([path(41), path(41), path(2), path(3)]))
    chosen = cx.suggest(cx.Harmonic(graph, ends(41) + ends(41) + [-1] * 5), 4)
    assert chosen[:2].tolist() == [85, 82]
    assert sorted(chosen[2:]) == [20, 61]


def test_suggestions_are_named_and_never_labelled():
    problem = cx.LocalGlobal(cx.Graph(path(4), nodes=list("abcd")), {"a": 0, "d": 1})
    assert sorted(cx.suggest(problem, 9)) == ["b", "c"]
    assert len(cx.suggest(cx.Harmonic(path(2), [0, 1]))) == 0

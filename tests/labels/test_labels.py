import numpy as np
import pandas as pd
import pytest

import cvxprop as cx
from tests.cases import ends, islands, path


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (["a", -1, -1, "b"], "aabb"),
        (np.array(["a", -1, "", "b"]), "aabb"),
        (np.array(["a", np.nan, np.nan, "b"]), "aabb"),
        (["b", None, np.nan, "a"], "bbaa"),
        (pd.Series(["a", pd.NA, None, "b"], dtype="string"), "aabb"),
        (pd.Categorical(["a", None, None, "b"], categories=["z", "b", "a"]), "aabb"),
        ([3, -1, -1, 7], [3, 3, 7, 7]),
        ([1, None, None, 2], [1, 1, 2, 2]),
        (pd.array([1, None, -1, 2], dtype="Int64"), [1, 1, 2, 2]),
        (np.array([1, np.nan, -1, 0]), [1.0, 1.0, 0.0, 0.0]),
        ([True, None, -1, False], [True, True, False, False]),
        (np.ma.array([4, 0, 0, 5], mask=[0, 1, 1, 0]), [4, 4, 5, 5]),
        ({0: "a", 3: "b"}, "aabb"),
    ],
)
def test_labels_come_back_as_given(y, expected):
    labels = cx.Harmonic(path(4), y).solve().labels.tolist()
    assert labels == list(expected)
    assert type(labels[0]) is type(expected[0])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([-1, 1, 1, -1, 1], "unlabeled="),
        ([-1, 0, 0, 0, 1], "ambiguous.*unlabeled="),
        ([-1] * 5, "no class"),
        ([0, 1], "2 entries but there are 5"),
        ([], "empty"),
        (np.zeros((5, 2)), "shape"),
        (["a", 1, -1, -1, -1], "mixes"),
        ([0.5, 1, -1, -1, -1], "continuous"),
        ([np.inf, 1, -1, -1, -1], "inf"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(cx.InputError, match=message):
        cx.Harmonic(path(5), y)


def test_unlabeled_replaces_the_marker():
    papers = [-1, 0, 0, 0, 0, 1]
    assert cx.Harmonic(path(6), papers, unlabeled=0).solve().labels.tolist() == [-1] * 3 + [1] * 3
    assert cx.Harmonic(path(6), papers, unlabeled=-1).classes.tolist() == [0, 1]
    assert cx.Harmonic(path(2), [-1, 1], unlabeled=None).solve().labels.tolist() == [-1, 1]


def test_a_series_is_aligned_with_the_nodes():
    graph = cx.Graph(path(4), nodes=list("wxyz"))
    frame = cx.Harmonic(graph, pd.Series({"z": 7, "w": 3})).solve().to_frame()
    assert frame["label"].to_dict() == {"w": 3, "x": 3, "y": 7, "z": 7}
    assert frame.loc["x", "score_3"] == pytest.approx(2 / 3)
    with pytest.raises(cx.InputError, match="'q', which is not a node"):
        cx.Harmonic(graph, pd.Series({"q": 7, "w": 3}))


@pytest.mark.parametrize("method", [cx.Harmonic, cx.LocalGlobal])
def test_unreached_nodes_get_the_class_shares_and_one_warning(method):
    with pytest.warns(cx.UnreachedWarning, match="3 of 9") as caught:
        solution = method(*islands()).solve()
    assert [warning.filename for warning in caught] == [__file__]
    assert np.flatnonzero(solution.unreached).tolist() == [5, 6, 7]
    np.testing.assert_allclose(solution.scores[5:8], [[1 / 3, 2 / 3]] * 3)
    np.testing.assert_array_equal(solution.x[8], [0, 1])


def test_class_mass_normalisation_meets_the_prior():
    solution = cx.Harmonic(path(10), ends(10)).solve()
    scaled = solution.with_class_prior([3, 1])
    np.testing.assert_allclose(scaled.scores[1:-1].mean(axis=0), [0.75, 0.25])
    assert scaled.labels.tolist() == [0] * 7 + [1] * 3
    assert scaled.x is solution.x
    with pytest.raises(cx.InputError, match="class_prior"):
        solution.with_class_prior([1, 2, 3])

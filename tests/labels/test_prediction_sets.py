"""Prediction sets cover as they promise, over many seeded draws."""

from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import make_blobs

import cvxprop as cx
from cvxprop import estimators

pytestmark = pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")
X, TRUTH = make_blobs(240, centers=[[0, 0], [2.5, 0], [0, 2.5]], random_state=0)
GRAPH = cx.knn_graph(X)


def drawn(seed, count=39):
    return np.where(np.random.default_rng(seed).permutation(len(X)) < count, TRUTH, -1)


def coverage(sets, y):
    return np.mean(sets.to_numpy()[np.arange(len(y)), TRUTH][y < 0])


@pytest.mark.parametrize("method", [cx.LocalGlobal, cx.Harmonic, cx.Poisson])
def test_coverage_over_draws(method):
    found = [coverage(method(GRAPH, y).prediction_sets(0.8), y) for y in map(drawn, range(100))]
    assert 0.78 < np.mean(found) < 0.83


def test_local_global_is_full_conformal_prediction():
    y, nodes = drawn(0, 19), np.flatnonzero(drawn(0, 19) < 0)[:12]
    sets = cx.LocalGlobal(GRAPH, y, alpha=0.9).prediction_sets(0.8)
    spread = np.linalg.inv(np.eye(len(X)) - 0.9 * GRAPH.normalized().toarray())
    np.fill_diagonal(spread, 0)
    for node in nodes:
        for label in range(3):
            tried = np.where(np.arange(len(y)) == node, label, y)
            scores = (spread * (tried[:, None] == tried)).sum(axis=1)
            assert sets.loc[node, label] == (np.mean(scores[tried >= 0] <= scores[node]) > 0.2)


def test_a_class_that_nobody_labelled_gets_the_empty_set():
    points, truth = make_blobs(300, centers=[[0, 0], [5, 0], [0, 6]], random_state=0)
    y = np.where((np.arange(300) % 3 == 0) & (truth < 2), truth, -1)
    sets = cx.LocalGlobal(cx.knn_graph(points), y, alpha=0.9).prediction_sets()
    assert (~sets[truth == 2].any(axis=1)).mean() > 0.9
    assert (sets[y >= 0].to_numpy() == np.eye(2)[y[y >= 0]]).all()


@pytest.mark.parametrize(
    "model",
    [
        estimators.HarmonicClassifier,
        estimators.AutoClassifier,
        estimators.SGTClassifier,
        estimators.LEADClassifier,
        partial(estimators.PropagationClassifier, edge_loss=cp.huber),
    ],
)
def test_fitted_classifiers_have_sets_and_suggestions(model):
    y = drawn(1, 80)
    fitted = model().fit(X, np.where(y < 0, None, np.array(list("abc"))[y]))
    sets = fitted.prediction_sets(0.7)
    assert list(sets) == list("abc")
    assert coverage(sets, y) > 0.6
    assert sets.to_numpy().mean() < 0.5
    assert (y[cx.suggest(fitted, 3)] < 0).all()


def test_too_few_labels_give_every_class():
    with pytest.warns(cx.DegenerateWarning, match="at least 9 labels, and there are 8"):
        assert cx.Harmonic(GRAPH, y := drawn(0, 8)).prediction_sets()[y < 0].all(axis=None)


def test_bad_input():
    with pytest.raises(cx.InputError, match="coverage"):
        cx.Harmonic(GRAPH, drawn(0)).prediction_sets(90)
    with pytest.raises(cx.InputError, match="need classes"):
        cx.Harmonic(GRAPH, cx.Values(X[:, 0])).prediction_sets()

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import cvxprop as cx
from cvxprop import baselines, estimators
from tests.cases import blobs, ends, path

GRAPH_CLASSIFIERS = [
    estimators.HarmonicClassifier,
    estimators.LocalGlobalClassifier,
    estimators.SGTClassifier,
    estimators.LEADClassifier,
    estimators.PoissonClassifier,
    estimators.PropagationClassifier,
]
each_classifier = pytest.mark.parametrize("Classifier", GRAPH_CLASSIFIERS)
each_ranker = pytest.mark.parametrize(
    "Ranker",
    [
        estimators.RankPropagationClassifier,
        estimators.RelationPropagationClassifier,
        baselines.WeightedKNN,
        baselines.LabelSVMs,
    ],
)
X, Y, TRUTH = blobs(90, spread=4.0)
LABEL_MATRIX = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1]])[TRUTH]


@each_classifier
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(Classifier):
    excused = {"check_classifiers_classes": "-1 means unknown"}
    results = check_estimator(Classifier(), expected_failed_checks=excused, on_fail=None)
    assert len(results) > 40
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]


@each_classifier
@pytest.mark.parametrize("graph", ["knn", "rbf", lambda X: cx.knn_graph(X, 8)])
def test_pipelines_frames_and_new_points(Classifier, graph):
    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(90)[::-1])
    names = np.array(["x", "y", "z", None])
    model = make_pipeline(StandardScaler().set_output(transform="pandas"), Classifier(graph=graph))
    model.fit(frame, pd.Series(names[Y]))
    assert np.mean(model[-1].transduction_ == names[TRUTH]) > 0.95
    np.testing.assert_array_equal(model.predict(frame), model[-1].transduction_)
    assert model.score(frame + 0.05, names[TRUTH]) > 0.95


@each_classifier
@pytest.mark.parametrize("graph", ["knn", "rbf"])
def test_sparse_input_and_far_queries(Classifier, graph):
    model = Classifier(graph=graph).fit(sp.csr_array(X), Y)
    expected = Classifier(graph=graph).fit(X, Y).predict_proba(X + 0.1)
    np.testing.assert_allclose(model.predict_proba(X + 0.1), expected, atol=1e-6)
    far = model.predict_proba([[1e6, 0]])
    assert far.sum() == pytest.approx(1)
    assert far.argmax() == 0


def test_a_precomputed_graph():
    model = estimators.HarmonicClassifier(graph="precomputed").fit(path(4), ends(4, 3, 7))
    assert model.transduction_.tolist() == [3, 3, 7, 7]
    np.testing.assert_allclose(model.predict_proba([[0, 0, 0, 2], [0] * 4]), [[0, 1], [0.5, 0.5]])
    with pytest.raises(cx.InputError, match=r"W\[0, 1\] is -1"):
        model.fit([[1, -1], [-1, 1]], [0, 1])


@pytest.mark.parametrize(
    "Classifier", [estimators.RelationPropagationClassifier, estimators.SGTClassifier]
)
def test_cross_validation_cuts_a_precomputed_graph_both_ways(Classifier):
    W = cx.rbf_graph(X, 2.0).weights
    assert cross_val_score(Classifier(graph="precomputed"), W, LABEL_MATRIX, cv=3).min() > 0.9


@each_ranker
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_ranker_takes_a_class_as_a_label_set_of_one(Ranker, n_classes):
    rows, known = n_classes > TRUTH, np.arange(90) < 30
    points, truth, known = X[rows], TRUTH[rows], known[rows]
    names = np.array(["x", "y", "z"], dtype=object)[truth]
    model = Ranker().fit(points, np.where(known, names, None))
    assert model.classes_.tolist() == ["x", "y", "z"][:n_classes]
    assert model.score(points, names) == np.mean(model.predict(points) == names) > 0.95

    one_hot = np.where(known[:, None], np.eye(n_classes)[truth], -1)
    scores = Ranker().fit(points, one_hot).decision_function(points)
    expected = scores[:, 1] - scores[:, 0] if n_classes == 2 else scores
    np.testing.assert_allclose(model.decision_function(points), expected)


@each_ranker
def test_one_column_of_0_and_1_is_a_label_matrix_to_a_ranker(Ranker):
    column = LABEL_MATRIX[:, :1]
    model = Ranker().fit(X, column)
    assert model.predict(X).shape == (90, 1)
    assert model.score(X, column) > 0.9


@pytest.mark.parametrize(
    "Classifier", [estimators.RelationPropagationClassifier, estimators.SGTClassifier]
)
def test_each_fit_decides_between_classes_and_a_label_matrix(Classifier):
    model = Classifier(graph="rbf", length_scale=2.0)
    for y in (LABEL_MATRIX, TRUTH + 5, LABEL_MATRIX):
        assert model.fit(X, y).transduction_.shape == model.predict(X).shape == y.shape
        assert model.score(X, y) > 0.95


def test_class_prior_matches_the_problems_read_out():
    model = estimators.HarmonicClassifier(graph="precomputed", class_prior=[3, 1])
    model.fit(path(10), ends(10))
    np.testing.assert_array_equal(
        model.transduction_, model.solution_.with_class_prior([3, 1]).labels
    )


def test_score_leaves_out_unknown_labels():
    assert estimators.HarmonicClassifier().fit(X, Y).score(X, Y) == 1.0


def test_the_papers_coding_only_warns():
    with pytest.warns(UserWarning, match="unlabeled="):
        estimators.HarmonicClassifier().fit(X, [-1, 1] + [0] * 88)


@each_classifier
def test_predict_before_fit(Classifier):
    with pytest.raises(NotFittedError):
        Classifier().predict(X)

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.validation import check_is_fitted

import cvxprop as cx
from cvxprop import baselines, estimators
from tests.cases import blobs, ends, path
from tests.formulations.test_relation import tastes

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
CHECKS_THAT_FIT_NOTHING = [
    estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
    estimator_checks.check_estimator_repr,
    estimator_checks.check_estimator_tags_renamed,
    estimator_checks.check_estimators_unfitted,
    estimator_checks.check_get_params_invariance,
    estimator_checks.check_mixin_order,
    estimator_checks.check_no_attributes_set_in_init,
    estimator_checks.check_parameters_default_constructible,
    estimator_checks.check_set_params,
    estimator_checks.check_valid_tag_types,
]
X, Y, TRUTH = blobs(90, spread=4.0)
LABEL_MATRIX = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1]])[TRUTH]


@pytest.mark.parametrize("name", estimators.__all__)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(name):
    model = getattr(estimators, name)()
    results = estimator_checks.check_estimator(model, on_fail=None)
    failed = [(r["check_name"], str(r["exception"])) for r in results if r["status"] == "failed"]
    if not get_tags(model).input_tags.two_d_array:
        # For such input check_estimator stops after cloning, so the rest are called here.
        assert not failed
        for check in CHECKS_THAT_FIT_NOTHING:
            check(name, model)
        return
    assert sum(r["status"] == "passed" for r in results) > 45
    if is_regressor(model):
        assert not failed
        return
    # This check ends by using -1 as a class, and by default -1 marks an unknown label.
    assert [check for check, _ in failed] == ["check_classifiers_classes"], failed
    assert "-1 marks an unknown label" in failed[0][1]
    if "unlabeled" in model.get_params():
        estimator_checks.check_classifiers_classes(name, model.set_params(unlabeled=None))


def test_the_recommender_keeps_the_rules_that_scikit_learn_checks_by_fitting():
    known, hidden = tastes()
    model, given = estimators.RelationRecommender(), known.copy()
    before = dict(vars(model))
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    assert model.fit(known) is model
    check_is_fitted(model)
    pd.testing.assert_frame_equal(known, given)
    assert all(vars(model)[name] is value for name, value in before.items())
    assert all(name[0] == "_" or name[-1] == "_" for name in vars(model).keys() - before.keys())

    state, expected = joblib.hash(vars(model)), model.predict(hidden)
    assert joblib.hash(vars(model)) == state
    np.testing.assert_array_equal(model.predict(hidden[::-2]), expected[::-2])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(hidden), expected)
    np.testing.assert_array_equal(model.fit(known).predict(hidden), expected)
    np.testing.assert_array_equal(make_pipeline(clone(model)).fit(known).predict(hidden), expected)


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
    rows, known = np.isin(TRUTH, range(n_classes)), np.arange(90) < 30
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

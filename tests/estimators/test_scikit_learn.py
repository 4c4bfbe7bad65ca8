"""Other people's estimators, kernels and transformers beside ours."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import cvxprop as cx
from cvxprop import baselines, estimators
from cvxprop.estimators import HarmonicClassifier
from cvxprop.evaluation import compare
from tests.cases import blobs

X, Y, TRUTH = blobs(90, spread=2.0)
LABEL_MATRIX = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1]])[TRUTH]


def scores(methods, X=X, y=TRUTH, n_labeled=15, **options):
    table = compare(dict(enumerate(methods)), X, y, n_labeled=n_labeled, trials=3, **options)
    assert table["error"].isna().all()
    return table.iloc[:, 3].to_numpy().reshape(len(methods), -1)


class Empty(LogisticRegression):
    pass


class Wrapping(LogisticRegression):
    def fit(self, X, y):
        return super().fit(X, y)


class Aware(LogisticRegression):
    def fit(self, X, y):
        assert len(y) == len(TRUTH)
        return super().fit(X[y >= 0], y[y >= 0])


class Holding(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.model_ = LogisticRegression().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


class Regressing(Ridge):
    def fit(self, X, y):
        return super().fit(X, y)


def test_a_subclass_scores_as_its_parent():
    search = GridSearchCV(Empty(), {"C": [1.0]}, cv=2)
    found = scores([LogisticRegression(), Empty(), Wrapping(), Aware(), Holding(), search])
    np.testing.assert_array_equal(*scores([Ridge(), Regressing()], y=X[:, 0] ** 2))
    assert (found == found[0]).all()
    assert found.min() > 0.7


def test_ours_see_all_rows_inside_searches_and_pipelines():
    nested = make_pipeline(StandardScaler(with_std=False), make_pipeline(HarmonicClassifier()))
    search = GridSearchCV(HarmonicClassifier(), {"n_neighbors": [10]}, cv=2)
    deep = make_pipeline(GridSearchCV(nested, {}, cv=2))
    found = scores([HarmonicClassifier(), nested, search, deep], n_labeled=6)
    assert (found == found[0]).all()


def test_a_precomputed_kernel_is_cut_both_ways():
    expected = scores([SVC(gamma=0.3)])
    for kernel in (rbf_kernel(X, gamma=0.3), pd.DataFrame(rbf_kernel(X, gamma=0.3))):
        np.testing.assert_array_equal(scores([SVC(kernel="precomputed")], kernel), expected)


def test_multi_label_neighbours_are_scored():
    never = np.c_[LABEL_MATRIX, np.zeros(90, int)]
    assert scores([KNeighborsClassifier(3)], y=never).min() > 0.9


def one_informative_column(n, seed):
    truth, noise = np.arange(n) % 2, np.random.default_rng(seed).normal(size=(n, 4))
    return noise * [0.05, 30, 30, 30] + np.outer(truth, [1, 0, 0, 0]), truth


def first_column(X, Y=None):
    return rbf_kernel(X[:, :1], None if Y is None else Y[:, :1], gamma=20)


@pytest.mark.parametrize(
    ("kernel", "form"),
    [
        (first_column, np.asarray),
        (first_column, sp.csr_array),
        (
            lambda A, B: rbf_kernel(A[["a"]], B[["a"]], gamma=20),
            partial(pd.DataFrame, columns=[*"abcd"]),
        ),
    ],
)
def test_a_kernel_links_new_rows(kernel, form, recwarn):
    (old, labels), (new, truth) = one_informative_column(80, 0), one_informative_column(60, 1)
    model = HarmonicClassifier(graph=kernel).fit(form(old), np.r_[labels[:4], [-1] * 76])
    assert model.score(form(new), truth) == 1
    np.testing.assert_allclose(model.predict_proba(form(old)), model.label_distributions_)
    assert not recwarn.list


@pytest.mark.parametrize(
    "graph", [lambda X: first_column(X), lambda X, k=None: cx.knn_graph(X, k or 5)]
)
def test_any_other_function_warns_of_new_rows(graph, recwarn):
    model = HarmonicClassifier(graph=graph).fit(X, Y)
    model.predict(X)
    HarmonicClassifier(graph=partial(cx.knn_graph, k=5)).fit(X, Y).predict(X + 1)
    assert not [w for w in recwarn if "New rows" in str(w.message)]
    with pytest.warns(UserWarning, match="euclidean neighbours.*two arguments"):
        model.predict(X + 1)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("features", [2, 50])
def test_distances_are_not_taken_for_weights_in_silence(metric, features, recwarn):
    points, y, _ = blobs(90, features=features)
    D = pairwise_distances(points, metric=metric)
    for width in (0.2, 1, 20):
        weights = np.exp(-D / (width * D.mean())) - np.eye(90)
        HarmonicClassifier(graph="precomputed").fit(weights, y)
    assert not [w for w in recwarn if "distances" in str(w.message)]
    with pytest.warns(UserWarning, match='are similarities.*metric="precomputed"'):
        HarmonicClassifier(graph="precomputed").fit(D, y)


@pytest.mark.parametrize("Classifier", [HarmonicClassifier, estimators.SGTClassifier])
def test_given_distances_make_the_same_model_as_features(Classifier):
    expected, queries = Classifier().fit(X, Y), np.r_[X[:5], X + 0.3]
    dense = Classifier(metric="precomputed").fit(pairwise_distances(X), Y)
    piped = make_pipeline(KNeighborsTransformer(n_neighbors=10), Classifier(metric="precomputed"))
    distances = np.linalg.norm(queries[:, None] - X, axis=2)
    for found in (dense.predict_proba(distances), piped.fit(X, Y).predict_proba(queries)):
        np.testing.assert_allclose(found, expected.predict_proba(queries), atol=1e-6)
    assert cross_val_score(dense, pairwise_distances(X), TRUTH, cv=3).min() > 0.7
    with pytest.raises(cx.InputError, match='metric="precomputed"'):
        Classifier(graph="precomputed").fit(piped[0].transform(X), Y)


@pytest.mark.parametrize("unknown", [-1, np.nan])
@pytest.mark.parametrize(
    "Model",
    [
        estimators.RankPropagationClassifier,
        estimators.RelationPropagationClassifier,
        estimators.SGTClassifier,
        partial(baselines.WeightedKNN, n_neighbors=15),
        baselines.LabelSVMs,
    ],
)
def test_unknown_cells_are_not_taken_for_absent_labels(Model, unknown):
    points, _, truth = blobs(90, spread=6.0)
    full = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1]])[truth]
    hidden = np.random.default_rng(0).random(full.shape) < 0.6
    model = Model().fit(points, np.where(hidden, unknown, full))
    assert np.mean(model.predict(points) == full) > 0.93
    assert model.score(points, np.where(hidden, unknown, model.predict(points))) == 1


def test_a_label_matrix_of_signs_or_with_a_blank_column_is_refused():
    with pytest.raises(cx.InputError, match="no 0 for absent"):
        estimators.SGTClassifier().fit(X, 2 * LABEL_MATRIX - 1)
    with pytest.raises(cx.InputError, match="label 3 is unknown in every row"):
        estimators.SGTClassifier().fit(X, np.c_[LABEL_MATRIX, np.full(90, np.nan)])


def test_the_transducers_decisions_are_its_margins():
    model = estimators.SGTClassifier().fit(X, np.where(Y < 0, -1, Y > 0))
    margins = 2 * model.solution_.scores[:, 1] / np.ptp(model.problem_.levels)
    np.testing.assert_allclose(model.decision_function(X), margins, atol=1e-9)
    assert (model.fit(X, Y).decision_function(X).argmax(axis=1) == model.predict(X)).all()
    assert ((model.fit(X, LABEL_MATRIX).decision_function(X) > 0) == model.predict(X)).all()


def test_other_ways_to_swap_distances_and_similarities():
    for graph, given in ((pairwise_distances, X), ("precomputed", pairwise_distances(X).tolist())):
        with pytest.warns(UserWarning, match="are similarities"):
            HarmonicClassifier(graph=graph).fit(given, Y)
    with pytest.raises(cx.InputError, match="holds no distances"):
        HarmonicClassifier(metric="precomputed").fit(rbf_kernel(X), Y)


def test_kernels_among_leads_graphs_and_a_graph_in_a_search():
    lead = estimators.LEADClassifier(graph=[lambda A, B: rbf_kernel(A, B), cx.knn_graph])
    assert np.mean(lead.fit(X.tolist(), Y).transduction_ == TRUTH) > 0.8
    plain = HarmonicClassifier(graph="precomputed")
    np.testing.assert_array_equal(*scores([plain, GridSearchCV(plain, {}, cv=2)], cx.knn_graph(X)))

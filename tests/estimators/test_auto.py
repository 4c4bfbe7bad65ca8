"""The stack, and the estimators and the command that choose for themselves."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import cvxprop as cx
from cvxprop.cli import main
from cvxprop.estimators import AutoClassifier, LocalGlobalClassifier, learners
from tests.cases import blobs, held_out_scores, islands
from tests.labels.test_values import Own

X, Y, TRUTH = blobs(200, labels=6, spread=3.0, features=12)
GRAPH = cx.knn_graph(X)


class Broken(BaseEstimator):
    def fit(self, X, y):
        raise ValueError("no luck")


def test_the_stack_drops_a_harmful_learner_and_blends_new_rows():
    H, y = held_out_scores()
    solution = cx.Stack(dict(zip("abcd", H, strict=True)), y).solve()
    assert (solution.weights.idxmax(), solution.weights["d"]) == ("a", 0.0)
    assert_allclose(
        solution.predict_proba(dict(zip("dcba", H[::-1], strict=True))), solution.scores
    )
    with pytest.raises(cx.InputError, match="learners by rows by classes"):
        cx.Stack(H.swapaxes(0, 1), y)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_stack_is_certified_for_scores_of_any_size(scale):
    H, y = held_out_scores()
    assert cx.Stack(scale * H, y).solve().certificate.meets(1e-9)


@pytest.mark.parametrize(
    "learner",
    [learners.Spreading(GRAPH, 0.9), learners.Sources(GRAPH), learners.Nearest(X, "euclidean")],
    ids=lambda learner: type(learner).__name__,
)
def test_a_learners_held_out_scores_are_its_refits(learner):
    refits = [learner.scores(np.where(np.arange(200) == i, -1, Y))[i] for i in range(18)]
    assert_allclose(learner.held_out(Y), refits, atol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_ridge_is_the_closed_form(form):
    centred, targets = X - X.mean(axis=0), np.eye(3)[Y[:18]] - 1 / 3
    K = centred @ centred[:18].T / np.mean(np.sum(centred**2, axis=1))
    learner = learners.Ridge(form(X))
    assert_allclose(
        learner.scores(Y), K @ np.linalg.solve(K[:18] + np.eye(18) / 2, targets), atol=1e-6
    )
    first = K[0, 1:] @ np.linalg.solve(K[1:18, 1:] + np.eye(17) / 2, targets[1:])
    assert_allclose(learner.held_out(Y)[0], first)


def test_features_dense_or_sparse_or_a_graph():
    model = AutoClassifier().fit(X, Y)
    assert len(model.weights_) == 9
    assert cx.verify(model.problem_).ok
    assert model.score(X + 0.01, TRUTH) > 0.9
    sparse = AutoClassifier(n_jobs=2).fit(sp.csr_array(X), Y)
    assert_allclose(sparse.label_distributions_, model.label_distributions_, atol=1e-5)
    on_graph = AutoClassifier().fit(GRAPH, Y)
    assert list(on_graph.weights_.index) == list(model.weights_.index[:4])
    assert on_graph.score(GRAPH.weights[:50], TRUTH[:50]) > 0.9


def test_the_estimate_is_honest_where_there_is_nothing_to_learn():
    y = np.where(np.arange(200) < 120, np.random.default_rng(0).integers(2, size=200), -1)
    model = AutoClassifier().fit(X, y)
    assert model.estimated_accuracy_ < 0.65
    assert model.label_distributions_[120:].max(axis=1).mean() < 0.65


def test_own_learners_join_and_one_that_fails_is_left_out():
    own = {"logistic": LogisticRegression(), "svm": LinearSVC(), "own": Own, "broken": Broken()}
    with pytest.warns(UserWarning, match="broken, because it raised ValueError: no luck"):
        model = AutoClassifier(learners=own).fit(X[:60], Y[:60])
    assert list(model.left_out_) == ["broken"]
    assert model.weights_[["logistic", "svm", "own"]].min() > 0


def test_one_label_in_a_class_or_in_all_and_every_row_labelled():
    y = np.where((Y == 2) & (np.arange(200) > 2), -1, Y)
    model = AutoClassifier().fit(X, y)
    assert list(model.left_out_) == ["class 2"]
    assert np.mean(model.transduction_[TRUTH == 2] == 2) > 0.5
    model.fit(X, np.where(np.arange(200) < 3, TRUTH, -1))
    assert np.isnan(model.estimated_accuracy_)
    assert_allclose(model.weights_, 1.5 / 9)
    assert model.fit(X, TRUTH).estimated_accuracy_ > 0.9


def test_many_labels_go_by_folds():
    X, _, truth = blobs(600, spread=4.0)
    wrong = np.where(np.arange(600) < 3, (truth + 1) % 3, truth)
    margins = AutoClassifier().fit(X, wrong).leave_one_out_["margin"]
    assert sorted(margins.nsmallest(3).index) == [0, 1, 2]


def test_unreached_nodes_of_a_graph_are_reported():
    with pytest.warns(cx.UnreachedWarning):
        assert AutoClassifier().fit(*islands()).unreached_.sum() == 3


def test_alpha_is_chosen_by_leaving_labels_out():
    points = np.random.default_rng(0).normal(size=(400, 6))
    y = np.where(np.arange(400) < 200, points[:, 0] > 0.8, -1)
    model = LocalGlobalClassifier(alpha="auto").fit(points, y)
    assert (model.alpha, model.alpha_, model.problem_.alpha) == ("auto", 0.5, 0.5)
    assert_array_equal(
        model.transduction_, model.set_params(alpha=0.5).fit(points, y).transduction_
    )


@pytest.mark.parametrize("method", ["auto", "harmonic"])
def test_the_command_names_a_wrong_label_and_what_to_label_next(method, tmp_path, capsys):
    X, y, truth = blobs(150, labels=15, spread=5.0)
    y[7] = (truth[7] + 1) % 3
    file = tmp_path / "in.csv"
    pd.DataFrame(X).add_prefix("x").assign(kind=np.array([*"abc", ""])[y]).to_csv(file, index=False)
    assert main(["label", str(file), "--target", "kind", "--method", method, "--details"]) == 0
    printed, table = capsys.readouterr().out, pd.read_csv(tmp_path / "in.labeled.csv")
    assert "Estimated accuracy: 9" in printed
    assert "commonest class alone gets 36%" in printed
    assert "line 9 (c, but looks like b)" in printed
    assert table["doubted"][7] == "b"
    assert table["margin"].idxmin() == 7
    assert sorted(table["label_next"].dropna()) == list(range(1, 11))
    assert table["kind"][table["label_next"].notna()].isna().all()

import os
from itertools import permutations
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

import cvxprop as cx
from cvxprop import evaluation
from cvxprop.estimators import HarmonicClassifier, PropagationClassifier, RankPropagationClassifier
from cvxprop.evaluation import HiddenLabelSplit, compare, hide_labels, summarize
from cvxprop.graphs import builders
from cvxprop.support.folds import label_folds
from tests.cases import SETS, blobs, local_cluster

X, Y, TRUTH = blobs(90, labels=5, spread=2.5)


@pytest.mark.parametrize(
    "measure",
    [
        evaluation.ranking_auc,
        lambda truth, scores: evaluation.break_even_point(
            np.transpose(truth), np.transpose(scores)
        ),
        lambda truth, scores: evaluation.f1_at_rank(truth, scores)[1],
    ],
)
def test_ties_count_as_their_mean_over_all_orders(measure):
    truth, scores = [[1, 0, 1, 0]], np.array([[2.0, 1, 1, 1]])
    broken = [measure(truth, scores + np.array(order) / 10) for order in permutations(range(4))]
    assert measure(truth, scores) == pytest.approx(np.mean(broken))


def test_metrics_on_known_cases():
    generator = np.random.default_rng(0)
    truth, scores = np.tile(SETS[[0, 1, 5]], (4, 1)), generator.integers(4, size=(12, 4))
    for ours, theirs in (("example", "samples"), ("label", "macro")):
        expected = roc_auc_score(truth, scores, average=theirs)
        assert evaluation.ranking_auc(truth, scores, ours) == pytest.approx(expected)
    by_label = evaluation.f1_at_rank([[1, 0], [0, 1]], [[1, 0], [1, 0]], "label")
    np.testing.assert_allclose(by_label, [1 / 3, 2 / 3])
    assert evaluation.average_precision_at([5, 4, 1], [1, 2, 0], 2) == 1
    assert evaluation.average_precision_at([5, 4, 1], [1, 2, 0], 2, as_printed=True) == 1.25
    ranks, guesses = generator.integers(3, size=9), generator.normal(size=9)
    gaps = (guesses - guesses[:, None])[ranks[:, None] > ranks]
    assert evaluation.point_alienation(ranks, guesses) == pytest.approx(
        gaps.sum() / abs(gaps).sum()
    )


def test_splits_keep_the_ratio_and_hold_each_class():
    y = pd.Series(["a"] * 80 + ["b"] * 19 + ["c"])
    assert hide_labels(y, 21).value_counts().to_dict() == {"a": 16, "b": 4, "c": 1}
    assert hide_labels(y, 0.03).value_counts().tolist() == [1, 1, 1]
    with pytest.raises(cx.InputError, match="each class"):
        hide_labels(y, 2)


def test_the_splitter_hides_labels_and_keeps_every_row():
    cv = HiddenLabelSplit(5)
    X2, y2 = cv.expand(X, Y)
    for train, test in cv.split(X2, y2):
        np.testing.assert_array_equal(X2[train], X)
        assert np.flatnonzero(y2[train] != Y).tolist() == test.tolist()
        assert sorted(y2[test]) == [0, 1, 2]
    search = GridSearchCV(HarmonicClassifier(), {"n_neighbors": [8, 89]}, cv=cv, refit=False)
    assert search.fit(X2, y2).best_score_ > 0.8
    with pytest.raises(cx.InputError, match="expand"):
        next(cv.split(X, Y))


def test_folds_are_dealt_out_by_class_and_can_keep_a_sole_label():
    def folds(*args, **options):
        return [fold.tolist() for fold in label_folds(*args, **options)]

    codes = np.array([1, 0, -1, 1, 0, 2])
    assert folds(codes, 2) == [[0, 1, 5], [3, 4]]
    assert folds(codes, 2, keep_sole_labels=True) == [[0, 1], [3, 4]]
    assert folds(codes, 9, keep_sole_labels=True) == [[1], [4], [0], [3]]
    assert folds(np.array([[1, 0], [-1, -1], [0, 0], [1, 1]]), 2) == [[0, 3], [2]]


def test_a_seed_always_gives_the_same_folds():
    cv = HiddenLabelSplit(3, random_state=1)
    folds = [test.tolist() for _, test in cv.split(*cv.expand(X, Y))]
    assert folds == [[6, 7, 8, 12, 13], [0, 2, 3, 10, 14], [1, 4, 5, 9, 11]]


def test_compare_shares_splits_and_graphs_and_records_failures(monkeypatch):
    searches, search = [], builders.nearest
    monkeypatch.setattr(builders, "nearest", lambda *a, **k: searches.append(1) or search(*a, **k))
    methods = {
        "harmonic": HarmonicClassifier(),
        "squares": PropagationClassifier(),
        "spreading": LabelSpreading(gamma=1),
        "1-NN": KNeighborsClassifier(1),
        "broken": HarmonicClassifier(metric="none"),
    }
    with pytest.warns(UserWarning, match="6 of 30 trials failed"):
        results = compare(methods, X, np.array(list("xyz"))[TRUTH], n_labeled=[3, 0.1], trials=3)
    accuracy = results.pivot(index=["n_labeled", "trial"], columns="method", values="accuracy")
    assert accuracy["harmonic"].equals(accuracy["squares"])
    assert (accuracy.drop(columns="broken").mean() > 0.85).all()
    assert results["error"].dropna().str.contains("metric").all()
    assert len(searches) == 1
    assert summarize(results, "harmonic").loc[("broken", 9), ["failed", "ties"]].tolist() == [3, 0]


def test_label_matrices_are_scored_by_rank():
    results = compare(
        {"": RankPropagationClassifier(n_neighbors=3)}, X, SETS[[0, 1, 5]][TRUTH], n_labeled=30
    )
    assert results["auc"].mean() > 0.95


def test_paired_tests_are_counted_over_data_sets():
    base, noise = np.linspace(0.3, 0.9, 8), np.resize([0.002, -0.002], 8)
    tables = [
        pd.DataFrame(
            {
                "dataset": name,
                "method": method,
                "n_labeled": 5,
                "trial": range(8),
                "accuracy": values,
            }
        )
        for name, gain in enumerate([0.01, 0.02, 0.0, -0.01])
        for method, values in (("old", base), ("new", base + gain + noise))
    ]
    summary = summarize(pd.concat(tables), "old")[["wins", "ties", "losses"]]
    assert summary.values.tolist() == [[0, 4, 0], [2, 1, 1]]


class Interrupted(HarmonicClassifier):
    def fit(self, X, y):
        with Path(os.environ["FITS"]).open("a") as log:
            log.write(".")
            if log.tell() == 4:
                raise KeyboardInterrupt
        return super().fit(X, y)


def test_an_interrupted_run_resumes(tmp_path, monkeypatch):
    monkeypatch.setenv("FITS", str(tmp_path / "fits"))
    settings = {"n_labeled": 6, "trials": 5, "cache": tmp_path / "cache"}
    with pytest.raises(KeyboardInterrupt):
        compare({"a": Interrupted()}, X, TRUTH, **settings)
    resumed = compare({"a": Interrupted()}, X, TRUTH, **settings)
    assert len((tmp_path / "fits").read_text()) == 6
    assert resumed["accuracy"].equals(
        compare({"a": HarmonicClassifier()}, X, TRUTH, **settings)["accuracy"]
    )


def test_the_cache_knows_a_loss_by_its_code(tmp_path):
    for width in (0.1, 0.1, 0.2):
        model = PropagationClassifier(edge_loss=lambda d, width=width: cp.huber(d, width))
        compare({"mine": model}, X, TRUTH, n_labeled=6, trials=1, cache=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
    for file in tmp_path.iterdir():  # the first stored format, which must always load
        file.write_text('{"format": 1, "result": {"seconds": 2.5, "accuracy": 0.125}}')
    again = compare({"mine": model}, X, TRUTH, n_labeled=6, trials=1, cache=tmp_path)
    assert again[["accuracy", "seconds"]].values.tolist() == [[0.125, 2.5]]


def test_a_dask_cluster_gives_the_serial_answers_although_a_worker_dies(tmp_path):
    caller, fuse = os.getpid(), tmp_path / "killed"

    def deadly(truth, predicted):
        if os.getpid() != caller:
            (tmp_path / f"{os.getpid()}-{os.urandom(4).hex()}").touch()
            if len(list(tmp_path.iterdir())) >= 4 and not fuse.exists():
                fuse.touch()
                os._exit(1)
        return np.mean(truth == predicted)

    def everything():
        methods = {"a": HarmonicClassifier(), "b": HarmonicClassifier(n_neighbors=15)}
        table = compare(methods, X, TRUTH, n_labeled=6, trials=8, metrics=deadly)
        lead = cx.LEAD.from_graphs(
            [cx.knn_graph(X, k) for k in (5, 9)], Y.clip(max=1), baseline=None
        )
        ranks = cx.RankPropagation.solve_many(np.eye(6)[:2] + 1, SETS, solver="generic")
        return table.drop(columns="seconds"), lead.predictions, ranks

    serial = everything()
    with local_cluster():
        table, votes, ranks = everything()
    assert fuse.exists()
    pd.testing.assert_frame_equal(table, serial[0])
    np.testing.assert_allclose(votes, serial[1], atol=1e-12)
    np.testing.assert_allclose(ranks, serial[2], atol=1e-12)


def test_other_markers_and_self_training_are_scored_on_real_predictions():
    methods = {
        "ours": HarmonicClassifier(unlabeled=None),
        "self": SelfTrainingClassifier(LogisticRegression(), 0.999),
    }
    results = compare(methods, X, TRUTH - 1, n_labeled=9, trials=1, unlabeled=None)
    assert results["accuracy"].min() > 0.8
    with pytest.warns(UserWarning, match="different orders"):
        HarmonicClassifier().fit(pd.DataFrame(X), pd.Series(Y)[::-1])

"""Values and weights in the estimators, `compare` and the command; and `ProblemClassifier`."""

from decimal import Decimal

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

import cvxprop as cx
from cvxprop.cli import main
from cvxprop.estimators import ProblemClassifier, PropagationClassifier, PropagationRegressor
from cvxprop.evaluation import compare, hide_labels, summarize
from tests.cases import blobs, path, squared_error
from tests.labels.test_values import Own

X, Y, TRUTH = blobs(150, spread=3.0)
AMOUNTS = 10 * X[:, 0] - 1
KNOWN = np.where(np.arange(150) < 40, AMOUNTS, np.nan)


def test_the_regressor_fills_in_and_predicts():
    model = PropagationRegressor().fit(X, KNOWN)
    assert_allclose(
        model.transduction_, cx.Harmonic(cx.knn_graph(X), cx.Values(KNOWN)).solve().values
    )
    assert model.score(X + 0.01, AMOUNTS) > 0.9
    assert model.score(X, KNOWN) == pytest.approx(1.0)
    assert cx.verify(model.problem_).ok


def test_several_outputs_under_another_loss():
    table = pd.DataFrame({"a": KNOWN, "b": np.where(np.arange(150) > 100, X[:, 1], np.nan)})
    model = PropagationRegressor(edge_loss=cp.huber).fit(pd.DataFrame(X), table)
    assert model.predict(pd.DataFrame(X[:4])).shape == (4, 2)
    assert model.score(pd.DataFrame(X), np.c_[AMOUNTS, X[:, 1]]) > 0.8


def test_a_precomputed_graph_matches_values_and_weights_by_name():
    model = PropagationRegressor(graph="precomputed", label_loss=squared_error)
    model.fit(cx.Graph(path(3), nodes=list("abc")), {"c": 7.0, "a": 0.0}, {"a": 1.0, "c": 2.0})
    assert_allclose(model.transduction_, [2, 4, 6])


@pytest.mark.parametrize(
    ("Model", "y", "unknown"),
    [(PropagationRegressor, KNOWN, np.nan), (PropagationClassifier, Y, -1)],
)
def test_a_weight_of_zero_hides_a_label(Model, y, unknown):
    model, weights = Model(label_loss=squared_error), np.where(np.arange(150) == 0, 0.0, 2.0)
    weighted = model.fit(X, y, sample_weight=weights).solution_.x
    assert has_fit_parameter(model, "sample_weight")
    hidden = model.set_params(label_weight=2.0).fit(X, np.where(weights > 0, y, unknown))
    assert_allclose(weighted, hidden.solution_.x, atol=1e-9)
    with pytest.raises(cx.InputError, match=r"sample_weight\[1\] is -2"):
        model.fit(X, y, sample_weight=-weights)
    assert not has_fit_parameter(Model(), "sample_weight")
    with pytest.raises(cx.InputError, match="sample_weight needs a label_loss"):
        Model().fit(X, y, sample_weight=weights)


def test_a_users_problem_goes_into_pipelines_and_trials():
    model = make_pipeline(StandardScaler(), ProblemClassifier(problem=Own))
    assert compare({"own": model}, X, TRUTH, n_labeled=9, trials=2)["accuracy"].min() > 0.9
    signs = ProblemClassifier(problem=Own, unlabeled=None).fit(X, np.where(Y < 0, np.nan, Y - 1))
    assert np.mean(signs.transduction_ == TRUTH - 1) > 0.9


def test_scores_of_either_sign_keep_their_order():
    model = ProblemClassifier(problem=cx.Poisson).fit(X, Y)
    assert_array_equal(model.transduction_, model.solution_.labels)
    assert model.label_distributions_.min() > 0
    with pytest.raises(cx.InputError, match="must make a problem"):
        ProblemClassifier(problem=model.problem_).fit(X, Y)


@pytest.mark.parametrize(
    "y", [AMOUNTS, AMOUNTS.round().astype(int), np.c_[AMOUNTS, X[:, 1]], KNOWN]
)
def test_compare_takes_regressors(y, tmp_path):
    methods = {"ours": PropagationRegressor(), "mean": DummyRegressor()}
    methods["k-NN"] = make_pipeline(StandardScaler(), KNeighborsRegressor(2))
    results = compare(methods, X, y, n_labeled=20, trials=4, cache=tmp_path)
    means = results.groupby("method")[["r2", "rmse", "mae"]].mean()
    assert means.loc["ours", "r2"] > 0.7 > 0 > means.loc["mean", "r2"]
    for metric in means:
        assert summarize(results, "mean", metric=metric)["wins"].tolist() == [1, 0, 1]
    again = compare(methods, X, y, n_labeled=20, trials=4, cache=tmp_path)
    pd.testing.assert_frame_equal(results, again)


def test_hiding_values_keeps_their_names():
    hidden = hide_labels(cx.Values(pd.Series(AMOUNTS, name="height")), 30)
    solution = cx.Harmonic(cx.knn_graph(X), hidden).solve()
    assert solution.labeled.sum() == 30
    assert_allclose(solution.to_frame()["height"][solution.labeled], AMOUNTS[solution.labeled])


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(prices, *flags, verb="label", **saving):
        table = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "price": prices})
        table.to_csv("in.csv", index=False, **saving)
        status = main([verb, "in.csv", "--target", "price", *flags])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("flags", [[], ["--method", "propagation"]])
def test_the_command_fills_in_numbers(run, flags):
    assert run(KNOWN, "--numeric", *flags)[0] == 0
    table = pd.read_csv("in.labeled.csv")
    assert list(table)[3:] == ["predicted", "unreached"]
    assert_array_equal(table["predicted"][:40], table["price"][:40])
    assert np.corrcoef(table["predicted"], AMOUNTS)[0, 1] > 0.95
    run(KNOWN, "--numeric", *flags, sep=";", decimal=",")
    pd.testing.assert_frame_equal(pd.read_csv("in.labeled.csv", sep=";", decimal=","), table)
    assert run(KNOWN, "--numeric", *flags, "--rows", "80", verb="verify")[0] == 0


@pytest.mark.parametrize("marker", [-1, -999, "unknown"])
def test_a_marker_among_numbers_must_be_declared(run, marker):
    prices = np.where(np.isnan(KNOWN), np.array(marker, dtype=object), np.abs(KNOWN))
    status, printed = run(prices, "--numeric")
    assert (status, "--unlabeled" in printed, str(marker) in printed) == (2, True, True)
    assert "110 values filled in" in run(prices, "--numeric", f"--unlabeled={marker}")[1]


def test_the_command_points_to_numeric(run):
    assert "--numeric" in run(AMOUNTS)[1]
    assert "--numeric" in run(KNOWN)[1]
    assert "needs --method harmonic" in run(KNOWN, "--numeric", "--method", "sgt")[1]


def test_a_plot_of_values():
    table = pd.DataFrame({"$a$": KNOWN, "b": -KNOWN})
    solution = cx.Harmonic(cx.knn_graph(X), cx.Values(table)).solve()
    ax = cx.plots.plot_labels(solution, positions=X, column="b")
    assert_array_equal(ax.collections[0].get_array(), solution.values[:, 1])
    assert cx.plots.plot_labels(solution, positions=X).figure.axes[1].get_ylabel() == r"\$a\$"


def test_small_values_keep_their_digits_beside_a_huge_one(run):
    prices = np.abs(KNOWN) + 1
    prices[X[:40, 0].argmax()] = 5e9
    run(prices, "--numeric")
    assert pd.read_csv("in.labeled.csv")["predicted"].min() >= 1


def test_a_marker_is_read_with_the_files_decimal_mark(run):
    prices = np.nan_to_num(KNOWN, nan=-999.5)
    assert "110 values" in run(prices, "--numeric", "--unlabeled=-999,5", sep=";", decimal=",")[1]
    assert "No cell of 'price' holds '7'" in run(KNOWN, "--numeric", "--unlabeled=7")[1]


def test_money_in_parquet(run):
    prices = [None if np.isnan(price) else Decimal(f"{price:.2f}") for price in KNOWN]
    pd.DataFrame({"x": X[:, 0], "price": prices}).to_parquet("in.parquet")
    assert main(["label", "in.parquet", "--target", "price", "--numeric"]) == 0
    assert_allclose(pd.read_parquet("in.labeled.parquet")["predicted"][:40], KNOWN[:40], atol=0.01)


def test_weights_and_truths_that_do_not_line_up():
    table, weights = pd.DataFrame(X), pd.Series(np.ones(150))[::-1]
    with pytest.warns(UserWarning, match="X and sample_weight name the same rows"):
        model = PropagationRegressor(label_loss=squared_error).fit(table, KNOWN, weights)
    with pytest.raises(cx.InputError, match="sample_weight has 7 rows"):
        model.score(table, AMOUNTS, np.ones(7))

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import cvxprop as cx
from cvxprop import baselines
from tests.cases import blobs, path
from tests.formulations.test_relation import tastes

X, Y, TRUTH = blobs(80, 2, labels=5, spread=3.0)
GOOD, NOISE = cx.knn_graph(X, 12), cx.knn_graph(np.random.default_rng(1).random((80, 2)), 12)


@pytest.mark.filterwarnings("ignore::cvxprop.FallbackWarning")
def test_lead_falls_back_on_the_nearest_neighbor_baseline():
    nearest = baselines.NearestNeighbor().fit(X, Y).transduction_
    labeled = np.flatnonzero(Y >= 0)
    np.testing.assert_array_equal(nearest, Y[labeled[cdist(X, X[labeled]).argmin(axis=1)]])
    lead = cx.estimators.LEADClassifier(graph=[NOISE]).fit(X, Y)
    assert lead.fallback_.any()
    np.testing.assert_array_equal(lead.transduction_[lead.fallback_], nearest[lead.fallback_])


def test_majority_vote_keeps_the_labelled_ratio():
    model = baselines.MajorityVote(graph="precomputed").fit([path(12)], [0, 0, 0, *[-1] * 8, 1])
    assert model.transduction_.tolist() == [0] * 9 + [1] * 3


def test_cross_validation_and_cgl_find_the_good_graph():
    graphs = {"noise": NOISE, "good": GOOD}
    assert baselines.CrossValidatedGraph(graph=graphs).fit(X, Y).best_graph_ == "good"
    model = baselines.CGLClassifier(graph=graphs).fit(X, Y)
    assert model.graph_weights_.argmax() == 1
    assert np.mean(model.transduction_ == TRUTH) > 0.95


def test_cgl_on_diagonal_kernels():
    # 1/a + 4/(1 - a) is least at a = 1/3, where it is 9.
    solution = baselines.CGL([np.diag([1, 0]), np.diag([0, 1])], [[1], [2]], gamma=1e-9).solve()
    np.testing.assert_allclose(solution.x, [1 / 3, 2 / 3], atol=1e-4)
    assert solution.objective == pytest.approx(9)


def test_prank_makes_the_published_update():
    model = baselines.PRank(epochs=1).fit([[1.0], [-1.0], [9.0], [0.0]], [0, 1, 2, -1])
    # The first row moves both thresholds up, and the second is then ranked too high.
    assert model.predict([[9.0]]).tolist() == [2]
    assert (np.diff(model.thresholds_) >= 0).all()
    first = baselines.PRank(epochs=1).fit([[1.0], [-9.0]], [0, 1])
    assert (first.coef_.tolist(), first.thresholds_.tolist()) == ([-1], [1])


def test_label_svms_with_a_constant_label():
    scores = baselines.LabelSVMs(c=100).fit([[0], [2]], [[1, 0], [0, 0]]).decision_function([[3]])
    np.testing.assert_allclose(scores, [[-2, -1]])


@pytest.mark.parametrize(
    "model",
    [
        baselines.Pearson(),
        baselines.ItemPropagation(),
        baselines.PersonalityDiagnosis(),
        baselines.AspectModel(n_classes=2, smoothing=0.01),
        baselines.FlexibleMixture(smoothing=0.01),
    ],
    ids=lambda model: type(model).__name__,
)
def test_rating_models_learn_two_tastes_that_biases_cannot(model):
    known, hidden = tastes()
    assert np.abs(model.fit(known).predict(hidden) - hidden["rating"]).mean() < 0.6
    assert np.abs(baselines.Biases().fit(known).predict(hidden) - hidden["rating"]).mean() > 1.5


def test_item_propagation_is_the_harmonic_function():
    generator = np.random.default_rng(0)
    rows = [
        (u, i, generator.integers(1, 6)) for u in range(15) for i in range(9) if (u + 2 * i) % 4
    ]
    model = baselines.ItemPropagation().fit(pd.DataFrame(rows, columns=["user", "item", "rating"]))
    weights = model._correlations()[0].clip(0)
    for item in range(9):
        values = model.predict([(user, item) for user in range(15)])
        free = (np.arange(15) + 2 * item) % 4 == 0
        np.testing.assert_allclose(
            values[free], (weights @ values / weights.sum(axis=1))[free], atol=1e-7
        )

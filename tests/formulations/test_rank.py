import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import cvxprop as cx
from cvxprop.estimators import RankPropagationClassifier
from cvxprop.formulations import rank
from tests.cases import SETS, WEIGHTS


def test_one_example_is_uniform_on_its_labels():
    for labels, expected in (
        ([1, 0, 1], [0.5, 0, 0.5]),
        ([0] * 4, [0.25] * 4),
        ([1, 1], [0.5] * 2),
    ):
        np.testing.assert_allclose(cx.RankPropagation([1], [labels]).solve().scores, expected)


def test_l2_has_the_same_value_at_another_matrix():
    row = cx.verify(cx.RankPropagation(WEIGHTS, SETS, loss="l2"), solver="SCS").rows[0]
    assert row.ok
    assert abs(row.gap) < 1e-7
    assert row.distance > 1e-3
    assert "not unique" in row.note


def test_spectral_has_no_closed_form():
    problem = cx.RankPropagation(WEIGHTS, SETS, loss="spectral")
    solution, mean = problem.solve(), problem.replace(loss="l1").solve().x
    norms = np.linalg.norm(solution.x - problem.transitions, 2, axis=(1, 2))
    assert solution.objective == pytest.approx(problem.weights @ norms**2)
    assert cx.verify(problem, mean).verdict == "fail"


def test_a_kl_loss_in_one_line():
    solution = cx.RankPropagation(WEIGHTS, SETS, loss=lambda S, S_i: cp.kl_div(S_i, S)).solve()
    # The mean also minimises this divergence, as it does every Bregman divergence.
    np.testing.assert_allclose(solution.x, cx.RankPropagation(WEIGHTS, SETS).solve().x, atol=1e-4)


def test_from_preferences():
    problem = cx.RankPropagation(WEIGHTS, SETS)
    same = cx.RankPropagation.from_preferences(WEIGHTS, 7 * problem.transitions)
    np.testing.assert_allclose(same.solve().scores, problem.solve().scores)
    assert cx.verify(same.replace(loss="l2")).ok
    still = cx.RankPropagation.from_preferences([1], [np.eye(4)])
    np.testing.assert_allclose(still.solve().scores, 0.25)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("solver", [None, "generic"])
def test_many_queries_equal_one_at_a_time(monkeypatch, container, solver):
    monkeypatch.setattr(rank, "CHUNK", 32)
    weights = np.random.default_rng(0).normal(1.0, size=(5, 6)).clip(0)
    expected = [cx.RankPropagation(row, SETS).solve().scores for row in weights]
    scores = cx.RankPropagation.solve_many(container(weights), SETS, solver=solver)
    np.testing.assert_allclose(scores, expected, atol=1e-12 if solver is None else 1e-4)


def test_a_query_like_nothing_gets_the_unweighted_mean():
    expected = cx.RankPropagation(np.ones(6), SETS).solve().scores
    with pytest.warns(cx.UnreachedWarning, match="unweighted"):
        np.testing.assert_allclose(cx.RankPropagation(np.zeros(6), SETS).solve().scores, expected)
    with pytest.warns(cx.UnreachedWarning, match="2 queries"):
        scores = cx.RankPropagation.solve_many(sp.csr_array((2, 6)), SETS)
    np.testing.assert_allclose(scores, [expected] * 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": -WEIGHTS}, r"weights\[0\] is -3"),
        ({"weights": [1, 2]}, "2 weights for 6"),
        ({"a": 10.0}, "less than b"),
        ({"Y": 2 * SETS}, "0 or 1"),
        ({"loss": "l3"}, "loss"),
        ({"loss": lambda S, S_i: -cp.abs(S - S_i)}, "Your loss is not convex"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(cx.InputError, match=message):
        cx.RankPropagation(**{"weights": WEIGHTS, "Y": SETS} | arguments).solve()


@pytest.mark.parametrize("kernel", ["cosine", "rbf", "precomputed", lambda A, B: (A @ B.T) ** 4])
def test_the_classifier_recovers_its_neighbours_sets(kernel):
    X = np.eye(3)[np.arange(30) % 3] + 0.05 * np.random.default_rng(0).random((30, 3))
    X = X @ X.T if kernel == "precomputed" else X
    truth = SETS[[0, 1, 5]][np.arange(30) % 3]
    Y = pd.DataFrame(np.where(np.arange(30)[:, None] < 15, truth, np.nan), columns=list("abcd"))
    model = RankPropagationClassifier(kernel=kernel, n_neighbors=4).fit(X, Y)
    np.testing.assert_array_equal(model.predict(X), truth)
    np.testing.assert_allclose(model.decision_function(X).sum(axis=1), 1)
    assert model.classes_.tolist() == list("abcd")
    assert model.score(X, Y) == 1

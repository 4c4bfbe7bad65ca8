from functools import reduce

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

import cvxprop as cx
from cvxprop.estimators import RelationPropagationClassifier, RelationRecommender
from tests.cases import blobs, path, relation


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")
def test_unreached_entries_are_those_of_the_product_graph(seed):
    generator = np.random.default_rng(seed)
    shape = (5, 4, 3)[: 2 + seed % 2]
    upper = [np.triu(generator.random((n, n)) < 0.3, seed % 3 > 0) for n in shape]
    similarities = [(M | M.T) * 1.0 for M in upper]
    values = np.full(shape, np.nan)
    values.flat[generator.choice(values.size, 3)] = 1.0
    components = connected_components(reduce(np.kron, similarities))[1].reshape(shape)
    problem = cx.RelationPropagation(similarities, values)
    np.testing.assert_array_equal(problem.unreached, ~np.isin(components, components[values == 1]))
    assert cx.verify(problem).ok


def test_unreached_rows_are_zero_and_reported():
    values = np.full((5, 2), np.nan)
    values[0] = 1, 2
    problem = cx.RelationPropagation([sp.block_diag([path(3), path(2)]), np.eye(2)], values)
    for each in (problem, problem.replace(n_components=9)):
        with pytest.warns(cx.UnreachedWarning, match="4 of 10"):
            np.testing.assert_allclose(each.solve().x, np.outer([1, 2**0.5, 1, 0, 0], [1, 2]))


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_certificates_cover_the_error_in_any_units(unit):
    similarities, values = relation((60, 5), whole_rows=True)
    problem = cx.RelationPropagation(similarities, unit * values)
    exact = problem.replace(n_components=(60, 5)).solve().x
    assert cx.verify(problem).ok
    for name in ("sylvester", "matrix_free"):
        solution = problem.solve(name, tol=1e-2)
        assert np.abs(solution.x - exact).max() <= solution.certificate <= 0.03 * unit


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"similarities": [np.eye(7)]}, "2 axes for 1"),
        ({"similarities": [np.eye(7), np.eye(4)]}, r"similarities\[1\] has shape"),
        ({"similarities": [np.eye(7), -np.eye(5)]}, r"similarities\[1\]\[0, 0\] is -1"),
        ({"values": np.full((7, 5), np.nan)}, "all NaN"),
        ({"n_components": (2, 2)}, "whole rows"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(cx.InputError, match=message):
        cx.RelationPropagation(*relation((7, 5))).replace(**arguments)


def test_a_huge_product_is_refused_by_the_generic_solver():
    problem = cx.RelationPropagation(
        [np.ones((1000, 1000)), np.ones((100, 100))], np.ones((1000, 100))
    )
    with cx.memory_limit(64), pytest.raises(cx.TooLargeError, match="fast path"):
        problem.solve("generic")


def test_the_classifier_uses_labelled_rows_only():
    X, y, classes = blobs(90, labels=5, spread=4.0)
    truth = np.array([[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]])[classes]
    model = RelationPropagationClassifier().fit(X, np.where(y[:, None] >= 0, truth, np.nan))
    assert np.mean(model.transduction_ == truth) > 0.95
    assert not model.decision_function(X + 0.1)[:, 3].round(9).any()
    np.testing.assert_array_equal(model.predict(X), model.transduction_)
    model.set_params(kappa=1.0).fit(X, np.where(y[:, None] >= 0, truth, -1))
    assert model.problem_.normalized[1][0, 1] == pytest.approx(0.5**0.5 / (1 + 0.5**0.5))


def tastes():
    """Two groups of users, who like opposite halves of the items."""
    rows = [(f"u{u}", i, 5.0 if u % 2 == i % 2 else 1.0) for u in range(20) for i in range(12)]
    table = pd.DataFrame(rows, columns=["user", "item", "rating"])
    known = table.sample(frac=0.7, random_state=0)
    return known, table.drop(known.index)


def test_the_recommender_learns_tastes_and_handles_strangers():
    known, hidden = tastes()
    model = RelationRecommender().fit(known)
    assert np.abs(model.predict(hidden) - hidden["rating"]).mean() < 0.7
    assert model.predict([("nobody", 99)]) == pytest.approx(known["rating"].mean())
    unrated = hidden[hidden["user"] == "u3"]
    assert set(model.recommend("u3", 99)["item"]) == set(unrated["item"])
    assert len(model.recommend("nobody", 3)) == 3
    with pytest.raises(cx.InputError, match="more than once"):
        model.fit(pd.concat([known, known[:1]]))


@pytest.mark.parametrize("setup", ["residuals", "thesis"])
def test_item_features_rate_an_item_that_nobody_has(setup):
    features = pd.DataFrame(np.eye(2)[np.arange(14) % 2])
    model = RelationRecommender(setup=setup, kernel_width=0.3)
    model.fit(tastes()[0], features, training_users=[f"u{u}" for u in range(10)])
    liked, disliked = model.predict([("u12", 12), ("u12", 13)])
    assert 5 >= liked > disliked >= 1

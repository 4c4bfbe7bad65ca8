"""`CRanking` and `ExpertMixture`."""

from itertools import permutations

import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import cvxprop as cx
from problems.cranking import kendall
from tests.cases import experts, noisy_rankings, per_query_mixture


@pytest.mark.parametrize("top", [None, 1, 3])
def test_predict_gives_the_most_probable_ranking(top):
    rankings, truth = noisy_rankings(items=5, steps=2)
    solution = cx.CRanking(rankings, truth, top=top, ridge=0.1).solve()
    every = np.unique(np.clip(list(permutations(range(5))), 0, top), axis=0).tolist()
    for sigmas, found in zip(rankings, solution.predict(rankings).tolist(), strict=True):
        logits = [solution.x @ [kendall(pi, sigma) for sigma in sigmas] for pi in every]
        assert logits[every.index(found)] == pytest.approx(max(logits))


def test_top_1_is_a_logistic_regression():
    rankings, truth = noisy_rankings(200, items=2)
    model = LogisticRegression(C=1 / 0.6, fit_intercept=False, tol=1e-10)
    model.fit(np.sign(rankings[..., 1] - rankings[..., 0]), truth[:, 0])
    found = cx.CRanking(rankings, truth, top=1, ridge=0.3).solve().x
    np.testing.assert_allclose(found, model.coef_[0], atol=1e-5)


def test_top_1_is_a_conditional_logistic_regression_on_many_items():
    rankings, truth = noisy_rankings(30, items=40)
    theta = cp.Variable(3)
    logits = [ranks.T @ theta for ranks in rankings]
    loss = sum(cp.log_sum_exp(z) - z[best] for z, best in zip(logits, truth.argmin(1), strict=True))
    assert cx.verify(
        cp.Problem(cp.Minimize(loss)), cx.CRanking(rankings, truth, top=1).solve().x
    ).ok


def test_twelve_items_are_fitted_with_constraints_but_not_listed():
    problem = cx.CRanking(*noisy_rankings(10, items=12))
    free, held = (
        problem.solve(),
        problem.with_terms(constraints=lambda x: {"trust": x <= 0}).solve(),
    )
    assert free.x[0] < 0 < free.x[2]
    assert (held.x[2], held.duals["trust"][2] > 0) == (pytest.approx(0, abs=1e-6), True)
    assert "would list 479,001,600 rankings" in str(cx.verify(problem))


def test_extra_terms_agree_with_the_statement():
    problem = cx.CRanking(*noisy_rankings()).with_terms(cp.norm1, lambda x: [x[1] == -1])
    assert problem.solve().solver == "newton"
    assert cx.verify(problem).ok


def test_constant_and_repeated_rankers_change_nothing():
    rankings, truth = noisy_rankings()
    alone = cx.CRanking(rankings, truth).solve()
    more = cx.CRanking(np.hstack([rankings, rankings[:, :1], 0 * rankings[:, :1]]), truth).solve()
    np.testing.assert_allclose(more.x, [alone.x[0] / 2, *alone.x[1:], alone.x[0] / 2, 0], atol=1e-6)


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ([[0, 1, 2]] * 2, "Ranker 1 agrees"),
        ([[2, 1, 0]] * 2, "Ranker 1 reverses"),
        ([[0, 2, 1]] * 2, "Some mixture"),
    ],
)
def test_a_perfect_ranker_needs_a_ridge(second, cause, solver):
    problem = cx.CRanking(np.stack([[[1, 0, 2]] * 2, second], axis=1), [[0, 1, 2]] * 2)
    with pytest.raises(cx.SolveError, match=f"{cause}.*unbounded.*ridge"):
        problem.solve(solver)
    assert cx.verify(problem.replace(ridge=0.01)).ok
    assert problem.with_terms(constraints=lambda x: cp.abs(x) <= 3).solve(solver).x.min() >= -3.001


@pytest.mark.parametrize(
    ("ranks", "cause"),
    [
        ([1, 2, 3], "is 3"),
        ([0.5, 0, 1], "rankdata"),
        ([1, 1, 2], "No item"),
        ([0, np.nan, 1], "NaN"),
    ],
)
def test_what_is_no_ranking_is_refused(ranks, cause):
    with pytest.raises(cx.InputError, match=rf"rankings\[0, 0, .*{cause}"):
        cx.CRanking([[ranks]], [[0, 1, 2]])


@pytest.mark.parametrize(("items", "top"), [(17, None), (400, 2), (5000, None)])
def test_too_many_items_are_refused_at_once(items, top):
    with pytest.raises(cx.TooLargeError, match="The limit is 16 items"):
        cx.CRanking([[range(items)]], [range(items)], top=top)


def mean_ratio(theta, scores, pairs, queries):
    margins = (scores[pairs[:, 0]] - scores[pairs[:, 1]]) @ theta
    parts = [margins[queries[pairs[:, 0]] == q] for q in np.unique(queries)]
    return np.mean([part.sum() / np.abs(part).sum() for part in parts])


def test_no_direction_beats_the_pooled_mixture():
    scores, pairs, queries = experts()
    solution = cx.ExpertMixture(scores, pairs).solve()
    directions = np.random.default_rng(0).normal(size=(2000, 3))
    best = max(mean_ratio(theta, scores, pairs, 0 * queries) for theta in directions)
    assert best <= solution.objective < best + 0.01


@pytest.mark.parametrize("seed", range(5))
def test_the_mean_over_queries_ends_at_a_local_optimum(seed):
    scores, pairs, queries = experts(seed=seed)
    problem = cx.ExpertMixture(scores, pairs, queries=queries)
    solution, pooled = problem.solve(), problem.replace(queries=None).solve()
    assert solution.objective == pytest.approx(mean_ratio(solution.x, scores, pairs, queries))
    assert solution.objective >= problem.objective(pooled) - 1e-12
    moves = np.random.default_rng(0).normal(size=(200, 3)) * 1e-3 * np.abs(solution.x).max()
    nearby = max(mean_ratio(solution.x + move, scores, pairs, queries) for move in moves)
    assert nearby <= solution.objective + 1e-6
    assert "local" in repr(solution)
    np.testing.assert_array_equal(
        problem.replace(queries=queries[pairs[:, 0]]).solve().x, solution.x
    )


def test_verify_tells_the_pooled_optimum_from_the_local_one():
    problem = per_query_mixture()
    assert not cx.verify(problem, problem.replace(queries=None).solve().x).ok
    held = problem.with_terms(constraints=lambda x: x[2] >= 0)
    assert (cx.verify(held).ok, held.solve().x[2] > -1e-9) == (True, True)


def test_units_constant_experts_and_repeats_change_nothing():
    scores, pairs, _ = experts()
    plain = cx.ExpertMixture(scores, pairs).solve()
    odd = cx.ExpertMixture(
        np.c_[scores * [1e9, 1, 1e-9], np.full(36, 7), scores[:, 1]], pairs
    ).solve()
    assert (odd.x[3], odd.objective) == (0, pytest.approx(plain.objective))
    np.testing.assert_allclose(odd.scores, plain.scores, atol=1e-9)


def test_a_perfect_expert_leaves_no_pair_tied():
    scores, pairs, _ = experts()
    pairs = pairs[scores[pairs[:, 0], 1] > scores[pairs[:, 1], 1]]
    solution = cx.ExpertMixture(scores, pairs).solve()
    assert solution.objective == pytest.approx(1)
    assert np.subtract(*solution.scores[pairs.T]).min() > 1e-7


def test_experts_that_say_nothing_and_bad_queries():
    with pytest.raises(cx.InputError, match="Every expert is constant"):
        cx.ExpertMixture(np.ones((3, 2)), [(0, 1)])
    with pytest.warns(cx.DegenerateWarning, match="as much against"):
        assert cx.ExpertMixture([[0], [1]], [(0, 1), (1, 0)]).solve().objective == 0
    for queries, cause in [
        ("aab", r"pairs\[1\]"),
        ("a", "has 1 entries"),
        (["a", None], "missing"),
    ]:
        with pytest.raises(cx.InputError, match=cause):
            cx.ExpertMixture([[0], [1], [2]], [(0, 1), (1, 2)], queries=list(queries))


def test_a_bound_on_a_perfect_ranker_is_an_optimum():
    problem = cx.CRanking([[[0, 1, 2]]], [[0, 1, 2]])
    assert problem.with_terms(constraints=lambda x: x >= -15).solve().x == pytest.approx(
        -15, abs=0.1
    )
    with pytest.raises(cx.SolveError, match="unbounded"):
        problem.with_terms(constraints=lambda x: x <= 0).solve()


def test_a_query_is_not_left_tied():
    scores, pairs = [[1, -1], [2, 2], [-2, -2], [-2, -2], [0, 0]], [(i, 4) for i in range(4)]
    problem = cx.ExpertMixture(scores, pairs, queries=[0, 0, 1, 1])
    assert problem.solve().objective > 0.99
    assert not cx.verify(problem, problem.replace(queries=None).solve().x).ok
    assert not cx.verify(per_query_mixture(), np.zeros(3)).ok
    for first in (2, 5):
        each = cx.ExpertMixture(
            [[0], [first], [1], [0], [1], [0]], [(0, 1), (2, 3), (4, 5)], queries=[0, 1, 2]
        )
        assert each.solve().objective == pytest.approx(1 / 3)


@pytest.mark.parametrize("by_query", [False, True])
def test_rounding_is_not_taken_for_an_expert(by_query):
    scores, pairs, queries = experts()
    first, options = scores[:, 0], {"queries": queries if by_query else None}
    plain = cx.ExpertMixture(scores, pairs, **options).solve()
    for more in (
        np.c_[scores, 3 * first + 1e6],
        np.c_[scores, 3 * first].astype("f4"),
        np.c_[scores, first + 3 - first],
    ):
        assert cx.ExpertMixture(more, pairs, **options).solve().objective == pytest.approx(
            plain.objective, abs=1e-5
        )


@pytest.mark.parametrize("seed", [0, 1, 28, 34])
def test_graded_scores_end_at_a_local_optimum(seed):
    generator, queries = np.random.default_rng(seed), np.arange(12) // 3
    pairs = np.argwhere(np.triu(queries[:, None] == queries, 1))
    problem = cx.ExpertMixture(generator.integers(3, size=(12, 2)), pairs, queries=queries)
    solution = problem.solve()
    moves = 1e-6 * np.abs(solution.x).max() * generator.normal(size=(30, 2))
    assert max(problem.objective(solution.x + move) for move in moves) < solution.objective + 1e-3


@pytest.mark.filterwarnings("ignore::cvxprop.AccuracyWarning")
@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_a_bound_in_any_unit_holds_a_perfect_rankers_weight(unit):
    random = np.random.default_rng(0)
    truth, other = ([random.permutation(4) for _ in range(8)] for _ in range(2))
    problem = cx.CRanking(np.stack([truth, other], axis=1), truth)
    solution = problem.with_terms(constraints=lambda x: unit * cp.abs(x) <= 10 * unit).solve()
    assert solution.x[0] == pytest.approx(-10, rel=1e-2)

from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import cvxprop as cx
import problems.lead
import problems.ordinal_svm
from cvxprop.estimators import LEADClassifier
from tests.cases import RANKED, RANKS, blobs, lead, votes


@pytest.mark.parametrize(
    "change",
    [
        lambda p: p,
        lambda p: p.replace(loss=lambda m: cp.abs(1 - m)),
        lambda p: p.with_terms(constraints=lambda x: [x[1] >= 3]),
    ],
    ids=["plain", "loss", "terms"],
)
def test_the_integer_statement_equals_enumeration(change):
    U, y, _ = votes(10, 2, seed=3, labels=4)
    problem = change(cx.LEAD(U, y, baseline=None, c2=0.5))
    labellings = [np.where(np.isin(range(6), plus), 1, -1) for plus in combinations(range(6), 3)]
    best = min(problem.svm_step(labels).solve().objective for labels in labellings)
    assert problem.solve("SCIP").objective == pytest.approx(best, rel=1e-5)
    assert problem.solve().objective >= best * (1 - 1e-6)


def test_the_book_has_the_same_global_optimum():
    U, y, _ = votes(12, 2, labels=4)
    problem = cx.LEAD(U, y, baseline=None, c2=0.3)
    book = problems.lead.build(U, problem.signs, c2=0.3)
    assert problem.solve("SCIP").objective == pytest.approx(
        book.solve("SCIP", scip_params={"numerics/feastol": 1e-8}), rel=1e-5
    )


def test_verify_is_local_and_can_fail():
    problem = lead()
    assert "local" in repr(cx.verify(problem))
    assert cx.verify(problem, problem.solve().x + 0.05).verdict == "fail"


@pytest.mark.parametrize(("shift", "positives"), [(5.0, 55), (-5.0, 45), (0.0, 50)])
def test_the_balance_holds_on_both_sides(shift, positives):
    U = np.r_[-1, 1, np.linspace(-1, 1, 100)][:, None]
    step = cx.LEAD(U, [0, 1] + [-1] * 100, baseline=None, beta=0.1).label_step([1.0, shift])
    assert step.solve().x.tolist() == [-1] * (100 - positives) + [1] * positives


def test_the_history_falls_within_each_stage_and_ends_at_c2():
    U, y, _ = votes(300)
    solution = cx.LEAD(U, y, baseline=None).solve()
    history = solution.history
    assert (history["c2"].iloc[0], history["c2"].iloc[-1]) == (1e-6, 0.01)
    # The first labels are not balanced yet, so the first label step may cost something.
    assert (history.iloc[1:].groupby("c2")["objective"].diff().dropna() <= 1e-12).all()
    assert history["objective"].iloc[-1] == pytest.approx(solution.objective)
    assert solution.graph_weights.argmax() == 0


def test_perfect_graphs_never_fall_back_and_tiny_ones_always_do():
    _, y, truth = votes(200)
    perfect = np.outer(2.0 * truth - 1, np.ones(3))
    solution = cx.LEAD(perfect, y, baseline=1 - truth).solve()
    np.testing.assert_array_equal(solution.labels, truth)
    with pytest.warns(cx.FallbackWarning, match="too small"):
        solution = cx.LEAD(1e-4 * perfect, y, baseline=1 - truth).solve()
    np.testing.assert_array_equal(solution.labels[6:], 1 - truth[6:])


@pytest.mark.parametrize(
    "U", [votes(graphs=1)[0], np.ones((30, 2)), np.zeros((30, 1)), votes(7)[0], votes(6)[0]]
)
def test_degenerate_input(U):
    assert cx.verify(cx.LEAD(U, votes(len(U))[1], baseline=None)).ok


def test_many_points_use_a_working_set_and_stay_exact():
    U, y, truth = votes(5000, 4)
    step = cx.LEAD(U, y, baseline=None).svm_step(2 * truth[6:] - 1)
    assert cx.verify(step).ok
    assert cx.verify(step, step.solve(warm_start=-np.ones(5))).ok


def test_the_bias_is_not_penalised():
    U, _, truth = votes(40)
    x = cx.LEAD(U + 20, truth, baseline=None).solve().x
    peer = SVC(kernel="linear", tol=1e-8).fit(U + 20, truth)
    np.testing.assert_allclose(x, np.append(peer.coef_, peer.intercept_), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"predictions": np.full((30, 2), np.nan)}, r"predictions\[0, 0\] is NaN"),
        ({"baseline": [5] * 30}, r"baseline\[6\] is 5"),
        ({"y": np.arange(30) % 3}, "two classes"),
        ({"loss": lambda m: -cp.abs(m)}, "not convex"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(cx.InputError, match=message):
        lead().replace(**arguments)


def test_from_graphs_ranks_the_good_graph_first():
    X, y, truth = blobs(200, 2, labels=5, spread=2.5)
    graphs = {
        "noise": cx.knn_graph(np.random.default_rng(1).random((200, 2))),
        "good": cx.knn_graph(X),
    }
    names = np.array([-1, 1, 0])
    problem = cx.LEAD.from_graphs(graphs, names[y], baseline=None, learner=cx.Harmonic, unlabeled=0)
    solution = problem.solve()
    assert solution.graph_names[solution.graph_weights.argmax()] == "good"
    assert np.mean(solution.labels == names[truth]) > 0.95


def test_the_classifier_with_its_own_graphs_and_baseline():
    X, y, truth = blobs(120, spread=4.0)
    assert len(LEADClassifier().fit(X, y).graphs_) == 9
    own = LEADClassifier(graph=[cx.knn_graph, cx.rbf_graph(X)], baseline=LogisticRegression())
    assert own.fit(X, y).graph_weights_.shape == (3, 2)
    assert own.score(X + 0.1, truth) > 0.95
    given = LEADClassifier(graph="precomputed").fit([cx.knn_graph(X, 5), cx.knn_graph(X)], y)
    assert np.mean(given.transduction_ == truth) > 0.95


def test_the_sum_of_margins():
    problem = cx.OrdinalSVM(RANKED, RANKS, margin="sum")
    book = problems.ordinal_svm.build(RANKED, RANKS, margin="sum")
    assert problem.solve().objective == pytest.approx(book.solve("CLARABEL"), rel=1e-6)
    with pytest.raises(cx.SolveError, match='unbounded.*margin="fixed"'):
        problem.replace(c=0.01).solve()
    with pytest.raises(cx.SolveError, match='overlap.*margin="fixed"'):
        problem.replace(y=np.arange(24) // 6).solve()


def test_ordered_categories_keep_their_order():
    names = ["none", "low", "high", "all"]
    solution = cx.OrdinalSVM(RANKED, pd.Categorical.from_codes(RANKS, names, ordered=True)).solve()
    assert solution.classes.tolist() == names
    assert solution.predict([[-5, 0, 0], [50, 0, 0]]).tolist() == ["none", "all"]
    with pytest.raises(cx.InputError, match="row numbers"):
        cx.RankingSVM(RANKED, [(0, 24)])

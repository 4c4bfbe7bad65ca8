"""Rank propagation against k-NN and SVMs, the effect of `b`, and the thesis's figure 4.2."""

import warnings

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import label_ranking_average_precision_score
from sklearn.preprocessing import normalize

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import show
from cvxprop.baselines import LabelSVMs, WeightedKNN
from cvxprop.estimators import RankPropagationClassifier
from cvxprop.evaluation import compare, hide_labels, ranking_auc, summarize

METHODS = {
    "l1": RankPropagationClassifier(n_neighbors=None),
    "l2": RankPropagationClassifier(n_neighbors=None, loss="l2"),
    "l1, top 30": RankPropagationClassifier(),
    "k-NN": WeightedKNN(),
    "SVM": LabelSVMs(),
}
# Tables 4.1, 4.2 and 4.4 of the thesis, for l1, l2, k-NN and SVM.
THESIS = {
    ("auc", 300): (0.690, 0.715, 0.703, 0.648),
    ("auc", 1500): (0.754, 0.797, 0.715, 0.727),
    ("label_auc", 1500): (0.612, 0.621, 0.600, 0.601),
    ("break_even", 1500): (0.315, 0.390, 0.303, 0.306),
    ("auc", 20): (0.640, 0.714, 0.612, 0.600),
    ("auc", 100): (0.728, 0.790, 0.641, 0.682),
    ("break_even", 20): (0.135, 0.136, 0.132, 0.131),
    ("break_even", 100): (0.162, 0.184, 0.135, 0.152),
}


def table(name, X, Y, counts):
    metrics = ["auc", "label_auc", "break_even"]
    results, rows = compare(METHODS, X, Y, n_labeled=counts, metrics=metrics), []
    for metric in metrics:
        for count, means in summarize(results, metric=metric)["mean"].unstack(0).iterrows():
            theirs = dict(
                zip(("l1", "l2", "k-NN", "SVM"), THESIS.get((metric, count), ()), strict=False)
            )
            cells = {
                m: f"{means[m]:.3f}" + (f" ({theirs[m]:.3f})" if m in theirs else "")
                for m in METHODS
            }
            rows.append({"data": name, "measure": metric, "labelled": count} | cells)
    return rows


def solvers_choice(X, Y, queries=200):
    """l2's optimum is not unique: does the one that a solver picks rank better?"""
    y = hide_labels(Y, 1500)
    rows = np.flatnonzero(y[:, 0] < 0)[:queries]
    for solver in (None, "CLARABEL", "SCS"):
        model = RankPropagationClassifier(loss="l2", form="compact", solver=solver, n_jobs=-1)
        auc = ranking_auc(Y[rows], model.fit(X, y).decision_function(X[rows]))
        print(f"l2 by {solver or 'the closed form'}, {queries} yeast queries: AUC {auc:.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = data.arguments(__doc__).data
    X, Y = data.multilabel(folder, "yeast")
    ratings, genres = data.movielens(folder)
    by_film = sp.csr_array((ratings["rating"], (ratings["item"], ratings["user"])))[genres.index]
    films = table("MovieLens", normalize(by_film.toarray()), genres.to_numpy(), [20, 100])
    show("Means of 10 splits", table("yeast", X, Y, [300, 1500]) + films)
    solvers_choice(X, Y)

    sweep = {b: RankPropagationClassifier(b=b) for b in (2, 5, 10, 50, 1000)}
    show("AUC on yeast by b", summarize(compare(sweep, X, Y, n_labeled=1500))["mean"].unstack(0))

    generator = np.random.default_rng(0)
    for name, sets in {"yeast": Y, "random": 1 * (generator.random((1000, 50)) < 0.1)}.items():
        own = cx.RankPropagation.solve_many(sp.eye_array(len(sets)), sets)
        precision = label_ranking_average_precision_score(sets, own)
        print(f"Figure 4.2, {name}: an example's own chain ranks its labels at {precision:.3f}")

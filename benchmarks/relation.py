"""Relation propagation: scale, speed, truncation, multi-label accuracy and ratings."""

import warnings

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import StandardScaler

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import in_fresh_process, race, show, timed
from cvxprop.baselines import Biases
from cvxprop.estimators import RelationPropagationClassifier, RelationRecommender
from cvxprop.evaluation import compare, ranking_auc, summarize


def inputs(X, Y, share):
    """The similarities and values of a multi-label problem with its first rows labelled."""
    known = np.arange(len(Y)) < share * len(Y)
    similarities = [cx.knn_graph(X).weights, cosine_similarity(Y[known].T)]
    return similarities, np.where(known[:, None], Y, np.nan)


def images(folder):
    """Each image is labelled with the nearest three of 100 cluster centres."""
    X, _ = data.fashion_mnist(folder)
    distances = MiniBatchKMeans(100, random_state=0).fit_transform(X)
    arguments = inputs(X, distances <= np.sort(distances)[:, 2:3], 0.05)
    seconds, solution = timed(lambda: cx.RelationPropagation(*arguments).solve())
    return seconds, float(solution.certificate)


def scale(folder):
    (seconds, bound), peak = in_fresh_process(images, folder)
    print(
        f"70,000 x 100, 5% labelled: {seconds:.1f} s, error below {bound:.0e}, peak {peak:.2f} GB"
    )


def speed(folder):
    X, Y = data.multilabel(folder, "yeast")
    arguments = inputs(X[:300], Y[:300], 0.1)

    def solve(*solver):
        return cx.RelationPropagation(*arguments).solve(*solver)

    fast, ours = race({"": solve}, 100)[""]
    slow, theirs = race({"": lambda: solve("CLARABEL")}, 3)[""]
    print(f"300 x 14: {1e3 * fast:.1f} ms, Clarabel {slow:.2f} s, {slow / fast:.0f} times as fast;")
    print(f"the answers differ by {np.abs(ours.x - theirs.x).max():.0e}")


def truncation(folder):
    X, Y = data.multilabel(folder, "yeast")
    problem = cx.RelationPropagation(*inputs(X, Y, 0.05))
    free, exact = ~problem.observed[:, 0], problem.solve().x
    rows = []
    for K in [(5, 5), (20, 14), (100, 14), (500, 14), (1500, 14), (int(free.sum()), 14)]:
        x = problem.replace(n_components=K).solve().x
        error = np.linalg.norm((x - exact)[free]) / np.linalg.norm(exact[free])
        rows.append(
            {"n_components": K, "relative error": error, "AUC": ranking_auc(Y[free], x[free])}
        )
    show("The truncation on yeast, 5% labelled", rows)


def labels(folder):
    rows = []
    for name in ("yeast", "emotions", "enron", "medical"):
        X, Y = data.multilabel(folder, name)
        dense = isinstance(X, np.ndarray)
        X, metric = (StandardScaler().fit_transform(X), "euclidean") if dense else (X, "cosine")
        strengths = {"independent": 0.0, "cross-validated": "cv", "thesis": 1.0}
        methods = {
            k: RelationPropagationClassifier(kappa=v, metric=metric) for k, v in strengths.items()
        }
        means = summarize(compare(methods, X, Y, n_labeled=0.05))["mean"].droplevel("n_labeled")
        rows.append({"data": name, **means})
    show("Per-example AUC with 5% labelled, 10 splits", rows)


def ratings(folder):
    table, genres = data.movielens(folder)
    train = table.sample(frac=0.8, random_state=0)
    test, rows = table.drop(train.index), []
    for name, fit in {
        "biases": lambda: Biases().fit(train),
        "RelationRecommender": lambda: RelationRecommender().fit(train),
        "the same, with genres": lambda: RelationRecommender().fit(train, genres),
    }.items():
        seconds, model = timed(fit)
        error = np.sqrt(np.mean((model.predict(test) - test["rating"]) ** 2))
        rows.append({"model": name, "RMSE": f"{error:.4f}", "seconds": seconds})
    show("MovieLens 100K, a random 80/20 split", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", cx.UnreachedWarning)
    data.run_parts(__doc__, scale, speed, truncation, labels, ratings)

"""Relation propagation on the thesis's own similarity: an RBF kernel on Okapi weights."""

import warnings

import numpy as np
from sklearn.metrics import euclidean_distances

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import show
from cvxprop.estimators import RelationPropagationClassifier
from cvxprop.evaluation import compare, f1_at_rank

# R8 has one topic a document: acq, crude, earn, grain, interest, money-fx, ship or trade. So that
# labels occur together, each also gets a broader one: companies, commodities or the economy.
BROADER = np.array([0, 1, 0, 1, 2, 2, 1, 2])


def graphs(counts):
    weights = cx.okapi_weights(counts)
    mean = euclidean_distances(weights, squared=True).mean()
    for gamma in (0.1, 1, 10):
        yield f"Okapi, RBF with gamma {gamma}", cx.rbf_graph(weights, np.sqrt(mean / gamma))
    yield "Okapi, cosine 10-NN", cx.knn_graph(weights, metric="cosine")
    yield "counts, cosine 10-NN", cx.knn_graph(counts, metric="cosine")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options = data.arguments(__doc__, trials=5)
    counts, topics = data.reuters(options.data)
    kept = np.random.default_rng(0).choice(len(topics), 2000, replace=False)
    sets = {
        "R8": (counts[kept], np.c_[np.eye(8)[topics], np.eye(3)[BROADER[topics]]][kept]),
        "enron": data.multilabel(options.data, "enron"),
    }
    methods = {
        name: RelationPropagationClassifier(kappa=kappa, graph="precomputed")
        for name, kappa in (("relation", 1.0), ("independent", 0.0))
    }
    metrics = {"AUC": "auc", "F1": lambda truth, scores: f1_at_rank(truth, scores).max()}
    rows = {}
    for name, (X, Y) in sets.items():
        for kind, graph in graphs(X):
            found = compare(
                methods, graph, Y, n_labeled=0.05, trials=options.trials, metrics=metrics
            )
            row = rows.setdefault(kind, {"similarity": kind})
            for method, each in found.groupby("method", sort=False):
                row[f"{name}, {method}"] = f"{each['AUC'].mean():.3f}, {each['F1'].mean():.3f}"
    show("AUC per example, and best F1, with 5% labelled", list(rows.values()))

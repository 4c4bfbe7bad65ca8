"""Relation propagation against the harmonic function and the SGT, on many labels."""

import warnings

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import normalize

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import show
from cvxprop.estimators import RelationPropagationClassifier, SGTClassifier
from cvxprop.evaluation import compare, f1_at_rank, summarize


class HarmonicLabels(BaseEstimator):
    """The harmonic function of each label: independent labels, with the normalisation undone."""

    def fit(self, X, y):
        graph = cx.knn_graph(X, metric="cosine")
        root = np.sqrt(graph.degrees.clip(1e-300))[:, None]
        values = np.where(y >= 0, y * root, np.nan)
        self.scores_ = cx.RelationPropagation([graph, np.eye(y.shape[1])], values).solve().x / root
        return self


def means(methods, X, Y, shares, trials):
    metrics = {"AUC": "auc", "best F1": lambda truth, scores: f1_at_rank(truth, scores).max()}
    results = compare(methods, X, Y, n_labeled=shares, trials=trials, metrics=metrics)
    auc, f1 = (
        summarize(results, metric=name)["mean"].unstack(0)[list(methods)] for name in metrics
    )
    return (auc.map("{:.3f}".format) + ", " + f1.map("{:.3f}".format)).reset_index()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options = data.arguments(__doc__, trials=3)
    methods = {
        "relation": RelationPropagationClassifier(kappa=1.0, metric="cosine"),
        "independent labels": RelationPropagationClassifier(kappa=0.0, metric="cosine"),
        "harmonic": HarmonicLabels(),
        "SGT": SGTClassifier(metric="cosine"),
    }
    for name in ("bibtex", "enron"):
        X, Y = data.multilabel(options.data, name)
        show(f"{name}: AUC, best F1", means(methods, X, Y, [0.02, 0.05, 0.1], options.trials))

    widths = {
        width: RelationPropagationClassifier(kappa=1.0, graph="rbf", length_scale=width)
        for width in (0.5, 1.0, 2.0, 4.0)
    }
    show("enron by kernel width", means(widths, normalize(X.toarray()), Y, 0.05, options.trials))
    ranks = {
        K: RelationPropagationClassifier(kappa=1.0, metric="cosine", n_components=K)
        for K in (5, 20, 50, 200)
    }
    show("enron by eigenvectors kept", means(ranks, X, Y, 0.05, options.trials))

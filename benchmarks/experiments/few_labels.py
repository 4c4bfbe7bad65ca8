"""One to five labels per class on Fashion-MNIST, beside scikit-learn and GraphLearning."""

from sklearn.base import BaseEstimator

import cvxprop as cx
from benchmarks import data, peers
from benchmarks.measure import show
from cvxprop.estimators import HarmonicClassifier, LocalGlobalClassifier, PoissonClassifier
from cvxprop.evaluation import compare, summarize


class Peer(BaseEstimator):
    def __init__(self, solve):
        self.solve = solve

    def fit(self, graph, y):
        self.transduction_ = self.solve(graph.weights, y).argmax(axis=1)
        return self


METHODS = {
    "Harmonic": HarmonicClassifier(graph="precomputed"),
    "Harmonic, class mass normalised": HarmonicClassifier(
        graph="precomputed", class_prior="labeled"
    ),
    "LocalGlobal": LocalGlobalClassifier(graph="precomputed"),
    "Poisson": PoissonClassifier(graph="precomputed"),
    "GraphLearning laplace": Peer(peers.graphlearning_laplace),
    "GraphLearning poisson": Peer(peers.graphlearning_poisson),
    "scikit-learn LabelPropagation": Peer(peers.scikit_learn),
}

if __name__ == "__main__":
    options = data.arguments(__doc__, trials=3)
    X, truth = data.fashion_mnist(options.data)
    counts = [10, 20, 30, 40, 50]
    results = compare(
        METHODS, cx.knn_graph(X), truth, n_labeled=counts, trials=options.trials, n_jobs=-1
    )
    table = (100 * summarize(results)["mean"].unstack().loc[list(METHODS)]).map("{:.1f}".format)
    show("Accuracy in % by labels per class", table.rename(columns=lambda n: n // 10).reset_index())

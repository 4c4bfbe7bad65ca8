"""The Laplacian solver and the neighbour search, against other libraries."""

from functools import partial

import numpy as np
from sklearn.neighbors import NearestNeighbors

import cvxprop as cx
from benchmarks import data, peers
from benchmarks.measure import race, show

LAPLACE = {"GraphLearning laplace": peers.graphlearning_laplace}


def against(case, method, W, y, others, repeats=5):
    """A row per peer. Our time runs from the sparse matrix to the certified solution."""
    problem = method(W, y)
    exact = problem.solve(tol=1e-8)
    contenders = {name: partial(peer, W, y) for name, peer in others.items()}
    results = race({"ours": lambda: method(W, y).solve().x} | contenders, repeats)
    errors = {
        name: np.abs(problem.scores(F) - exact.scores).max() for name, (_, F) in results.items()
    }
    ours = results["ours"][0]
    return [
        {
            "problem": f"{method.__name__}, {case}",
            "seconds": ours,
            "error": f"{errors['ours']:.0e}",
            "peer": name,
            "its seconds": results[name][0],
            "its error": f"{errors[name]:.0e}",
            "ratio": results[name][0] / ours,
        }
        for name in others
    ]


def fashion(X, truth):
    W, y = cx.knn_graph(X).weights, data.few_labels(truth, 10)
    for method in (cx.Harmonic, cx.LocalGlobal):
        solution = method(W, y).solve()
        accuracy = np.mean((solution.labels == truth)[y < 0])
        print(f"{method.__name__} labels {len(y):,} images: {accuracy:.1%} right, {solution.info}")
    others = LAPLACE | {"scikit-learn LabelPropagation": peers.scikit_learn}
    walk = {"GraphLearning randomwalk": peers.graphlearning_randomwalk}
    return [
        *against("Fashion-MNIST", cx.Harmonic, W, y, others),
        *against("Fashion-MNIST", cx.LocalGlobal, W, y, walk),
    ]


def neighbors(X):
    brute = NearestNeighbors(n_neighbors=10, algorithm="brute")
    results = race(
        {
            "scikit-learn, brute force": lambda: brute.fit(X).kneighbors_graph(),
            "knn_graph": lambda: cx.knn_graph(X).weights,
        },
        repeats=3,
    )
    slow, true = results["scikit-learn, brute force"]
    rows = [
        {"search": name, "seconds": seconds, "ratio": slow / seconds}
        | {"recall": f"{true.multiply(found > 0).sum() / true.nnz:.4f}"}
        for name, (seconds, found) in results.items()
    ]
    show(f"10 nearest neighbours of {X.shape[0]:,} images, {X.shape[1]} features", rows)


if __name__ == "__main__":
    options = data.arguments(__doc__)
    X, truth = data.fashion_mnist(options.data)
    show("From a sparse matrix and labels to scores", fashion(X, truth))
    neighbors(X)

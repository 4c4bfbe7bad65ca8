"""The other graphs against `knn_graph`, and the growth of the b-matching."""

from functools import partial

import numpy as np
from sklearn.datasets import make_blobs

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import ratios, show, take_turns, timed

BUILDERS = {
    "knn_graph": cx.knn_graph,
    "one tree": cx.spanning_tree_graph,
    "three trees": partial(cx.spanning_tree_graph, trees=3),
    "locally linear": cx.locally_linear_graph,
}


def against_knn(folder):
    counts, rows = data.reuters(folder)[0], []
    sets = {
        "images, 50 features": data.fashion_mnist(folder)[0][:20_000],
        "the plane": np.random.default_rng(0).normal(size=(20_000, 2)),
        "30 far blobs, 2 features": make_blobs(
            20_000, 2, centers=30, cluster_std=0.1, random_state=0
        )[0],
        "30 far blobs, 30 features": make_blobs(20_000, 30, centers=30, random_state=0)[0],
        "7,674 sparse documents": counts,
    }
    for name, X in sets.items():
        contenders = {kind: partial(build, X) for kind, build in BUILDERS.items()}
        if X is counts:
            contenders["Okapi weights"] = partial(cx.okapi_weights, X)
        take_turns(contenders, 1)  # to load the kernels
        runs, _ = take_turns(contenders)
        rows.append(
            {"data": name, "knn_graph, seconds": float(np.median(base := runs.pop("knn_graph")))}
        )
        rows[-1] |= {kind: ratios(each, base)["ratio"] for kind, each in runs.items()}
    show("Times as long as knn_graph, on 20,000 points", rows)


def b_matching(folder):
    X, rows = data.fashion_mnist(folder)[0], []
    for n in (1250, 2500, 5000, 10_000, 20_000):
        seconds, graph = timed(partial(cx.b_matching_graph, X[:n], 10))
        rows.append({"images": n, "seconds": seconds, "halves": np.sum(graph.edge_weights < 1)})
        rows[-1]["times knn_graph"] = seconds / timed(partial(cx.knn_graph, X[:n]))[0]
    show("A b-matching of degree 10", rows)


if __name__ == "__main__":
    data.run_parts(__doc__, against_knn, b_matching)

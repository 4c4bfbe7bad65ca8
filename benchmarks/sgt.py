"""The Spectral Graph Transducer, and propagation over directed graphs."""

import warnings

import numpy as np
import scipy.sparse as sp

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import in_fresh_process, race, show, timed
from cvxprop.estimators import (
    DirectedTextClassifier,
    LocalGlobalClassifier,
    PoissonClassifier,
)
from cvxprop.evaluation import compare, hide_labels, summarize


def cosine_graph(X, k):
    return cx.knn_graph(X, k, metric="cosine", weights="similarity")


def ssl_book(folder):
    rows = [{"labels": 10}, {"labels": 100}]
    for name in ("g241c", "g241n", "Digit1", "USPS", "BCI", "Text"):
        X, truth = data.ssl_book(folder, name)
        graph = cosine_graph(X, 100)
        for row in rows:
            errors = []
            for split in data.ssl_book_splits(folder, name, row["labels"]):
                y = np.where(np.isin(np.arange(len(truth)), split), truth, -1)
                errors.append(np.mean((cx.SGT(graph, y).solve().labels != truth)[y < 0]))
            row[name] = f"{100 * np.mean(errors):.1f}"
    show("Error in % on the official splits, cosine 100-NN", rows)


def many_splits(X, truth, k):
    """One split from the points, then 100 from the points."""
    splits = [hide_labels(truth, 100, random_state=seed) for seed in range(100)]

    def solve(ys):
        graph = cosine_graph(X, k)
        for y in ys:
            cx.SGT(graph, y).solve()

    times = race({"one": lambda: solve(splits[:1]), "all": lambda: solve(splits)}, repeats=3)
    one, hundred = times["one"][0], times["all"][0]
    print(f"{len(truth):,} nodes: one split {one:.2f} s, 100 splits {hundred / one:.2f} times that")


def speed(folder):
    X, truth = data.ssl_book(folder, "USPS")
    graph, y = cosine_graph(X, 100), hide_labels(truth, 100)
    fast, ours = race({"": lambda: cx.SGT(graph, y).solve()}, repeats=20)[""]
    slow, theirs = timed(lambda: cx.SGT(graph, y).solve("CLARABEL"))
    print(f"With the basis: {1e3 * fast:.1f} ms, Clarabel {slow:.1f} s, {slow / fast:,.0f} times;")
    print(f"the objectives differ by {abs(theirs.objective / ours.objective - 1):.0e}")
    many_splits(X, truth, 100)
    X, truth = data.fashion_mnist(folder)
    many_splits(X, truth % 2, 10)


def fashion(folder, n_components):
    X, truth = data.fashion_mnist(folder)
    footwear = np.isin(truth, [5, 7, 9]).astype(int)
    solution = cx.SGT(
        cosine_graph(X, 10), hide_labels(footwear, 100), n_components=n_components
    ).solve()
    return solution.seconds, np.mean(solution.labels == footwear)


def reuters(folder):
    counts, truth = data.reuters(folder)
    seconds, model = timed(lambda: DirectedTextClassifier().fit(counts, hide_labels(truth, 100)))
    return seconds, np.mean(model.transduction_ == truth)


def memory(folder):
    rows = []
    for case, *call in (
        ("SGT, Fashion-MNIST, footwear or not", fashion, folder, 80),
        ("the same, n_components=None", fashion, folder, None),
        ("DP-KL, all of Reuters R8", reuters, folder),
    ):
        (seconds, accuracy), peak = in_fresh_process(*call)
        rows.append({"case": case, "seconds": seconds, "accuracy": accuracy, "peak GB": peak})
    show("Large problems with 100 labels; the peak includes loading the data", rows)


def text(folder):
    counts, truth = data.reuters(folder, per_class=90)
    methods = {"DP-KL": DirectedTextClassifier()}
    results = compare(methods, counts, truth, n_labeled=[10, 40], trials=20, metrics="f1_macro")
    show("Mean F1 on 540 documents of six classes", summarize(results).reset_index())


def directed(folder):
    rows = []
    for name, arcs, truth in data.directed_graphs(folder):
        graphs = {
            "walk graph": cx.walk_graph(arcs),
            "symmetrised": cx.Graph(sp.csr_array(arcs + arcs.T)),
        }
        row = {"network": name}
        for method in (LocalGlobalClassifier(), PoissonClassifier()):
            label = type(method).__name__.removesuffix("Classifier")
            for kind, graph in graphs.items():
                results = compare(
                    {"": method.set_params(graph="precomputed")}, graph, truth, n_labeled=0.1
                )
                row[f"{label}, {kind}"] = f"{100 * results['accuracy'].mean():.1f}"
        rows.append(row)
    show("Accuracy in % with a tenth labelled, 10 splits", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", cx.UnreachedWarning)
    data.run_parts(__doc__, ssl_book, speed, memory, text, directed)

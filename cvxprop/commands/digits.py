"""Label handwritten digits from a few examples, and check the answer."""

import warnings
from collections import defaultdict

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.semi_supervised import LabelPropagation, LabelSpreading

from cvxprop.formulations.harmonic import Harmonic
from cvxprop.formulations.local_global import LocalGlobal
from cvxprop.graphs.builders import knn_graph
from cvxprop.support.display import Table
from cvxprop.verification.verify import verify

_LABELS = 3
_DRAWS = 10
_NEIGHBORS = 10


def demo(_: object = None) -> bool:
    """Print the accuracies and the verification tables, and say whether verification passed."""
    X, truth = load_digits(return_X_y=True)
    graph = knn_graph(X, k=_NEIGHBORS)
    generator = np.random.default_rng(0)
    accuracies = defaultdict(list)
    for _ in range(_DRAWS):
        y = np.full(len(truth), -1)
        for digit in range(10):
            y[generator.choice(np.flatnonzero(truth == digit), _LABELS, replace=False)] = digit
        problems = [Harmonic(graph, y), LocalGlobal(graph, y)]
        answers = {f"cvxprop {type(p).__name__}": p.solve().labels for p in problems}
        for name, labels in (answers | _scikit_learns(X, y)).items():
            accuracies[name].append(np.mean((labels == truth)[y < 0]))

    title = f"{len(X):,} handwritten digits (Alpaydin and Kaynak), from {_LABELS} labels of each"
    rows = [(name, f"{np.mean(a):.1%} +- {np.std(a):.1%}") for name, a in accuracies.items()]
    print(Table(title, rows, ["method", f"accuracy on the rest, {_DRAWS} draws"]))
    print("\nEach fast path against its CVXPY statement:", flush=True)
    reports = [verify(problem) for problem in problems]
    print(*(f"\n{report}" for report in reports), sep="\n")
    return all(reports)


def _scikit_learns(X: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    peers = (
        LabelPropagation("knn", n_neighbors=_NEIGHBORS),
        LabelSpreading("knn", n_neighbors=_NEIGHBORS, alpha=0.99, max_iter=1000),
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return {f"scikit-learn {type(p).__name__}": p.fit(X, y).transduction_ for p in peers}

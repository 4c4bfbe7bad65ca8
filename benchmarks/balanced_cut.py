"""`BalancedCut` against GraphLearning's `poisson_mbo`, both with the true sizes of the classes."""

import warnings

import cvxpy as cp
import numpy as np

import cvxprop as cx
from benchmarks import data, peers
from benchmarks.measure import ratios, show, timed


def _images(folder, n):
    X, truth = data.fashion_mnist(folder)
    W, truth = cx.knn_graph(X[:n]).weights, truth[:n]
    _cut(W, data.few_labels(truth, 1), np.bincount(truth))  # to load the kernels
    return W, truth, np.bincount(truth)


def _cut(W, y, sizes):
    return cx.BalancedCut(W, y, class_sizes=sizes).solve().scores


def _poisson(W, y, _):
    return cx.Poisson(W, y).solve().scores


def _table(W, truth, sizes, methods, draws):
    rows = []
    for per_class in range(1, 6):
        seconds, right = {name: [] for name in methods}, {name: [] for name in methods}
        for seed in range(draws):
            y = data.few_labels(truth, per_class, 100 * per_class + seed)
            for name, method in methods.items():
                taken, scores = timed(lambda: method(W, y, sizes))  # noqa: B023
                seconds[name].append(taken)
                right[name].append(100 * np.mean((scores.argmax(axis=1) == truth)[y < 0]))
        row = {"labels a class": per_class} | {name: np.mean(right[name]) for name in methods}
        row["seconds"] = float(np.median(seconds["BalancedCut"]))
        if "poisson_mbo" in methods:
            row |= ratios(seconds["poisson_mbo"], seconds["BalancedCut"])
        rows.append(row)
    return rows


def against_poisson_mbo(folder):
    methods = {"BalancedCut": _cut, "poisson_mbo": peers.graphlearning_poisson_mbo}
    rows = _table(*_images(folder, 15_000), methods | {"Poisson": _poisson}, draws=5)
    show("Accuracy in % on 15,000 images, over 5 draws", rows)


def full_size(folder):
    rows = _table(*_images(folder, 70_000), {"BalancedCut": _cut, "Poisson": _poisson}, draws=1)
    show("Accuracy in % on 70,000 images", rows)


def extra_terms(folder):
    W, truth, sizes = _images(folder, 3000)
    plain = cx.BalancedCut(W, data.few_labels(truth, 2), class_sizes=sizes)
    paired = plain.with_terms(penalty=lambda F: cp.sum_squares(F[:10] - F[10:20]))
    solutions = {"plain": plain.solve(), "with a penalty": paired.solve()}
    rows = [
        {"problem": name, "solver": s.solver, "steps": s.info["iterations"], "seconds": s.seconds}
        for name, s in solutions.items()
    ]
    show("3,000 images", rows)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=cx.DegenerateWarning):
        data.run_parts(__doc__, against_poisson_mbo, full_size, extra_terms)

"""Gradients, learned scales, sweeps and prediction sets."""

import warnings
from functools import partial
from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, load_wine
from sklearn.feature_selection import f_classif
from sklearn.preprocessing import scale

import cvxprop as cx
from benchmarks import catalogue, data
from benchmarks.measure import ratios, show, take_turns, timed

M = cp.Parameter(name="M", value=0.1, nonneg=True)


def _problems(W, truth):
    case = catalogue.Case.of(W, truth, y := data.few_labels(truth, 10))
    huber = partial(cx.Propagation, edge_loss=lambda d: cp.huber(d, M))
    return {
        "Harmonic": lambda: cx.Harmonic(W, y),
        "LocalGlobal": lambda: cx.LocalGlobal(W, y),
        "Poisson": lambda: cx.Poisson(W, y),
        "Harmonic with a ridge": lambda: cx.Harmonic(W, y).with_terms(
            lambda F: M * cp.sum_squares(F) / 10
        ),
        "Huber": lambda: huber(W, y),
        "Huber, simplex and sizes": lambda: catalogue.balanced(huber(W, y), case, False),
    }


def _both_passes(make, G):
    forward, (problem, solution) = timed(lambda: (problem := make(), problem.solve()))
    return forward, timed(lambda: cx.gradient(problem, solution, G))[0]


def backward(folder):
    X, truth = data.fashion_mnist(folder)
    G, rows = np.random.default_rng(0).normal(size=(len(X), 10)), []
    for name, make in _problems(cx.knn_graph(X).weights, truth).items():
        make().solve()
        first, second = zip(*(_both_passes(make, G) for _ in range(3)), strict=True)
        rows.append({"problem": name, "solve": np.median(first)} | ratios(second, first))
    show("The gradient's time over the solve's, on 70,000 images", rows)


def accuracy(folder):
    graph, truth = data.three_classes(*data.fashion_mnist(folder), 1500)
    W, generator, rows = graph.weights, np.random.default_rng(0), []
    for name, make in _problems(W, truth).items():
        problem, G = make(), generator.normal(size=(len(truth), 3))
        graph, w = problem.graph, problem.graph.edge_weights
        found = cx.gradient(problem, problem.solve(), G)["edge_weights"]
        step = 1e-4 * w * np.sign(found)
        above, below = (
            problem.replace(graph=graph.with_weights(w + side * step))
            .solve("CLARABEL", tol=1e-11)
            .x
            for side in (1, -1)
        )
        rows.append(
            {"problem": name, "error": abs(2 * found @ step / np.sum(G * (above - below)) - 1)}
        )
    show(
        "The relative error beside central differences of Clarabel's answers, on 1,500 images", rows
    )


def layers(folder):
    import torch
    from cvxpylayers.torch import CvxpyLayer

    from cvxprop.torch import Layer

    images, classes = data.fashion_mnist(folder)
    rows = []
    losses = {"square": cp.square, "Huber": catalogue.huber}
    for (name, loss), n in product(losses.items(), (100, 300, 1000)):
        graph, truth = data.three_classes(images, classes, n)
        y = data.few_labels(truth, 5)
        F, w = cp.Variable((n, 3)), cp.Parameter(graph.n_edges, nonneg=True)
        energy = w @ cp.sum(loss(graph.incidence @ F), axis=1)
        theirs = CvxpyLayer(
            cp.Problem(cp.Minimize(energy), [F[y >= 0] == np.eye(3)[y[y >= 0]]]), [w], [F]
        )
        ours = Layer(
            cx.Harmonic(graph, y) if name == "square" else cx.Propagation(graph, y, edge_loss=loss)
        )
        G = torch.tensor(np.random.default_rng(0).normal(size=F.shape))

        def passes(layer, graph=graph, G=G):
            weights = torch.tensor(graph.edge_weights, requires_grad=True)
            (layer(weights) * G).sum().backward()
            return weights.grad.numpy()

        calls = {"peer": lambda w, f=theirs: f(w)[0], "ours": lambda w, f=ours: f(edge_weights=w)}
        passes(calls["ours"])
        runs, found = take_turns({who: partial(passes, call) for who, call in calls.items()}, 5, 10)
        apart = np.linalg.norm(found["peer"] - found["ours"]) / np.linalg.norm(found["ours"])
        row = {"loss": name, "nodes": n, "seconds": np.median(runs["ours"]), "apart": apart}
        rows.append(row | ratios(*runs.values()))
    show("Forward and backward: cvxpylayers' time over ours, without its set-up", rows)


def _with_noise(X, seed, count=50):
    return np.c_[scale(X), np.random.default_rng(seed).normal(size=(len(X), count))]


def _accuracies(X, truth, per_class, seed):
    y = data.few_labels(truth, per_class, seed)
    scores = np.nan_to_num(f_classif(X[y >= 0], y[y >= 0])[0], posinf=1e6)
    choices = {"plain": 1.0, "F-score": scores, "learned": cx.learn_feature_scales(X, y)}
    found = {
        name: cx.Harmonic(cx.knn_graph(X * s), y).solve().labels for name, s in choices.items()
    }
    return {name: 100 * np.mean((labels == truth)[y < 0]) for name, labels in found.items()}


def scales(folder):
    wine, kinds = load_wine(return_X_y=True)
    rows = []
    for seed in range(10):
        normal = np.random.default_rng(seed).normal(size=(600, 10))
        cases = {
            "wine with 50 noise features": (_with_noise(wine, seed), kinds, 15),
            "XOR with 8 noise features": (normal, (normal[:, 0] * normal[:, 1] > 0) * 1, 50),
            "wine": (scale(wine), kinds, 15),
        } | ({"digits": (*load_digits(return_X_y=True), 10)} if seed < 3 else {})
        rows += [{"data": name} | _accuracies(*case, seed) for name, case in cases.items()]
    for X, truth in (data.uci(folder, name) for name in data.UCI):
        rows.append(
            {"data": "UCI sets with 50 noise features"}
            | _accuracies(_with_noise(X, 0), truth, 15, 0)
        )
    show("Accuracy in %", pd.DataFrame(rows).groupby("data", sort=False).mean().reset_index())


def sweeps(folder):
    X, truth = data.fashion_mnist(folder)
    W, y, rows = cx.knn_graph(X[:30_000]).weights, data.few_labels(truth[:30_000], 10), []
    squares = lambda F, Y: cp.square(F - Y)  # noqa: E731
    cases = {
        "alpha": (lambda a: cx.LocalGlobal(W, y, alpha=a), 1 - np.geomspace(0.5, 0.005, 20)),
        "M": (
            lambda m: cx.Propagation(W, y, edge_loss=lambda d: cp.huber(d, m)),
            np.geomspace(0.01, 1, 20),
        ),
        "label_weight": (
            lambda c: cx.Propagation(
                W, y, edge_loss=catalogue.huber, label_loss=squares, label_weight=c
            ),
            np.geomspace(0.1, 10, 20),
        ),
    }
    for name, (make, values) in cases.items():
        first = make(M if name == "M" else values[0])
        first.solve()
        runs = take_turns(
            {
                "sweep": partial(cx.sweep, first, name, values, folds=0),
                "cold": lambda make=make, values=values: [make(v).solve() for v in values],
            },
            3,
            20,
        )[0]
        rows.append({"of": name, "seconds": np.median(runs["sweep"])} | ratios(*runs.values()))
    show("A sweep's time over that of 20 cold solves, on 30,000 images, without scores", rows)


def coverage(folder):
    X, digits = load_digits(return_X_y=True)
    links, topics = next(rest for name, *rest in data.directed_graphs(folder) if name == "Cora")
    cases, rows = (
        {"digits": (cx.knn_graph(X), digits), "Cora": (cx.Graph(links + links.T), topics)},
        [],
    )
    for name, (graph, truth) in cases.items():
        for method in (cx.LocalGlobal, cx.Harmonic, cx.Poisson):
            for seed in range(30):
                hidden = np.random.default_rng(seed).permutation(len(truth)) >= 150
                sets = (
                    method(graph, np.where(hidden, -1, truth)).prediction_sets().to_numpy()[hidden]
                )
                covered = 100 * sets[np.arange(len(sets)), truth[hidden]].mean()
                rows.append((name, method.__name__, covered, sets.sum(axis=1).mean()))
    table = pd.DataFrame(rows, columns=["data", "method", "coverage", "mean size"])
    show(
        "Sets at 90%, from 150 labels",
        table.groupby(["data", "method"], sort=False).mean().reset_index(),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    data.run_parts(__doc__, backward, accuracy, layers, scales, sweeps, coverage)

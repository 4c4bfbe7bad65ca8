"""Your own loss against generic solvers, at full size, and with wrong labels; and Poisson."""

from functools import partial

import cvxpy as cp
import numpy as np

import cvxprop as cx
from benchmarks import data, peers
from benchmarks.catalogue import LOSSES
from benchmarks.measure import in_fresh_process, race, ratios, show, take_turns
from benchmarks.statements import PEERS, fashion, with_peers


def _statement(name, case, _):
    return cx.Propagation(case.graph, case.y, edge_loss=LOSSES[name])


def generic(folder):
    statements = {name: partial(_statement, name) for name in LOSSES}
    rows = with_peers(statements, fashion(folder, 3000, 3), PEERS)
    show("3,000 images, 3 classes, to a gap of 1e-4, against the fastest of four solvers", rows)


def _beside_harmonic(W, truth, balanced=False):
    y = data.few_labels(truth, 10)

    def solve(W, y, truth):
        problem = cx.Propagation(W, y, edge_loss=LOSSES["Huber"])
        sums = {1: 1, 0: np.bincount(truth)}
        if balanced:
            problem = problem.with_terms(
                constraints=lambda F: [cp.sum(F, axis=axis) == sums[axis] for axis in sums]
            )
        solution = problem.solve()
        assert solution.certificate.kind == "gap"
        assert solution.certificate.meets(1e-4)
        return solution.info["iterations"]

    few = np.arange(6000) % (truth.max() + 1)  # to load the kernels
    line = cx.knn_graph(np.random.default_rng(0).normal(size=(6000, 3)))
    solve(line, data.few_labels(few, 10), few), cx.Harmonic(line, data.few_labels(few, 10)).solve()
    solvers = {"Huber": partial(solve, W, y, truth), "harmonic": lambda: cx.Harmonic(W, y).solve()}
    runs, results = take_turns(solvers, patience=60.0)
    figures = {"seconds": float(np.median(runs["Huber"])), "steps": results["Huber"]}
    return figures | ratios(runs["Huber"], runs["harmonic"])


def full_size(folder):
    X, truth = data.fashion_mnist(folder)
    graphs = {
        "Fashion-MNIST, 10 classes": lambda: (cx.knn_graph(X).weights, truth),
        "2-D, 100,000 nodes, 10 classes": partial(data.blobs, 100_000),
        "2-D, 1,000,000 nodes, 3 classes": partial(data.blobs, 1_000_000, 3),
        "8-D, 1,000,000 nodes, 3 classes, with simplex rows and class sizes": lambda: (
            *data.blobs(1_000_000, 3, dimensions=8),
            True,
        ),
    }
    for name, make in graphs.items():
        figures, peak = in_fresh_process(_beside_harmonic, *make())
        show(
            "Huber, and its ratio to the harmonic solve", [{"graph": name} | figures | {"GB": peak}]
        )


def poisson(folder):
    X, truth = data.fashion_mnist(folder)
    W, y = cx.knn_graph(X).weights, data.few_labels(truth, 10)
    exact = cx.Poisson(W, y).solve(tol=1e-8).x
    contenders = {
        f"cvxprop, tol={tol:g}": lambda tol=tol: cx.Poisson(W, y).solve(tol=tol).x
        for tol in (1e-6, 0.1)
    }
    for tol in (1e-3, 1e-6):
        contenders[f"GraphLearning, tol={tol:g}"] = partial(
            peers.graphlearning_poisson, W, y, tol=tol
        )
    rows = [
        {
            "solver": name,
            "seconds": seconds,
            "error": f"{np.abs(F - exact).max() / np.abs(exact).max():.0e}",
        }
        | {"accuracy": f"{np.mean((F.argmax(axis=1) == truth)[y < 0]):.2%}"}
        for name, (seconds, F) in race(contenders).items()
    ]
    show("Poisson learning on 70,000 images", rows)


def wrong_labels(folder, trials=5):
    graph, truth = data.three_classes(*data.fashion_mnist(folder), 3000)
    fits = {"clamped": {}, "absolute label loss": {"label_loss": lambda F, Y: cp.abs(F - Y)}}
    rows = []
    for name, loss in ({"square": cp.square} | LOSSES).items():
        row = {"edge loss": name}
        for fit, arguments in fits.items():
            for share in (0.0, 0.2):
                accuracies = []
                for seed in range(trials):
                    y, generator = data.few_labels(truth, 50, seed), np.random.default_rng(seed)
                    wrong = generator.choice(
                        np.flatnonzero(y >= 0), int(150 * share), replace=False
                    )
                    y[wrong] = (y[wrong] + generator.integers(1, 3, len(wrong))) % 3
                    labels = cx.Propagation(graph, y, edge_loss=loss, **arguments).solve().labels
                    accuracies.append(np.mean((labels == truth)[y < 0]))
                row[f"{fit}, {share:.0%} wrong"] = f"{100 * np.mean(accuracies):.1f}"
        rows.append(row)
    show(f"Accuracy in %: 3,000 images, 3 classes, 50 labels each, {trials} draws", rows)


if __name__ == "__main__":
    data.run_parts(__doc__, generic, full_size, poisson, wrong_labels)

"""Your own loss against Clarabel, at full size, and with wrong labels; and Poisson learning."""

import warnings
from functools import partial

import cvxpy as cp
import numpy as np

import cvxprop as cx
from benchmarks import data, peers
from benchmarks.measure import in_fresh_process, race, show, timed

LOSSES = {
    "Huber": lambda d: cp.huber(d, 0.1),
    "absolute value": cp.abs,
    "power 1.5": lambda d: cp.abs(d) ** 1.5,
    "dead zone": lambda d: cp.pos(cp.abs(d) - 0.05),
    "asymmetric": lambda d: cp.maximum(2 * d, -d),
}


def three_classes(X, truth, n):
    rows = np.flatnonzero(truth < 3)[:n]
    return cx.knn_graph(X[rows]), truth[rows]


def solve(graph, y, loss, *solver, **options):
    return cx.Propagation(graph, y, edge_loss=loss).solve(*solver, **options)


def clarabel(folder):
    X, truth = data.fashion_mnist(folder)
    rows = []
    for n in (2000, 5000):
        graph, classes = three_classes(X, truth, n)
        for name, loss in LOSSES.items():
            run = partial(solve, graph.weights, data.few_labels(classes, 10), loss)
            fast, ours = race({"": run}, repeats=6)[""]
            with warnings.catch_warnings(action="ignore"):
                slow, theirs = timed(partial(run, "CLARABEL", tol_gap_rel=1e-4, tol_gap_abs=1e-4))
            excess = f"{ours.objective / theirs.objective - 1:.0e}"
            rows.append(
                {
                    "nodes": n,
                    "loss": name,
                    "seconds": fast,
                    "Clarabel": slow,
                    "ratio": slow / fast,
                    "excess": excess,
                }
            )
    show("Both to a gap of 1e-4; the excess is our objective's over Clarabel's", rows)


def all_images(folder):
    X, truth = data.fashion_mnist(folder)
    W, y = cx.knn_graph(X).weights, data.few_labels(truth, 10)
    solve(W[:3000, :3000], truth[:3000], LOSSES["Huber"])  # load the kernels
    harmonic, _ = race({"": lambda: cx.Harmonic(W, y).solve()})[""]
    seconds, solution = timed(partial(solve, W, y, LOSSES["Huber"]))
    return seconds, harmonic, solution.info["iterations"]


def full_size(folder):
    (seconds, harmonic, steps), peak = in_fresh_process(all_images, folder)
    print(f"Huber, 70,000 nodes, 10 classes: {seconds:.1f} s in {steps} steps, peak {peak:.2f} GB,")
    print(f"{seconds / harmonic:.0f} times the harmonic solve")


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
    graph, truth = three_classes(*data.fashion_mnist(folder), 3000)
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
    data.run_parts(__doc__, clarabel, full_size, poisson, wrong_labels)

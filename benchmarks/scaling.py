"""How the time grows with the input, and the default solver against the generic one."""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import make_blobs, make_moons

import cvxprop as cx
from benchmarks import data
from benchmarks.catalogue import CATALOGUE, Case, huber
from benchmarks.measure import race, show


def moons(n):
    X, truth = make_moons(n, noise=0.15, random_state=0)
    return cx.knn_graph(X).weights, truth, data.few_labels(truth, min(10, n // 4))


def path(n):
    return sp.diags_array([np.ones(n - 1)] * 2, offsets=[1, -1]), [0, *[-1] * (n - 2), 1]


def _repeated_rows(n):
    return partial(cx.knn_graph, np.random.default_rng(0).integers(2, size=(n, 3)))


def _min_cut(n):
    W, _, y = moons(n)
    return lambda: cx.MinCut(W, y).solve()


def _on_moons(loss, n):
    W, _, y = moons(n)
    return lambda: cx.Propagation(W, y, edge_loss=loss).solve()


def _on_a_path(n):
    W, y = path(n)
    return lambda: cx.Propagation(W, y, edge_loss=huber).solve()


def _predict(n):
    X, truth = make_blobs(n + 20_000, 50, cluster_std=8.0, random_state=0)
    model = cx.estimators.HarmonicClassifier().fit(X[:20_000], data.few_labels(truth[:20_000], 10))
    return partial(model.predict, X[20_000:])


def _command(folder, n):
    X, truth = make_blobs(n, 5, cluster_std=3.0, random_state=0)
    y, file = data.few_labels(truth, 30), Path(folder) / f"{n}.csv"
    pd.DataFrame(X).add_prefix("x").assign(kind=np.where(y < 0, None, y)).to_csv(file, index=False)
    command = [sys.executable, "-m", "cvxprop", "label", file, "--target", "kind"]
    return partial(subprocess.run, command, check=True, capture_output=True)


def growth(_):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        works = {
            "knn_graph, three binary features": (_repeated_rows, 10_000 + 1),
            "MinCut, moons": (_min_cut, 10_000),
            "Huber, moons": (partial(_on_moons, huber), 2000),
            "absolute value, moons": (partial(_on_moons, cp.abs), 2000),
            "dead zone, moons": (partial(_on_moons, lambda d: cp.pos(cp.abs(d) - 0.05)), 2000),
            "Huber, a path": (_on_a_path, 10_000),
            "predict, 20,000 training rows": (_predict, 10_000),
            "cvxprop label": (partial(_command, folder), 20_000),
        }
        rows = []
        for name, (make, n) in works.items():
            small, large = make(n), make(10 * n)
            small()
            times = [t for t, _ in race({1: small, 10: large}, patience=4.0).values()]
            figures = {"seconds": times[0], "at ten times": times[1], "ratio": times[1] / times[0]}
            rows.append({"work": name, "size": f"{round(n, -3):,}"} | figures)
    show("Ten times the input", rows)


def _small_problems():
    def cross_entropy(F, Y):
        return -cp.multiply(Y, cp.log(F))

    W, _, y = moons(17)
    yield (
        "power 8, 17 nodes",
        cx.Propagation(W, y, edge_loss=lambda d: cp.abs(d) ** 8, label_loss=cross_entropy),
    )
    yield "log, 5 nodes", cx.Propagation(*path(5), edge_loss=lambda d: -cp.log(1 + d / 2))
    for n in (1000, 10_000):
        for name, loss in (("Huber", huber), ("absolute value", cp.abs)):
            yield f"{name}, a path of {n:,}", cx.Propagation(*path(n), edge_loss=loss)
    for n in (40, 400, 2000):
        case = Case.of(*moons(n), pairs=n // 20)
        for name, statement in CATALOGUE.items():
            if isinstance(problem := statement(case, False), cx.Problem):
                yield f"{name}, moons of {n:,}", problem


def default_solver(_):
    """The default may take twice the generic solver's time, plus half a second."""
    rows = []
    with warnings.catch_warnings(action="ignore"):
        for name, problem in _small_problems():
            problem.solve()
            solvers = {"default": problem.solve, "generic": partial(problem.solve, "generic")}
            times = {key: t for key, (t, _) in race(solvers, patience=0.5).items()}
            share = times["default"] / (2 * times["generic"] + 0.5)
            rows.append({"problem": name} | times | {"of the allowance": share})
    worst = sorted(rows, key=lambda row: -row["of the allowance"])[:4]
    show(f"The slowest default solves of {len(rows)}", worst)


if __name__ == "__main__":
    data.run_parts(__doc__, growth, default_solver)

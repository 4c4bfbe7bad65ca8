"""Today's code beside the latest release, each in a process of its own, taking turns."""

import multiprocessing
import os
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from unittest import mock

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import cvxprop as cx
from benchmarks import data
from benchmarks.catalogue import CATALOGUE, Case
from benchmarks.measure import ratios, show, timed
from compat.releases import COMMITS, ROOT, Release

README, WITH_KINKS = "Huber, simplex and sizes", "total variation, simplex and sizes"


def _imported_from():
    return Path(cx.__file__).parents[1]


def _worker(folder):
    sys.path.insert(0, str(folder))  # a spawned process starts with this one's path
    try:
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        assert pool.submit(_imported_from).result().samefile(folder)
    finally:
        sys.path.pop(0)
    return pool


@contextmanager
def both_versions():
    """A worker for today's code, and one for the release."""
    with ExitStack() as stack:
        release = stack.enter_context(closing(Release(COMMITS[-1])))
        folders = {"today": ROOT, "release": release.source}
        yield {name: stack.enter_context(_worker(folder)) for name, folder in folders.items()}


def side_by_side(workers, work, name, W, truth, repeats=10):
    """The median seconds that `work` reports in each worker, over several draws of the labels."""
    draws = [data.few_labels(truth, 10, seed) for seed in (0, *range(repeats))]
    runs = []
    for turn, y in enumerate(draws):
        order = 1 if turn % 2 else -1  # going first or second is worth a few percent
        pools = list(workers.values())[::order]
        runs.append([pool.submit(work, name, W, y).result() for pool in pools][::order])
    del runs[0]  # it compiles
    ratios = [today / release for today, release in runs]
    medians = dict(zip(workers, np.median(runs, axis=0).tolist(), strict=True))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return medians | {"ratio": float(np.median(ratios)), "range": spread}


def _solve(method, W, y):
    with warnings.catch_warnings(action="ignore"):  # about ties
        return timed(lambda: getattr(cx, method)(W, y).solve())[0]


def _solve_statement(name_and_truth, W, y):
    name, truth = name_and_truth
    case = Case.of(W, truth, y)

    def solve():
        problem = CATALOGUE[name](case, False)
        return cx.solve(problem) if isinstance(problem, cp.Problem) else problem.solve("structured")

    with warnings.catch_warnings(action="ignore"):  # about ties
        return timed(solve)[0]


def _catalogue(X, truth, repeats, names=CATALOGUE):
    W = cx.knn_graph(X).weights
    with both_versions() as workers:
        rows = [
            {"statement": name}
            | side_by_side(workers, _solve_statement, (name, truth), W, truth, repeats)
            for name in names
        ]
    show(f"Seconds for the catalogue, on {len(X):,} images", rows)
    print(f"\nGeometric mean: {np.exp(np.mean(np.log([row['ratio'] for row in rows]))):.2f}")


def catalogue(folder):
    X, truth = data.fashion_mnist(folder)
    _catalogue(X[truth < 5][:3000], truth[truth < 5][:3000], repeats=20)


def full_size(folder):
    _catalogue(*data.fashion_mnist(folder), repeats=1)


def kinks(folder):
    _catalogue(*data.fashion_mnist(folder), 3, (WITH_KINKS, "network lasso"))


def _draw(_, W, y):
    solution = cx.LocalGlobal(W, y).solve()
    return timed(lambda: cx.plots.plot_labels(solution, W, ax=Figure().subplots()))[0]


def picture(_):
    X, truth = load_digits(return_X_y=True)
    with both_versions() as workers:
        row = side_by_side(workers, _draw, None, cx.knn_graph(X).weights, truth, 5)
    show("Seconds for plot_labels on the digits", [row])


def compiling(_):
    runs = {classes: {"today": [], "release": []} for classes in (3, 10)}
    for _ in range(3):
        with (
            tempfile.TemporaryDirectory() as cache,
            mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache),
            both_versions() as workers,
        ):
            for classes, times in runs.items():
                W, truth = data.blobs(20_000, classes, dimensions=8)
                task = (_solve_statement, (README, truth), W, data.few_labels(truth, 10))
                for name, pool in workers.items():
                    times[name].append(pool.submit(*task).result())
    rows = [
        {"classes": classes} | {n: np.median(t) for n, t in times.items()} | ratios(*times.values())
        for classes, times in runs.items()
    ]
    show("Seconds for the README's statement on 20,000 nodes, from an empty cache", rows)


def laplacian(folder):
    X, truth = data.fashion_mnist(folder)
    graphs = {
        "Fashion-MNIST": (cx.knn_graph(X).weights, truth),
        "Fashion-MNIST, 3,000": (cx.knn_graph(X[:3000]).weights, truth[:3000]),
        "2-D, 100,000 nodes": data.blobs(100_000),
        "power law, 200,000 nodes": data.power_law(200_000),
    }
    with both_versions() as workers:
        rows = [
            {"problem": f"{method}, {name}"} | side_by_side(workers, _solve, method, W, classes)
            for name, (W, classes) in graphs.items()
            for method in ("Harmonic", "LocalGlobal", "Poisson")
        ]
    show("Seconds from a sparse matrix and labels to scores", rows)


if __name__ == "__main__":
    data.run_parts(__doc__, laplacian, catalogue, full_size, kinks, picture, compiling)

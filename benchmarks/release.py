"""Today's code beside the latest release, each in a process of its own, taking turns."""

import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

import cvxprop as cx
from benchmarks import data
from benchmarks.catalogue import LOSSES
from benchmarks.measure import show, timed
from compat.releases import COMMITS, ROOT, Release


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


def side_by_side(workers, work, name, W, truth, repeats=9):
    """The median seconds that `work` reports in each worker, over several draws of the labels."""
    draws = [data.few_labels(truth, 10, seed) for seed in (0, *range(repeats))]
    runs = [[pool.submit(work, name, W, y).result() for pool in workers.values()] for y in draws]
    del runs[0]  # it compiles
    ratios = [today / release for today, release in runs]
    medians = dict(zip(workers, np.median(runs, axis=0).tolist(), strict=True))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return medians | {"ratio": float(np.median(ratios)), "range": spread}


def _solve(method, W, y):
    return timed(lambda: getattr(cx, method)(W, y).solve())[0]


def _solve_with(loss, W, y):
    with warnings.catch_warnings(action="ignore"):  # about ties
        return timed(lambda: cx.Propagation(W, y, edge_loss=LOSSES[loss]).solve())[0]


def losses(folder):
    X, truth = data.fashion_mnist(folder)
    graphs = {n: data.three_classes(X, truth, n) for n in (2000, 5000)}
    with both_versions() as workers:
        rows = [
            {"nodes": n, "loss": loss}
            | side_by_side(workers, _solve_with, loss, graph.weights, classes)
            for n, (graph, classes) in graphs.items()
            for loss in LOSSES
        ]
    show("Seconds for each loss, with 3 classes", rows)


def full_size(folder):
    X, truth = data.fashion_mnist(folder)
    W, y, rows = cx.knn_graph(X).weights, data.few_labels(truth, 10), []
    with both_versions() as workers:
        for loss in ("power 3", "power 1.5", "absolute value"):
            side_by_side(workers, _solve_with, loss, W[:6000, :6000], truth[:6000], repeats=1)
            times = {k: w.submit(_solve_with, loss, W, y).result() for k, w in workers.items()}
            rows.append({"loss": loss} | times | {"ratio": times["today"] / times["release"]})
    show("Seconds on 70,000 images with 10 classes, in one run", rows)


def release_huber(W, y):
    """The seconds that the release takes for plain Huber, once its kernels are compiled."""
    with both_versions() as workers:
        workers["release"].submit(
            _solve_with, "Huber", W[:3000, :3000], np.arange(3000) % 3
        ).result()
        return workers["release"].submit(_solve_with, "Huber", W, y).result()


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
    data.run_parts(__doc__, laplacian, losses, full_size)

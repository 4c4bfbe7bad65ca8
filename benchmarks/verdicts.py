"""How often `verify` is wrong or undecided, and how long it takes at full size."""

from collections import Counter

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg

import cvxprop as cx
from benchmarks import data
from benchmarks.known_optima import agreeing_pair, pair
from benchmarks.measure import show, timed


def pairs(_):
    _count(pair, range(1000), "in disguise")


def agreements(_):
    _count(agreeing_pair, range(900), "beside something on which they agree")


def _count(make, seeds, title):
    counts = {"right": Counter(), "wrong": Counter()}
    for seed in seeds:
        problem, right, wrong, description = make(seed)
        for name, candidate, expected in (("right", right, "pass"), ("wrong", wrong, "fail")):
            row = cx.verify(problem, candidate).rows[0]
            counts[name][row.verdict] += 1
            if row.verdict != expected:
                print(f"seed {seed}, {description}: the {name} one got {row.verdict}. {row.note}")
    words = ("pass", "fail", "inconclusive")
    rows = [{"candidate": name} | {w: count[w] for w in words} for name, count in counts.items()]
    show(f"{len(seeds):,} pairs of a right and a subtly wrong answer, {title}", rows)


def _closed_form(problem, laplacians=1):
    L = problem.graph.laplacian(normalized=True)
    A = laplacians * L + problem.mu * sp.eye_array(L.shape[0])
    return np.column_stack([cg(A, problem.mu * y, rtol=1e-12)[0] for y in problem.targets.T])


def full_size(folder):
    X, truth = data.fashion_mnist(folder)
    graph, y = cx.knn_graph(X), data.few_labels(truth, 10)
    spread, harmonic = cx.LocalGlobal(graph, y, alpha=0.9), cx.Harmonic(graph, y)
    robust = cx.Propagation(graph, y, edge_loss=lambda d: cp.huber(d, 0.1))
    smooth = harmonic.solve().x
    cases = {
        "LocalGlobal, its closed form": (spread, _closed_form(spread)),
        "LocalGlobal, with 2L for L": (spread, _closed_form(spread, 2)),
        "Harmonic, its solution": (harmonic, smooth),
        "Huber, the harmonic function": (robust, smooth),
    }
    rows = []
    for name, (problem, x) in cases.items():
        seconds, report = timed(lambda p=problem, x=x: cx.verify(p, x, solver="structured"))
        first = report.rows[0].note.partition("\n")[0]
        rows.append({"case": name, "seconds": seconds, "verdict": report.verdict, "says": first})
    show('70,000 images, 10 classes, solver="structured"', rows)


if __name__ == "__main__":
    data.run_parts(__doc__, pairs, agreements, full_size)

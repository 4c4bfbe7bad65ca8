"""The one table of problems that drives every solver, and the small inputs the tests share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

import cvxprop as cx
import problems.harmonic
import problems.local_global


def path(n, weights=1.0):
    links = np.broadcast_to(weights, n - 1).astype(float)
    return sp.csr_array(sp.diags_array([links, links], offsets=[1, -1]))


def ends(n, first=0, last=1):
    return [first, *[-1] * (n - 2), last]


def blobs(n=40, classes=3, labels=2, seed=0, spread=1.5, features=2):
    """Points, labels of which only the first few of each class are known, and the truth."""
    generator = np.random.default_rng(seed)
    truth = np.arange(n) % classes
    angles = 2 * np.pi * truth / classes
    X = generator.normal(size=(n, features))
    X[:, :2] += spread * np.c_[np.cos(angles), np.sin(angles)]
    return X, np.where(np.arange(n) < classes * labels, truth, -1), truth


def labelled_graph(n=40, classes=3, seed=0, k=6):
    X, y, _ = blobs(n, classes, seed=seed)
    return cx.knn_graph(X, k), y


def islands():
    """A labelled path, a pair without labels, and two isolated nodes, one of them labelled."""
    W = sp.block_diag([path(5, [1, 2, 3, 4]), path(2), sp.csr_array((2, 2))])
    return cx.Graph(W), [0, -1, -1, 1, -1, -1, -1, -1, 1]


def dense(problem):
    return problem.graph.weights.toarray()


@dataclass(frozen=True)
class Case:
    """How to make a problem, and its second statement from the problem book."""

    make: Callable
    book: Callable | None = None
    unique: bool = True
    tol: float = 1e-6


def harmonic_book(p):
    return problems.harmonic.build(dense(p), p.targets)


def local_global_book(p):
    return problems.local_global.build(dense(p), p.targets, p.alpha)


CASES = {
    "harmonic": Case(lambda: cx.Harmonic(*labelled_graph()), harmonic_book),
    "harmonic-two": Case(lambda: cx.Harmonic(*labelled_graph(classes=2)), harmonic_book),
    "harmonic-islands": Case(lambda: cx.Harmonic(*islands())),
    "local-global": Case(lambda: cx.LocalGlobal(*labelled_graph()), local_global_book),
    "local-global-near": Case(
        lambda: cx.LocalGlobal(*labelled_graph(), alpha=0.6), local_global_book
    ),
    "local-global-islands": Case(lambda: cx.LocalGlobal(*islands())),
}

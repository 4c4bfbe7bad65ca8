"""Fourteen objectives of the kind that papers state, each in two spellings.

A statement is a function of a `Case` and of `respelled`. Both spellings have the same optimum.
"""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

import cvxprop as cx


@dataclass(frozen=True)
class Case:
    """A graph, some labels, and the side information that the statements use."""

    graph: cx.Graph
    y: np.ndarray
    sizes: np.ndarray
    confidence: np.ndarray
    same: np.ndarray
    different: np.ndarray
    signal: np.ndarray
    features: np.ndarray
    response: np.ndarray
    measurements: np.ndarray | None

    @classmethod
    def of(cls, W, truth, y, pairs=100, seed=0, measurements=None):
        generator, n, k = np.random.default_rng(seed), len(y), truth.max() + 1
        drawn = generator.choice(np.flatnonzero(y < 0), (40 * pairs, 2))
        drawn = drawn[drawn[:, 0] != drawn[:, 1]]
        agree = truth[drawn[:, 0]] == truth[drawn[:, 1]]
        features, models = generator.normal(size=(n, k)), generator.normal(size=(k, k))
        return cls(
            graph=cx.Graph(W),
            y=y,
            sizes=np.bincount(truth).astype(float),
            confidence=generator.uniform(0.5, 3, (y >= 0).sum()),
            same=drawn[agree][:pairs],
            different=drawn[~agree][:pairs],
            signal=np.eye(k)[truth] + 0.5 * generator.normal(size=(n, k)),
            features=features,
            response=np.sum(features * models[truth], axis=1) + 0.1 * generator.normal(size=n),
            measurements=measurements,
        )


def huber(d):
    return cp.huber(d, 0.1)


LOSSES = {
    "Huber": huber,
    "absolute value": cp.abs,
    "power 1.5": lambda d: cp.abs(d) ** 1.5,
    "power 3": lambda d: cp.abs(d) ** 3,
    "dead zone": lambda d: cp.pos(cp.abs(d) - 0.05),
    "asymmetric": lambda d: cp.maximum(2 * d, -d),
}


def simplex(F):
    return {"rows": cp.sum(F, axis=1) == 1}


def balanced(problem, case, respelled):
    n, k = problem.targets.shape
    if respelled:
        return problem.with_terms(
            constraints=lambda F: [F @ np.ones(k) == 1, F.T @ np.ones(n) / n == case.sizes / n]
        )
    return problem.with_terms(
        constraints=lambda F: simplex(F) | {"sizes": cp.sum(F, axis=0) == case.sizes}
    )


def ridge(case, respelled):
    squares = (lambda F: cp.norm(F, "fro") ** 2) if respelled else cp.sum_squares
    return cx.Harmonic(case.graph, case.y).with_terms(lambda F: 0.01 * squares(F))


def class_sizes(case, respelled):
    def sizes(F):
        if respelled:
            return [cp.mean(F[:, c]) == size / len(case.y) for c, size in enumerate(case.sizes)]
        return {"sizes": cp.sum(F, axis=0) == case.sizes}

    return cx.Harmonic(case.graph, case.y).with_terms(constraints=sizes)


def balanced_square(case, respelled):
    if respelled:
        problem = cx.Harmonic(case.graph, case.y).with_terms(constraints=lambda F: F >= 0)
        return balanced(problem, case, respelled)
    return balanced(cx.Propagation(case.graph, case.y), case, respelled)


def balanced_huber(case, respelled):
    loss = (lambda d: cp.huber(10 * d) / 100) if respelled else huber
    return balanced(cx.Propagation(case.graph, case.y, edge_loss=loss), case, respelled)


def balanced_total_variation(case, respelled):
    loss = (lambda d: cp.norm(d, 1, axis=1)) if respelled else cp.abs
    return balanced(cx.Propagation(case.graph, case.y, edge_loss=loss), case, respelled)


def cross_entropy(case, respelled):
    def loss(F, Y):
        return cp.rel_entr(Y, F) if respelled else -cp.multiply(Y, cp.log(F))

    problem = cx.Propagation(case.graph, case.y, label_loss=loss, label_weight=10)
    return problem.with_terms(constraints=simplex)


def entropy(case, respelled):
    def penalty(F):
        return 0.01 * cp.sum(cp.rel_entr(F, 1)) if respelled else -0.01 * cp.sum(cp.entr(F))

    return cx.Propagation(case.graph, case.y).with_terms(penalty, simplex)


def confidence(case, respelled):
    weights = case.confidence[:, None]

    def loss(F, Y):
        if respelled:
            return cp.huber(np.diag(case.confidence) @ (Y - F), 0.5)
        return cp.huber(cp.multiply(weights, F - Y), 0.5)

    return cx.Propagation(case.graph, case.y, edge_loss=huber, label_loss=loss)


def pairs(case, respelled):
    def links(F):
        if respelled:
            must = [F[i] == F[j] for i, j in case.same]
            return must + [F[i] + F[j] <= 0.5 for i, j in case.different]
        (a, b), (c, d) = case.same.T, case.different.T
        return {"must": F[a] == F[b], "cannot": F[c] + F[d] <= 0.5}

    return cx.Harmonic(case.graph, case.y).with_terms(constraints=links)


def unbounded_huber(case, respelled):
    loss = (lambda d: cp.sum(huber(-d), axis=1)) if respelled else huber
    return cx.Propagation(case.graph, case.y, edge_loss=loss, bounds=None)


def fused_lasso(case, respelled):
    x, B, w = cp.Variable(case.signal.shape), case.graph.incidence, case.graph.edge_weights
    if respelled:
        fit, jumps = cp.sum(cp.square(case.signal - x)), cp.sum(cp.abs((B * w[:, None]) @ x))
    else:
        fit, jumps = cp.sum_squares(x - case.signal), cp.sum(w @ cp.abs(B @ x))
    return cp.Problem(cp.Minimize(fit / 2 + 0.2 * jumps))


def trend_filter(case, respelled):
    x, L = cp.Variable(case.signal.shape), case.graph.laplacian()
    bends = cp.norm1(cp.vec(x.T @ L, order="F")) if respelled else cp.sum(cp.abs(L @ x))
    return cp.Problem(cp.Minimize(cp.sum_squares(x - case.signal) / 2 + 0.2 * bends))


def network_lasso(case, respelled):
    x, B, w = cp.Variable(case.features.shape), case.graph.incidence, case.graph.edge_weights
    errors = cp.sum(cp.multiply(case.features, x), axis=1) - case.response
    if respelled:
        jumps = cp.sum(cp.multiply(w, cp.norm(x.T @ B.T, 2, axis=0)))
        return cp.Problem(cp.Maximize(-cp.sum(errors**2) - jumps))
    return cp.Problem(cp.Minimize(cp.sum_squares(errors) + w @ cp.norm(B @ x, 2, axis=1)))


class Damped(cx.GraphProblem):
    def __init__(self, graph, y, pull=0.1):
        super().__init__(graph, y)
        self.pull = pull

    def formulate(self):
        F = cp.Variable(self.targets.shape, name="x")
        return cp.Problem(
            cp.Minimize(self.smoothness(F) + self.pull * cp.sum_squares(F - self.targets))
        )

    def smoothness(self, F):
        return cp.sum(self.graph.edge_weights @ cp.square(self.graph.incidence @ F))


class DampedByColumns(Damped):
    def smoothness(self, F):
        L = self.graph.laplacian()
        return sum(cp.quad_form(F[:, c], L, assume_PSD=True) for c in range(F.shape[1]))


def damped(case, respelled):
    return (DampedByColumns if respelled else Damped)(case.graph, case.y)


CATALOGUE = {
    "Harmonic with a ridge": ridge,
    "Harmonic with class sizes": class_sizes,
    "square, simplex and sizes": balanced_square,
    "Huber, simplex and sizes": balanced_huber,
    "total variation, simplex and sizes": balanced_total_variation,
    "cross-entropy on the simplex": cross_entropy,
    "entropy on the simplex": entropy,
    "a confidence per label": confidence,
    "must-link and cannot-link pairs": pairs,
    "Huber without bounds": unbounded_huber,
    "fused lasso": fused_lasso,
    "trend filter": trend_filter,
    "network lasso": network_lasso,
    "a subclass with no fast path": damped,
}

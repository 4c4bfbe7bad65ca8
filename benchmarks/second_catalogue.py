"""Objectives with maxima, divergences, convex constraints and dense features, as papers write them.

A statement is a function of a `Case`, and of whether to spell it another way.
"""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import pdist, squareform

import cvxprop as cx
from benchmarks.catalogue import huber, simplex

KERNEL_NODES = 1000


def _labels(case):
    labeled = np.flatnonzero(case.y >= 0)
    return labeled, np.eye(len(case.sizes))[case.y[labeled]]


def _energy(graph, F):
    return cp.sum(graph.edge_weights @ cp.square(graph.incidence @ F))


def _variation(graph, x):
    return cp.sum(graph.edge_weights @ cp.abs(graph.incidence @ x))


def _lengths(d, respelled):
    return cp.norm(d.T, 2, axis=0) if respelled else cp.norm(d, 2, axis=1)


def huber_of_norm(case, respelled):
    problem = cx.Propagation(case.graph, case.y, edge_loss=lambda d: huber(_lengths(d, respelled)))
    return problem.with_terms(constraints=simplex)


def p_laplacian_low(case, respelled):
    return cx.Propagation(case.graph, case.y, edge_loss=lambda d: _lengths(d, respelled) ** 1.5)


def p_laplacian_high(case, respelled):
    return cx.Propagation(case.graph, case.y, edge_loss=lambda d: _lengths(d, respelled) ** 3)


def measure_propagation(case, respelled, mu=0.1, nu=1e-3):
    (labeled, Y), W = _labels(case), case.graph.weights.tocoo()
    F, divergence = cp.Variable(case.signal.shape), cp.kl_div if respelled else cp.rel_entr
    fit, pull = cp.sum(divergence(Y, F[labeled])), cp.sum(W.data @ divergence(F[W.row], F[W.col]))
    objective = cp.Minimize(fit + mu * pull - nu * cp.sum(cp.entr(F)))
    return cp.Problem(objective, [F >= 0, cp.sum(F, axis=1) == 1])


def variation_budget(case, respelled):
    x, graph = cp.Variable(case.signal.shape), case.graph
    budget = 0.2 * _variation(graph, case.signal).value
    fit = cp.sum_squares(x - case.signal)
    limit = 1 >= _variation(graph, x) / budget if respelled else _variation(graph, x) <= budget  # noqa: SIM300
    return cp.Problem(cp.Minimize(fit), [limit])


def least_variation(case, respelled):
    x, radius = cp.Variable(case.signal.shape), 0.45 * case.signal.size**0.5
    near = cp.norm(x - case.signal, "fro") <= radius
    if respelled:
        near = cp.sum_squares(case.signal - x) <= radius**2
    return cp.Problem(cp.Minimize(_variation(case.graph, x)), [near])


def largest_tenth(case, respelled):
    (labeled, Y), F = _labels(case), cp.Variable(case.signal.shape)
    squares = cp.square(case.graph.incidence @ F)
    worst = cp.sum_largest(cp.vec(squares, "F") if respelled else squares, squares.size // 10)
    return cp.Problem(cp.Minimize(worst + 0.1 * _energy(case.graph, F)), [F[labeled] == Y])


def worst_of_three(case, respelled):
    """Each graph gives most of its weight to a third of the edges."""
    (labeled, Y), F, graph = _labels(case), cp.Variable(case.signal.shape), case.graph
    views = np.random.default_rng(0).choice(3, len(graph.edges), p=[0.3, 0.33, 0.37])
    energies = []
    for view in range(3):
        weights = graph.edge_weights * np.where(views == view, 1.0, 0.1)
        half = sp.coo_array((weights, graph.edges.T), shape=graph.weights.shape)
        energies.append(_energy(cx.Graph(half + half.T), F))
    worst = cp.max(cp.hstack(energies)) if respelled else cp.maximum(*energies)
    return cp.Problem(cp.Minimize(worst), [F[labeled] == Y])


def low_rank(case, respelled):
    nuclear = (lambda F: cp.norm(F.T, "nuc")) if respelled else cp.normNuc
    return cx.Harmonic(case.graph, case.y).with_terms(lambda F: 0.5 * nuclear(F))


def earth_movers(case, respelled):
    def loss(d):
        return cp.abs(d @ np.tri(d.shape[1]).T if respelled else cp.cumsum(d, axis=1))

    return cx.Propagation(case.graph, case.y, edge_loss=loss).with_terms(constraints=simplex)


def bounded_differences(case, respelled):
    def limit(F):
        sizes = cp.abs(case.graph.incidence @ F)
        return [cp.max(sizes) <= 0.3 if respelled else sizes <= 0.3]

    problem = cx.Propagation(
        case.graph, case.y, label_loss=lambda F, Y: cp.square(F - Y), label_weight=10
    )
    return problem.with_terms(constraints=limit)


def crammer_singer(case, respelled):
    def loss(F, Y):
        margins = F + 1 - Y
        worst = -cp.min(-margins, axis=1) if respelled else cp.max(margins, axis=1)
        return worst - cp.sum(cp.multiply(F, Y), axis=1)

    return cx.Propagation(case.graph, case.y, label_loss=loss, label_weight=10)


def laplacian_svm(case, respelled):
    """The features are in units that span four decades, and are not centred."""
    (labeled, Y), graph = _labels(case), case.graph
    X = (case.measurements + 3) * np.geomspace(100, 0.01, case.measurements.shape[1])
    w, b = cp.Variable((X.shape[1], Y.shape[1])), cp.Variable((1, Y.shape[1]))
    hinge = cp.pos(1 - cp.multiply(2 * Y - 1, X[labeled] @ w + b))
    if respelled:
        L = graph.laplacian()
        energy = sum(cp.quad_form(X @ w[:, c], L, assume_PSD=True) for c in range(Y.shape[1]))
    else:
        energy = _energy(graph, X @ w)
    objective = cp.sum(hinge) / len(labeled) + cp.sum_squares(w) + energy / len(graph.edges)
    return cp.Problem(cp.Minimize(objective))


def kernel_data(case):
    """The kernel, the graph and the labels of the first nodes."""
    rows = np.argsort(case.y < 0, kind="stable")[:KERNEL_NODES]
    distances = pdist(case.measurements[rows], "sqeuclidean")
    K = np.exp(-squareform(distances) / np.median(distances))
    return K, cx.Graph(case.graph.weights[rows][:, rows]), _labels(case)[1]


def kernel_least_squares(case, respelled):
    K, graph, Y = kernel_data(case)
    alpha = cp.Variable((len(K), Y.shape[1]))
    norm = sum(cp.quad_form(alpha[:, c], K, assume_PSD=True) for c in range(Y.shape[1]))
    fitted = (K @ alpha)[: len(Y)] if respelled else K[: len(Y)] @ alpha
    objective = cp.sum_squares(fitted - Y) + 0.01 * norm + 0.01 * _energy(graph, K @ alpha)
    return cp.Problem(cp.Minimize(objective))


SECOND_CATALOGUE = {
    "Huber of the norm, on the simplex": huber_of_norm,
    "vector p-Laplacian, p = 1.5": p_laplacian_low,
    "vector p-Laplacian, p = 3": p_laplacian_high,
    "measure propagation": measure_propagation,
    "a budget on total variation": variation_budget,
    "least total variation in a ball": least_variation,
    "the largest tenth of the squares": largest_tenth,
    "the worst of three graphs": worst_of_three,
    "a nuclear norm": low_rank,
    "earth mover's distance": earth_movers,
    "bounded differences": bounded_differences,
    "Crammer and Singer's loss": crammer_singer,
    "linear Laplacian SVM": laplacian_svm,
    "kernel Laplacian least squares": kernel_least_squares,
}

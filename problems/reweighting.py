"""The harmonic function on a graph reweighted by Poisson's equation (Miller and Calder, 2023).

    potential:  minimise sum_{i<j} W_ij (g_i - g_j)^2 / 2 - sum_i (labelled_i - mean(labelled)) g_i
    harmonic:   minimise sum_{i<j} g_i W_ij g_j ||F_i - F_j||^2   subject to  F_l = Y_l

In between, g is shifted and scaled to run from 1e-5 to 1. The graph must be connected.
"""

import cvxpy as cp
import numpy as np


def reweighted(W, labelled):
    """W is n x n, and labelled is a mask of the nodes."""
    i, j = np.nonzero(np.triu(W, 1))
    g = cp.Variable(len(W))
    energy = W[i, j] @ cp.square(g[i] - g[j]) / 2 - (labelled - labelled.mean()) @ g
    cp.Problem(cp.Minimize(energy), [g[0] == 0]).solve("CLARABEL")
    heights = np.interp(g.value, [g.value.min(), g.value.max()], [1e-5, 1])
    return heights[:, None] * W * heights


def build(W, Y):
    """Y is n x k: one-hot on the labelled rows, and zero on the others."""
    i, j = np.nonzero(np.triu(W, 1))
    F, labelled = cp.Variable(Y.shape, name="x"), Y.any(axis=1)
    energy = cp.sum(reweighted(W, labelled)[i, j] @ cp.square(F[i] - F[j]))
    return cp.Problem(cp.Minimize(energy), [F[labelled] == Y[labelled]])


if __name__ == "__main__":
    import cvxprop as cx

    graph, y = cx.rbf_graph(np.random.default_rng(0).normal(size=(20, 2))), [0, 1, 2] + [-1] * 17
    problem = cx.Harmonic(cx.reweighted_graph(graph, y), y)
    print(cx.verify(build(graph.weights.toarray(), problem.targets), problem.solve()))

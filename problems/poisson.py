"""Poisson learning (Calder, Cook, Thorpe and Slepčev, 2020), on a connected graph.

    minimise    1/2 sum_{i<j} W_ij ||F_i - F_j||^2 - sum_{i in l} (Y_i - ybar) . F_i
    subject to  d'F = 0

ybar is the mean labelled row. The optimum solves L F = Y - ybar on the labelled rows, 0 elsewhere.
"""

import cvxpy as cp
import numpy as np


def build(W, Y):
    """W is n x n. Y is n x k: one-hot on the labelled rows, and zero on the others."""
    F, rows = cp.Variable(Y.shape, name="x"), Y.any(axis=1)
    i, j = np.nonzero(np.triu(W, 1))
    energy = cp.sum(W[i, j] @ cp.square(F[i] - F[j]))
    work = cp.trace((Y[rows] - Y[rows].mean(axis=0)).T @ F[rows])
    return cp.Problem(cp.Minimize(energy / 2 - work), [W.sum(axis=1) @ F == 0])


if __name__ == "__main__":
    import cvxprop as cx

    graph = cx.rbf_graph(np.random.default_rng(0).normal(size=(20, 2)))
    problem = cx.Poisson(graph, [0, 1, 2, 2] + [-1] * 16)
    print(cx.verify(build(graph.weights.toarray(), problem.targets), problem.solve()))

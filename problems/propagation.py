"""Propagation with any convex losses phi and psi.

    minimise    sum_{i<j} W_ij sum phi(F_i - F_j) + lam sum_{i in l} sum psi(F_i, Y_i)
    subject to  low <= F <= high

Without psi, F_l = Y_l. Normalised, phi sees F_i / sqrt(d_i); with fit="all", psi covers every node.
Every component must hold a label.
"""

import cvxpy as cp
import numpy as np


def build(W, Y, phi=cp.square, psi=None, lam=1.0, normalized=False, fit="labeled", bounds=(0, 1)):
    """W is n x n. Y is n x k: one-hot on the labelled rows, and zero on the others."""
    F = cp.Variable(Y.shape, name="x")
    V = np.diag(W.sum(axis=1) ** -0.5) @ F if normalized else F
    i, j = np.nonzero(np.triu(W, 1))
    objective = cp.sum(W[i, j] @ phi(V[i] - V[j]))
    constraints = [bounds[0] <= F, bounds[1] >= F] if bounds else []
    rows = Y.any(axis=1) | (fit == "all")
    if psi is None:
        constraints.append(F[rows] == Y[rows])
    else:
        objective += lam * cp.sum(psi(F[rows], Y[rows]))
    return cp.Problem(cp.Minimize(objective), constraints)


if __name__ == "__main__":
    import cvxprop as cx

    graph = cx.knn_graph(np.random.default_rng(0).normal(size=(20, 2)), k=5)
    problem = cx.Propagation(graph, [0, 1] + [-1] * 18, edge_loss=lambda d: cp.huber(d, 0.1))
    book = build(graph.weights.toarray(), problem.targets, problem.edge_loss)
    print(cx.verify(book, problem.solve(), tol=1e-4))

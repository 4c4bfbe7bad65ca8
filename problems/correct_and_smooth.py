"""Correct and Smooth (Huang, He, Singh, Lim and Benson, 2021): two problems in a row.

    correct:  minimise sum_{i<j} W_ij ||E_i - E_j||^2   subject to  E_l = Y_l - P_l
    smooth:   minimise sum_{i<j} W_ij ||F_i / sqrt(d_i) - F_j / sqrt(d_j)||^2 + mu ||F - G||^2

P holds a model's probabilities, and G = P + E, which is Y on the labelled rows. Every component
must hold a label.
"""

import cvxpy as cp
import numpy as np


def correct(W, P, Y):
    """W is n x n. P and Y are n x k; Y is one-hot on the labelled rows, and zero on the others."""
    i, j = np.nonzero(np.triu(W, 1))
    E, labelled = cp.Variable(P.shape, name="x"), Y.any(axis=1)
    energy = cp.sum(W[i, j] @ cp.square(E[i] - E[j]))
    return cp.Problem(cp.Minimize(energy), [E[labelled] == (Y - P)[labelled]])


def build(W, P, Y, alpha=0.8):
    """The second problem, after solving the first."""
    errors = correct(W, P, Y)
    errors.solve("CLARABEL")
    G, F = P + errors.var_dict["x"].value, cp.Variable(P.shape, name="x")
    i, j = np.nonzero(np.triu(W, 1))
    V = np.diag(W.sum(axis=1) ** -0.5) @ F
    smoothness = cp.sum(W[i, j] @ cp.square(V[i] - V[j]))
    return cp.Problem(cp.Minimize(smoothness + (1 - alpha) / alpha * cp.sum_squares(F - G)))


if __name__ == "__main__":
    import cvxprop as cx

    generator = np.random.default_rng(0)
    graph, P = cx.rbf_graph(generator.normal(size=(20, 2))), generator.dirichlet([1, 1, 1], 20)
    book = build(graph.weights.toarray(), P, np.eye(20, 3))
    print(cx.verify(book, cx.correct_and_smooth(graph, P, [0, 1, 2] + [-1] * 17)))

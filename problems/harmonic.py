"""The harmonic function (equations 2.2 to 2.5 of the thesis).

    minimise    sum_{i<j} W_ij ||F_i - F_j||^2
    subject to  F_l = Y_l

Its closed form is L_uu F_u = W_ul Y_l, with L = D - W. Every component must hold a label.
"""

import cvxpy as cp
import numpy as np


def build(W, Y):
    """W is n x n. Y is n x k: one-hot on the labelled rows, and zero on the others."""
    i, j = np.nonzero(np.triu(W, 1))
    labelled = Y.any(axis=1)
    F = cp.Variable(Y.shape, name="x")
    energy = W[i, j] @ cp.sum(cp.square(F[i] - F[j]), axis=1)
    return cp.Problem(cp.Minimize(energy), [F[labelled] == Y[labelled]])


if __name__ == "__main__":
    import cvxprop as cx

    graph = cx.rbf_graph(np.random.default_rng(0).normal(size=(20, 2)))
    problem = cx.Harmonic(graph, [0, 1, 2] + [-1] * 17)
    print(cx.verify(build(graph.weights.toarray(), problem.targets), problem.solve()))

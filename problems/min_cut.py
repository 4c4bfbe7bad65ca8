"""The minimum cut (section 2.2.2 of the thesis), one for each class.

    minimise    sum_{i<j} W_ij ||F_i - F_j||_1
    subject to  F_l = Y_l,  0 <= F <= 1

This linear program has an optimum of zeros and ones, which a maximum flow finds.
"""

import cvxpy as cp
import numpy as np


def build(W, Y):
    """W is n x n. Y is n x k: one-hot on the labelled rows, and zero on the others."""
    F = cp.Variable(Y.shape, name="x")
    cut = sum(W[i, j] * cp.norm1(F[i] - F[j]) for i, j in np.argwhere(np.triu(W, 1)))
    return cp.Problem(cp.Minimize(cut), [F[Y.any(axis=1)] == Y[Y.any(axis=1)], F >= 0, F <= 1])


if __name__ == "__main__":
    import cvxprop as cx

    graph = cx.knn_graph(np.random.default_rng(0).normal(size=(20, 2)), k=5)
    problem = cx.MinCut(graph, [0, 1] + [-1] * 18)
    print(cx.verify(build(graph.weights.toarray(), problem.targets), problem.solve()))

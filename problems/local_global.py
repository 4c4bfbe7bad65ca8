"""Local and global consistency (equation 2.10 of the thesis).

    minimise  sum_{i<j} W_ij ||F_i / sqrt(d_i) - F_j / sqrt(d_j)||^2 + mu ||F - Y||^2

With mu = (1 - alpha) / alpha, its closed form is F = (1 - alpha) (I - alpha S)^-1 Y, where
S = D^-1/2 W D^-1/2. Summing over ordered pairs instead would make alpha = 2 / (2 + mu).
"""

import cvxpy as cp
import numpy as np


def build(W, Y, alpha=0.99):
    """W is n x n. Y is n x k: one-hot on the labelled rows, and zero on the others."""
    i, j = np.nonzero(np.triu(W, 1))
    root = np.sqrt(W.sum(axis=1, keepdims=True))
    mu = (1 - alpha) / alpha
    F = cp.Variable(Y.shape, name="x")
    smoothness = W[i, j] @ cp.sum(cp.square(F[i] / root[i] - F[j] / root[j]), axis=1)
    return cp.Problem(cp.Minimize(smoothness + mu * cp.sum_squares(F - Y)))


if __name__ == "__main__":
    import cvxprop as cx

    graph = cx.rbf_graph(np.random.default_rng(0).normal(size=(20, 2)))
    problem = cx.LocalGlobal(graph, [0, 1, 2] + [-1] * 17)
    print(cx.verify(build(graph.weights.toarray(), problem.targets), problem.solve()))

"""A cut into classes of given sizes m, after CutSSL.

    minimise    sum_{i<j} W_ij ||F_i - F_j||^2 - s sum_i d_i ||F_i||^2
    subject to  rows of F on the simplex,  F'1 = m,  F_l = Y_l

The second term is concave. Its tangent at an anchor A gives a convex step, and a local optimum is a
point that solves the step at itself.
"""

import cvxpy as cp
import numpy as np


def build(W, Y, sizes, A, s=0.2):
    """W is n x n. Y is n x k: one-hot on the labelled rows, and zero on the others."""
    i, j = np.nonzero(np.triu(W, 1))
    F, labelled = cp.Variable(Y.shape, name="x"), Y.any(axis=1)
    energy = cp.sum(W[i, j] @ cp.square(F[i] - F[j]))
    tangent = cp.sum(W.sum(axis=1) @ cp.multiply(A, 2 * F - A))
    constraints = [F >= 0, cp.sum(F, axis=1) == 1, cp.sum(F, axis=0) == sizes]
    return cp.Problem(cp.Minimize(energy - s * tangent), [*constraints, F[labelled] == Y[labelled]])


if __name__ == "__main__":
    import cvxprop as cx

    graph, y = cx.knn_graph(np.random.default_rng(0).normal(size=(30, 2))), [0, 1, 2] + [-1] * 27
    problem = cx.BalancedCut(graph, y, class_sizes=[8, 10, 12])
    solution = problem.solve()
    step = build(graph.weights.toarray(), problem.targets, [8, 10, 12], solution.x)
    print(cx.verify(step, solution))

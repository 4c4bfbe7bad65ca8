"""Label propagation on a strongly connected directed graph (equations 5.1 to 5.3 of the thesis).

    minimise  1/2 sum_{i,j} pi_i P_ij ||F_i / sqrt(pi_i) - F_j / sqrt(pi_j)||^2 + mu ||F - Y||^2

P is A with its rows scaled to sum to 1, and pi is its stationary distribution. This is local and
global consistency on the walk graph, W = (Pi P + P' Pi) / 2, with mu = (1 - alpha) / alpha.
"""

import cvxpy as cp
import numpy as np


def build(A, Y, alpha=0.99):
    """A[i, j] weighs the arc from i to j, with a zero diagonal. Y is one-hot where labelled."""
    P = A / A.sum(axis=1, keepdims=True)
    pi = np.linalg.solve(np.eye(len(A)) - P.T + 1, np.ones(len(A)))
    i, j = np.nonzero(A)
    F = cp.Variable(Y.shape, name="x")
    scaled = np.diag(pi**-0.5) @ F
    smoothness = (pi[i] * P[i, j]) @ cp.sum(cp.square(scaled[i] - scaled[j]), axis=1) / 2
    return cp.Problem(cp.Minimize(smoothness + (1 - alpha) / alpha * cp.sum_squares(F - Y)))


if __name__ == "__main__":
    import cvxprop as cx

    A = np.random.default_rng(0).random((12, 12)) ** 4 * (1 - np.eye(12))
    problem = cx.LocalGlobal(cx.walk_graph(A, teleport=0), [0, 1] + [-1] * 10)
    print(cx.verify(build(A, problem.targets), problem.solve()))

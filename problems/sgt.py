"""The Spectral Graph Transducer (equation 5.4 of the thesis), by its semidefinite relaxation.

    minimise    v'Ev + c sum_{i in l} C_i (z_i - gamma_i)^2
    subject to  z = Vv,  v'v = n

With r components, V holds eigenvectors 2 to r + 1 of L v = lambda D v at unit length, and
E = diag(1, 4, ..., r^2). Without, V is an orthonormal basis of 1'z = 0, and E = V'LV. Replacing vv'
by any Z with Z - vv' semidefinite loses nothing. This file assumes distinct eigenvalues.
"""

import cvxpy as cp
import numpy as np


def build(W, y, c=3200.0, r=None):
    """W is n x n and connected. y is +1, -1, or 0 where unknown."""
    n, d = len(W), W.sum(axis=1)
    L = np.diag(d) - W
    plus, minus = np.sum(y > 0), np.sum(y < 0)
    gamma = np.where(y > 0, np.sqrt(minus / plus), -np.sqrt(plus / minus))
    C = np.abs(y) * (plus + minus) / (2 * np.where(y > 0, plus, minus))
    if r is None:
        V = np.linalg.eigh(np.eye(n) - 1 / n)[1][:, 1:]
        E = V.T @ L @ V
    else:
        V = np.linalg.eigh(L / np.sqrt(np.outer(d, d)))[1][:, 1 : r + 1] / np.sqrt(d)[:, None]
        V /= np.linalg.norm(V, axis=0)
        E = np.diag(np.arange(1.0, r + 1) ** 2)
    G, b = E + c * V.T @ np.diag(C) @ V, c * V.T @ (C * gamma)

    z, X = cp.Variable(n, name="x"), cp.Variable((len(b) + 1, len(b) + 1), PSD=True)
    v, Z = X[1:, 0], X[1:, 1:]
    objective = cp.trace(G @ Z) - 2 * b @ v + c * C @ gamma**2 * X[0, 0]
    return cp.Problem(cp.Minimize(objective), [X[0, 0] == 1, cp.trace(Z) == n, z == V @ v])


if __name__ == "__main__":
    import cvxprop as cx

    graph = cx.rbf_graph(np.random.default_rng(0).normal(size=(20, 2)))
    y = np.array([1, -1, -1] + [0] * 17)
    relaxation = build(graph.weights.toarray(), y, c=100.0, r=5)
    relaxation.solve("CLARABEL")
    problem = cx.SGT(graph, y, c=100.0, n_components=5, unlabeled=0)
    print(cx.verify(problem, relaxation.var_dict["x"].value))

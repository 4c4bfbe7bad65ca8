"""The Ranking SVM (section 4.2 of the thesis).

minimise    1/2 ||w||^2 + C sum xi_ij
subject to  w'x_i >= w'x_j + 1 - xi_ij,  xi_ij >= 0   whenever i is preferred to j
"""

import cvxpy as cp
import numpy as np


def build(X, pairs, C=1.0):
    """X has a row per item, and each pair (i, j) prefers i."""
    w, xi = cp.Variable(X.shape[1], name="x"), cp.Variable(len(pairs), nonneg=True)
    constraints = [X[i] @ w >= X[j] @ w + 1 - xi[p] for p, (i, j) in enumerate(pairs)]
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), constraints)


if __name__ == "__main__":
    import cvxprop as cx

    X, pairs = np.random.default_rng(0).normal(size=(8, 3)), [(i, i + 1) for i in range(7)]
    print(cx.verify(build(X, pairs), cx.RankingSVM(X, pairs).solve()))

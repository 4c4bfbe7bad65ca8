"""Locally linear weights (Wang and Zhang, 2008).

    minimise  sum_i ||X_i - sum_j w_ij X_j||^2   subject to  w >= 0,  sum_j w_ij = 1

j runs over the k nearest neighbours of i. The graph is the mean of the weights and their transpose.
"""

import cvxpy as cp
import numpy as np


def build(X, k):
    """X is n x d, with no two rows equal. Column c of x is for the c-th nearest neighbour."""
    neighbors = np.linalg.norm(X[:, None] - X, axis=2).argsort()[:, 1 : k + 1]
    w = cp.Variable((len(X), k), name="x")
    error = sum(cp.sum_squares(X[i] - w[i] @ X[near]) for i, near in enumerate(neighbors))
    return cp.Problem(cp.Minimize(error), [w >= 0, cp.sum(w, axis=1) == 1])


if __name__ == "__main__":
    import cvxprop as cx

    X = np.random.default_rng(0).normal(size=(15, 6))
    print(cx.verify(build(X, 4), cx.LocallyLinear(X, 4).solve()))

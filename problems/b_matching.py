"""A b-matching (Jebara, Wang and Chang, 2009), here over all pairs.

    minimise  sum_{i<j} ||X_i - X_j|| x_ij   subject to  every degree = b,  0 <= x <= 1

It has an optimum whose entries are 0, 1/2 or 1.
"""

import cvxpy as cp
import numpy as np


def build(X, b):
    """X is n x d. x has an entry for each pair i < j, in the order of `np.triu_indices`."""
    i, j = np.triu_indices(len(X), 1)
    x = cp.Variable(len(i), name="x")
    degrees = [cp.sum(x[(i == node) | (j == node)]) == b for node in range(len(X))]
    length = np.linalg.norm(X[i] - X[j], axis=1) @ x
    return cp.Problem(cp.Minimize(length), [*degrees, x >= 0, x <= 1])


if __name__ == "__main__":
    import cvxprop as cx

    X = np.random.default_rng(0).normal(size=(15, 2))
    W = cx.b_matching_graph(X, 4).weights.toarray()
    print(cx.verify(build(X, 4), W[np.triu_indices(15, 1)]))

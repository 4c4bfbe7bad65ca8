"""Rank propagation with the "l1" loss, which is the squared Frobenius norm (section 4.3.3).

    minimise    sum_i w_i ||S - S_i||_F^2
    subject to  S >= 0,  1'S = 1'

S_i is M_i with its columns scaled to sum to 1. M_i[k, l] is a if example i has both labels or
neither, b if it has k and lacks l, and 0 otherwise. The optimum is the weighted mean of the S_i.
"""

import cvxpy as cp
import numpy as np


def build(w, Y, a=1.0, b=10.0):
    """w has a weight per example, and Y a 0/1 row of labels per example."""
    S = cp.Variable((Y.shape[1], Y.shape[1]), name="x")
    loss = 0
    for w_i, y in zip(w / w.sum(), Y, strict=True):
        M = a * np.equal.outer(y, y) + b * np.greater.outer(y, y)
        loss += w_i * cp.sum_squares(S - M / M.sum(axis=0))
    return cp.Problem(cp.Minimize(loss), [S >= 0, cp.sum(S, axis=0) == 1])


if __name__ == "__main__":
    import cvxprop as cx

    w, Y = np.array([3.0, 2, 1]), np.array([[1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 0, 0]])
    print(cx.verify(build(w, Y), cx.RankPropagation(w, Y).solve()))

"""Rank propagation with the "l2" loss, as the semidefinite program (4.26) of the thesis.

    minimise    t
    subject to  sum_i w_i A_i <= t I,   [[A_i, (S - S_i)'], [S - S_i, I]] >= 0,
                S >= 0,  1'S = 1'

The matrix inequalities are in the semidefinite order, so t is the largest eigenvalue of
sum_i w_i (S - S_i)'(S - S_i). The weighted mean of the S_i is one optimum among many.
"""

import cvxpy as cp
import numpy as np


def build(w, Y, a=1.0, b=10.0):
    """w has a weight per example, and Y a 0/1 row of labels per example."""
    identity = np.eye(Y.shape[1])
    S, t = cp.Variable(identity.shape, name="x"), cp.Variable()
    constraints, total = [S >= 0, cp.sum(S, axis=0) == 1], 0
    for w_i, y in zip(w / w.sum(), Y, strict=True):
        M = np.array([[a if k == m else b * k for m in y] for k in y])
        A, D = cp.Variable(identity.shape, symmetric=True), S - M / M.sum(axis=0)
        constraints.append(cp.bmat([[A, D.T], [D, identity]]) >> 0)
        total += w_i * A
    return cp.Problem(cp.Minimize(t), [*constraints, total << t * identity])


if __name__ == "__main__":
    import cvxprop as cx

    w, Y = np.array([3.0, 2, 1]), np.array([[1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 0, 0]])
    print(cx.verify(build(w, Y), cx.RankPropagation(w, Y, loss="l2").solve(), solver="SCS"))

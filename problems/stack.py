"""A convex blend of learners, fitted on their held-out scores H_t.

    minimise    sum_i cross_entropy(softmax(sum_t w_t H_ti + log pi), y_i)
                + 5 ||w - mean(w)||^2 + (sum(w) - 1.5)^2
    subject to  w >= 0

pi holds the class shares. The penalties keep a few labels from choosing a winner by luck.
"""

import cvxpy as cp
import numpy as np


def build(H, y):
    """H is learners x rows x classes, and y holds each row's class number."""
    w, log_shares = cp.Variable(len(H), name="x"), np.log(np.bincount(y) / len(y))
    logits = [H[:, i].T @ w + log_shares for i in range(len(y))]
    loss = sum(cp.log_sum_exp(row) - row[label] for row, label in zip(logits, y, strict=True))
    penalties = 5 * cp.sum_squares(w - cp.sum(w) / len(H)) + cp.square(cp.sum(w) - 1.5)
    return cp.Problem(cp.Minimize(loss + penalties), [w >= 0])


if __name__ == "__main__":
    import cvxprop as cx

    y = np.arange(12) % 3
    H = np.random.default_rng(0).normal(size=(4, 12, 3)) + np.multiply.outer(
        [2, 1, 0, -3], np.eye(3)[y]
    )
    print(cx.verify(build(H, y), cx.Stack(H, y).solve()))

"""Large-margin ordinal regression (section 4.2 of the thesis), with ranks r = 0, 1, ...

Rank r lies below a_r and rank r + 1 above b_r, each up to a slack xi >= 0.

    "fixed":  minimise 1/2 ||w||^2 + C sum xi,      with b_r = a_r + 2 and a_r <= a_{r+1}
    "sum":    minimise sum (a_r - b_r) + C sum xi,  with ||w|| <= 1 and a_r <= b_r <= a_{r+1}
"""

import cvxpy as cp
import numpy as np


def build(X, y, C=1.0, margin="fixed"):
    """X has a row per item, and y its rank; there are at least three ranks."""
    w, a, b = cp.Variable(X.shape[1], name="x"), cp.Variable(y.max()), cp.Variable(y.max())
    low, high = y < y.max(), y > 0
    over, under = cp.Variable(low.sum(), nonneg=True), cp.Variable(high.sum(), nonneg=True)
    sides = [X[low] @ w <= a[y[low]] + over, X[high] @ w >= b[y[high] - 1] - under]
    slack = C * (cp.sum(over) + cp.sum(under))
    if margin == "fixed":
        ordered = [b == a + 2, a[:-1] <= a[1:]]
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + slack), sides + ordered)
    ordered = [cp.norm(w) <= 1, a <= b, b[:-1] <= a[1:]]
    return cp.Problem(cp.Minimize(cp.sum(a - b) + slack), sides + ordered)


if __name__ == "__main__":
    import cvxprop as cx

    y = np.arange(18) % 3
    X = np.random.default_rng(0).normal(size=(18, 2)) + 4 * y[:, None]
    for margin in ("fixed", "sum"):
        print(cx.verify(build(X, y, margin=margin), cx.OrdinalSVM(X, y, margin=margin).solve()))

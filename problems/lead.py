"""LEAD, from "Graph Quality Judgement: A Large Margin Expedition".

    minimise    1/2 ||w||^2 + c1 sum_{i in l} h(y_i f(u_i)) + c2 sum_{j in u} h(yhat_j f(u_j))
    subject to  yhat_j in {-1, +1},  |mean(yhat) - mean(y_l)| <= beta

Here f(u) = w'u + b and h(v) = max(0, 1 - v). With yhat given it is an SVM. With yhat free it is a
mixed-integer program, in which M switches off the hinge of the label that was not chosen.
"""

import cvxpy as cp
import numpy as np


def build(U, y, c1=1.0, c2=0.01, beta=0.02, yhat=None):
    """U is n x T. y is +1, -1, or 0 where unknown. Some labelling must meet the balance."""
    x = cp.Variable(U.shape[1] + 1, name="x")
    w, f = x[:-1], U @ x[:-1] + x[-1]
    known = cp.sum_squares(w) / 2 + c1 * cp.sum(cp.pos(1 - cp.hstack([f[y > 0], -f[y < 0]])))
    if yhat is not None:
        return cp.Problem(cp.Minimize(known + c2 * cp.sum(cp.pos(1 - np.diag(yhat) @ f[y == 0]))))

    at_zero = c1 * np.sum(y != 0) + c2 * np.sum(y == 0)
    M = 2 + 2 * np.sqrt(2 * at_zero) * np.linalg.norm(U, axis=1).max()
    plus, xi = cp.Variable(np.sum(y == 0), boolean=True), cp.Variable(np.sum(y == 0), nonneg=True)
    constraints = [
        xi >= 1 - f[y == 0] - M * (1 - plus),
        xi >= 1 + f[y == 0] - M * plus,
        cp.abs(cp.mean(2 * plus - 1) - y[y != 0].mean()) <= beta,
    ]
    return cp.Problem(cp.Minimize(known + c2 * cp.sum(xi)), constraints)


if __name__ == "__main__":
    import cvxprop as cx

    truth = np.resize([1, -1], 14)
    U = np.tanh(truth[:, None] * [2, 0] + np.random.default_rng(0).normal(size=(14, 2)))
    y = np.where(np.arange(14) < 4, truth, 0)
    solution = cx.LEAD(U, y, baseline=None, unlabeled=0).solve()
    print(cx.verify(build(U, y, yhat=solution.assignment), solution))
    if "SCIP" in cp.installed_solvers():
        print(f"alternation {solution.objective:.6f}, global {build(U, y).solve('SCIP'):.6f}")

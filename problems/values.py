"""Real values v, known on the nodes l, with a weight for each.

    minimise  sum_{i<j} W_ij phi(f_i - f_j) + sum_{i in l} weight_i (f_i - v_i)^2

With phi the square, its closed form is (L + diag(weight)) f = weight * v. With the absolute value
it is total-variation denoising, which keeps jumps. Without weights, f_l = v_l.
"""

import cvxpy as cp
import numpy as np


def build(W, v, weights=None, phi=cp.square):
    """W is n x n. v is n or n x k, with NaN where it is unknown. weights has n entries."""
    V = v.reshape(len(v), -1)
    F, known = cp.Variable(V.shape, name="x"), ~np.isnan(V)
    i, j = np.nonzero(np.triu(W, 1))
    smoothness = cp.sum(W[i, j] @ phi(F[i] - F[j]))
    if weights is None:
        return cp.Problem(cp.Minimize(smoothness), [F[known] == V[known]])
    fit = cp.sum(cp.multiply(weights[:, None] * known, cp.square(F - np.nan_to_num(V))))
    return cp.Problem(cp.Minimize(smoothness + fit))


if __name__ == "__main__":
    import cvxprop as cx

    X = np.random.default_rng(0).normal(size=(20, 2))
    graph, v = cx.knn_graph(X, k=5), np.where(np.arange(20) < 8, 10 * X[:, 0], np.nan)
    weights = np.linspace(1, 3, 20)
    problem = cx.Propagation(
        graph, cx.Values(v), label_loss=lambda F, Y: cp.square(F - Y), label_weight=weights
    )
    print(cx.verify(build(graph.weights.toarray(), v, weights), problem.solve()))

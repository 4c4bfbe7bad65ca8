"""CRanking, and its form for partial rankings (sections 4.2.5 and 4.2.6 of the thesis).

    minimise  sum_i [log sum_pi exp(theta . d(pi, sigma_i)) - theta . d(truth_i, sigma_i)]
              + ridge ||theta||^2

d is Kendall's distance from each ranker. With `top`, a ranking ties all its items below that many.
A truth with ties stands for each way to break them, equally.
"""

from itertools import combinations, permutations

import cvxpy as cp
import numpy as np


def kendall(p, q):
    pairs = combinations(range(len(p)), 2)
    return sum(abs(np.sign(p[a] - p[b]) - np.sign(q[a] - q[b])) / 2 for a, b in pairs)


def build(rankings, truth, top=None, ridge=0.0):
    """rankings[i, j, a] is ranker j's rank of item a in case i, and truth[i, a] the true one."""
    theta, items = cp.Variable(rankings.shape[1], name="x"), truth.shape[1]
    full = np.array(list(permutations(range(items))))
    loss = ridge * cp.sum_squares(theta)
    for sigmas, true in zip(rankings, truth, strict=True):
        fitting = [pi for pi in full if (np.diff(true[np.argsort(pi)]) >= 0).all()]
        every, observed = (
            np.array([[kendall(pi, sigma) for sigma in sigmas] for pi in some])
            for some in (np.unique(full.clip(0, top), axis=0), np.clip(fitting, 0, top))
        )
        loss += cp.log_sum_exp(every @ theta) - observed.mean(axis=0) @ theta
    return cp.Problem(cp.Minimize(loss))


if __name__ == "__main__":
    import cvxprop as cx

    noise = np.random.default_rng(0).normal(size=(15, 3, 4)) * [[0], [1], [3]]
    ranks = (np.arange(4) + noise).argsort().argsort()
    rankings, truth = ranks[:, 1:], ranks[:, 0]
    print(cx.verify(build(rankings, truth), cx.CRanking(rankings, truth).solve()))
    print(cx.verify(build(rankings, truth, top=2), cx.CRanking(rankings, truth, top=2).solve()))

"""A mixture of experts by Guttman's point alienation (equation 4.1 of the thesis).

    maximise  sum_p a_p . theta   subject to  sum_p |a_p . theta| <= 1

a_p is the difference of the experts' scores over the preferred pair p. The measure is the ratio of
the two sums, which does not depend on the length of theta, so the denominator can be fixed.
"""

import cvxpy as cp
import numpy as np


def build(scores, pairs):
    """scores is documents x experts. In each pair of rows, the first is preferred."""
    theta = cp.Variable(scores.shape[1], name="x")
    margins = np.array([scores[i] - scores[j] for i, j in pairs]) @ theta
    return cp.Problem(cp.Maximize(cp.sum(margins)), [cp.sum(cp.abs(margins)) <= 1])


if __name__ == "__main__":
    import cvxprop as cx

    scores = np.random.default_rng(0).normal(size=(12, 3)) - np.outer(range(12), [0.3, 0.1, 0])
    pairs = [(i, j) for j in range(12) for i in range(j)]
    print(cx.verify(build(scores, pairs), cx.ExpertMixture(scores, pairs).solve()))

"""CRanking: a Mallows model that learns how far to trust each of some rankers."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.stats import rankdata

from cvxprop.core.immutable import shares_arguments
from cvxprop.core.problem import Problem
from cvxprop.core.solution import Solution
from cvxprop.numerics.orderings import Orderings
from cvxprop.support.checks import as_array, as_count, as_number, read_only, refuse_entries
from cvxprop.support.errors import InputError, TooLargeError
from cvxprop.support.memory import require_memory

_MOST_ITEMS = 16  # of a full ranking; with `top`, as many as give no more subsets
_MOST_LISTED = math.factorial(8)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CRankingSolution(Solution):
    """The solution of `CRanking`.

    Attributes
    ----------
    top : int or None
        How many items a prediction puts in order.
    """

    top: int | None

    def predict(self, rankings: Any) -> np.ndarray:
        """Combine the rankers' rankings into the most probable one.

        Parameters
        ----------
        rankings : array_like of shape (n_cases, n_rankers, n_items)
            As for `CRanking`. The number of items may differ from the problem's.

        Returns
        -------
        ndarray of shape (n_cases, n_items)
            Each item's rank, from 0. With `top=k`, all but the first `k` share the rank `k`.
        """
        ranks = _read_ranks(rankings, "rankings", 3)
        if ranks.shape[1] != len(self.x):
            raise InputError(f"rankings has {ranks.shape[1]} rankers, but theta has {len(self.x)}.")
        return Orderings(ranks, _ordered_count(ranks.shape[2], self.top)).best(-self.x)


class CRanking(Problem[CRankingSolution]):
    """Weigh some rankers by the likelihood of the true rankings.

    With `d` Kendall's distance, a ranking `pi` has a chance in proportion to
    `exp(sum_j theta_j d(pi, sigma_j))`, so a good ranker has `theta_j < 0`::

        minimise  sum_i [log sum_pi exp(sum_j theta_j d(pi, sigma_ij))
                         - sum_j theta_j d(truth_i, sigma_ij)] + ridge ||theta||^2

    `x` is `theta`. The statement lists every `pi`, so `verify` suits up to about six items. `solve`
    takes up to 16, with extra terms too, and more with a small `top`.

    Parameters
    ----------
    rankings : array_like of shape (n_cases, n_rankers, n_items)
        The rank, from 0, that each ranker gives each item. Items may share a rank, and a pair that
        is tied in only one of two rankings adds 1/2 to their distance.
    truth : array_like of shape (n_cases, n_items)
        The true ranks. Where items share one, the loss is the mean over the ways to order them.
    top : int, optional
        Let `pi` put only this many items in order, above the rest; `truth` is cut likewise. With 1,
        the model is a conditional logistic regression.
    ridge : float
        The weight of the penalty. Without one, a ranker that is always right leaves no optimum.

    Attributes
    ----------
    rankings, truth, top, ridge
        The arguments, checked.
    n_ordered : int
        How many items `pi` puts in order. The last of a full ranking does not count.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007,
    sections 4.2.5 and 4.2.6, after Lebanon and Lafferty.

    Examples
    --------
    >>> rankings = [[[0, 1, 2], [2, 1, 0]], [[1, 0, 2], [0, 1, 2]], [[2, 0, 1], [1, 2, 0]]]
    >>> solution = cx.CRanking(rankings, [[0, 1, 2], [1, 0, 2], [2, 1, 0]], ridge=0.1).solve()
    >>> solution.x.round(1), solution.predict([[[2, 0, 1], [0, 1, 2]]])
    (array([-1.7, -0.5]), array([[2, 0, 1]]))
    """

    @shares_arguments
    def __init__(
        self, rankings: Any, truth: Any, *, top: int | None = None, ridge: float = 0.0
    ) -> None:
        self.rankings = read_only(_read_ranks(rankings, "rankings", 3))
        self.truth = read_only(_read_ranks(truth, "truth", 2))
        cases, rankers, items = self.rankings.shape
        if self.truth.shape != (cases, items):
            raise InputError(
                f"truth has shape {self.truth.shape}, but rankings has {cases} cases of {items} "
                "items. rankings is cases by rankers by items."
            )
        self.top = None if top is None else as_count(top, "top")
        self.n_ordered = _ordered_count(items, self.top)
        self.ridge = as_number(ridge, "ridge", closed="[")
        require_memory(cases * items**2 * (24 + 9 * rankers), "All pairs", "Use fewer items.")

    @cached_property
    def truth_order(self) -> np.ndarray:
        """For each case, the chance that the truth puts item `a` above `b`, once it is cut."""
        return read_only(precedences(self.truth, self.n_ordered))

    def _distances(self, order: np.ndarray) -> np.ndarray:
        """Kendall's distances, cases x orders x rankers, from the chances of `a` above `b`."""
        above = self.rankings[..., None] < self.rankings[..., None, :]
        ours, theirs = (pairs.reshape(*pairs.shape[:2], -1) for pairs in (order, above))
        return ours @ (0.5 - theirs).transpose(0, 2, 1) + theirs.sum(axis=2)[:, None] / 2

    def formulate(self) -> cp.Problem:
        """The statement."""
        theta = cp.Variable(self.rankings.shape[1], name="x")
        listed = self._distances(self._every_order()[None])
        logits = cp.reshape(listed.reshape(-1, theta.size) @ theta, listed.shape[:2], order="C")
        observed = self._distances(self.truth_order[:, None]).sum(axis=(0, 1))
        loss = cp.sum(cp.log_sum_exp(logits, axis=1)) - observed @ theta
        return cp.Problem(cp.Minimize(loss + self.ridge * cp.sum_squares(theta)))

    def _every_order(self) -> np.ndarray:
        cases, rankers, items = self.rankings.shape
        remedy = "Check the fast path on fewer items or cases, or with a smaller top=."
        if (count := math.perm(items, self.n_ordered)) > _MOST_LISTED:
            raise TooLargeError(
                f"The statement would list {count:,} rankings, and the limit is {_MOST_LISTED:,}. "
                + remedy
            )
        require_memory(count * (100 * cases * rankers + 9 * items**2), "The statement", remedy)
        firsts = np.array(list(permutations(range(items), self.n_ordered)))
        ranks = np.full((count, items), self.n_ordered)
        np.put_along_axis(ranks, firsts, np.arange(self.n_ordered), axis=1)
        return ranks[:, :, None] < ranks[:, None, :]

    def make_solution(self, plain: Solution) -> CRankingSolution:
        """Adds `predict`."""
        return CRankingSolution(**vars(plain), top=self.top)


def precedences(ranks: np.ndarray, top: int) -> np.ndarray:
    """The chance that `a` is above `b`, once ties are broken at random and it is cut at `top`."""
    higher = rankdata(ranks, "min", axis=-1) - 1
    tied = rankdata(ranks, "max", axis=-1) - higher
    cut = tied - (top - higher).clip(0, tied)
    both_cut = cut * (cut - 1) / (tied * (tied - 1)).clip(1)
    lead = ranks[..., None, :] - ranks[..., None]
    among_equals = (1 - both_cut[..., None]) / 2 * (lead == 0) * (1 - np.eye(ranks.shape[-1]))
    return np.where(lead > 0, (1 - cut / tied)[..., None], among_equals)


def _read_ranks(given: Any, name: str, ndim: int) -> np.ndarray:
    ranks = as_array(given, name, ndim)
    if (items := ranks.shape[-1]) < 2:
        raise InputError(f"{name} has shape {ranks.shape}, but a ranking needs two items or more.")
    remedy = (
        f"A ranking gives each item a whole number from 0, the best, to at most {items - 1}. For "
        'scores, pass scipy.stats.rankdata(-scores, "min", axis=-1) - 1.'
    )
    refuse_entries(ranks, (ranks < 0) | (ranks >= items) | (ranks != ranks.round()), name, remedy)
    best = ranks.min(axis=-1, keepdims=True)
    refuse_entries(ranks, (ranks == best) & (best > 0), name, f"No item is above it. {remedy}")
    return ranks.astype(np.intp)


def _ordered_count(items: int, top: int | None) -> int:
    count = min(top or items, items - 1)
    subsets = sum(math.comb(items, size) for size in range(min(count, _MOST_ITEMS + 1) + 1))
    if subsets > 2**_MOST_ITEMS or items >= 2**15:
        raise TooLargeError(
            f"{items} items are too many{f' for top={top}' * bool(top)}. The limit is "
            f"{_MOST_ITEMS} items in full; or, with top=, {2**_MOST_ITEMS:,} sets of at most that "
            "many items."
        )
    return count

"""Large-margin ranking: from pairs of preferences, or from ordered ranks."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.formula import documented_formulas
from cvxprop.core.immutable import shares_arguments
from cvxprop.core.problem import Problem
from cvxprop.core.solution import Solution
from cvxprop.numerics.thresholds import Threshold, ordered_thresholds
from cvxprop.support.checks import (
    as_choice,
    as_matrix,
    as_number,
    as_pairs,
    read_only,
    row_names,
)
from cvxprop.support.errors import InputError, SolveError
from cvxprop.support.labels import UNKNOWN, read_labels


class RankingSVM(Problem):
    """A linear ranker, learnt from pairs of preferences.

    ::

        minimise  ||w||^2 / 2 + c sum_(i, j) max(0, 1 - w'(X_i - X_j))

    `x` is `w`, and the scores are `X w`.

    Parameters
    ----------
    X : array_like or sparse matrix
        A row of features for each item.
    pairs : array_like
        Row numbers `(i, j)`, where `i` is preferred to `j`.
    c : float
        The cost of a pair that is out of order.

    Attributes
    ----------
    X, pairs, c
        The arguments, checked.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007,
    chapter 4.

    Examples
    --------
    >>> cx.RankingSVM([[0.0], [1.0], [3.0]], [(1, 0), (2, 1)], c=10).solve().scores.round(3)
    array([0., 1., 3.])
    """

    @shares_arguments
    def __init__(self, X: Any, pairs: Any, *, c: float = 1.0) -> None:
        self.X, self.c = read_only(as_matrix(X, "X")), as_number(c, "c")
        self.pairs = read_only(as_pairs(pairs, "X", self.X.shape[0]))
        self.scale = _scale_of(self.X)

    def formulate(self) -> cp.Problem:
        """The statement."""
        w = cp.Variable(self.X.shape[1], name="x")
        margins = (self.X[self.pairs[:, 0]] - self.X[self.pairs[:, 1]]) @ w
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.c * cp.sum(cp.pos(1 - margins))))

    def make_solution(self, plain: Solution) -> Solution:
        """Scores the rows of `X`."""
        return dataclasses.replace(plain, scores=self.X @ plain.x)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OrdinalSolution(Solution):
    """The solution of `OrdinalSVM`.

    Attributes
    ----------
    classes : ndarray
        The ranks, in order.
    thresholds : ndarray
        The values of `X w` that part them.
    """

    classes: np.ndarray
    thresholds: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """The rank of each row of the problem's `X`."""
        return self.classes[np.searchsorted(self.thresholds, self.scores)]

    def predict(self, X: Any) -> np.ndarray:
        """The rank of each new row.

        Parameters
        ----------
        X : array_like or sparse matrix
            Rows with the problem's features.
        """
        rows = as_matrix(X, "X")
        if rows.shape[1] != len(self.x):
            raise InputError(f"X has {rows.shape[1]} features, but w has {len(self.x)}.")
        return self.classes[np.searchsorted(self.thresholds, rows @ self.x)]


class OrdinalSVM(Problem[OrdinalSolution]):
    """Ordinal regression: one direction `w`, and ordered thresholds between the ranks.

    With `h` the hinge and a fixed margin::

        minimise  ||w||^2 / 2 + c sum_r [sum_(rank r) h(b_r - w'X_i) + sum_(r + 1) h(w'X_i - b_r)]

    With the sum of margins, rank `r` lies below `a_r` and rank `r + 1` above `b_r`, up to a slack::

        minimise  sum_r (a_r - b_r) + c sum(slack)   subject to ||w|| <= 1

    `x` is `w`, and the scores are `X w`.

    Parameters
    ----------
    X : array_like or sparse matrix
        A row of features for each item.
    y : array_like or Series
        Each row's rank. Ordered categories keep their order, and unknown ranks are left out.
    c : float
        The cost of a row on the wrong side of a threshold.
    margin : {"fixed", "sum"}
        Which of the two problems to state.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    classes : ndarray
        The ranks, in order.
    members : list of ndarray
        The row numbers of each rank.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007,
    chapter 4.

    Examples
    --------
    >>> cx.OrdinalSVM([[0], [2], [4], [6]], [1, 2, None, 3], c=10).solve().thresholds.round(2)
    array([1., 4.])
    """

    @shares_arguments
    def __init__(
        self, X: Any, y: Any, *, c: float = 1.0, margin: str = "fixed", unlabeled: Any = UNKNOWN
    ) -> None:
        self.X, self.c = read_only(as_matrix(X, "X")), as_number(c, "c")
        self.margin = as_choice(margin, "margin", ("fixed", "sum"))
        ranks = read_labels(y, self.X.shape[0], row_names(X), unlabeled, fractions=True)
        self.classes = ranks.classes
        self.members = [np.flatnonzero(ranks.codes == r) for r in range(len(ranks.classes))]
        self.scale = _scale_of(self.X) if self.margin == "fixed" else 1.0

    def formulate(self) -> cp.Problem:
        """The statement. For "sum", the thresholds alternate: `a_1, b_1, a_2, ...`."""
        w, fixed = cp.Variable(self.X.shape[1], name="x"), self.margin == "fixed"
        cuts = cp.Variable((len(self.classes) - 1) * (1 if fixed else 2), name="thresholds")
        a, b = (cuts - 1, cuts + 1) if fixed else (cuts[0::2], cuts[1::2])
        slack = sum(
            cp.sum(cp.pos(self.X[lower] @ w - a[r])) + cp.sum(cp.pos(b[r] - self.X[upper] @ w))
            for r, (lower, upper) in enumerate(pairwise(self.members))
        )
        ordered = [cp.diff(cuts) >= 0] if cuts.size > 1 else []
        if fixed:
            return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.c * slack), ordered)
        return cp.Problem(cp.Minimize(cp.sum(a - b) + self.c * slack), [cp.norm(w) <= 1, *ordered])

    def auxiliaries(self, x: np.ndarray) -> Mapping[str, Any]:
        """The best thresholds for the direction `x`."""
        scores, none = self.X @ x, np.zeros(0)
        parts = []
        for lower, upper in pairwise(scores[rows] for rows in self.members):
            if self.margin == "fixed":
                parts.append(Threshold(0.0, lower + 1, upper - 1))
            else:
                parts += [Threshold(1 / self.c, lower, none), Threshold(-1 / self.c, none, upper)]
        require_bounded(self)
        return {"thresholds": ordered_thresholds(parts)}

    def _formula(self) -> str:
        return "".join(documented_formulas(self)[self.margin == "sum" :][:1])

    def make_solution(self, plain: Solution) -> OrdinalSolution:
        """Scores the rows of `X`, and adds the thresholds."""
        cuts = self.auxiliaries(plain.x)["thresholds"]
        thresholds = cuts if self.margin == "fixed" else cuts.reshape(-1, 2).mean(axis=1)
        scored = vars(plain) | {"scores": self.X @ plain.x}
        return OrdinalSolution(**scored, classes=self.classes, thresholds=thresholds)


def require_bounded(problem: OrdinalSVM) -> None:
    """Refuse a sum of margins that gains more by widening than the outer ranks' slack costs."""
    fewest = min(len(problem.members[0]), len(problem.members[-1]))
    if problem.margin == "sum" and 1 / problem.c > fewest:
        raise SolveError(
            f"The sum of margins is unbounded for c={problem.c:g}. Use c of at least "
            f'{1 / fewest:.3g}, or margin="fixed".'
        )


def _scale_of(X: Any) -> float:
    """A margin of 1 between large features needs only a tiny `w`, which is no objective of 0."""
    return 1 / max(float(abs(X).max()), 1.0) ** 2

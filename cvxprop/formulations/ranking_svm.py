"""Large-margin ranking: from pairs of preferences, or from ordered ranks."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.generic import Outcome
from cvxprop.core.problem import Problem
from cvxprop.core.solution import Answer, Solution
from cvxprop.numerics.thresholds import Threshold, ordered_thresholds
from cvxprop.support.checks import (
    as_array,
    as_choice,
    as_matrix,
    as_number,
    read_only,
    refuse_entries,
    row_names,
)
from cvxprop.support.errors import InputError, SolveError
from cvxprop.support.labels import UNKNOWN, read_labels


class RankingSVM(Problem):
    """Minimise `||w||^2 / 2 + c sum h(w'(x_i - x_j))` over the pairs `(i, j)`, `i` preferred.

    `pairs` holds row numbers of `X`. `x` is `w`, and the scores are `X w`.

    >>> cx.RankingSVM([[0.0], [1.0], [3.0]], [(1, 0), (2, 1)], c=10).solve().scores.round(3)
    array([0., 1., 3.])
    """

    def __init__(self, X: Any, pairs: Any, *, c: float = 1.0) -> None:
        self.X, self.c = self._adopt(X, as_matrix(X, "X")), as_number(c, "c")
        rows, n = as_array(pairs, "pairs", 2), self.X.shape[0]
        if rows.shape[1] != 2:
            raise InputError(f"pairs must have two columns, but its shape is {rows.shape}.")
        stray = (rows < 0) | (rows >= n) | (rows != rows.round())
        refuse_entries(rows, stray, "pairs", f"Give row numbers of X, from 0 to {n - 1}.")
        same = (rows[:, :1] == rows[:, 1:]).repeat(2, axis=1)
        refuse_entries(rows, same, "pairs", "A row cannot be preferred to itself.")
        self.pairs = read_only(rows.astype(np.intp))

    def formulate(self) -> cp.Problem:
        """The statement."""
        w = cp.Variable(self._shape(), name="x")
        margins = (self.X[self.pairs[:, 0]] - self.X[self.pairs[:, 1]]) @ w
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.c * cp.sum(cp.pos(1 - margins))))

    def _objective(self, x: np.ndarray) -> float:
        preferred, other = (self.X @ x)[self.pairs.T]
        return x @ x / 2 + self.c * (1 - preferred + other).clip(0).sum()

    def _shape(self) -> tuple[int, ...]:
        return (self.X.shape[1],)

    def _read_out(self, answer: Answer) -> dict[str, Any]:
        return {"scores": self.X @ answer.x}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OrdinalSolution(Solution):
    """Adds the ranks as `classes`, and the `thresholds` on `X w` that part them."""

    classes: np.ndarray
    thresholds: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """The rank of each row of the problem's `X`."""
        return self.classes[np.searchsorted(self.thresholds, self.scores)]

    def predict(self, X: Any) -> np.ndarray:
        """The rank of each new row."""
        rows = as_matrix(X, "X")
        if rows.shape[1] != len(self.x):
            raise InputError(f"X has {rows.shape[1]} features, but w has {len(self.x)}.")
        return self.classes[np.searchsorted(self.thresholds, rows @ self.x)]


class OrdinalSVM(Problem[OrdinalSolution]):
    """Ordinal regression: one direction `w`, and ordered thresholds between the ranks.

    - "fixed": minimise `||w||^2 / 2 + c sum_r [sum_r h(b_r - w'x) + sum_{r+1} h(w'x - b_r)]`;
    - "sum": minimise `sum_r (a_r - b_r) + c sum(slack)` with `||w|| <= 1`, where rank `r` lies
      below `a_r` and rank `r + 1` above `b_r`, up to the slack.

    `x` is `w`. Ordered categories keep their order, and unknown ranks are left out.

    >>> cx.OrdinalSVM([[0], [2], [4], [6]], [1, 2, None, 3], c=10).solve().thresholds.round(2)
    array([1., 4.])
    """

    _solution_class = OrdinalSolution

    def __init__(
        self, X: Any, y: Any, *, c: float = 1.0, margin: str = "fixed", unlabeled: Any = UNKNOWN
    ) -> None:
        self.X, self.c = read_only(as_matrix(X, "X")), as_number(c, "c")
        self.margin = as_choice(margin, "margin", ("fixed", "sum"))
        ranks = read_labels(y, self.X.shape[0], row_names(X), unlabeled, fractions=True)
        self.classes = ranks.classes
        self._members = [np.flatnonzero(ranks.codes == r) for r in range(len(ranks.classes))]

    def formulate(self) -> cp.Problem:
        """The statement. For "sum", the thresholds alternate: `a_1, b_1, a_2, ...`."""
        w, fixed = cp.Variable(self._shape(), name="x"), self.margin == "fixed"
        cuts = cp.Variable((len(self.classes) - 1) * (1 if fixed else 2), name="thresholds")
        a, b = (cuts - 1, cuts + 1) if fixed else (cuts[0::2], cuts[1::2])
        slack = sum(
            cp.sum(cp.pos(self.X[lower] @ w - a[r])) + cp.sum(cp.pos(b[r] - self.X[upper] @ w))
            for r, (lower, upper) in enumerate(pairwise(self._members))
        )
        ordered = [cp.diff(cuts) >= 0] if cuts.size > 1 else []
        if fixed:
            return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.c * slack), ordered)
        return cp.Problem(cp.Minimize(cp.sum(a - b) + self.c * slack), [cp.norm(w) <= 1, *ordered])

    def auxiliaries(self, x: np.ndarray) -> Mapping[str, Any]:
        """The best thresholds for the direction `x`."""
        scores, none = self.X @ x, np.zeros(0)
        parts = []
        for lower, upper in pairwise(scores[rows] for rows in self._members):
            if self.margin == "fixed":
                parts.append(Threshold(0.0, lower + 1, upper - 1))
            else:
                parts += [Threshold(1 / self.c, lower, none), Threshold(-1 / self.c, none, upper)]
        self._require_bounded()
        return {"thresholds": ordered_thresholds(parts)}

    def _require_bounded(self) -> None:
        fewest = min(len(self._members[0]), len(self._members[-1]))
        if self.margin == "sum" and 1 / self.c > fewest:
            raise SolveError(
                f"The sum of margins is unbounded for c={self.c:g}. Use c of at least "
                f'{1 / fewest:.3g}, or margin="fixed".'
            )

    def _solve_generic(self, solver: str, options: Mapping[str, Any]) -> Outcome:
        self._require_bounded()
        outcome = super()._solve_generic(solver, options)
        # The objective is homogeneous in w, so the optimum is on the unit sphere or it is zero.
        collapsed = self.margin == "sum" and np.linalg.norm(outcome.x) < 0.5
        if collapsed and self._holds("auxiliaries"):
            raise SolveError(
                "The ranks overlap, so the sum of margins gives w = 0. "
                'Use margin="fixed", or lower c.'
            )
        return outcome

    def _shape(self) -> tuple[int, ...]:
        return (self.X.shape[1],)

    def _read_out(self, answer: Answer) -> dict[str, Any]:
        cuts = self.auxiliaries(answer.x)["thresholds"]
        thresholds = cuts if self.margin == "fixed" else cuts.reshape(-1, 2).mean(axis=1)
        return {"scores": self.X @ answer.x, "classes": self.classes, "thresholds": thresholds}

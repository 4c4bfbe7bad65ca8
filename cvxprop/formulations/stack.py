"""The stack: a convex blend of learners, fitted on what each says of the labels that it lacked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.special import softmax

from cvxprop.core.immutable import shares_arguments
from cvxprop.core.solution import Solution
from cvxprop.labels.class_solution import ClassificationSolution
from cvxprop.labels.classification import ClassificationProblem
from cvxprop.support.checks import as_array, as_number, read_only, refuse_entries
from cvxprop.support.errors import InputError
from cvxprop.support.labels import UNKNOWN, refuse_targets


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StackSolution(ClassificationSolution):
    """The solution of `Stack`. Its scores are the blend of the held-out scores, as probabilities.

    Attributes
    ----------
    weights : Series
        `w`, by learner.
    """

    weights: pd.Series

    def predict_proba(self, scores: Any) -> np.ndarray:
        """Blend the learners' scores of any rows.

        Parameters
        ----------
        scores : array_like of shape (n_learners, n_rows, n_classes), or dict
            Each learner's scores, on the scale of its held-out ones.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities.
        """
        if isinstance(scores, Mapping) and set(scores) == set(self.weights.index):
            scores = [scores[name] for name in self.weights.index]
        scores, expected = as_array(scores, "scores", 3), (len(self.x), len(self.classes))
        if scores.shape[::2] != expected:
            raise InputError(
                f"scores has shape {scores.shape}, but must be {expected[0]} learners by any "
                f"number of rows by {expected[1]} classes."
            )
        return blend(self.x, scores, self._shares)

    def _facts(self) -> dict[str, Any]:
        weights = {f"weight of {name}": f"{w:.3f}" for name, w in self.weights.items()}
        return super()._facts() | weights


class Stack(ClassificationProblem[StackSolution]):
    """Weigh many learners by how well they predict labels that they were not given.

    With `H_t` the held-out scores of learner `t`, and `pi` the labelled class shares::

        minimise  sum_i cross_entropy(softmax(sum_t w_t H_ti + log pi), y_i)
                  + spread ||w - mean(w)||^2 + (sum(w) - total)^2        subject to w >= 0

    `x` is `w`. The penalties keep a few labels from choosing a winner by luck. They suit scores
    whose rows are centred and have a root mean square of 1, which `AutoClassifier` sees to.

    Parameters
    ----------
    held_out : array_like of shape (n_learners, n_rows, n_classes), or dict
        Each learner's scores of each row, found without that row's label, with the classes in
        sorted order. A dict names the learners. A row that holds NaN counts only in `pi`.
    y : array_like or Series
        The label of each row. None, NaN, "" and -1 mean unknown, and such rows do not count.
    spread : float
        The cost of unequal weights.
    total : float
        What the weights add up to where the labels say nothing.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    held_out : ndarray
        The `H_t`, with 0 in place of NaN.
    counted : ndarray of bool
        The rows in the sum.
    classes, labeled, targets, shares
        As for `ClassificationProblem`; `shares` is `pi`.

    Examples
    --------
    >>> y = [0, 1] * 10
    >>> problem = cx.Stack({"right": np.eye(2)[y], "wrong": 1 - np.eye(2)[y]}, y)
    >>> problem.solve().weights.round(2).to_dict(), cx.verify(problem).ok
    ({'right': 1.27, 'wrong': 0.23}, True)
    """

    @shares_arguments
    def __init__(
        self,
        held_out: Any,
        y: Any,
        *,
        spread: float = 5.0,
        total: float = 1.5,
        unlabeled: Any = UNKNOWN,
    ) -> None:
        refuse_targets(y, "Stack")
        named = isinstance(held_out, Mapping)
        H = as_array(list(held_out.values()) if named else held_out, "held_out", 3, finite=False)
        refuse_entries(H, np.isinf(H), "held_out", "Scores must be finite, or NaN where unknown.")
        super().__init__(y, unlabeled=unlabeled)
        if H.shape[1:] != self.targets.shape:
            raise InputError(
                f"held_out has shape {H.shape}, but must be learners by rows by classes, and y has "
                f"{len(self.labeled)} rows and {len(self.classes)} classes."
            )
        self.spread, self.total = as_number(spread, "spread"), as_number(total, "total")
        self.counted = read_only(self.labeled & ~np.isnan(H).any(axis=(0, 2)))
        self.held_out = read_only(np.nan_to_num(H))
        self._names = pd.Index(list(held_out) if named else range(len(H)), tupleize_cols=False)

    def formulate(self) -> cp.Problem:
        """The statement."""
        H, Y = self.held_out[:, self.counted], self.targets[self.counted]
        w = cp.Variable(len(H), name="x")
        cost = self.spread * cp.sum_squares(w - cp.mean(w)) + cp.square(cp.sum(w) - self.total)
        if len(Y):
            blended = cp.reshape(H.reshape(len(H), -1).T @ w, Y.shape, order="C")
            logits = blended + np.log(self.shares)[None, :]
            cost += cp.sum(cp.log_sum_exp(logits, axis=1)) - cp.sum(cp.multiply(Y, logits))
        return cp.Problem(cp.Minimize(cost), [w >= 0])

    def scores(self, x: np.ndarray) -> np.ndarray:
        """The blend of the held-out scores."""
        return blend(x, self.held_out, self.shares)

    def make_solution(self, plain: Solution) -> StackSolution:
        """Adds the weights by name."""
        weights = pd.Series(plain.x, self._names, name="weight")
        return StackSolution(**vars(super().make_solution(plain)), weights=weights)

    def solution_warnings(self, solution: StackSolution) -> list[Warning]:
        """None: its labels only show how well the blend does."""
        return []


def blend(weights: np.ndarray, scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`softmax(sum_t w_t Z_t + log pi)`."""
    return softmax(np.einsum("t,tik->ik", weights, scores) + np.log(shares), axis=1)

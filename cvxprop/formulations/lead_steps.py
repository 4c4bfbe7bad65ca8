"""The two convex steps of LEAD, and the annealed alternation between them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

from cvxprop.core.problem import Problem
from cvxprop.core.statement import call_user_function, require_convex
from cvxprop.numerics.hinge import Hinge
from cvxprop.support.checks import read_only
from cvxprop.support.errors import InputError, SolveError

MarginLoss = Callable[[cp.Expression], cp.Expression] | None

_FIRST_COST = 1e-6
_STALLED = 1e-9
_MOST_ALTERNATIONS = 1000


def margin_losses(loss: MarginLoss, margins: cp.Expression) -> cp.Expression:
    """The loss of each margin; None is the hinge."""
    if loss is None:
        return cp.pos(1 - margins)
    losses = call_user_function(loss, "loss", margins)
    if losses.shape != margins.shape:
        raise InputError(f"Your loss must return one value per margin, not shape {losses.shape}.")
    require_convex(losses, "Your loss")
    return losses


def margin_loss_values(loss: MarginLoss, margins: np.ndarray) -> np.ndarray:
    """`margin_losses` for numbers."""
    if loss is None or not margins.size:
        return (1 - margins).clip(0)
    return np.asarray(margin_losses(loss, cp.Constant(margins)).value)


class SVMStep(Problem):
    """Minimise `||w||^2 / 2 + sum_i cost_i loss(sign_i (w'u_i + b))`. `x` is `(w, b)`."""

    def __init__(
        self, features: np.ndarray, signs: np.ndarray, costs: np.ndarray, loss: MarginLoss = None
    ) -> None:
        self.features = self._adopt(features, features)
        self.signs, self.costs = self._adopt(signs, signs), self._adopt(costs, costs)
        self.loss = loss

    def formulate(self) -> cp.Problem:
        """The statement."""
        x = cp.Variable(self._shape(), name="x")
        risk = self.costs @ margin_losses(self.loss, self._hinge().rows @ x)
        return cp.Problem(cp.Minimize(cp.sum_squares(x[:-1]) / 2 + risk))

    def _hinge(self) -> Hinge:
        n, width = self.features.shape
        rows = np.empty((width + 1, n))  # by columns, which is how a tall product runs fastest
        np.multiply(self.features.T, self.signs, out=rows[:-1])
        rows[-1] = self.signs
        return Hinge(rows.T, self.costs, np.ones(n), width)

    def _objective(self, x: np.ndarray) -> float:
        losses = margin_loss_values(self.loss, self.signs * (self.features @ x[:-1] + x[-1]))
        return float(x[:-1] @ x[:-1] / 2 + np.einsum("i,i", self.costs, losses))

    def _shape(self) -> tuple[int, ...]:
        return (self.features.shape[1] + 1,)

    def _facts(self) -> dict[str, Any]:
        return {"features": self.features} | super()._facts()


class LabelStep(Problem):
    """Choose the labels `x` in [-1, 1] of least loss, with between `fewest` and `most` positives.

    It is a linear program with an integral optimum.
    """

    def __init__(
        self, decisions: np.ndarray, fewest: int, most: int, cost: float, loss: MarginLoss = None
    ) -> None:
        self.decisions = self._adopt(decisions, decisions)
        self.fewest, self.most, self.scale, self.loss = fewest, most, cost, loss

    @cached_property
    def losses(self) -> np.ndarray:
        """Each point's loss if it is labelled -1, and if it is labelled +1."""
        sides = [margin_loss_values(self.loss, sign * self.decisions) for sign in (-1, 1)]
        return read_only(self.scale * np.stack(sides))

    def formulate(self) -> cp.Problem:
        """The statement."""
        labels = cp.Variable(self._shape(), name="x")
        positive = (1 + labels) / 2
        risk = self.losses[0] @ (1 - positive) + self.losses[1] @ positive
        balance = [cp.sum(positive) >= self.fewest, cp.sum(positive) <= self.most]
        return cp.Problem(cp.Minimize(risk), [labels >= -1, labels <= 1, *balance])

    def _sorted_optimum(self) -> np.ndarray:
        # The hinge's gain rises with the decision itself, which also has more digits.
        gains = self.decisions if self.loss is None else self.losses[0] - self.losses[1]
        return self._label_best(gains, int((gains > 0).sum()))

    def _round(self, x: np.ndarray) -> np.ndarray:
        """A vertex as good as `x`: an interior-point solver splits its ties evenly."""
        return self._label_best(x.round(4), round(float((1 + x).sum() / 2)))

    def _label_best(self, merit: np.ndarray, count: int) -> np.ndarray:
        """+1 for the best, as many as the balance allows of `count`; ties go by index."""
        count = min(max(count, self.fewest), self.most)
        if count == 0:
            return np.full(len(merit), -1.0)
        least = np.partition(merit, -count)[-count]
        labels = np.where(merit > least, 1.0, -1.0)
        labels[np.flatnonzero(merit == least)[: count - (merit > least).sum()]] = 1.0
        return labels

    def _objective(self, x: np.ndarray) -> float:
        return float(np.sum(self.losses * np.stack([1 - x, 1 + x])) / 2)

    def _shape(self) -> tuple[int, ...]:
        return self.decisions.shape


@dataclass(frozen=True)
class Alternation:
    """A local optimum, the SVM step's gap there, and the objective after every step."""

    x: np.ndarray
    gap: float
    history: pd.DataFrame


def alternate(
    problem: Any,
    fit: Callable[[SVMStep, np.ndarray | None], tuple[np.ndarray, float]],
    relabel: Callable[[LabelStep], np.ndarray],
    start: np.ndarray | None = None,
) -> Alternation:
    """Alternate while the unlabelled points' cost doubles up to `c2`; from `start`, begin at `c2`.

    `fit(step, previous x)` returns the SVM step's `x` and a lower bound on its objective.
    """
    cost, x, history = min(_FIRST_COST * problem.c1, problem.c2), start, []
    labels = problem._first_assignment()
    if start is not None:
        cost, labels = problem.c2, problem._assignment(start)
    while True:
        step = problem._svm_step(labels, cost)
        x, bound = fit(step, x)
        value = step._value(x)
        history.append((cost, "svm", value))
        for _ in range(_MOST_ALTERNATIONS):
            if not len(labels) or np.array_equal(better := relabel(problem.label_step(x)), labels):
                break
            labels, step = better, problem._svm_step(better, cost)
            value = step._value(x)
            history.append((cost, "labels", value))
            refit, bound = fit(step, x)
            if (lower := step._value(refit)) >= value - _STALLED * abs(value):
                break  # x is optimal for its own labels already
            x, value = refit, lower
            history.append((cost, "svm", value))
        else:
            raise SolveError(f"LEAD did not settle in {_MOST_ALTERNATIONS} alternations.")
        if cost >= problem.c2:
            table = pd.DataFrame(history, columns=["c2", "step", "objective"])
            return Alternation(x, value - bound, table)
        cost = min(2 * cost, problem.c2) if len(labels) else problem.c2

"""The two convex steps of LEAD, and the loss of a margin."""

from collections.abc import Callable
from functools import cached_property

import cvxpy as cp
import numpy as np

from cvxprop.core.immutable import shares_arguments
from cvxprop.core.problem import Problem
from cvxprop.core.statement import call_user_function, require_convex
from cvxprop.numerics.selection import signs_of_largest
from cvxprop.support.checks import read_only
from cvxprop.support.errors import InputError

MarginLoss = Callable[[cp.Expression], cp.Expression] | None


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


def signed_rows(features: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The matrix that takes `(w, b)` to the margins `sign_i (w'u_i + b)`.

    With the signs in it, `to_cvxpy()` is safe where CVXPY infers wrong bounds for a product.
    """
    rows = np.empty((features.shape[1] + 1, len(signs)))  # a tall product is fastest by columns
    np.multiply(features.T, signs, out=rows[:-1])
    rows[-1] = signs
    return rows.T


class SVMStep(Problem):
    """What `LEAD.svm_step` returns: an SVM whose bias is not penalised.

    ::

        minimise  ||w||^2 / 2 + sum_i cost_i loss(sign_i (w'u_i + b))

    `x` is `(w, b)`.

    Parameters
    ----------
    features : ndarray
        The rows `u_i`.
    signs, costs : ndarray
        Each row's label, -1 or 1, and the weight of its loss.
    loss : callable, optional
        The loss of the margins, in place of the hinge.
    """

    @shares_arguments
    def __init__(
        self, features: np.ndarray, signs: np.ndarray, costs: np.ndarray, loss: MarginLoss = None
    ) -> None:
        self.features, self.signs, self.costs = map(read_only, (features, signs, costs))
        self.loss = loss

    def formulate(self) -> cp.Problem:
        """The statement."""
        x = cp.Variable(self.features.shape[1] + 1, name="x")
        risk = self.costs @ margin_losses(self.loss, signed_rows(self.features, self.signs) @ x)
        return cp.Problem(cp.Minimize(cp.sum_squares(x[:-1]) / 2 + risk))


class LabelStep(Problem):
    """What `LEAD.label_step` returns: a linear program with an integral optimum.

    ::

        minimise  cost sum_j [(1 + x_j) loss(f_j) + (1 - x_j) loss(-f_j)] / 2

    over labels `x` in [-1, 1], of which between `fewest` and `most` are positive.

    Parameters
    ----------
    decisions : ndarray
        The values `f_j`.
    fewest, most : int
        The bounds on the number of positive labels.
    cost : float
        The weight of the losses.
    loss : callable, optional
        The loss of the margins, in place of the hinge.
    """

    @shares_arguments
    def __init__(
        self, decisions: np.ndarray, fewest: int, most: int, cost: float, loss: MarginLoss = None
    ) -> None:
        self.decisions = read_only(decisions)
        self.fewest, self.most, self.scale, self.loss = fewest, most, cost, loss

    @cached_property
    def losses(self) -> np.ndarray:
        """Each point's loss if it is labelled -1, and if it is labelled +1."""
        sides = [margin_loss_values(self.loss, sign * self.decisions) for sign in (-1, 1)]
        return read_only(self.scale * np.stack(sides))

    @property
    def best_labels(self) -> np.ndarray:
        """+1 for the points that gain most from it, as many as the balance allows."""
        # The hinge's gain rises with the decision itself, which also has more digits.
        gains = self.decisions if self.loss is None else self.losses[0] - self.losses[1]
        return signs_of_largest(gains, min(max(int((gains > 0).sum()), self.fewest), self.most))

    def formulate(self) -> cp.Problem:
        """The statement."""
        labels = cp.Variable(len(self.decisions), name="x")
        positive = (1 + labels) / 2
        risk = self.losses[0] @ (1 - positive) + self.losses[1] @ positive
        balance = [cp.sum(positive) >= self.fewest, cp.sum(positive) <= self.most]
        return cp.Problem(cp.Minimize(risk), [labels >= -1, labels <= 1, *balance])

"""Local and global consistency: smooth on the graph, and close to the labels everywhere."""

import copy
import dataclasses
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.immutable import shares_arguments
from cvxprop.core.solution import Solution
from cvxprop.core.solve.solving import solve
from cvxprop.formulations.energy import quadratic_energy
from cvxprop.labels.graph_problem import GraphProblem
from cvxprop.labels.targets import per_entry
from cvxprop.labels.values import Values
from cvxprop.numerics.laplacian.goals import UNDERFLOW
from cvxprop.support.checks import as_number, read_only
from cvxprop.support.labels import UNKNOWN

_FINE = 1e-9


class LocalGlobal(GraphProblem):
    """Local and global consistency: labels are not clamped, so a wrong one can be outvoted.

    ::

        minimise  sum_e w_e ||F_i/sqrt(d_i) - F_j/sqrt(d_j)||^2 + mu ||F - Y||^2

    `x` is `F`, `n x k`. It fades with the distance from the labels, and the scores are its rows
    scaled to sum to 1. The certificate bounds the error of both, however small a row of `F` is.
    For `Values`, `F` fades too, so the solution's values are `F / reach`.

    Parameters
    ----------
    graph : Graph, or anything that `Graph` accepts
        The nodes and their weights `w`.
    y : array_like, Series, dict, SoftLabels or Values
        A label for each node, where None, NaN, "" and -1 mean unknown; or numbers in their place.
    alpha : float
        Between 0 and 1. The closer to 1, the further the labels spread.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    mu : float
        `(1 - alpha) / alpha`.
    graph, classes, labeled, targets, shares, unreached
        As for `GraphProblem`; `targets` is `Y`.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007,
    equation 2.10.

    Examples
    --------
    >>> cx.LocalGlobal(path, ["a", None, None, "b", None], alpha=0.5).solve().labels.tolist()
    ['a', 'a', 'b', 'b', 'b']
    """

    _scores_are_shares_of_x = True

    @shares_arguments
    def __init__(
        self, graph: Any, y: Any, *, alpha: float = 0.99, unlabeled: Any = UNKNOWN
    ) -> None:
        self.alpha = as_number(alpha, "alpha", 0, 1)
        self.mu = (1 - self.alpha) / self.alpha
        super().__init__(graph, y, unlabeled=unlabeled)
        if self.has_values:  # `F` fades to 0, whatever their level
            self.variable_scale = float(np.abs(self.target_range).max()) or 1.0
            self.variable_offset, self.scale = 0.0, self.variable_scale**2

    @cached_property
    def reach(self) -> np.ndarray:
        """The `F` of targets that are 1 wherever they are known."""
        ones = Values(np.where(per_entry(self.labeled), 1.0, np.nan))
        return read_only(solve(LocalGlobal(self.graph, ones, alpha=self.alpha), tol=_FINE).x)

    def formulate(self) -> cp.Problem:
        """The statement."""
        F = cp.Variable(self.targets.shape, name="x")
        smoothness = quadratic_energy(F, self.graph.laplacian(normalized=True))
        return cp.Problem(cp.Minimize(smoothness + self.mu * cp.sum_squares(F - self.targets)))

    def scores(self, x: np.ndarray) -> np.ndarray:
        """The rows of `x`, scaled to sum to 1; or for values, divided by their `reach`."""
        sums = self._masses(x)
        return x / np.where(sums > 0, sums, 1.0)

    def unreached_at(self, x: np.ndarray) -> np.ndarray:
        """The unreached nodes, and those whose rows of `x` underflow."""
        return self.unreached | (self._masses(x) < UNDERFLOW).reshape(self.unreached.shape)

    def make_solution(self, plain: Solution) -> Any:
        """Takes the `reach` from a solver that found it along with `x`."""
        info, problem = dict(plain.info), self
        if "reach" in info:
            vars(problem := copy.copy(self))["reach"] = info.pop("reach")
            plain = dataclasses.replace(plain, info=info)
        return super(LocalGlobal, problem).make_solution(plain)

    def _masses(self, x: np.ndarray) -> np.ndarray:
        if self.has_values:
            return self.reach
        return np.einsum("ij->i", np.abs(x) if x.min() < 0 else x)[:, None]

"""A linear mixture of experts' scores that best keeps some preferences, by Guttman's measure."""

import dataclasses
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

from cvxprop.core.immutable import shares_arguments
from cvxprop.core.problem import Problem
from cvxprop.core.solution import Solution
from cvxprop.core.solve.points import as_point
from cvxprop.support.checks import as_array, as_pairs, read_only
from cvxprop.support.errors import DegenerateWarning, InputError
from cvxprop.support.labels import as_label_series

_TIE = 1e-9  # of a typical margin
_NUDGE = 1e-3  # of the margins that a query would have, if it were not tied


class ExpertMixture(Problem):
    """Weigh some experts so that their summed scores keep the preferred documents ahead.

    With `a_p` the difference of the experts' scores over pair `p`, Guttman's point alienation is
    `-sum_p a_p'theta / sum_p |a_p'theta|`. The length of `theta` does not change it, so a linear
    programme gives its global optimum::

        maximise  sum_p a_p'theta   subject to  sum_p |a_p'theta| <= 1

    `x` is `theta`, the scores are the documents' mixed scores, and the objective is 1 if no pair
    is out of order. An expert whose scores never differ gets no weight. Only the direction of
    `theta` counts, so an extra constraint should leave its length free, as `x >= 0` does.

    With `queries`, the objective is the mean of one such ratio for each query. That is not
    concave, so `solve` climbs from the pooled optimum to a local one: a point that solves its own
    `step`. That is what `verify` checks, and `to_cvxpy` still gives the pooled programme.

    Parameters
    ----------
    scores : array_like of shape (n_documents, n_experts)
        Each expert's score of each document. Their units do not change the mixed scores, but for
        extra terms or a generic solver they should be of a size near 1.
    pairs : array_like of shape (n_pairs, 2)
        Row numbers `(i, j)`, where `i` is preferred to `j`.
    queries : array_like, optional
        The query of each document, or else of each pair.

    Attributes
    ----------
    differences : ndarray of shape (n_pairs, n_experts)
        The rows `a_p`.
    queries : ndarray or None
        The query of each pair, numbered from 0.
    pairs : ndarray
        The argument, checked.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007,
    equation 4.1.

    Examples
    --------
    >>> scores = [[3, 0], [1, 4], [2, 1], [0, 2]]
    >>> solution = cx.ExpertMixture(scores, [(0, 1), (1, 2), (2, 3)]).solve()
    >>> round(solution.objective, 3), (-solution.scores).argsort().tolist()
    (1.0, [0, 1, 2, 3])
    """

    @shares_arguments
    def __init__(self, scores: Any, pairs: Any, *, queries: Any = None) -> None:
        self._scores = read_only(as_array(scores, "scores", 2))
        self.pairs = read_only(as_pairs(pairs, "scores", len(self._scores)))
        self.differences = read_only(
            _without_noise(self._scores, self.pairs, np.asarray(scores).dtype)
        )
        if not self.differences.any():
            raise InputError("Every expert is constant: none scores the two of any pair apart.")
        self.queries = None if queries is None else read_only(self._read_queries(queries))
        self.variable_scale = 1 / np.abs(self.differences).sum(axis=0).max()

    def _read_queries(self, queries: Any) -> np.ndarray:
        codes = pd.factorize(as_label_series(queries, "queries"))[0]
        if (codes < 0).any():
            raise InputError(f"queries[{codes.argmin()}] is missing.")
        if len(codes) == len(self._scores):
            first, second = codes[self.pairs.T]
            if (first == second).all():
                return pd.factorize(first)[0]
            if len(codes) != len(self.pairs):
                place = np.argmax(first != second)
                raise InputError(f"pairs[{place}] compares the documents of two different queries.")
        if len(codes) != len(self.pairs):
            raise InputError(
                f"queries has {len(codes)} entries. Give one for each of the {len(self._scores)} "
                f"documents, or for each of the {len(self.pairs)} pairs."
            )
        return codes

    def formulate(self) -> cp.Problem:
        """The pooled statement."""
        margins = self.differences @ cp.Variable(self._scores.shape[1], name="x")
        return cp.Problem(cp.Maximize(cp.sum(margins)), [cp.norm1(margins) <= 1])

    def step(self, x: Any, stiffness: float = 1.0) -> "MixtureStep":
        """The concave problem that has the slopes of the mean ratio at a point.

        Parameters
        ----------
        x : array_like or Solution
            The point.
        stiffness : float
            The weight of the distance from it.

        Returns
        -------
        MixtureStep
            A `Problem`, with the extra terms of this one.
        """
        queries = np.zeros(len(self.pairs), np.intp) if self.queries is None else self.queries
        made = MixtureStep(self.differences, queries, as_point(self, x, "x"), stiffness)
        return made.with_terms_of(self)

    def _formula(self) -> str:
        by_query = "maximise  mean_q [sum_(p in q) a_p'theta / sum_(p in q) |a_p'theta|]"
        return super()._formula() if self.queries is None else by_query

    def make_solution(self, plain: Solution) -> Solution:
        """Scores the documents."""
        return dataclasses.replace(plain, scores=self._scores @ plain.x)

    def solution_warnings(self, solution: Solution) -> list[Warning]:
        """One warning if the mixture is no better than its reverse."""
        message = (
            "Each expert is as much against the pairs as for them, so the weights mean nothing."
        )
        balance = self.differences.sum(axis=0) / np.abs(self.differences).sum(axis=0).clip(1e-300)
        is_even = self.queries is None and np.abs(balance).max() < _TIE
        return [DegenerateWarning(message)] * bool(is_even)


def _without_noise(scores: np.ndarray, pairs: np.ndarray, stored_as: np.dtype) -> np.ndarray:
    """The pairs' differences, less the mixtures that are mere rounding: a fit would use them."""
    rounding = np.finfo(stored_as if stored_as.kind == "f" else float).eps
    noise = 8 * float(rounding) * np.abs(scores).max(axis=0).clip(1e-290)
    differences = np.subtract(*scores[pairs.T])
    differences *= np.abs(differences).max(axis=0) > noise
    _, sizes, directions = np.linalg.svd(differences / noise, full_matrices=False)
    faint = directions[sizes < len(pairs) ** 0.5 / 8]
    return (differences - (differences / noise) @ faint.T @ faint * noise) * differences.any(axis=0)


class MixtureStep(Problem):
    """What `ExpertMixture.step` returns.

    At the anchor, query `q` has the margins `z_p`, the sum `D_q` of their sizes, and the ratio
    `r_q`. With `m_p = a_p'theta`, and a mean over the queries::

        maximise  mean_q [r_q + sum_p (m_p - r_q |m_p|) / D_q
                          - stiffness n_q sum_p (m_p - z_p)^2 / (2 D_q^2)]

    Where `r_q` is negative, `|m_p|` is replaced by its tangent. A query whose pairs are all tied
    has the ratio 0. The least move changes that by a leap, so its `D_q` is taken to be tiny.

    Parameters
    ----------
    differences, queries : ndarray
        The rows `a_p`, and the query of each.
    anchor : ndarray
        The point.
    stiffness : float
        The weight of the distance from it.
    """

    @shares_arguments
    def __init__(
        self, differences: np.ndarray, queries: np.ndarray, anchor: np.ndarray, stiffness: float
    ) -> None:
        self.differences, self.anchor = read_only(differences), read_only(anchor)
        self.variable_scale = float(np.abs(anchor).max()) or 1.0
        margins, totals = differences @ anchor, np.abs(differences).sum(axis=0)
        # What each margin would be if every expert counted as much as the anchor's do together.
        typical = np.abs(differences) @ (1 / totals.clip(1e-290)) * (totals @ np.abs(anchor) or 1.0)
        margins[np.abs(margins) <= _TIE * typical] = 0.0
        sizes, counts = np.bincount(queries, np.abs(margins)), np.bincount(queries)
        sizes = np.where(sizes > 0, sizes, _NUDGE * np.bincount(queries, typical))
        shares = np.divide(1 / len(sizes), sizes, np.zeros(len(sizes)), where=sizes > 0)
        ratios = np.bincount(queries, margins) * shares * len(sizes)
        self.level = float(ratios.mean())
        # The objective is the level, plus slopes'm - kinks'|m| - curvatures'(m - z)^2 / 2.
        self.slopes = shares[queries] * (1 - ratios.clip(max=0)[queries] * np.sign(margins))
        self.kinks = (shares * ratios.clip(0))[queries]
        self.curvatures = (stiffness * len(sizes) * counts * shares**2)[queries]

    @cached_property
    def metric(self) -> np.ndarray:
        """The Hessian of the distance from the anchor."""
        return read_only(self.differences.T * self.curvatures @ self.differences)

    def formulate(self) -> cp.Problem:
        """The statement."""
        theta, A = cp.Variable(len(self.anchor), name="x"), self.differences
        gain = self.slopes @ A @ theta - cp.norm1((self.kinks[:, None] * A) @ theta)
        distance = cp.quad_form(theta - self.anchor, self.metric, assume_PSD=True) / 2
        return cp.Problem(cp.Maximize(self.level + gain - distance))

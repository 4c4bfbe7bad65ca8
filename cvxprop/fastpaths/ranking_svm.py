"""The ranking SVMs as hinge-loss problems."""

from itertools import pairwise
from typing import Any

import numpy as np

from cvxprop.core.problem import Problem
from cvxprop.core.registry import fast_path
from cvxprop.core.solution import Answer, Certificate
from cvxprop.formulations.ranking_svm import OrdinalSVM, RankingSVM
from cvxprop.numerics.hinge import Hinge
from cvxprop.support.checks import as_array
from cvxprop.support.memory import fits_in_memory

_MOST_FEATURES = 1000


def hinge_answer(problem: Problem[Any], x: np.ndarray, lower_bound: float) -> Answer:
    """`x`, with its gap to the hinge solver's dual bound."""
    value = problem._objective(x)
    return Answer(x, Certificate(value - lower_bound, "gap", problem._gap_unit(value)))


def _needs_few_features(rows: int, features: int) -> str | None:
    if features > _MOST_FEATURES:
        return f"X has more than {_MOST_FEATURES} features"
    return (
        None if fits_in_memory(32 * rows * features) else "its dense rows would not fit in memory"
    )


def _needs_a_fixed_margin(problem: OrdinalSVM) -> str | None:
    if problem.margin != "fixed":
        return "the sum of margins is not a hinge-loss problem"
    return _needs_few_features(2 * problem.X.shape[0], problem.X.shape[1] + len(problem.classes))


@fast_path(
    RankingSVM, name="hinge", applies=lambda p: _needs_few_features(len(p.pairs), p.X.shape[1])
)
def pairs_by_hinge(problem: RankingSVM, warm_start: np.ndarray | None = None) -> Answer:
    """A row per pair, with no bias."""
    rows = as_array(problem.X[problem.pairs[:, 0]] - problem.X[problem.pairs[:, 1]], "X")
    ones = np.ones(len(rows))
    return hinge_answer(
        problem, *Hinge(rows, problem.c * ones, ones, rows.shape[1]).solve(warm_start)
    )


@fast_path(OrdinalSVM, name="hinge", applies=_needs_a_fixed_margin)
def ranks_by_hinge(problem: OrdinalSVM) -> Answer:
    """The thresholds are biases, and their order is kept by hinges too costly to break."""
    X, cuts = as_array(problem.X, "X"), np.eye(len(problem.classes) - 1)
    X -= X.mean(axis=0)  # the thresholds absorb the shift
    sides = [
        sign * np.c_[X[members], np.tile(-cut, (len(members), 1))]
        for cut, ranks in zip(cuts, pairwise(problem._members), strict=True)
        for sign, members in zip((-1, 1), ranks, strict=True)
    ]
    order = np.c_[np.zeros((len(cuts) - 1, X.shape[1])), np.diff(cuts, axis=0)]
    counts = [sum(map(len, sides)), len(order)]
    costs, offsets = np.repeat([1.0, counts[0]], counts), np.repeat([1.0, 0.0], counts)
    x, bound = Hinge(np.vstack([*sides, order]), problem.c * costs, offsets, X.shape[1]).solve()
    return hinge_answer(problem, x[: X.shape[1]], bound)

"""The ranking SVMs as hinge-loss problems."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from cvxprop.core.problem import Problem
from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.core.solve.generic import Outcome
from cvxprop.core.solve.generic_answer import solve_as_stated
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.ranking_svm import OrdinalSVM, RankingSVM, require_bounded
from cvxprop.numerics.hinge import Hinge
from cvxprop.support.checks import as_array
from cvxprop.support.errors import SolveError
from cvxprop.support.memory import fits_in_memory

_MOST_FEATURES = 1000


shortcut(RankingSVM, "shape")(lambda problem: problem.X.shape[1:])
shortcut(OrdinalSVM, "shape")(lambda problem: problem.X.shape[1:])


def hinge_answer(problem: Problem[Any], hinge: Hinge, start: np.ndarray | None = None) -> Answer:
    """The minimiser of a hinge problem that restates this one, with its gap."""
    found = hinge.solve(start)
    value = hinge.objective(found.x)
    certificate = Certificate(found.bound, "gap", gap_unit(value, problem.scale))
    return Answer(found.x, certificate, objective=value)


@shortcut(RankingSVM, "objective")
def objective(problem: RankingSVM, x: np.ndarray) -> float:
    """The objective, without a row for each pair."""
    preferred, other = (problem.X @ x)[problem.pairs.T]
    return x @ x / 2 + problem.c * (1 - preferred + other).clip(0).sum()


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
    return hinge_answer(problem, Hinge(rows, problem.c * ones, ones, rows.shape[1]), warm_start)


@fast_path(OrdinalSVM, name="hinge", applies=_needs_a_fixed_margin)
def ranks_by_hinge(problem: OrdinalSVM) -> Answer:
    """The thresholds are biases, and their order is kept by hinges too costly to break."""
    X, cuts = as_array(problem.X, "X"), np.eye(len(problem.classes) - 1)
    X -= X.mean(axis=0)  # the thresholds absorb the shift
    sides = [
        sign * np.c_[X[members], np.tile(-cut, (len(members), 1))]
        for cut, ranks in zip(cuts, pairwise(problem.members), strict=True)
        for sign, members in zip((-1, 1), ranks, strict=True)
    ]
    order = np.c_[np.zeros((len(cuts) - 1, X.shape[1])), np.diff(cuts, axis=0)]
    counts = [sum(map(len, sides)), len(order)]
    costs, offsets = np.repeat([1.0, counts[0]], counts), np.repeat([1.0, 0.0], counts)
    hinge = Hinge(np.vstack([*sides, order]), problem.c * costs, offsets, X.shape[1])
    answer = hinge_answer(problem, hinge)
    return Answer(answer.x[: X.shape[1]], answer.certificate)


@shortcut(OrdinalSVM, "generic")
def uncollapsed(problem: OrdinalSVM, solver: str, options: Mapping[str, Any]) -> Outcome:
    """The generic solve, unless the sum of margins has no answer that ranks anything."""
    require_bounded(problem)
    outcome = solve_as_stated(problem, solver, options)
    # The objective is homogeneous in w, so the optimum is on the unit sphere or it is zero.
    if problem.margin == "sum" and np.linalg.norm(outcome.x) < 0.5 and not problem.extra_terms:
        raise SolveError(
            'The ranks overlap, so the sum of margins gives w = 0. Use margin="fixed", or lower c.'
        )
    return outcome

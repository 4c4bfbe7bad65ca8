"""Rank propagation in closed form, for both l1 and l2.

With `M` the weighted mean of the `S_i`, the cross terms cancel:

    sum_i w_i (S - S_i)'(S - S_i) = (S - M)'(S - M) + V.

The first term is positive semidefinite and is zero at `S = M`, which is feasible. So `M` minimises
both the trace (l1) and the largest eigenvalue (l2).
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.core.solve.choice import choose
from cvxprop.core.solve.cost import require_semidefinite_memory
from cvxprop.core.solve.generic import Outcome
from cvxprop.core.solve.generic_answer import solve_as_stated
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.rank import RankPropagation
from cvxprop.numerics.transitions import TransitionMeans, distinct_rows, stationary_of_means
from cvxprop.support.checks import Matrix
from cvxprop.support.memory import require_memory

shortcut(RankPropagation, "shape")(lambda problem: (problem.examples.shape[1],) * 2)


def _needs_l1_or_l2(problem: RankPropagation) -> str | None:
    return None if problem.loss in ("l1", "l2") else 'only "l1" and "l2" have a closed form'


def _size(problem: RankPropagation, matrix: np.ndarray) -> float:
    return float(np.trace(matrix) if problem.loss == "l1" else np.linalg.eigvalsh(matrix)[-1])


def _gap(value: float, least: float) -> Certificate:
    return Certificate(value - least + 1e-14 * least, "gap", gap_unit(least, 1.0))


@fast_path(RankPropagation, applies=_needs_l1_or_l2)
def mean(problem: RankPropagation) -> Answer:
    """The weighted mean of the examples' transition matrices."""
    M, V = problem.moments
    least = _size(problem, V)
    return Answer(M, _gap(least, least), objective=least)


@shortcut(RankPropagation, "objective", applies=_needs_l1_or_l2)
def objective(problem: RankPropagation, x: np.ndarray) -> float:
    """By the identity above."""
    M, V = problem.moments
    return _size(problem, (x - M).T @ (x - M) + V)


@shortcut(RankPropagation, "certificate", applies=_needs_l1_or_l2)
def certificate(problem: RankPropagation, x: np.ndarray) -> Certificate:
    """The gap to the lower bound `tr V` or `lambda_max(V)`."""
    return _gap(objective(problem, x), _size(problem, problem.moments[1]))


@shortcut(RankPropagation, "batch")
def many_means(
    problem: RankPropagation, chunks: Iterable[Matrix], solver: str | None
) -> list[np.ndarray] | None:
    """The scores for chunks of weights by one product each, if `mean` is the solver asked for."""
    if (path := choose(problem, solver)) is None or path.function is not mean:
        return None
    means = TransitionMeans(problem.examples, problem.a, problem.b)
    return [stationary_of_means(means(chunk)) for chunk in chunks]


@shortcut(RankPropagation, "generic")
def by_cones(problem: RankPropagation, solver: str, options: Mapping[str, Any]) -> Outcome:
    """The generic solve, by SCS where each example has a cone, and refused before it is stated."""
    labels = problem.examples.shape[1]
    examples = len(distinct_rows(problem.examples[problem.weights > 0])[0])
    if problem.loss == "spectral" or (problem.loss == "l2" and problem.form == "sdp"):
        solver = "SCS" if solver == "generic" else solver
        require_semidefinite_memory([2 * labels] * examples, solver.upper())
    elif problem.loss != "l2":
        work = f"A generic solve for {examples:,} examples of {labels:,} labels"
        require_memory(1500 * examples * labels**2, work, "Keep fewer neighbours.")
    return solve_as_stated(problem, solver, options)

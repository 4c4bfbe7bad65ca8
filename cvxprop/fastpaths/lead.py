"""LEAD's two steps, and the annealed alternation between them."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from cvxpy.reductions.solvers.defines import MI_SOCP_SOLVERS

from cvxprop.core.problem import Problem
from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.core.solve.generic import Outcome
from cvxprop.core.solve.generic_answer import solve_as_stated
from cvxprop.fastpaths.ranking_svm import hinge_answer
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.lead import LEAD
from cvxprop.formulations.lead_steps import LabelStep, SVMStep, margin_loss_values, signed_rows
from cvxprop.numerics.hinge import Hinge
from cvxprop.numerics.result import Result
from cvxprop.numerics.selection import signs_of_largest
from cvxprop.support.errors import SolveError

_FIRST_COST = 1e-6
_STALLED = 1e-9
_MOST_ALTERNATIONS = 1000

shortcut(SVMStep, "shape")(lambda step: (step.features.shape[1] + 1,))
shortcut(LabelStep, "shape")(lambda step: step.decisions.shape)
shortcut(LEAD, "shape")(lambda problem: (problem.predictions.shape[1] + 1,))


def _needs_the_hinge(problem: LEAD | SVMStep) -> str | None:
    return None if problem.loss is None else "the loss is not the hinge"


def _as_hinge(step: SVMStep) -> Hinge:
    rows = signed_rows(step.features, step.signs)
    return Hinge(rows, step.costs, np.ones(len(rows)), step.features.shape[1])


@fast_path(SVMStep, applies=_needs_the_hinge)
def hinge(problem: SVMStep, warm_start: np.ndarray | None = None) -> Answer:
    """An interior-point method that is linear in the number of points."""
    return hinge_answer(problem, _as_hinge(problem), warm_start)


@shortcut(SVMStep, "objective")
def svm_objective(step: SVMStep, x: np.ndarray) -> float:
    """The objective of the SVM step."""
    losses = margin_loss_values(step.loss, step.signs * (step.features @ x[:-1] + x[-1]))
    return float(x[:-1] @ x[:-1] / 2 + np.einsum("i,i", step.costs, losses))


@fast_path(LabelStep)
def sort(problem: LabelStep) -> Answer:
    """Give +1 to the points that gain most from it, as many as the balance allows."""
    return Answer(problem.best_labels, Certificate(0.0, "gap"))


def _svm_step_at(problem: LEAD, x: np.ndarray) -> SVMStep:
    return problem.svm_step(problem.label_step(x).best_labels)


@shortcut(LEAD, "objective")
def objective(problem: LEAD, x: np.ndarray) -> float:
    """The objective with the best labels for `x`."""
    return svm_objective(_svm_step_at(problem, x), x)


@shortcut(LEAD, "judge")
def with_best_labels(problem: LEAD, x: np.ndarray) -> Any:
    """The statement with the integers at their best for `x`."""
    return _svm_step_at(problem, x).formulate()


@shortcut(LEAD, "steps")
def steps(problem: LEAD, x: np.ndarray) -> dict[str, tuple[Problem, np.ndarray]]:
    """Each step at `x`, with the point that it must give if `x` is a local optimum."""
    relabel = problem.label_step(x)
    labels = relabel.best_labels
    found: dict[str, Any] = {"SVM step": (problem.svm_step(labels), x)}
    return found | ({"label step": (relabel, labels)} if len(labels) else {})


@fast_path(LEAD, applies=_needs_the_hinge)
def alternation(problem: LEAD, warm_start: np.ndarray | None = None) -> Answer:
    """Anneal to a local optimum. The certificate is the SVM step's gap, given the labels."""
    local = _alternate(
        problem, lambda step, x: _as_hinge(step).solve(x), lambda step: step.best_labels, warm_start
    )
    value = objective(problem, local.x)
    certificate = Certificate(local.bound, "gap", gap_unit(value, problem.scale))
    return Answer(local.x, certificate, local.info, objective=value)


@shortcut(LEAD, "generic")
def generic_alternation(problem: LEAD, solver: str, options: Mapping[str, Any]) -> Outcome:
    """Alternate with a CVXPY solver, unless it can take the mixed-integer statement whole."""
    if solver.upper() in MI_SOCP_SOLVERS:
        return solve_as_stated(problem, solver, options)
    outcomes = []

    def fit(step: SVMStep, _: Any) -> Result:
        outcomes.append(solve_as_stated(step, solver, options))
        return Result(outcomes[-1].x, outcomes[-1].gap)

    def relabel(step: LabelStep) -> np.ndarray:
        x = solve_as_stated(step, solver, options).x  # an interior-point method splits its ties
        count = min(max(round(float((1 + x).sum() / 2)), step.fewest), step.most)
        return signs_of_largest(x.round(4), count)

    local = _alternate(problem, fit, relabel)
    value = objective(problem, local.x)
    return dataclasses.replace(
        outcomes[-1], x=local.x, value=value, gap=local.bound, info=local.info
    )


def _alternate(
    problem: LEAD,
    fit: Callable[[SVMStep, np.ndarray | None], Result],
    relabel: Callable[[LabelStep], np.ndarray],
    start: np.ndarray | None = None,
) -> Result:
    """Alternate while the unlabelled points' cost doubles up to `c2`; from `start`, begin at `c2`.

    `fit(step, previous x)` solves the SVM step. The bound is that step's gap at the end.
    """
    cost, x, history = min(_FIRST_COST * problem.c1, problem.c2), start, []
    labels = np.where(problem.predictions.mean(axis=1)[~problem.labeled] > 0, 1.0, -1.0)
    if start is not None:
        cost, labels = problem.c2, problem.label_step(start).best_labels
    while True:
        step = problem.svm_step(labels, cost)
        found = fit(step, x)
        x, value, gap = found.x, step.objective(found.x), found.bound
        history.append((cost, "svm", value))
        for _ in range(_MOST_ALTERNATIONS):
            if not len(labels) or np.array_equal(better := relabel(problem.label_step(x)), labels):
                break
            labels, step = better, problem.svm_step(better, cost)
            value = step.objective(x)
            history.append((cost, "labels", value))
            found = fit(step, x)
            if (lower := step.objective(found.x)) >= value - _STALLED * abs(value):
                gap = value - lower + found.bound  # x is optimal for its own labels already
                break
            x, value, gap = found.x, lower, found.bound
            history.append((cost, "svm", value))
        else:
            raise SolveError(f"LEAD did not settle in {_MOST_ALTERNATIONS} alternations.")
        if cost >= problem.c2:
            table = pd.DataFrame(history, columns=["c2", "step", "objective"])
            return Result(x, gap, {"history": table, "local": True})
        cost = min(2 * cost, problem.c2) if len(labels) else problem.c2

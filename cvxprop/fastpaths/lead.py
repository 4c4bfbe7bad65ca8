"""LEAD's alternation and its two steps, without CVXPY."""

import numpy as np

from cvxprop.core.registry import fast_path
from cvxprop.core.solution import Answer, Certificate
from cvxprop.fastpaths.ranking_svm import hinge_answer
from cvxprop.formulations.lead import LEAD
from cvxprop.formulations.lead_steps import LabelStep, SVMStep, alternate


def _needs_the_hinge(problem: LEAD | SVMStep) -> str | None:
    return None if problem.loss is None else "the loss is not the hinge"


@fast_path(SVMStep, applies=_needs_the_hinge)
def hinge(problem: SVMStep, warm_start: np.ndarray | None = None) -> Answer:
    """An interior-point method that is linear in the number of points."""
    return hinge_answer(problem, *problem._hinge().solve(warm_start))


@fast_path(LabelStep)
def sort(problem: LabelStep) -> Answer:
    """Give +1 to the points that gain most from it, as many as the balance allows."""
    return Answer(problem._sorted_optimum(), Certificate(0.0, "gap"))


@fast_path(LEAD, applies=_needs_the_hinge)
def alternation(problem: LEAD, warm_start: np.ndarray | None = None) -> Answer:
    """Anneal to a local optimum. The certificate is the SVM step's gap, given the labels."""
    local = alternate(
        problem, lambda step, x: step._hinge().solve(x), LabelStep._sorted_optimum, warm_start
    )
    certificate = Certificate(local.gap, "gap", problem._gap_unit(problem._objective(local.x)))
    return Answer(local.x, certificate, {"history": local.history, "local": True})

"""What the problems share whose answer is local: a point that solves its own convex `step`."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from cvxprop.core.problem import Problem
from cvxprop.core.solution import Answer, Certificate, Solution
from cvxprop.core.solve.generic import Outcome
from cvxprop.core.solve.generic_answer import solve_as_stated
from cvxprop.core.solve.solving import plain_solution
from cvxprop.fastpaths.registration import shortcut

StepSolver = Callable[[Problem[Any], float, Any], Solution]  # of a step, a tolerance and a start

_GENERIC_TOL = 1e-7


def register_steps(
    problem_class: type[Problem[Any]],
    descend: Callable[[Any, StepSolver, float], Answer],
    applies: Callable[[Any], str | None] | None = None,
) -> None:
    """Evaluate a point by its step, and let `descend` take the steps with any CVXPY solver."""

    def generically(problem: Problem[Any], solver: str, options: Mapping[str, Any]) -> Outcome:
        outcomes: list[Outcome] = []

        def solve_step(step: Problem[Any], *_: Any) -> Solution:
            outcomes[:] = [found := solve_as_stated(step, solver, options)]
            value = step.objective(found.x)
            gap = Certificate(found.gap_at(value), "gap")
            return plain_solution(
                Answer(found.x, gap, duals=found.duals, objective=value), "", None
            )

        local = descend(problem, solve_step, _GENERIC_TOL)
        value, gap = problem.objective(local.x), float(local.certificate or 0.0)
        return dataclasses.replace(outcomes[0], x=local.x, value=value, gap=gap, info=local.info)

    register = partial(shortcut, problem_class, applies=applies)
    register("judge")(lambda problem, x: problem.step(x).formulate())
    register("steps")(lambda problem, x: {"last step": (problem.step(x), x)})
    register("generic")(generically)

"""`Propagation` with a fitted loss that is not convex, by the convex-concave procedure."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from cvxprop.compiler.compiled import assigned
from cvxprop.core.problem import Problem
from cvxprop.core.solution import FIRST_ORDER_TOL, Answer, Certificate, Solution, gap_unit
from cvxprop.core.solve.assess import objective_value
from cvxprop.core.solve.generic_answer import generic_answer
from cvxprop.core.solve.monitor import Monitor
from cvxprop.core.solve.solving import plain_solution
from cvxprop.core.solve.structured import obstacle, structured
from cvxprop.core.statement import one_reading, statement_of
from cvxprop.fastpaths.laplacian import solve_for_targets
from cvxprop.fastpaths.local_optima import StepSolver, register_steps
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.majorant import baseline
from cvxprop.formulations.propagation import (
    Propagation,
    PropagationStep,
    is_convex,
    present_weights,
)
from cvxprop.labels.targets import per_entry
from cvxprop.numerics.structure import inverse_roots
from cvxprop.support.checks import as_count
from cvxprop.support.tasks import progress

_ROUGH = 1e-3  # the loosest tolerance of a step
_MOST_STEPS = 500
_FEASIBLE = 1e-6

shortcut(PropagationStep, "shape")(lambda step: step.anchor.shape)


def _needs_a_concave_part(problem: Propagation) -> str | None:
    return "the losses are convex" if is_convex(problem) else None


@fast_path(Propagation, applies=_needs_a_concave_part, tol=FIRST_ORDER_TOL, with_terms=True)
def convex_concave(
    problem: Propagation,
    tol: float,
    warm_start: np.ndarray | None = None,
    max_iter: int = _MOST_STEPS,
    time_limit: float | None = None,
    callback: Callable[[Any], Any] | None = None,
    verbose: bool | None = None,
) -> Answer:
    """Up to `max_iter` convex steps, each by the structured solver if it can read them."""
    monitor = Monitor(perf_counter(), time_limit, callback, verbose)

    def solve_step(step: Problem[Any], tol: float, start: Any) -> Solution:
        inner = Monitor(monitor.started)
        inner.deadline = monitor.deadline
        with one_reading(step):
            if obstacle(step):
                answer = generic_answer(step, "generic", tol, {}, inner)[0]
            else:
                answer = structured(step, tol, start, _monitor=inner)
        return plain_solution(answer, "", tol)

    answer = _descend(problem, solve_step, tol, warm_start, as_count(max_iter, "max_iter"), monitor)
    log = {"_rows": tuple(monitor.history), "_limit": monitor.limit}
    return replace(answer, info={**answer.info, **log})


def _descend(
    problem: Propagation,
    solve_step: StepSolver,
    tol: float,
    start: np.ndarray | None = None,
    most: int = _MOST_STEPS,
    monitor: Monitor | None = None,
) -> Answer:
    """Keep each step that lowers the objective, until one proves that it cannot by `tol`.

    While the steps gain, each is anchored a little ahead of the last answer, as by Nesterov.
    """
    monitor, objective = monitor or Monitor(perf_counter()), partial(_objective, problem)
    start = _harmonic(problem) if start is None else start
    # The start may break a constraint, so the objective counts from the first step.
    best = last = solve_step(problem.step(start), max(tol, _ROUGH), start)
    value, before, streak, gain = objective(best.x), best.x, 0, math.inf
    level, gap = _baseline(problem, best.x), math.inf
    for taken in progress(range(1, most + 1), "steps"):
        unit = gap_unit(min(abs(value), abs(value - level)), problem.scale)
        violation = math.nan if best.violation is None else best.violation
        monitor.record(taken, perf_counter(), value, math.nan, violation)
        is_stopped, is_late = monitor.asks_to_stop(best.x), perf_counter() >= monitor.deadline
        if gap <= tol * unit:
            break
        if is_stopped or is_late or taken == most:
            monitor.limit = (
                "stopped" if is_stopped else "time_limit" if is_late else "iteration_limit"
            )
            break
        # A step need be only as accurate as its gain is large. Its own unit may exceed ours.
        wanted = np.clip(gain / 10, tol * unit / 4, max(tol / 4, _ROUGH) * unit)
        anchor = best.x + streak / (streak + 3) * (best.x - before)
        last = solve_step(problem.step(anchor), wanted / max(abs(value), unit), last)
        if not streak and _is_feasible(best):
            gap = max(value - last.objective + last.certificate, 0.0)
            if gap <= tol * unit:
                continue
        reached = objective(last.x)
        gain = value - reached if _is_feasible(last) else 0.0
        if _is_feasible(last) and (gain > 0 or not _is_feasible(best)):
            before, best, value, gap = best.x, last, reached, math.inf
        elif not streak and wanted <= tol * unit / 4 and perf_counter() < monitor.deadline:
            break  # the step's solver can do no better
        streak = streak + 1 if best is last and gain > tol * unit / 2 else 0
    info = {"iterations": taken, "local": True, "violation": best.violation}
    kind = last.certificate.kind if gap < math.inf else "gap"
    return Answer(best.x, Certificate(gap, kind, unit), info, duals=last.duals, objective=value)


def _objective(problem: Propagation, x: np.ndarray) -> float:
    return objective_value(statement_of(problem), x, {}, problem.scale)


def _baseline(problem: Propagation, x: np.ndarray) -> float:
    """A constant in a loss must not loosen the tolerance."""
    stated = problem.formulate()
    # A loss may have variables of its own. Their terms cancel in the baseline.
    others = {variable: np.zeros(variable.shape) for variable in stated.variables()}
    with assigned(others | {stated.var_dict["x"]: x}):
        return baseline(stated.objective.expr)


def _is_feasible(step: Solution) -> bool:
    """A step that was cut short may not be."""
    violation = math.inf if step.violation is None else step.violation
    return math.isfinite(step.certificate) or violation <= _FEASIBLE


def _harmonic(problem: Propagation) -> np.ndarray:
    """The harmonic function of the labels that have a say."""
    held = (problem.labeled.T & (present_weights(problem) > 0)).T | problem.unreached
    anchors = np.where(per_entry(problem.unreached), problem.boundary_values, problem.targets)
    scales = inverse_roots(problem.graph.degrees) if problem.normalized else None
    pull = np.zeros(held.shape)
    F = solve_for_targets(problem, (held, pull), anchors, 1e-6, None, "auto", None, scales).x
    return F if problem.bounds is None else F.clip(*problem.bounds)


register_steps(Propagation, _descend, applies=_needs_a_concave_part)

"""A problem's answer from a CVXPY solver, with a certificate in the same units as any other."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler.compiled import assigned
from cvxprop.core.protocol import ProblemLike
from cvxprop.core.registry import shortcut_for
from cvxprop.core.solution import Answer
from cvxprop.core.solve.choice import has_own_route
from cvxprop.core.solve.compiled_answer import Info
from cvxprop.core.solve.gap_units import (
    CANCELLED,
    counts_as_zero,
    gap_of,
    if_cancelled,
    shallow_reading,
    unless_tiny,
)
from cvxprop.core.solve.generic import Outcome, outcomes
from cvxprop.core.solve.monitor import Monitor
from cvxprop.core.solve.points import certificate_at, objective_at
from cvxprop.core.solve.solver_call import can_keep_time, tolerances
from cvxprop.core.solve.violations import visible_violation
from cvxprop.core.statement import statement_of
from cvxprop.support.checks import as_number
from cvxprop.support.errors import NoOptimumError, SolveError

_TIGHTER = {"CLARABEL": 1e-11, "SCS": 1e-11}
_CLEARLY = 100.0


def generic_answer(
    problem: ProblemLike[Any], solver: str, tol: float, options: Mapping[str, Any], monitor: Monitor
) -> tuple[Answer, str]:
    """The answer and who gave it. A solver's tolerance is not ours, so it may be asked again."""
    monitor.decline(f"The solver {solver!r}", keeps_time=can_keep_time(solver))
    controls: dict[str, Any] = {"verbose": True} if monitor.verbose else {}
    if monitor.deadline < math.inf and can_keep_time(solver):
        controls["deadline"] = monitor.deadline
    found = []
    try:
        for outcome in _outcomes(problem, solver, options, controls):
            found.append((_answer_of(problem, outcome, tol), outcome))
            answer = found[-1][0]
            is_done = relative_bound(answer) <= tol and not counts_as_zero(answer, outcome.size)
            if is_done or outcome.limit:
                break
    except SolveError as error:
        if not found or (
            isinstance(error, NoOptimumError) and error.is_proved and not outcome.accurate
        ):
            raise _with_hint(problem, error) from error.__cause__
    answer, outcome = min(found, key=lambda pair: _doubt(pair[0], tol))
    stated = found[0][1]  # the others may be in the units of a residual that is only rounding
    if relative_bound(answer) > tol and stated.is_ordinary and not found[-1][1].limit:
        answer = if_cancelled(problem, answer, stated.worth)
    answer = unless_tiny(problem, answer, outcome)
    assert answer.objective is not None
    bound = answer.objective - outcome.sense * outcome.gap_at(answer.objective)
    iteration, violation = (
        outcome.info.get("iterations", 0),
        outcome.info.get("violation", math.nan),
    )
    monitor.record(
        monitor.iterations + iteration, perf_counter(), answer.objective, bound, violation
    )
    monitor.limit = found[-1][1].limit
    return answer, outcome.solver


def solve_generically(
    problem: ProblemLike[Any], solver: str, options: Mapping[str, Any]
) -> Outcome:
    """Solve with a CVXPY solver, in the problem's own way if it has one."""
    try:
        return (shortcut_for(problem, "generic") or solve_as_stated)(problem, solver, options)
    except SolveError as error:
        raise _with_hint(problem, error) from error.__cause__


def solve_as_stated(problem: ProblemLike[Any], solver: str, options: Mapping[str, Any]) -> Outcome:
    """Give the statement to a CVXPY solver."""
    return next(_as_stated(problem, solver, options))


def _as_stated(
    problem: ProblemLike[Any], solver: str, options: Mapping[str, Any]
) -> Iterator[Outcome]:
    scale, unit = (as_number(getattr(problem, name), name) for name in ("scale", "variable_scale"))
    offset = as_number(problem.variable_offset, "variable_offset", -math.inf)
    return outcomes(statement_of(problem), solver, scale, options, unit, offset)


def _outcomes(
    problem: ProblemLike[Any], solver: str, options: Mapping[str, Any], controls: dict[str, Any]
) -> Iterator[Outcome]:
    """A solver that is not refined in other units is asked once more, for a finer tolerance."""
    own_way, asked = shortcut_for(problem, "generic"), {**options, **controls}
    found = (
        iter([own_way(problem, solver, asked)])
        if own_way
        else _as_stated(problem, solver, asked | {"starts_tight": True})
    )
    yield (first := next(found))
    if first.solver in ("CLARABEL", "HIGHS") and not own_way:
        yield from found
    elif first.solver in _TIGHTER and first.accurate and not options:
        finer = tolerances(first.solver, _TIGHTER[first.solver]) | controls
        yield (own_way or solve_as_stated)(problem, solver, finer)


def _with_hint(problem: ProblemLike[Any], error: SolveError) -> SolveError:
    if hint := shortcut_for(problem, "hint"):
        error.args = (f"{error} {hint(problem, error)}".strip(),)
    return error


def relative_bound(answer: Answer) -> float:
    """The certificate over its unit. A solver's own word leaves nothing to ask for."""
    bound = answer.certificate
    return 0.0 if bound is None or not bound else bound / (bound.unit or 1e-300)


def _doubt(answer: Answer, tol: float) -> float:
    """Its bound. To displace one that meets `tol`, a bound must be smaller by more than noise."""
    return float(answer.certificate or 0) * (1.0 if relative_bound(answer) <= tol else _CLEARLY)


def _answer_of(problem: ProblemLike[Any], outcome: Outcome, tol: float) -> Answer:
    if not np.isfinite(outcome.x).all():
        raise SolveError(f"{outcome.solver} returned NaN or infinite values.")
    if not has_own_route(problem) and (statement := statement_of(problem)).is_plain:
        with np.errstate(all="ignore"):
            if not math.isfinite(value := float(np.real(statement.problem.objective.value))):
                outcome = _inside_domains(problem, outcome)
                value = float(np.real(statement.problem.objective.value))
    else:
        value = objective_at(problem, outcome.x)
    value = value if math.isfinite(value) else outcome.value  # a little outside a domain
    if outcome.accurate and not has_own_route(problem):
        with assigned(outcome.values):
            constraints = statement_of(problem).problem.constraints
            if broken := visible_violation(constraints, from_cones=True):
                figures = {**outcome.info, "status": cp.OPTIMAL_INACCURATE, "violation": broken}
                outcome = replace(outcome, accurate=False, gap=math.inf, info=figures)
    certificate = certificate_at(problem, outcome.x)
    info = Info(outcome.info)
    if certificate is None and (math.isfinite(outcome.gap) or not outcome.accurate):
        certificate = gap_of(problem, outcome, value, tol)
        if not math.isfinite(certificate):  # beside no gap, the solver's word would count
            info["status"] = cp.OPTIMAL_INACCURATE
    info.solution = outcome.solution
    return Answer(outcome.x, certificate, info, duals=outcome.duals, objective=value)


def _inside_domains(problem: ProblemLike[Any], outcome: Outcome) -> Outcome:
    """An interior point may end a hair outside a loss's domain, where CVXPY gives NaN."""
    if not (compiled := shallow_reading(problem)):
        return outcome
    X = compiled.pack(outcome.values, np.zeros(compiled.layout.shape))
    values = compiled.unpack(compiled.form.settled(X))
    for variable, value in values.items():
        variable.save_value(value)
        outcome.solution.primal_vars[variable.id] = value
    statement = statement_of(problem)
    change = abs(statement.problem.objective.value - outcome.value)
    if change > CANCELLED * max(abs(outcome.value), outcome.worth):  # as beside a logarithm's pole
        figures = {**outcome.info, "status": cp.OPTIMAL_INACCURATE}
        outcome = replace(outcome, accurate=False, gap=math.inf, info=figures)
    return replace(outcome, x=values[statement.x], values=values)

"""A problem's answer from a CVXPY solver, with a certificate in the same units as any other."""

import math
from collections.abc import Mapping
from contextlib import suppress
from time import perf_counter
from typing import Any

import numpy as np

from cvxprop.compiler import Compiled
from cvxprop.core.protocol import ProblemLike
from cvxprop.core.registry import shortcut_for
from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.core.solve.choice import has_own_route
from cvxprop.core.solve.generic import Outcome, solve_statement
from cvxprop.core.solve.monitor import Monitor
from cvxprop.core.solve.points import certificate_at, objective_at
from cvxprop.core.solve.solver_call import can_keep_time, tolerances
from cvxprop.core.solve.structured import compiled_of
from cvxprop.core.statement import statement_of
from cvxprop.numerics.forms import normalized_gap
from cvxprop.support.checks import as_number
from cvxprop.support.errors import SolveError

_TIGHTER, _TIGHTEST = {"CLARABEL": 1e-10, "SCS": 1e-11}, 1e-15


def generic_answer(
    problem: ProblemLike[Any], solver: str, tol: float, options: Mapping[str, Any], monitor: Monitor
) -> tuple[Answer, str]:
    """The answer and who gave it. A solver's tolerance is not ours, so it may be asked again."""
    monitor.decline(f"The solver {solver!r}", keeps_time=can_keep_time(solver))
    controls: dict[str, Any] = {"verbose": True} if monitor.verbose else {}
    if monitor.deadline < math.inf and can_keep_time(solver):
        controls["deadline"] = monitor.deadline
    outcome = solve_generically(problem, solver, {**options, **controls})
    answer, name = _answer_of(problem, outcome, tol), outcome.solver
    bound = answer.certificate
    if name in _TIGHTER and not options and bound is not None and _is_near(bound, tol, name):
        wanted = np.clip(0.1 * tol * bound.unit / problem.scale, _TIGHTEST, _TIGHTER[name])
        with suppress(SolveError):
            closer = solve_generically(problem, solver, tolerances(name, wanted) | controls)
            if ((second := _answer_of(problem, closer, tol)).certificate or 0.0) < bound:
                answer, outcome = second, closer
    monitor.limit = outcome.limit
    assert answer.objective is not None
    lowest = answer.objective - outcome.sense * outcome.gap_at(answer.objective)
    iteration = monitor.iterations + outcome.iterations
    monitor.record(iteration, perf_counter(), answer.objective, lowest, math.nan)
    return answer, name


def solve_generically(
    problem: ProblemLike[Any], solver: str, options: Mapping[str, Any]
) -> Outcome:
    """Solve with a CVXPY solver, in the problem's own way if it has one."""
    try:
        return (shortcut_for(problem, "generic") or solve_as_stated)(problem, solver, options)
    except SolveError as error:
        hint = shortcut_for(problem, "hint")
        raise type(error)(
            f"{error} {hint(problem, error) if hint else ''}".strip()
        ) from error.__cause__


def solve_as_stated(problem: ProblemLike[Any], solver: str, options: Mapping[str, Any]) -> Outcome:
    """Give the statement to a CVXPY solver."""
    scale, unit = (as_number(getattr(problem, name), name) for name in ("scale", "variable_scale"))
    offset = as_number(problem.variable_offset, "variable_offset", -math.inf)
    return solve_statement(statement_of(problem), solver, scale, options, unit, offset)


def _is_near(bound: Certificate, tol: float, solver: str) -> bool:
    """SCS would run for long, and in vain, on a problem that it is far from solving."""
    is_missed = bound.kind == "gap" and not bound.meets(tol)
    return is_missed and (bound.meets(100 * tol) if solver == "SCS" else math.isfinite(bound))


def _answer_of(problem: ProblemLike[Any], outcome: Outcome, tol: float) -> Answer:
    if not np.isfinite(outcome.x).all():
        raise SolveError(f"{outcome.solver} returned NaN or infinite values.")
    value = objective_at(problem, outcome.x)
    value = value if math.isfinite(value) else outcome.value  # a little outside a domain
    certificate = certificate_at(problem, outcome.x)
    if certificate is None and (math.isfinite(outcome.gap) or not outcome.accurate):
        gap, unit = outcome.gap_at(value), gap_unit(value, problem.scale)
        is_stated = outcome.accurate and not has_own_route(problem)
        if is_stated and isinstance(compiled := compiled_of(problem), Compiled):
            X = compiled.layout.pack(outcome.values, np.zeros(compiled.layout.shape))
            gap, unit = normalized_gap(compiled.form, X, gap, tol)
        certificate = Certificate(gap, "gap", unit)
    return Answer(outcome.x, certificate, outcome.info, duals=outcome.duals, objective=value)

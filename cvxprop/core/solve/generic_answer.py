"""A problem's answer from a CVXPY solver, with a certificate in the same units as any other."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler import Compiled
from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.nodes import is_nested_deeper
from cvxprop.core.protocol import ProblemLike
from cvxprop.core.registry import shortcut_for
from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.core.solve.choice import has_own_route
from cvxprop.core.solve.compiled_answer import Info
from cvxprop.core.solve.generic import Outcome, outcomes
from cvxprop.core.solve.monitor import Monitor
from cvxprop.core.solve.points import certificate_at, objective_at
from cvxprop.core.solve.solver_call import can_keep_time, tolerances
from cvxprop.core.solve.structured import reading_of
from cvxprop.core.solve.tiny_variables import tiny_variables
from cvxprop.core.solve.violations import visible_violation
from cvxprop.core.statement import remembered, statement_of
from cvxprop.numerics.forms import normalized_gap
from cvxprop.support.checks import as_number
from cvxprop.support.errors import NoOptimumError, SolveError

_TIGHTER = {"CLARABEL": 1e-11, "SCS": 1e-11}
_ZERO = 1e-9  # of the objective's worth: as near to an optimum of 0 as such a solver comes
_UNRESOLVED, _CANCELLED = 2e-5, 1e-3
_CLEARLY = 100.0
_DEEPEST = 10
_ROUNDING = 1e-5  # of a gap's unit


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
            if (relative_bound(answer) <= tol and not _counts_as_zero(answer)) or outcome.limit:
                break
    except SolveError as error:
        if not found or (
            isinstance(error, NoOptimumError) and error.is_proved and not outcome.accurate
        ):
            raise _with_hint(problem, error) from error.__cause__
    answer, outcome = min(found, key=lambda pair: _doubt(pair[0], tol))
    stated = found[0][1]  # the others may be in the units of a residual that is only rounding
    is_unresolved = relative_bound(answer) > tol and stated.is_ordinary and not found[-1][1].limit
    if is_unresolved and not (has_own_route(problem) or _compiled(problem)):
        answer = _near_zero(answer, stated.worth)
    if _counts_as_zero(answer) and not has_own_route(problem):
        answer = _unless_tiny(answer, statement_of(problem).problem, outcome)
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


def _compiled(problem: ProblemLike[Any]) -> Compiled | None:
    """The statement's Form, which gives a gap its unit. A deep recursion is too slow to read."""
    stated = statement_of(problem).problem
    parts = (stated.objective, *stated.constraints)
    if remembered(problem, "is deep", lambda: is_nested_deeper(_DEEPEST, *parts)):
        return None
    return reading if isinstance(reading := reading_of(problem), Compiled) else None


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


def _counts_as_zero(answer: Answer) -> bool:
    """Whether its unit takes the objective for 0, as offsets or tiny units can make it do."""
    bound, size = answer.certificate, abs(answer.objective or 0.0)
    return isinstance(bound, Certificate) and bound.kind == "gap" and 0 < size < bound.unit / 2


def _near_zero(answer: Answer, worth: float) -> Answer:
    """Where no attempt resolves the objective from 0, it has cancelled, as that of a Form may."""
    bound = answer.certificate
    if not isinstance(bound, Certificate) or not (bound.unit or 0) <= _UNRESOLVED * worth:
        return answer
    return replace(answer, certificate=Certificate(bound, bound.kind, _CANCELLED * worth))


def _unless_tiny(answer: Answer, stated: cp.Problem, outcome: Outcome) -> Answer:
    """An objective is not 0 if its variables are merely tiny, so its own size is the unit."""
    with assigned(outcome.values):
        tiny = {variable.id for variable in tiny_variables(stated)}
    if not any(variable.id in tiny for variable in stated.objective.variables()):
        return answer
    assert answer.certificate is not None
    unit = abs(answer.objective or 0.0)
    return replace(answer, certificate=Certificate(answer.certificate, "gap", unit))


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
        certificate = Certificate(*_gap_and_unit(problem, outcome, value, tol))
        if not math.isfinite(certificate):  # beside no gap, the solver's word would count
            info["status"] = cp.OPTIMAL_INACCURATE
    info.solution = outcome.solution
    return Answer(outcome.x, certificate, info, duals=outcome.duals, objective=value)


def _inside_domains(problem: ProblemLike[Any], outcome: Outcome) -> Outcome:
    """An interior point may end a hair outside a loss's domain, where CVXPY gives NaN."""
    if not (compiled := _compiled(problem)):
        return outcome
    X = compiled.pack(outcome.values, np.zeros(compiled.layout.shape))
    values = compiled.unpack(compiled.form.settled(X))
    for variable, value in values.items():
        variable.save_value(value)
        outcome.solution.primal_vars[variable.id] = value
    statement = statement_of(problem)
    change = abs(statement.problem.objective.value - outcome.value)
    if change > _CANCELLED * max(abs(outcome.value), outcome.worth):  # as beside a logarithm's pole
        figures = {**outcome.info, "status": cp.OPTIMAL_INACCURATE}
        outcome = replace(outcome, accurate=False, gap=math.inf, info=figures)
    return replace(outcome, x=values[statement.x], values=values)


def _gap_and_unit(
    problem: ProblemLike[Any], outcome: Outcome, value: float, tol: float
) -> tuple[float, str, float]:
    gap = outcome.gap_at(value)
    if has_own_route(problem) or not outcome.accurate:
        return gap, "gap", gap_unit(value, problem.scale)
    if compiled := _compiled(problem):
        compiled = compiled.equilibrated
        X = compiled.pack(outcome.values, np.zeros(compiled.layout.shape))
        gap, unit = normalized_gap(compiled.form, X, gap, tol)
        if abs(value) <= _ROUNDING * unit and _is_never_beyond_zero(problem):
            gap = min(gap, abs(value))  # a table blurs the floor
        # A heavy penalty makes the point's rounding worth more than the rest of the objective.
        return gap, "gap", min(unit, max(abs(value), _UNRESOLVED * outcome.worth / tol))
    unit = min(abs(value), outcome.size)
    return gap, "gap", unit if gap < unit / 2 else max(unit, _ZERO * outcome.worth / tol)


def _is_never_beyond_zero(problem: ProblemLike[Any]) -> bool:
    statement = statement_of(problem)
    return bool((statement.sense * statement.problem.objective.expr).is_nonneg())

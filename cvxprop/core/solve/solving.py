"""Run a solver, and turn its answer into a solution."""

import dataclasses
import math
from collections.abc import Mapping
from contextlib import suppress
from time import perf_counter
from typing import Any

import numpy as np

from cvxprop.compiler import Compiled, UnreadableError
from cvxprop.core.protocol import ProblemLike, S_co
from cvxprop.core.registry import DEFAULT_TOL, FastPath, shortcut_for
from cvxprop.core.solution import Answer, Certificate, Solution
from cvxprop.core.solve.choice import choose, seconds_if_generic, warn_if_slow
from cvxprop.core.solve.generic import Outcome, solve_statement
from cvxprop.core.solve.points import as_point, certificate_at, objective_at
from cvxprop.core.solve.solver_call import tolerances
from cvxprop.core.solve.structured import STRUCTURED, compiled_of, steps_in, structured
from cvxprop.core.statement import one_reading, statement_of
from cvxprop.support.checks import as_number
from cvxprop.support.errors import (
    AccuracyWarning,
    InfeasibleError,
    InputError,
    SolveError,
    TooLargeError,
    UnboundedError,
    warn,
)

_PATIENCE = 0.25  # seconds that the structured solver gets beyond the generic solver's own time
_LONGEST_HANDOVER = 300.0  # seconds
_TIGHTER = {"CLARABEL": 1e-10, "SCS": 1e-11}
_TOLERANCE_OPTIONS = ("eps", "eps_abs", "eps_rel", "tol_gap_rel", "tol_feas")  # of CVXPY's solvers


def solve(
    problem: ProblemLike[S_co],
    solver: str | None = None,
    tol: float | None = None,
    warm_start: Any = None,
    **options: Any,
) -> S_co:
    """`Problem.solve`, without the warnings about the read-out."""
    started = perf_counter()
    with one_reading(problem):
        path = choose(problem, solver, **options)
        tol = as_number(tol, "tol") if tol is not None else (path and path.tol) or DEFAULT_TOL
        start = None if warm_start is None else as_point(problem, warm_start, "warm_start")
        if path and path.function is structured and isinstance(warm_start, Solution):
            start = warm_start  # type: ignore[assignment]  # it holds duals too
        if path is STRUCTURED and solver is None and options.keys() - {"max_iter"}:
            path = None  # the options are a CVXPY solver's
        if path is None:
            if solver is None:
                warn_if_slow(problem, f"only that takes the options {', '.join(options)}")
            answer, name = _close_generic_answer(problem, solver or "generic", tol, options)
        elif solver is None and path.function is structured and (path is STRUCTURED or not options):
            answer, name = _answer_or_hand_over(problem, path, tol, start, options)
        else:
            answer, name = _fast_answer(problem, path, tol, start, options), path.name
        asked = [options[name] for name in _TOLERANCE_OPTIONS if name in options]
        solution = solution_of(problem, answer, name, started, max([tol, *asked]))
    if answer.certificate is not None:
        warn_if_uncertified(solution, tol)
    return solution


def warn_if_uncertified(solution: Solution, tol: float) -> None:
    """Warn unless the solution's certificate meets the tolerance."""
    if (certificate := solution.certificate).meets(tol):
        return
    relative = certificate / (certificate.unit or 1e-300)
    reached = (
        f"the bound reached on the {certificate.kind} is {relative:.1e}. "
        "The answer may be better than its bound"
    )
    if math.isinf(certificate) and solution.violation:
        reached = f"a constraint is still broken by {solution.violation:.1e} of its size"
    warn(f"{solution.solver} could not certify tol={tol:g}: {reached}.", AccuracyWarning)


def read(problem: ProblemLike[S_co], x: np.ndarray) -> S_co:
    """`Problem.read`, without the warnings about the read-out."""
    started = perf_counter()
    return solution_of(problem, Answer(x, certificate_at(problem, x)), "given", started)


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


def solution_of(
    problem: ProblemLike[S_co],
    answer: Answer,
    solver: str,
    started: float,
    tol: float | None = None,
) -> S_co:
    """The read-out of an answer, from a solve that began at the time `started`."""
    if answer.objective is None:
        answer = dataclasses.replace(answer, objective=objective_at(problem, answer.x))
    solution = problem.make_solution(plain_solution(answer, solver, tol))
    return dataclasses.replace(solution, seconds=perf_counter() - started, tol=tol)


def plain_solution(answer: Answer, solver: str, tol: float | None) -> Solution:
    """An answer that has its objective, as a solution with no read-out."""
    certificate = answer.certificate
    if not isinstance(certificate, Certificate):
        certificate = Certificate() if certificate is None else Certificate(certificate)
    return Solution(
        x=answer.x,
        objective=float(answer.objective),  # type: ignore[arg-type]
        scores=answer.x,
        solver=solver,
        seconds=math.nan,
        certificate=certificate,
        duals=answer.duals or {},
        info=answer.info,
        tol=tol,
    )


def _answer_or_hand_over(
    problem: ProblemLike[Any], path: FastPath, tol: float, start: Any, options: Mapping[str, Any]
) -> tuple[Answer, str]:
    """The structured solver's answer, unless it stalls where the generic solver is feasible.

    Both solvers take `max_iter`, which is the one option that there may be.
    """
    compiled, seconds = compiled_of(problem), seconds_if_generic(problem)
    if not isinstance(compiled, Compiled) or (seconds > _LONGEST_HANDOVER and not options):
        return _fast_answer(problem, path, tol, start, options), path.name

    def hand_over() -> tuple[Answer, str]:
        warn_if_slow(problem, "the structured solver stopped short of the tolerance")
        return _close_generic_answer(problem, "generic", tol, options)

    try:
        budget = options or {"max_iter": steps_in(compiled.form, seconds + _PATIENCE)}
        ours = _fast_answer(problem, path, tol, start, budget)
    except (InfeasibleError, UnboundedError):
        raise
    except (SolveError, UnreadableError):
        return hand_over()
    assert ours.certificate is not None
    if ours.certificate.meets(tol):
        return ours, path.name
    try:
        theirs, name = hand_over()
    except (InfeasibleError, UnboundedError):
        raise
    except (SolveError, TooLargeError):
        theirs = None
    if theirs is None or (theirs.certificate is not None and math.isinf(theirs.certificate)):
        ours = ours if options else _fast_answer(problem, path, tol, ours.x, {})
        assert ours.certificate is not None
        if theirs is None or math.isfinite(ours.certificate):
            return ours, path.name
    if theirs.certificate is None or theirs.certificate.kind != "gap" or not ours.certificate:
        return theirs, name
    # The generic solver's own unit knows nothing of how small the objective's range is.
    unit = min(theirs.certificate.unit, ours.certificate.unit or math.inf)
    certificate = Certificate(theirs.certificate, "gap", unit)
    return dataclasses.replace(theirs, certificate=certificate), name


def _fast_answer(
    problem: ProblemLike[Any], path: FastPath, tol: float, start: Any, options: Mapping[str, Any]
) -> Answer:
    returned = path.run(problem, tol, start, **options)
    answer = returned if isinstance(returned, Answer) else Answer(returned)
    try:
        x = as_point(problem, answer.x, "x")
    except InputError as error:
        raise SolveError(f"The fast path {path.name!r} gave no usable answer: {error}") from None
    certificate = certificate_at(problem, x) if answer.certificate is None else answer.certificate
    return dataclasses.replace(answer, x=x, certificate=certificate)


def _close_generic_answer(
    problem: ProblemLike[Any], solver: str, tol: float, options: Mapping[str, Any]
) -> tuple[Answer, str]:
    """A solver's own tolerance is in other units than ours, so ask again if its gap is large."""
    answer, name = _generic_answer(problem, solver, options)
    bound = answer.certificate
    if options or name not in _TIGHTER or bound is None or bound.kind != "gap":
        return answer, name
    # SCS would run for long, and in vain, on a problem that it is far from solving.
    if not bound.meets(tol) and (bound.meets(100 * tol) if name == "SCS" else math.isfinite(bound)):
        with suppress(SolveError):
            closer = _generic_answer(problem, solver, tolerances(name, _TIGHTER[name]))[0]
            answer = closer if (closer.certificate or 0.0) < bound else answer
    return answer, name


def _generic_answer(
    problem: ProblemLike[Any], solver: str, options: Mapping[str, Any]
) -> tuple[Answer, str]:
    outcome = solve_generically(problem, solver, options)
    if not np.isfinite(outcome.x).all():
        raise SolveError(f"{outcome.solver} returned NaN or infinite values.")
    value = objective_at(problem, outcome.x)
    value = value if math.isfinite(value) else outcome.value  # a little outside a domain
    certificate = certificate_at(problem, outcome.x)
    if certificate is None and (math.isfinite(outcome.gap) or not outcome.accurate):
        certificate = Certificate(outcome.gap_at(value), "gap", max(abs(value), problem.scale))
    answer = Answer(outcome.x, certificate, outcome.info, duals=outcome.duals, objective=value)
    return answer, outcome.solver

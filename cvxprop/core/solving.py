"""Choose a solver, run it, and turn its answer into a solution."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxprop.core.generic import Outcome, check_solver_name, solve_statement
from cvxprop.core.points import as_point, certificate_at, objective_at
from cvxprop.core.registry import FastPath, fast_paths, method_objection, shortcut_for
from cvxprop.core.solution import Answer, Certificate, Solution
from cvxprop.core.statement import statement_of
from cvxprop.support.checks import as_number
from cvxprop.support.display import Table
from cvxprop.support.errors import AccuracyWarning, InputError, SolveError, is_ours, warn

if TYPE_CHECKING:
    from cvxprop.core.problem import Problem, S

DEFAULT_TOL = 1e-6


def choose(problem: Problem[Any], solver: str | None) -> FastPath | None:
    """The fast path to run, or None for a CVXPY solver."""
    paths = {path.name: path for path in fast_paths(problem)}
    if solver is None:
        return next((p for p in paths.values() if p.automatic and not p.obstacle(problem)), None)
    check_solver_name(solver, list(paths))
    if solver in paths and (reason := paths[solver].obstacle(problem)):
        raise InputError(f"The fast path {solver!r} does not apply: {reason}.")
    return paths.get(solver)


def explain(problem: Problem[Any]) -> Table:
    """`Problem.explain`."""
    rows, notes = [], []
    for path in fast_paths(problem):
        applies = "applies" if path.automatic else "applies, when named or in verify"
        reason = path.obstacle(problem)
        rows.append((path.name, f"does not apply: {reason}" if reason else applies))
    certify = type(problem).certify
    if not is_ours(certify.__module__) and (reason := method_objection(problem, certify)):
        notes.append(f"certify() is not used: {reason}.")
    chosen = choose(problem, None)
    uses = repr(chosen.name) if chosen else "the generic solver"
    return Table(f"{type(problem).__name__}.solve() uses {uses}", rows, notes=notes)


def solve(
    problem: Problem[S],
    solver: str | None = None,
    tol: float | None = None,
    warm_start: Any = None,
    **options: Any,
) -> S:
    """`Problem.solve`, without the warnings about the read-out."""
    started = perf_counter()
    path = choose(problem, solver)
    tol = as_number(tol, "tol") if tol is not None else (path and path.tol) or DEFAULT_TOL
    start = None if warm_start is None else as_point(problem, warm_start, "warm_start")
    if path is None:
        outcome = solve_generically(problem, solver or "generic", options)
        answer, name = _generic_answer(problem, outcome), outcome.solver
    else:
        answer, name = _fast_answer(problem, path, tol, start, options), path.name
    solution = solution_of(problem, answer, name, started)
    if answer.certificate is not None and not (certificate := solution.certificate).meets(tol):
        warn(
            f"{name} could not certify tol={tol:g}: the bound reached on the "
            f"{certificate.kind} is {certificate / certificate.unit:.1e}. "
            "The answer may be better than its bound.",
            AccuracyWarning,
        )
    return solution


def read(problem: Problem[S], x: np.ndarray) -> S:
    """`Problem.read`, without the warnings about the read-out."""
    started = perf_counter()
    return solution_of(problem, Answer(x, certificate_at(problem, x)), "given", started)


def solve_generically(problem: Problem[Any], solver: str, options: Mapping[str, Any]) -> Outcome:
    """Solve with a CVXPY solver, in the problem's own way if it has one."""
    return (shortcut_for(problem, "generic") or solve_as_stated)(problem, solver, options)


def solve_as_stated(problem: Problem[Any], solver: str, options: Mapping[str, Any]) -> Outcome:
    """Give the statement to a CVXPY solver."""
    scale, unit = (as_number(getattr(problem, name), name) for name in ("scale", "variable_scale"))
    return solve_statement(statement_of(problem), solver, scale, options, unit)


def solution_of(problem: Problem[S], answer: Answer, solver: str, started: float) -> S:
    """The read-out of an answer, from a solve that began at the time `started`."""
    certificate = answer.certificate
    if not isinstance(certificate, Certificate):
        certificate = Certificate() if certificate is None else Certificate(certificate)
    known = answer.objective is not None
    plain = Solution(
        x=answer.x,
        objective=float(answer.objective) if known else objective_at(problem, answer.x),  # type: ignore[arg-type]
        scores=answer.x,
        solver=solver,
        seconds=math.nan,
        certificate=certificate,
        duals=answer.duals or {},
        info=answer.info,
    )
    return dataclasses.replace(problem.make_solution(plain), seconds=perf_counter() - started)


def _fast_answer(
    problem: Problem[Any], path: FastPath, tol: float, start: Any, options: Mapping[str, Any]
) -> Answer:
    returned = path.run(problem, tol, start, **options)
    answer = returned if isinstance(returned, Answer) else Answer(returned)
    try:
        x = as_point(problem, answer.x, "x")
    except InputError as error:
        raise SolveError(f"The fast path {path.name!r} gave no usable answer: {error}") from None
    certificate = certificate_at(problem, x) if answer.certificate is None else answer.certificate
    return dataclasses.replace(answer, x=x, certificate=certificate)


def _generic_answer(problem: Problem[Any], outcome: Outcome) -> Answer:
    if not np.isfinite(outcome.x).all():
        raise SolveError(f"{outcome.solver} returned NaN or infinite values.")
    certificate = certificate_at(problem, outcome.x)
    if certificate is None and (math.isfinite(outcome.gap) or not outcome.accurate):
        gap = outcome.gap if outcome.accurate else math.inf  # it means nothing unless converged
        certificate = Certificate(gap, "gap", max(abs(outcome.value), problem.scale))
    value = objective_at(problem, outcome.x)
    value = value if math.isfinite(value) else outcome.value  # a little outside a domain
    return Answer(outcome.x, certificate, outcome.info, duals=outcome.duals, objective=value)

"""`verify`: check a fast path, or a user's own answer, against the generic solver."""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.choice import applicable, choose
from cvxprop.core.generic import check_solver_name
from cvxprop.core.points import as_point, assess_at, certificate_at
from cvxprop.core.problem import Problem
from cvxprop.core.registry import FastPath, shortcut_for
from cvxprop.core.solution import Answer, ClassificationSolution, Solution, gap_unit
from cvxprop.core.solving import DEFAULT_TOL, solution_of, solve_generically
from cvxprop.core.structured import STRUCTURED
from cvxprop.support.checks import as_number
from cvxprop.support.errors import InputError, SolveError, TooLargeError
from cvxprop.verification.report import Report, Row

_VISIBLE_DIFFERENCE = 1e-3
_SOLVER_NOISE = 1e-5  # a smaller optimum may be zero, and cannot serve as a unit


def verify(
    problem: Problem[Any] | cp.Problem,
    candidate: Any = None,
    *,
    solver: str = "generic",
    tol: float | None = None,
) -> Report:
    """Check `candidate`, or every fast path that applies, against the generic solver.

    Where no registered fast path applies, it checks the structured solver.

    A candidate is judged by the statement alone. It passes if it is feasible, and
    `f - f_generic <= tol * max(|f_generic|, 1e-3 * problem.scale)`.

    Parameters
    ----------
    problem : Problem or cvxpy.Problem
        The statement to judge by.
    candidate : array_like, Solution, str or callable, optional
        A value of `x`, a fast path's name, or a function like a fast path.
    solver : str
        The CVXPY solver that gives the reference, or "generic" for one that suits the problem.
    tol : float, optional
        The tolerance. The default is 1e-6, or a fast path's own.

    Returns
    -------
    Report
        A verdict for each candidate.

    Examples
    --------
    >>> problem = cx.Harmonic(path, [0, -1, -1, -1, 1])
    >>> cx.verify(problem).ok, cx.verify(problem, np.zeros((5, 2))).ok
    (True, False)
    """
    if isinstance(problem, cp.Problem):
        with _left_as_found(problem):
            return _verify(_Plain(problem), problem, candidate, solver, tol)
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a cvxprop or CVXPY Problem, not {type(problem)}.")
    return _verify(problem, problem, candidate, solver, tol)


def _verify(
    problem: Problem[Any], subject: Any, candidate: Any, solver: str, tol: float | None
) -> Report:
    check_solver_name(solver, [])
    tol = None if tol is None else as_number(tol, "tol")
    title = type(subject).__name__

    paths = _paths_to_check(problem, candidate)
    if not paths:
        reason = "Nothing to check: no fast path applies (see explain()). Pass a candidate."
        return Report(title, (), reason)
    attempts = [_attempt(problem, subject, path, tol, candidate is not None) for path in paths]
    rows: list[Row] = []
    reference, local = None, False
    for attempt in attempts:
        steps = None if attempt.fault else _local_steps(problem, attempt.x)
        if steps is None:
            reference = reference or _Reference.of(problem, solver)
            rows.append(_judge(problem, attempt, reference))
            continue
        local = True
        for name, (step, x) in steps.items():
            part = dataclasses.replace(attempt, name=f"{attempt.name}: {name}", x=x)
            rows.append(_judge(step, part, _Reference.of(step, solver)))
    return Report(title, tuple(rows), local=local)


def _local_steps(problem: Problem[Any], x: np.ndarray) -> Any:
    """For a problem solved by alternation: each step at `x`, with the point it should give."""
    steps = shortcut_for(problem, "steps")
    return steps(problem, x) if steps else None


class _Plain(Problem):
    """A user's `cvxpy.Problem`."""

    def __init__(self, problem: cp.Problem) -> None:
        self._problem = problem
        # It has no scale of its own, so see whether its objective is tiny at an ordinary point.
        for variable in problem.variables():
            variable.save_value(np.random.default_rng(0).uniform(0.5, 1, variable.shape))
        with np.errstate(all="ignore"), suppress(TypeError, ValueError):
            typical = abs(float(problem.objective.value))
            self.scale = typical if 0 < typical < 1e-3 else 1.0

    def formulate(self) -> cp.Problem:
        return self._problem


@contextmanager
def _left_as_found(problem: cp.Problem) -> Iterator[None]:
    """Give the user's variables and duals back their names and values."""
    duals = [dual for constraint in problem.constraints for dual in constraint.dual_variables]
    saved = [(leaf, leaf.name(), leaf.value) for leaf in (*problem.variables(), *duals)]
    try:
        yield
    finally:
        for leaf, name, value in saved:
            leaf._name = name  # noqa: SLF001  CVXPY has no public way to rename
            leaf.save_value(value)


@dataclass(frozen=True)
class _Attempt:
    """What a candidate gave; `fault` says why it cannot be judged."""

    name: str
    x: Any
    tol: float
    seconds: float
    fault: str = ""


@dataclass(frozen=True)
class _Reference:
    """The generic solver's solution; `doubt` says why it cannot serve as a check."""

    solution: Solution | None
    sense: int = 1
    doubt: str = ""

    @classmethod
    def of(cls, problem: Problem[Any], solver: str) -> "_Reference":
        started = perf_counter()
        try:
            outcome = solve_generically(problem, solver, {})
            seconds = perf_counter() - started
            certificate = certificate_at(problem, outcome.x)
            answer = Answer(outcome.x, certificate, outcome.info, duals=outcome.duals)
            solution = solution_of(problem, answer, outcome.solver, started)
        except (SolveError, TooLargeError) as error:
            return cls(None, doubt=f"the generic solver failed. {error}")
        judged = assess_at(problem, outcome.x).objective
        if not math.isfinite(judged):  # a hair outside an atom's domain
            judged = outcome.value
        solution = dataclasses.replace(solution, objective=judged, seconds=seconds)
        doubt = "" if outcome.accurate else f"{outcome.solver} is inaccurate here; try solver=."
        return cls(solution, outcome.sense, doubt)


def _paths_to_check(problem: Problem[Any], candidate: Any) -> list[FastPath]:
    if candidate is None:
        return applicable(problem)
    if isinstance(candidate, str):
        if (path := choose(problem, candidate)) is None:
            raise InputError(f"{candidate!r} is no fast path. A CVXPY solver goes in solver=.")
        return [path]
    if callable(candidate):
        return [FastPath(getattr(candidate, "__name__", "candidate").strip("<>"), candidate)]
    return [FastPath("candidate", lambda _: candidate)]


def _attempt(
    problem: Problem[Any], subject: Any, path: FastPath, tol: float | None, alone: bool
) -> _Attempt:
    tol = tol or path.tol or DEFAULT_TOL
    started = perf_counter()
    try:
        returned = path.run(problem if path is STRUCTURED else subject, tol)
        seconds = perf_counter() - started
        x = returned.x if isinstance(returned, Answer | Solution) else returned
        x = as_point(problem, x, "The candidate", finite=False)
    except Exception as error:
        if alone:  # the user wants their own traceback
            raise
        return _Attempt(path.name, None, tol, math.nan, f"raised {type(error).__name__}: {error}")
    fault = "" if np.isfinite(x).all() else "it holds NaN or infinite values."
    return _Attempt(path.name, x, tol, seconds, fault)


def _judge(problem: Problem[Any], attempt: _Attempt, reference: _Reference) -> Row:
    generic, x, tol = reference.solution, attempt.x, attempt.tol
    row = Row(attempt.name, "fail", seconds=attempt.seconds, x=x, reference=generic)
    if attempt.fault:
        return dataclasses.replace(row, note=attempt.fault)
    if generic is None:
        return dataclasses.replace(row, verdict="inconclusive", note=reference.doubt)

    size = max(float(np.abs(generic.x).max()), _SOLVER_NOISE * problem.variable_scale)
    try:
        assessment = assess_at(problem, x, size)
        if not math.isfinite(assessment.objective):  # perhaps only by rounding, at a domain's edge
            assessment = assess_at(problem, np.where(np.abs(x) < 1e-9 * size, 0.0, x), size)
    except SolveError as error:
        note = f"the other variables could not be minimised over. {error}"
        return dataclasses.replace(row, verdict="inconclusive", note=note)
    gap = reference.sense * (assessment.objective - generic.objective)
    allowed = tol * gap_unit(generic.objective, problem.scale)
    distance = float(np.abs(x - generic.x).max())
    changed = _labels_that_differ(problem, x, generic)

    factor = None
    if reference.doubt:
        verdict, note = "inconclusive", reference.doubt
    elif assessment.relative_violation > tol:
        verdict, note = "fail", f"infeasible: it breaks a constraint by {assessment.violation:.2g}."
    elif gap < -allowed and assessment.relative_violation > 1e-3 * tol:
        note = (
            f"it beats the generic solver, but breaks a constraint by {assessment.violation:.2g}."
        )
        verdict = "inconclusive"
    elif not math.isfinite(gap):
        verdict, note = "fail", "it is outside the domain of the objective."
    elif gap > allowed:
        verdict, note = "fail", f"its objective is worse by {gap:.2g}; {allowed:.2g} is allowed."
    else:
        verdict, note = "pass", _describe_pass(distance, size, changed)
    if verdict == "fail" and (factor := _constant_factor(x, generic.x)) is not None:
        note += f" It is right up to a constant factor: it is {factor:.6g} times the reference."
    return dataclasses.replace(
        row,
        verdict=verdict,
        objective=assessment.objective,
        gap=gap,
        violation=assessment.violation,
        distance=distance,
        labels_differ=changed,
        generic_seconds=generic.seconds,
        factor=factor,
        note=note,
    )


def _labels_that_differ(problem: Problem[Any], x: np.ndarray, generic: Solution) -> int | None:
    if not isinstance(generic, ClassificationSolution):
        return None
    scores = solution_of(problem, Answer(x, objective=0.0), "", 0.0).scores
    return int((scores.argmax(axis=1) != generic.scores.argmax(axis=1)).sum())


def _describe_pass(distance: float, size: float, changed: int | None) -> str:
    differences = [f"x differs by {distance:.2g}"] if distance > _VISIBLE_DIFFERENCE * size else []
    differences += [f"{changed} label(s) differ"] if changed else []
    if not differences:
        return ""
    return (
        f"the objective is as good, but {' and '.join(differences)}: "
        "the optimum is not unique, or is too flat for the objective to tell."
    )


def _constant_factor(x: np.ndarray, reference: np.ndarray) -> float | None:
    if x.size < 2 or not x.any() or not reference.any():
        return None
    factor = float(np.sum(x * reference) / np.sum(reference**2))
    proportional = np.abs(x - factor * reference).max() <= 1e-4 * np.abs(x).max()
    return factor if proportional and abs(factor - 1) > 1e-4 else None

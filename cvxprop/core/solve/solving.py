"""Run a solver, and turn its answer into a solution."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from numbers import Integral
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from cvxprop.compiler import UnreadableError
from cvxprop.core.protocol import ProblemLike, S_co
from cvxprop.core.registry import FastPath
from cvxprop.core.solution import DEFAULT_TOL, Answer, Certificate, Solution
from cvxprop.core.solve.choice import (
    choose,
    is_beyond_generic,
    steps_before_hand_over,
    warn_if_slow,
)
from cvxprop.core.solve.generic_answer import generic_answer, relative_bound
from cvxprop.core.solve.monitor import CONTROLS, Monitor
from cvxprop.core.solve.points import as_point, certificate_at, objective_at
from cvxprop.core.solve.structured import STRUCTURED, reading_of, structured
from cvxprop.core.statement import one_reading
from cvxprop.support.checks import as_number
from cvxprop.support.errors import (
    AccuracyWarning,
    InputError,
    NoOptimumError,
    SolveError,
    TooLargeError,
    warn,
)

S = TypeVar("S", bound=Solution)
T = TypeVar("T")

_CAUSES = {
    "iteration_limit": " reached its limit of steps, and",
    "time_limit": " ran out of time, and",
    "stopped": " was stopped by the callback, and",
}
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
    controls = {name: value for name in CONTROLS if (value := options.pop(name, None)) is not None}
    jobs = controls.get("n_jobs", 1)
    if not (isinstance(jobs, Integral) and jobs):
        raise InputError(f"n_jobs must be a whole number of workers, or -1 for all; got {jobs!r}.")
    with one_reading(problem):
        path = choose(problem, solver, options, wants_steps="callback" in controls)
        tol = as_number(tol, "tol") if tol is not None else (path and path.tol) or DEFAULT_TOL
        start = None if warm_start is None else as_point(problem, warm_start, "warm_start")
        if path and path.function is structured and isinstance(warm_start, Solution):
            start = warm_start  # type: ignore[assignment]  # it holds duals too
        if path is STRUCTURED and solver is None and options.keys() - {"max_iter"}:
            path = None  # the options are a CVXPY solver's
        options |= {
            name: controls.pop(name) for name in list(controls) if path and path.takes(name)
        }
        monitor = Monitor(started, **controls)
        call = _Call(problem, tol, start, options, monitor)
        if path is None:
            if solver is None:
                warn_if_slow(problem, f"only that takes the options {', '.join(options)}")
            answer, name = generic_answer(problem, solver or "generic", tol, options, monitor)
        elif solver is None and path.function is structured and (path is STRUCTURED or not options):
            answer, name = _answer_or_hand_over(call, path)
        else:
            answer, name = call.run(path), path.name
        asked = [options[name] for name in _TOLERANCE_OPTIONS if name in options]
        solution = finished(solution_of(problem, answer, name, max([tol, *asked])), monitor)
    if answer.certificate is not None:
        _warn_if_uncertified(solution, tol, monitor)
    return solution


def _warn_if_uncertified(solution: Solution, tol: float, monitor: Monitor) -> None:
    is_cut_short = monitor.limit and solution.status != "optimal"
    if (certificate := solution.certificate).meets(tol) and not is_cut_short:
        return
    relative = certificate / (certificate.unit or 1e-300)
    reached = (
        f"the bound reached on the {certificate.kind} is {relative:.1e}. "
        "The answer may be better than its bound"
    )
    if certificate.kind == "residual":
        reached = f"its residual is {relative:.1e}, but bounds nothing. Give the variables bounds"
    if math.isinf(certificate) and (solution.violation or 0) > min(tol, 1e-7):
        reached = f"a constraint is still broken by {solution.violation:.1e} of its size"
    cause = _CAUSES.get(solution.status, "")
    warn(f"{solution.solver}{cause} could not certify tol={tol:g}: {reached}.", AccuracyWarning)


def read(problem: ProblemLike[S_co], x: np.ndarray) -> S_co:
    """`Problem.read`, without the warnings about the read-out."""
    monitor = Monitor(perf_counter())
    return finished(solution_of(problem, Answer(x, certificate_at(problem, x)), "given"), monitor)


def solution_of(
    problem: ProblemLike[S_co], answer: Answer, solver: str, tol: float | None = None
) -> S_co:
    """The read-out of an answer."""
    if answer.objective is None:
        answer = dataclasses.replace(answer, objective=objective_at(problem, answer.x))
    return dataclasses.replace(problem.make_solution(plain_solution(answer, solver, tol)), tol=tol)


def finished(solution: S, monitor: Monitor) -> S:
    """The solution with its time, its history, and the limit that it stopped at."""
    seconds, history = perf_counter() - monitor.started, tuple(monitor.history)
    solution = dataclasses.replace(solution, seconds=seconds, _rows=history, _limit=monitor.limit)
    if monitor.verbose:
        print(f"{solution.solver}: {solution.status}, after {seconds:.3g} s")
    return solution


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


@dataclasses.dataclass(frozen=True)
class _Call:
    """What one solve asks of whichever solvers run."""

    problem: ProblemLike[Any]
    tol: float
    start: Any
    options: Mapping[str, Any]
    monitor: Monitor

    def run(self, path: FastPath, **changes: Any) -> Answer:
        """A fast path's answer, checked and with its certificate."""
        problem, options = self.problem, {"warm_start": self.start, **self.options, **changes}
        if path.function is structured:
            options["_monitor"] = self.monitor
            self.monitor.decline_jobs("The structured solver")
        else:
            self.monitor.decline(f"The fast path {path.name!r}")
        returned = path.run(problem, self.tol, **options)
        answer = returned if isinstance(returned, Answer) else Answer(returned)
        try:
            x = as_point(problem, answer.x, "x")
        except InputError as error:
            message = f"The fast path {path.name!r} gave no usable answer: {error}"
            raise SolveError(message) from None
        if "max_iter" in options and answer.info.get("iterations") == options["max_iter"]:
            self.monitor.limit = self.monitor.limit or "iteration_limit"
        bound = certificate_at(problem, x) if answer.certificate is None else answer.certificate
        return dataclasses.replace(answer, x=x, certificate=bound)


def _answer_or_hand_over(call: _Call, path: FastPath) -> tuple[Answer, str]:
    """The structured solver's answer, unless it stalls where the generic solver is feasible.

    Both solvers take `max_iter`, which is the one option that there may be.
    """
    problem, monitor = call.problem, call.monitor
    if isinstance(reading := reading_of(problem), Exception):
        raise reading
    if not call.options:
        monitor.late_limit = lambda: steps_before_hand_over(problem, reading.form)
    ours, monitor.late_limit = _attempted(lambda: call.run(path)), None
    is_over = isinstance(ours, Answer) and monitor.limit in ("", "time_limit", "stopped")
    if is_over or (not call.options and is_beyond_generic(problem)):
        if isinstance(ours, Exception):
            raise ours
        return ours, path.name

    def hand_over() -> tuple[Answer, str]:
        warn_if_slow(problem, "the structured solver stopped short of the tolerance")
        return generic_answer(problem, "generic", call.tol, call.options, monitor)

    if not isinstance(ours, Answer):
        return hand_over()
    rows, limit = len(monitor.history), monitor.limit
    theirs = _attempted(hand_over)
    if isinstance(theirs, tuple) and relative_bound(theirs[0]) <= call.tol:
        return theirs
    if not call.options and perf_counter() < monitor.deadline:
        ours = min(call.run(path, warm_start=ours.x), ours, key=relative_bound)
    elif not isinstance(theirs, tuple) or relative_bound(ours) < relative_bound(theirs[0]):
        del monitor.history[rows:]
        monitor.limit = "time_limit" if perf_counter() >= monitor.deadline else limit
    if isinstance(theirs, NoOptimumError) and ours.certificate == math.inf:
        raise theirs
    is_better = isinstance(theirs, tuple) and relative_bound(theirs[0]) <= relative_bound(ours)
    return theirs if is_better and isinstance(theirs, tuple) else (ours, path.name)


def _attempted(solve: Callable[[], T]) -> T | Exception:
    """The result, or the failure. A proof that there is no solution is no failure."""
    try:
        return solve()
    except (SolveError, UnreadableError, TooLargeError) as error:
        if isinstance(error, NoOptimumError) and error.is_proved:
            raise
        return error

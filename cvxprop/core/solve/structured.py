"""The structured solver: any statement that the compiler can read, with no fast path written."""

import math
from dataclasses import replace
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler import Compiled, Relaxation, UnreadableError, read_problem
from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.refusal import ATOM_FAILURES
from cvxprop.core.protocol import ProblemLike
from cvxprop.core.registry import FastPath
from cvxprop.core.solution import FIRST_ORDER_TOL, Answer, Certificate, Solution
from cvxprop.core.solve.compiled_answer import Info, Start, compiled_answer
from cvxprop.core.solve.monitor import Monitor
from cvxprop.core.solve.relaxed_answer import relaxed_answer
from cvxprop.core.solve.violations import visible_violation
from cvxprop.core.statement import Statement, one_reading, remembered, require_dcp, statement_of
from cvxprop.numerics.forms import Form, step_seconds
from cvxprop.support.checks import as_count
from cvxprop.support.errors import InfeasibleError, InputError

MAX_ITER = 50_000

Reading = Compiled | Relaxation


def reading_of(problem: ProblemLike[Any]) -> Reading | InputError | InfeasibleError:
    """The problem's statement as the compiler reads it, or the error that stops that."""

    def read() -> Reading | InputError | InfeasibleError:
        try:
            require_dcp(statement := statement_of(problem))
            return _read(statement.problem)
        except (InputError, InfeasibleError) as error:
            return error

    return remembered(problem, "reading", read)


def _read(problem: cp.Problem) -> Reading:
    try:
        return read_problem(problem)
    except InputError:
        raise
    except ATOM_FAILURES as error:  # another solver may cope
        reason = f"could not be read ({type(error).__name__}: {error})"
        raise UnreadableError(problem.objective.expr, reason) from error


def obstacle(problem: ProblemLike[Any]) -> str | None:
    """Why the statement cannot be read. A conflict is no obstacle: the solve reports it."""
    reading = reading_of(problem)
    return str(reading).rstrip(".") if isinstance(reading, InputError) else None


def structured(
    problem: ProblemLike[Any],
    tol: float,
    warm_start: np.ndarray | Solution | None = None,
    max_iter: int = MAX_ITER,
    _monitor: Monitor | None = None,
) -> Answer:
    """Solve the statement's Form, to a relative duality gap of `tol`."""
    with one_reading(problem):
        if isinstance(reading := reading_of(problem), Exception):
            raise reading
        statement = statement_of(problem)
    values = {} if warm_start is None else {statement.x: np.asarray(warm_start)}
    if values and statement.is_plain:
        values = {v: v.value for v in statement.problem.variables() if v.value is not None} | values
    info = warm_start.info if isinstance(warm_start, Solution) else None
    start = Start(values, info if isinstance(info, Info) else None)
    return answer_of(statement, reading, tol, as_count(max_iter, "max_iter"), start, _monitor)


STRUCTURED = FastPath("structured", structured, applies=obstacle, tol=FIRST_ORDER_TOL)


def answer_of(
    statement: Statement,
    reading: Reading,
    tol: float,
    max_iter: int,
    start: Start,
    monitor: Monitor | None = None,
) -> Answer:
    """The same for a statement that has been read."""
    monitor = monitor or Monitor(perf_counter())
    if isinstance(reading, Relaxation):
        answer = relaxed_answer(statement, reading, tol, max_iter, start, monitor)
    else:
        answer = compiled_answer(statement, reading, tol, max_iter, start, monitor)
    info, bound = answer.info, answer.certificate
    assert isinstance(info, Info)
    assert isinstance(bound, Certificate)
    if not (info["violation"] and bound < math.inf):
        return answer
    with assigned(info.values_of(statement.problem.variables())):
        if not (violation := visible_violation(statement.problem.constraints)):
            return answer
    info["violation"], monitor.limit = violation, monitor.limit or "inaccurate"
    return replace(answer, certificate=Certificate(math.inf, "gap", bound.unit))


def steps_in(form: Form, seconds: float) -> int:
    """About how many primal-dual steps take this long."""
    return int(min(seconds / step_seconds(form), MAX_ITER)) + 1

"""The structured solver: any statement that the compiler can read, with no fast path written."""

import math
from time import perf_counter
from typing import Any

import numpy as np
from cvxpy.reductions.solution import Solution as CvxpySolution

from cvxprop.compiler import Compiled
from cvxprop.core.protocol import ProblemLike
from cvxprop.core.registry import FastPath
from cvxprop.core.solution import FIRST_ORDER_TOL, Answer, Certificate, Solution
from cvxprop.core.solve.monitor import Monitor
from cvxprop.core.statement import Statement, one_reading, remembered, require_dcp, statement_of
from cvxprop.numerics.forms import (
    Duals,
    Form,
    Optimum,
    Progress,
    first_point,
    minimize,
    step_seconds,
)
from cvxprop.support.checks import as_count
from cvxprop.support.errors import InfeasibleError, InputError

MAX_ITER = 50_000


def compiled_of(problem: ProblemLike[Any]) -> Compiled | InputError | InfeasibleError:
    """The problem's statement as the compiler reads it, or the error that stops that."""

    def read() -> Compiled | InputError | InfeasibleError:
        try:
            require_dcp(statement := statement_of(problem))
            return Compiled(statement.problem)
        except (InputError, InfeasibleError) as error:
            return error

    return remembered(problem, "compiled", read)


def obstacle(problem: ProblemLike[Any]) -> str | None:
    """Why the statement cannot be read. A conflict is no obstacle: the solve reports it."""
    compiled = compiled_of(problem)
    return str(compiled).rstrip(".") if isinstance(compiled, InputError) else None


def structured(
    problem: ProblemLike[Any],
    tol: float,
    warm_start: np.ndarray | Solution | None = None,
    max_iter: int = MAX_ITER,
    _monitor: Monitor | None = None,
) -> Answer:
    """Solve the statement's Form, to a relative duality gap of `tol`."""
    with one_reading(problem):
        if isinstance(compiled := compiled_of(problem), Exception):
            raise compiled
        statement, compiled = statement_of(problem), compiled.equilibrated
    start = {} if warm_start is None else {statement.x: np.asarray(warm_start)}
    if start and statement.is_plain:
        start = {v: v.value for v in compiled.layout.variables if v.value is not None} | start
    monitor = _monitor or Monitor(perf_counter())
    optimum = _solve_form(statement, compiled, tol, max_iter, start, warm_start, monitor)
    return answer_of(statement, compiled, optimum)


STRUCTURED = FastPath("structured", structured, applies=obstacle, tol=FIRST_ORDER_TOL)


class Info(dict[str, Any]):
    """A solution's `info`, with what is not pickled: a warm start, and the `solution` for CVXPY."""

    optimum: tuple[np.ndarray, Duals] | None = None
    solution: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _solve_form(
    statement: Statement,
    compiled: Compiled,
    tol: float,
    max_iter: int,
    start: dict[Any, Any],
    warm_start: Any,
    monitor: Monitor,
) -> Optimum:
    """Minimise from these values of some variables, and check the answer against the statement."""
    form, X, duals = compiled.form, None, None
    if isinstance(warm_start, Solution) and isinstance(warm_start.info, Info):
        X, duals = warm_start.info.optimum or (None, None)
    if start:
        fits = X is not None and X.shape == form.lower.shape
        X = compiled.layout.pack(start, X if fits else first_point(form))  # type: ignore[arg-type]
    earlier, sense = monitor.iterations, compiled.sense

    def record(row: Progress) -> None:
        figures = (sense * row.objective, sense * row.bound, row.violation)
        monitor.record(earlier + row.iteration, row.clock, *figures)

    def show(row: Progress, X: np.ndarray) -> bool:
        record(row)
        return monitor.asks_to_stop(compiled.layout.unpack(X)[statement.x])

    steps, callback = as_count(max_iter, "max_iter"), show if monitor.is_watched else None
    deadline, often = monitor.deadline, monitor.callback is not None
    optimum = minimize(
        form, tol, steps, X, duals, deadline=deadline, callback=callback, checks_often=often
    )
    for row in () if callback else optimum.history:
        record(row)
    monitor.limit = "" if optimum.status == "optimal" else optimum.status
    compiled.check(optimum.x, optimum.best.value + form.constant)
    return optimum


def answer_of(statement: Statement, compiled: Compiled, optimum: Optimum) -> Answer:
    """The optimum of a Form, in the terms of its statement."""
    best, named = optimum.best, statement.named
    duals = (
        compiled.constraints.duals(compiled.form, best.constraint_duals, optimum.bound_duals)
        if named
        else {}
    )
    form, layout, value = compiled.form, compiled.layout, best.value
    if np.any(layout.origin):  # the variables hold the point less finely
        value = form.value(layout.to_form(layout.from_form(best.X)))
    error = best.error + abs(value - best.value) if best.is_feasible(optimum.tol) else math.inf
    certificate = Certificate(
        error, "residual" if best.residual_gap and error < math.inf else "gap", best.scale
    )
    info = Info(method=optimum.method, iterations=optimum.iterations, violation=best.violation)
    info.optimum = (optimum.x, optimum.duals)
    values, objective = layout.unpack(optimum.x), compiled.sense * (value + form.constant)
    duals = {c.id: _as_cvxpy_gives(duals.get(c.id, np.zeros(c.shape))) for c in named.values()}
    info.solution = CvxpySolution("", objective, {v.id: x for v, x in values.items()}, duals, {})
    by_name = {name: duals[constraint.id] for name, constraint in named.items()}
    return Answer(values[statement.x], certificate, info, duals=by_name, objective=objective)


def steps_in(form: Form, seconds: float) -> int:
    """About how many primal-dual steps take this long."""
    return int(min(seconds / step_seconds(form), MAX_ITER)) + 1


def _as_cvxpy_gives(dual: np.ndarray) -> Any:
    return dual if dual.ndim else float(dual)

"""The answer of a statement that is compiled into one Form."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution as CvxpySolution

from cvxprop.compiler import Compiled
from cvxprop.core.solution import Answer, Certificate
from cvxprop.core.solve.monitor import Monitor
from cvxprop.core.statement import Statement
from cvxprop.numerics.forms import Duals, Optimum, Progress, first_point, minimize

_PROMISED = 1e-6  # of a constraint's size


class Info(dict[str, Any]):
    """A solution's `info`, with what is not pickled: a warm start, and the `solution` for CVXPY."""

    optimum: tuple[np.ndarray, Duals] | None = None
    multipliers: np.ndarray | None = None
    solution: Any = None

    def values_of(self, variables: Iterable[cp.Variable]) -> dict[cp.Variable, np.ndarray]:
        """Those of the solution."""
        return {variable: self.solution.primal_vars[variable.id] for variable in variables}

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Start(NamedTuple):
    """The `values` of some variables, and the `info` of an earlier solve for the rest."""

    values: dict[cp.Variable, Any]
    info: Info | None = None


def compiled_answer(
    statement: Statement,
    compiled: Compiled,
    tol: float,
    max_iter: int,
    start: Start,
    monitor: Monitor,
) -> Answer:
    """To a relative gap of `tol`, and checked against the statement."""
    compiled = compiled.equilibrated
    form, layout = compiled.form, compiled.layout
    X, duals = (start.info and start.info.optimum) or (None, None)
    if X is not None and X.shape != layout.shape:
        X = None
    if start.values:
        X = compiled.pack(start.values, first_point(form) if X is None else X)
    earlier, sense = monitor.iterations, compiled.sense

    def record(row: Progress) -> None:
        figures = (sense * row.objective, sense * row.bound, row.violation)
        monitor.record(earlier + row.iteration, row.clock, *figures)

    def show(row: Progress, X: np.ndarray) -> bool:
        record(row)
        return monitor.asks_to_stop(layout.unpack(X)[statement.x])

    callback, often = show if monitor.is_watched else None, monitor.callback is not None
    optimum = minimize(
        form,
        tol,
        max_iter,
        X,
        duals,
        deadline=monitor.deadline,
        callback=callback,
        checks_often=often,
        late_limit=monitor.late_limit,
    )
    for row in () if callback else optimum.history:
        record(row)
    monitor.limit = "" if optimum.status == "optimal" else optimum.status
    compiled.check(optimum.x, optimum.best.value + form.constant)
    return _answer_of(statement, compiled, optimum)


def answer_with(
    statement: Statement,
    values: Mapping[cp.Variable, np.ndarray],
    objective: float,
    duals: Mapping[int, Any],
    certificate: Certificate,
    info: Info,
) -> Answer:
    """From the value of each variable, and the constraints' duals by their ids."""
    named = statement.named
    duals = {c.id: _as_cvxpy_gives(duals.get(c.id, np.zeros(c.shape))) for c in named.values()}
    info.solution = CvxpySolution("", objective, {v.id: x for v, x in values.items()}, duals, {})
    by_name = {name: duals[constraint.id] for name, constraint in named.items()}
    return Answer(values[statement.x], certificate, info, duals=by_name, objective=objective)


def _answer_of(statement: Statement, compiled: Compiled, optimum: Optimum) -> Answer:
    form, best, duals = compiled.form, optimum.best, {}
    if statement.named:
        duals = compiled.constraints.duals(form, best.constraint_duals, optimum.bound_duals)
    value, hidden = compiled.measured(best.X) if compiled.is_rewritten else (best.value, 0.0)
    error = max(best.error + value - best.value, best.error, best.value - value - best.partial_gap)
    if not (best.is_feasible(optimum.tol) and hidden <= _PROMISED):
        error = math.inf
    certificate = Certificate(
        error, "residual" if best.residual_gap and error < math.inf else "gap", best.scale
    )
    info = Info(
        method=optimum.method, iterations=optimum.iterations, violation=max(best.violation, hidden)
    )
    info.optimum = (optimum.x, optimum.duals)
    objective = compiled.sense * (value + form.constant)
    return answer_with(statement, compiled.unpack(optimum.x), objective, duals, certificate, info)


def _as_cvxpy_gives(dual: Any) -> Any:
    return dual if np.ndim(dual) else float(dual)

"""The unit of a CVXPY solver's gap: the objective's size, unless that cannot be told from 0."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cvxprop.compiler import Compiled
from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.nodes import is_nested_deeper
from cvxprop.core.protocol import ProblemLike
from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.core.solve.choice import has_own_route
from cvxprop.core.solve.generic import Outcome
from cvxprop.core.solve.structured import reading_of
from cvxprop.core.solve.tiny_variables import tiny_variable_ids
from cvxprop.core.statement import remembered, statement_of
from cvxprop.numerics.forms import normalized_gap

CANCELLED = 1e-3  # of the objective's worth
_ZERO = 1e-9  # of the same: as near to an optimum of 0 as such a solver comes
_UNRESOLVED = 2e-5
_ROUNDING = 1e-5  # of a gap's unit
_DEEPEST = 10


def gap_of(problem: ProblemLike[Any], outcome: Outcome, value: float, tol: float) -> Certificate:
    """Of an outcome whose objective has this `value`."""
    gap = outcome.gap_at(value)
    if has_own_route(problem) or not outcome.accurate:
        unit = gap_unit(value, problem.scale)
    elif (compiled := shallow_reading(problem)) and not compiled.form.fixed.all():
        compiled = compiled.equilibrated
        X = compiled.pack(outcome.values, np.zeros(compiled.layout.shape))
        gap, unit = normalized_gap(compiled.form, X, gap, tol)
        if abs(value) <= _ROUNDING * unit and _is_never_beyond_zero(problem):
            gap = min(gap, abs(value))  # a table blurs the floor
        # A heavy penalty makes the point's rounding worth more than the rest of the objective.
        unit = min(unit, max(abs(value), _UNRESOLVED * outcome.worth / tol))
    else:
        unit = min(abs(value), outcome.size)
        unit = unit if gap < unit / 2 else max(unit, _ZERO * outcome.worth / tol)
    return Certificate(gap, "gap", unit)


def counts_as_zero(answer: Answer, parts: float = math.inf) -> bool:
    """Whether its unit takes the objective for 0, as offsets or tiny units can make it do.

    Beside a constant, that shows in the size of the `parts` that vary.
    """
    bound, size = answer.certificate, np.fmin(abs(answer.objective or 0.0), parts or math.inf)
    return isinstance(bound, Certificate) and bound.kind == "gap" and 0 < size < bound.unit / 2


def if_cancelled(problem: ProblemLike[Any], answer: Answer, worth: float) -> Answer:
    """Where no attempt resolves the objective from 0, it has cancelled, as that of a Form may."""
    bound = answer.certificate
    if not isinstance(bound, Certificate) or has_own_route(problem) or shallow_reading(problem):
        return answer
    is_near_zero = (bound.unit or 0) <= _UNRESOLVED * worth
    return _in_unit(answer, CANCELLED * worth) if is_near_zero else answer


def unless_tiny(problem: ProblemLike[Any], answer: Answer, outcome: Outcome) -> Answer:
    """An objective is not 0 if its variables are merely tiny, so its own size is the unit."""
    if has_own_route(problem) or not counts_as_zero(answer):
        return answer
    stated = statement_of(problem).problem
    with assigned(outcome.values):
        tiny = tiny_variable_ids(stated)
    is_tiny = any(variable.id in tiny for variable in stated.objective.variables())
    return _in_unit(answer, abs(answer.objective or 0.0)) if is_tiny else answer


def shallow_reading(problem: ProblemLike[Any]) -> Compiled | None:
    """The statement's Form, if it has one. A deep recursion is too slow to read."""
    stated = statement_of(problem).problem
    parts = (stated.objective, *stated.constraints)
    if remembered(problem, "is deep", lambda: is_nested_deeper(_DEEPEST, *parts)):
        return None
    return reading if isinstance(reading := reading_of(problem), Compiled) else None


def _in_unit(answer: Answer, unit: float) -> Answer:
    bound = answer.certificate
    assert isinstance(bound, Certificate)
    return replace(answer, certificate=Certificate(bound, bound.kind, unit))


def _is_never_beyond_zero(problem: ProblemLike[Any]) -> bool:
    statement = statement_of(problem)
    return bool((statement.sense * statement.problem.objective.expr).is_nonneg())

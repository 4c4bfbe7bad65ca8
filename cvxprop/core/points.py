"""A problem's view of any point: its shape, objective and certificate, by shortcuts if any hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxprop.core.assess import Assessment, assess, objective_value
from cvxprop.core.registry import method_objection, shortcut_for
from cvxprop.core.solution import Certificate
from cvxprop.core.statement import Statement, assemble, statement_of
from cvxprop.support.checks import as_array
from cvxprop.support.errors import InputError

if TYPE_CHECKING:
    from cvxprop.core.problem import Problem


def as_point(problem: Problem[Any], x: Any, name: str, *, finite: bool = True) -> np.ndarray:
    """A checked copy of a value of the main variable."""
    point = as_array(x, name, finite=finite)
    known = shortcut_for(problem, "shape")
    shape = tuple(known(problem)) if known else statement_of(problem).x.shape
    if point.shape != shape:
        raise InputError(f"{name} has shape {point.shape}, but the variable x has {shape}.")
    return point


def objective_at(problem: Problem[Any], x: np.ndarray) -> float:
    """The objective at a checked point."""
    return float((shortcut_for(problem, "objective") or statement_objective)(problem, x))


def statement_objective(problem: Problem[Any], x: np.ndarray) -> float:
    """The objective at a checked point, by the statement alone."""
    return objective_value(*_judged_by(problem, x), problem.scale)


def assess_at(problem: Problem[Any], x: np.ndarray, magnitude: float = 0.0) -> Assessment:
    """The objective and the violations at a checked point, by the statement alone."""
    return assess(*_judged_by(problem, x), problem.scale, magnitude)


def certificate_at(problem: Problem[Any], x: np.ndarray) -> Certificate | None:
    """The problem's own certificate for a checked point, if it is true of this statement."""
    return None if method_objection(problem, type(problem).certify) else problem.certify(x)


def _judged_by(
    problem: Problem[Any], x: np.ndarray
) -> tuple[Statement, np.ndarray, Mapping[str, Any]]:
    if judge := shortcut_for(problem, "judge"):
        return assemble(judge(problem, x), problem.extra_terms), x, {}
    stale = method_objection(problem, type(problem).auxiliaries, despite_terms=True)
    return statement_of(problem), x, {} if stale else problem.auxiliaries(x)

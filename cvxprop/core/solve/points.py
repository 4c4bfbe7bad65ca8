"""A problem's view of any point: its shape, objective and certificate, by shortcuts if any hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cvxprop.core.protocol import ProblemLike
from cvxprop.core.registry import method_objection, shortcut_for
from cvxprop.core.solution import Certificate
from cvxprop.core.solve.assess import objective_value
from cvxprop.core.statement import Statement, assemble, statement_of
from cvxprop.support.checks import as_array
from cvxprop.support.errors import InputError, warn


def shape_of(problem: ProblemLike[Any]) -> tuple[int, ...]:
    """The shape of the main variable."""
    known = shortcut_for(problem, "shape")
    return tuple(known(problem) if known else statement_of(problem).x.shape)


def as_point(problem: ProblemLike[Any], x: Any, name: str, *, finite: bool = True) -> np.ndarray:
    """A checked copy of a value of the main variable."""
    point = as_array(in_order(problem, x), name, finite=finite)
    if (*point.shape, 1) == (shape := shape_of(problem)) and point.ndim == 1:
        return point[:, None]
    if point.shape != shape:
        raise InputError(f"{name} has shape {point.shape}, but the variable x has {shape}.")
    return point


def in_order(problem: ProblemLike[Any], x: Any) -> Any:
    """A table's rows and columns, where they bear the problem's own names in another order.

    Default numbers on either side may be names or mere positions.
    """
    if not isinstance(x, pd.Series | pd.DataFrame):
        return x
    axis_names = getattr(problem, "_axis_names", ())
    for axis, (own, names) in enumerate(zip(x.axes, axis_names, strict=False)):
        if own.equals(names) or not (len(own) == len(names) == len(set(own) & set(names))):
            continue
        if isinstance(own, pd.RangeIndex) or isinstance(names, pd.RangeIndex):
            warn(
                f"The table's {('rows', 'columns')[axis]} are numbered in another order than the "
                "problem's, and are taken by position. Pass an array in the problem's order.",
                UserWarning,
            )
        else:
            x = x.take(own.get_indexer(names), axis=axis)
    return x


def objective_at(problem: ProblemLike[Any], x: np.ndarray) -> float:
    """The objective at a checked point."""
    return float((shortcut_for(problem, "objective", x) or statement_objective)(problem, x))


def statement_objective(problem: ProblemLike[Any], x: np.ndarray) -> float:
    """The objective at a checked point, by the statement alone."""
    return objective_value(
        unrelaxed_statement(problem, x), x, auxiliaries_at(problem, x), problem.scale
    )


def certificate_at(problem: ProblemLike[Any], x: np.ndarray) -> Certificate | None:
    """The problem's own certificate for a checked point, if it is true of this statement."""
    return None if method_objection(problem, type(problem).certify, x) else problem.certify(x)


def unrelaxed_statement(problem: ProblemLike[Any], x: np.ndarray | None) -> Statement:
    """The statement, or the one that it relaxes."""
    judge = shortcut_for(problem, "judge", x)
    return assemble(judge(problem, x), problem.extra_terms) if judge else statement_of(problem)


def auxiliaries_at(problem: ProblemLike[Any], x: np.ndarray) -> Mapping[str, Any]:
    """The `unrelaxed_statement`'s other variables, as far as the problem knows their values."""
    stale = method_objection(problem, type(problem).auxiliaries, x, despite_terms=True)
    return {} if stale or shortcut_for(problem, "judge", x) else problem.auxiliaries(x)

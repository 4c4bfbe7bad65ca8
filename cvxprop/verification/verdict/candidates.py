"""Run what is to be checked, and read what it gives."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.problem import Problem
from cvxprop.core.registry import FastPath
from cvxprop.core.solution import DEFAULT_TOL, Answer, Certificate, Solution
from cvxprop.core.solve.choice import applicable, choose, has_own_route
from cvxprop.core.solve.points import as_point, in_order, shape_of
from cvxprop.core.solve.structured import structured
from cvxprop.core.statement import one_reading, statement_of
from cvxprop.support.checks import as_array, dense
from cvxprop.support.errors import InputError, NoOptimumError
from cvxprop.verification.statement.plain import Plain, left_as_found, variable_for
from cvxprop.verification.verdict.neighbourhood import Standard


@dataclass(frozen=True)
class Candidate:
    """What was given for `x` and for `others`, which are keyed by a variable or its name.

    A `fault` says why there is nothing to check. One that `denies_an_optimum` may be right.
    """

    name: str
    problem: Problem[Any]
    standard: Standard
    seconds: float = math.nan
    x: np.ndarray | None = None
    others: Mapping[Any, np.ndarray] = field(default_factory=dict)
    is_transposed: bool = False
    fault: str = ""
    denies_an_optimum: bool = False


def candidates(
    problem: Problem[Any], given: Any, tol: float | None, *, forgiving: bool
) -> list[Candidate]:
    """Each answer that `given` stands for. If `forgiving`, an exception is that answer's fault."""
    found = []
    for path in _paths(problem, given):
        try:
            with _undone(problem) if callable(given) else nullcontext():
                found.append(_run(problem, path, tol))
        except Exception as error:
            if not forgiving:  # the user wants their own traceback
                raise
            fault = f"It raised {type(error).__name__}: {error}"
            bare = Candidate(path.name, problem, Standard(DEFAULT_TOL), fault=fault)
            found.append(replace(bare, denies_an_optimum=isinstance(error, NoOptimumError)))
    return found


@contextmanager
def _undone(problem: Problem[Any]) -> Iterator[None]:
    """A function that sets Parameters must not change the problem that it is checked by."""
    stated = problem.stated if isinstance(problem, Plain) else None
    if stated is None and not has_own_route(problem):
        stated = statement_of(problem).problem
    with left_as_found(stated.parameters() if stated else []), one_reading(None):
        yield


def _paths(problem: Problem[Any], given: Any) -> list[FastPath]:
    if given is None:
        return applicable(problem)
    if isinstance(given, str):
        if (path := choose(problem, given)) is None:
            raise InputError(f"{given!r} is no fast path. A CVXPY solver goes in solver=.")
        return [path]
    if callable(given):
        return [FastPath(getattr(given, "__name__", "candidate").strip("<>"), given)]
    return [FastPath("candidate", lambda _: given)]


def _run(problem: Problem[Any], path: FastPath, tol: float | None) -> Candidate:
    is_users = isinstance(problem, Plain) and path.function is not structured
    started = perf_counter()
    returned = path.run(problem.stated if is_users else problem, tol or path.tol or DEFAULT_TOL)  # type: ignore[attr-defined]
    seconds = perf_counter() - started
    value: Any = returned.x if isinstance(returned, Answer | Solution) else returned
    if isinstance(problem, Plain) and is_users:
        if isinstance(value, Mapping):
            value = {key: entries for key, entries in value.items() if not _is_empty(entries)}
        problem = problem.about(value)
    candidate = Candidate(path.name, problem, _standard(path, returned, tol), seconds)
    candidate = (_with_values if isinstance(value, Mapping) else _with_x)(candidate, value)
    values = [v for v in (candidate.x, *candidate.others.values()) if v is not None]
    if all(np.isfinite(value).all() for value in values):
        return candidate
    return replace(candidate, fault="It holds NaN or infinite values.")


def _is_empty(value: Any) -> bool:
    return 0 in getattr(value, "shape", ())


def _standard(path: FastPath, returned: Any, tol: float | None) -> Standard:
    solved_to = returned.tol if isinstance(returned, Solution) else None
    tol = tol or max(solved_to or 0.0, DEFAULT_TOL if solved_to else path.tol or DEFAULT_TOL)
    as_a_whole = solved_to is not None or path.function is structured
    certificate = returned.certificate if isinstance(returned, Answer | Solution) else None
    if not isinstance(certificate, Certificate):
        return Standard(tol, as_a_whole)
    if certificate.kind == "error":
        return Standard(tol, as_a_whole, error=tol * min(certificate.unit, np.ptp(returned.x)))
    return Standard(tol, as_a_whole, gap=tol * certificate.unit * as_a_whole)


def _with_x(candidate: Candidate, value: Any) -> Candidate:
    if isinstance(candidate.problem, Plain) and candidate.problem.x.is_complex():
        return replace(candidate, x=_as_value(candidate.problem.x, value))
    x = as_array(in_order(candidate.problem, value), "The candidate", finite=False)
    if x.ndim == 2 and x.shape != shape_of(candidate.problem) == x.shape[::-1]:
        return replace(candidate, x=x.T, is_transposed=True)
    return replace(candidate, x=as_point(candidate.problem, x, "The candidate", finite=False))


def _with_values(candidate: Candidate, given: Mapping[Any, Any]) -> Candidate:
    if not given:
        raise InputError("The candidate is an empty dict. Give a value for at least one variable.")
    statement, values = statement_of(candidate.problem), {}
    for key, value in given.items():
        variable = variable_for(key, statement.problem.variables())
        if variable in values:
            raise InputError(f"The candidate gives {variable.name()} twice.")
        ordered = in_order(candidate.problem, value) if variable is statement.x else value
        values[variable] = _as_value(variable, ordered)
    return replace(candidate, x=values.pop(statement.x, None), others=values)


def _as_value(variable: cp.Variable, value: Any) -> np.ndarray:
    name = f"The candidate's {variable.name()}"
    if variable.is_complex():
        array = np.array(dense(value), dtype=complex)
    else:
        array = as_array(value, name, finite=False)
    if array.shape != variable.shape:
        raise InputError(f"{name} has shape {array.shape}, but the variable has {variable.shape}.")
    return array

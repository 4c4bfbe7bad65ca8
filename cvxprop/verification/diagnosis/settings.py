"""Another value of one argument, Parameter or weight, for which the candidate is the optimum."""

import math
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from numbers import Real
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from scipy.special import expit, logit

from cvxprop.compiler.refusal import show
from cvxprop.core.problem import Problem
from cvxprop.core.solve import solving
from cvxprop.core.solve.choice import choose, has_own_route, seconds_if_generic
from cvxprop.core.solve.structured import structured
from cvxprop.core.statement import one_reading, statement_of
from cvxprop.support.errors import InputError, SolveError
from cvxprop.verification.reference.optima import Program
from cvxprop.verification.statement.explicit import Explicit
from cvxprop.verification.statement.plain import Plain

_QUICK = 2.0  # seconds for which the generic solver's accuracy is worth the wait
_PATIENCE = 15.0  # seconds after which no further solve is begun
_MOST_STEPS, _MOST_TERMS, _FEW_ENTRIES = 16, 5, 5
_NOT_SETTINGS = ("y", "unlabeled", "random_state")


@dataclass(frozen=True, eq=False)
class _Setting:
    """`problem_at` gives the problem with another `value`, for the length of a block."""

    value: Any
    problem_at: Callable[[Any], AbstractContextManager[Problem[Any]]]
    describe: Callable[[str, str], str]


def other_setting(
    problem: Problem[Any], x: np.ndarray, optimum: np.ndarray, sharpness: float, *, scaled: bool
) -> str | None:
    """Says which setting leaves only the share `sharpness` of the difference unexplained.

    If none does, and `scaled`, it tries each again with a constant factor besides.
    """
    deadline, settings = perf_counter() + _PATIENCE, list(_settings(problem))

    @cache
    def optimum_at(setting: _Setting, value: Any) -> np.ndarray | None:
        if perf_counter() > deadline:
            return None
        try:
            with warnings.catch_warnings(action="ignore"), setting.problem_at(value) as changed:
                found = _optimum_of(changed, x)
        except (SolveError, ValueError, TypeError, ArithmeticError):
            return None
        return found if found.shape == x.shape and np.isfinite(found).all() else None

    def factor(found: np.ndarray, free: bool) -> float:
        return float(np.vdot(x, found) / np.vdot(found, found)) if free and found.any() else 1.0

    def miss(setting: _Setting, free: bool, value: Any) -> np.ndarray | None:
        found = optimum_at(setting, value)
        return None if found is None else (factor(found, free) * found - x).ravel()

    for free in (False, True)[: 1 + (scaled and x.size > _FEW_ENTRIES)]:
        first = (factor(optimum, free) * optimum - x).ravel()
        for setting in settings:
            allowed = float(sharpness * np.linalg.norm(first))
            value = _search(setting, partial(miss, setting, free), first, allowed)
            if value is not None and (found := optimum_at(setting, value)) is not None:
                # A solve that starts at the candidate may stay there, whatever the setting.
                unchanged = miss(setting, free, setting.value)
                if unchanged is not None and np.linalg.norm(unchanged) < allowed:
                    return None
                times = f"{factor(found, free):.4g} times " * free
                which = setting.describe(*_told_apart(value, setting.value))
                return f"This is {times}the optimum {which}."
    return None


def _optimum_of(problem: Problem[Any], x: np.ndarray) -> np.ndarray:
    with one_reading(problem, anew=True):  # a Parameter may have changed
        path = choose(problem, None)
        if (path and path.function is not structured) or has_own_route(problem):
            return solving.solve(problem).x
        if seconds_if_generic(problem) <= _QUICK:
            explicit = Explicit(statement_of(problem))
            near = explicit.point({explicit.statement.x: x})
            return explicit.x(next(Program(explicit, near).optima()).point)
        if path is None:
            raise SolveError("It would take too long.")
        return solving.solve(problem, path.name, 1e-6, x, max_iter=300).x


def _settings(problem: Problem[Any]) -> Iterator[_Setting]:
    def named(name: str) -> Callable[[str, str], str]:
        return lambda found, given: f"for {name}={found}, not {given}"

    def replaced(name: str, value: Any) -> AbstractContextManager[Problem[Any]]:
        return nullcontext(problem.replace(**{name: value}))

    for name, value in problem._arguments().arguments.items():  # noqa: SLF001  not promised
        if isinstance(value, Real) and name not in _NOT_SETTINGS:
            yield _Setting(value, partial(replaced, name), named(name))
    if has_own_route(problem):
        return
    statement = statement_of(problem)
    for parameter in statement.problem.parameters():
        is_settable = not isinstance(parameter, cp.CallbackParam)
        if parameter.size == 1 and is_settable and not parameter.is_complex():
            at = partial(_with_parameter, problem, parameter)
            yield _Setting(float(np.sum(parameter.value)), at, named(parameter.name()))
    yield from _weights(statement.problem, statement.x)


@contextmanager
def _with_parameter(
    problem: Problem[Any], parameter: cp.Parameter, value: float
) -> Iterator[Problem[Any]]:
    before = parameter.value
    try:
        parameter.value = np.full(parameter.shape, value)
        yield problem
    finally:
        parameter.save_value(before)


def _weights(stated: cp.Problem, x: cp.Variable) -> Iterator[_Setting]:
    """The weight of each term of the objective. Terms that differ only in an index go together."""
    kinds: dict[str, list[cp.Expression]] = {}
    for term in _terms(stated.objective.expr):
        kinds.setdefault(re.sub(r"(?<=\w)\[.*?\]", "", show(term)), []).append(term)

    def reweighted(kind: str, weight: float) -> AbstractContextManager[Problem[Any]]:
        total = sum((weight if k == kind else 1.0) * sum(terms) for k, terms in kinds.items())
        return nullcontext(Plain(cp.Problem(type(stated.objective)(total), stated.constraints), x))

    def described(kind: str, found: str, _: str) -> str:
        term = f"the term `{show(kinds[kind][0])}`" + " and its like" * (len(kinds[kind]) > 1)
        return f"without {term}" if found == "0" else f"with {term} times {found}"

    for kind in kinds if 1 < len(kinds) <= _MOST_TERMS else ():
        yield _Setting(1.0, partial(reweighted, kind), partial(described, kind))


def _terms(expression: cp.Expression) -> list[cp.Expression]:
    if isinstance(expression, AddExpression):
        return [term for arg in expression.args for term in _terms(arg)]
    return [] if expression.is_constant() else [expression]


def _search(
    setting: _Setting, miss: Callable[[Any], np.ndarray | None], first: np.ndarray, allowed: float
) -> Any:
    """By the secant method, from half and twice the value, which are the commonest slips."""
    if isinstance(setting.value, bool):
        other = miss(not setting.value)
        return not setting.value if other is not None and np.linalg.norm(other) < allowed else None
    start, value_at = _coordinate(setting)
    tried = [(start, first)]

    def attempt(place: float) -> bool:
        if (found := miss(value_at(place))) is not None:
            tried.append((place, found))
            tried.sort(key=lambda pair: np.linalg.norm(pair[1]))
        return found is not None

    for step in (math.log(2), -math.log(2)):
        attempt(start + step)
    for _ in range(_MOST_STEPS if len(tried) > 1 else 0):
        (best, left), (second, other) = tried[:2]
        slope = (other - left) / (second - best)
        if np.linalg.norm(left) < 1e-2 * allowed or not slope.any():
            break
        step = float(np.clip(-(slope @ left) / (slope @ slope), -3, 3))
        hopeless = np.linalg.norm(left + step * slope) > 0.97 * np.linalg.norm(left)
        if hopeless or any(best + step == place for place, _ in tried):
            break
        if not any(attempt(best + share * step) for share in (1.0, 0.3)):
            break
    best, left = tried[0]
    if best < start and (none := miss(0.0)) is not None and np.linalg.norm(none) < allowed:
        return 0.0
    return value_at(best) if np.linalg.norm(left) < allowed and abs(best - start) > 1e-4 else None


def _coordinate(setting: _Setting) -> tuple[float, Callable[[float], float]]:
    """The value on a scale without ends, and the way back from that scale."""
    value = float(setting.value)
    if value == 0:
        return 0.0, float
    if 0 < value < 1:
        try:
            with setting.problem_at(1.5):
                pass
        except (InputError, ValueError, ArithmeticError):
            return float(logit(value)), lambda place: float(expit(place))
    return 0.0, lambda place: value * math.exp(place)


def _told_apart(found: Any, given: Any) -> tuple[str, str]:
    if isinstance(found, bool):
        return str(found), str(given)
    for digits in range(3, 12):  # 0.9999 must not be shown as 1
        text = f"{found:.{digits}g}"
        if text != f"{given:.{digits}g}" and (text != "1" or abs(found - 1) < 1e-5):
            break
    return text, f"{given:g}"

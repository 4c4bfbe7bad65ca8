"""Ever better optima of a problem, found when they are needed and then kept."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from cvxprop.compiler import Compiled, UnreadableError
from cvxprop.core.problem import Problem
from cvxprop.core.registry import shortcut_for
from cvxprop.core.solution import Certificate
from cvxprop.core.solve.choice import OWN_ROUTE, has_own_route, is_beyond_generic
from cvxprop.core.solve.compiled_answer import Info, Start
from cvxprop.core.solve.cost import lifted_entries, require_generic_memory
from cvxprop.core.solve.generic_answer import solve_generically
from cvxprop.core.solve.structured import STRUCTURED, answer_of, reading_of, steps_in
from cvxprop.core.solve.tiny_variables import tiny_variable_ids
from cvxprop.core.statement import require_dcp, statement_of
from cvxprop.numerics.forms import is_one_solve
from cvxprop.support.errors import InputError, SolveError, TooLargeError
from cvxprop.verification.reference.levels import extremes
from cvxprop.verification.reference.optima import Optimum, Program
from cvxprop.verification.statement.explicit import Explicit
from cvxprop.verification.statement.rounding import objective_rounding

_SLOW = 10.0  # seconds of the generic solver
_ROUGH = 0.5  # of the objective, as a gap
_FAR = 1e3  # times the largest constant
_TINY, _SLACK = 1e-4, 1e8  # an entry, and a number of roundings
_STRUCTURED_SECONDS = 30.0
_MOST_FOR_UNITS = 20_000  # beyond this, finding the units costs more than the structured solve
_ALIKE = 100.0
_ADVICE = 'solver="structured" compares with a dual bound, at sizes beyond the generic solver.'


def route_for(problem: Problem[Any], solver: str) -> str:
    """The solver to take. It raises `TooLargeError` before a statement is copied in vain."""
    if solver == STRUCTURED.name:
        if reason := _obstacle(problem):
            raise InputError(f'solver="structured" does not apply: {reason}.')
    elif not has_own_route(problem):
        require_dcp(statement := statement_of(problem))
        if solver == "generic" and is_beyond_generic(problem) and not _obstacle(problem):
            return STRUCTURED.name
        require_generic_memory(statement.problem, solver.upper())
    return solver


def failure_note(problem: Problem[Any], solver: str, error: Exception) -> str:
    """Why there is no optimum to compare with, and what may help."""
    if solver == STRUCTURED.name:
        return f"The structured solver failed. {error}"
    helps = isinstance(error, TooLargeError) and not _obstacle(problem)
    return f"The generic solver failed. {error}" + f" {_ADVICE}" * helps


def _obstacle(problem: Problem[Any]) -> str | None:
    if has_own_route(problem):
        return OWN_ROUTE
    return STRUCTURED.obstacle(problem)


class References:
    """Iterating gives the optima. If there is none, it raises the solver's error.

    The point `near` says how large the entries may be, and the structured solver starts there.
    """

    def __init__(
        self, problem: Problem[Any], explicit: Explicit, solver: str, tol: float, near: np.ndarray
    ) -> None:
        self._problem, self._explicit, self._near = problem, explicit, near
        self.solver, self._tol, self.seconds = solver, tol, 0.0
        self._found: list[Optimum] = []
        self._error: Exception | None = None
        self._pending = self._structured(near) if solver == STRUCTURED.name else self._generic()

    def __iter__(self) -> Iterator[Optimum]:
        yield from list(self._found)
        while optimum := self._next():
            self._found.append(optimum)
            yield optimum
        if not self._found:
            raise self._error or SolveError("It returned NaN or infinite values.")

    @property
    def advice(self) -> str:
        """A pointer to the structured solver, if the generic one was slow."""
        slow = self.solver != STRUCTURED.name and self.seconds > _SLOW
        return _ADVICE if slow and not _obstacle(self._problem) else ""

    def units_at(self, optimum: np.ndarray) -> np.ndarray:
        """The natural unit of each entry of a point."""
        explicit, units = self._explicit, self._units_from_coefficients(optimum).copy()
        explicit.assign(optimum)
        tiny = tiny_variable_ids(explicit.problem)
        for variable, places in zip(explicit.variables, explicit.places, strict=True):
            if variable.id in tiny:
                units[places] = units[places].clip(max=np.abs(optimum[places]).max())
        return units

    def _units_from_coefficients(self, optimum: np.ndarray) -> np.ndarray:
        explicit, size = self._explicit, self._explicit.size
        if self._is_stated and self._are_units_worth_finding(optimum):
            with suppress(SolveError):
                # Near an optimum of zero, the candidate's size is that of its error.
                if (is_zero := self._is_zero(optimum)).any():
                    sizes = explicit.largest(np.abs(optimum) * ~is_zero)
                    near = np.where(is_zero, sizes + (sizes == 0), self._near)
                    return Program(explicit, near).units_at(optimum)
                return self._program.units_at(optimum)
        return np.full(size, np.abs(optimum).max() or self._problem.variable_scale)

    @cached_property
    def second_opinion(self) -> Optimum | None:
        """One that is found without the natural units or the start that the optima may owe to."""
        with suppress(SolveError):
            optimum = self._from_afar() if self.solver == STRUCTURED.name else self._unscaled()
            return optimum if optimum and np.isfinite(optimum.point).all() else None
        return None

    def around(self, optimum: np.ndarray, fixed: np.ndarray) -> Iterator[Optimum]:
        """Ever better values for the entries of an optimum that are not `fixed`."""
        if self._is_stated and self.solver != STRUCTURED.name and fixed.any():
            with suppress(SolveError):
                yield from Program(self._explicit, optimum).optima(self.solver, fixed)

    @cached_property
    def _is_stated(self) -> bool:
        """Whether points are evaluated by the convex statement, and not by one that it relaxes."""
        return shortcut_for(self._problem, "judge") is None

    @cached_property
    def _program(self) -> Program:
        return Program(self._explicit, self._near)

    def _are_units_worth_finding(self, optimum: np.ndarray) -> bool:
        if self.solver != STRUCTURED.name:
            return True
        if lifted_entries(self._explicit.problem) > _MOST_FOR_UNITS:
            return False
        return self._explicit.size <= _MOST_FOR_UNITS or not self._has_alike_columns(optimum)

    def _has_alike_columns(self, optimum: np.ndarray) -> bool:
        sizes = extremes(np.abs(optimum), self._explicit.columns, np.isfinite(optimum))[1]
        return bool(sizes.max() <= _ALIKE * sizes.min(where=sizes > 0, initial=np.inf))

    def _is_zero(self, optimum: np.ndarray) -> np.ndarray:
        """A mask of the tiny entries, if zeros in their place are no worse."""
        explicit = self._explicit
        is_tiny = np.abs(optimum) < _TINY * explicit.largest(np.abs(optimum))
        is_tiny |= explicit.largest(np.abs(optimum)) < _TINY
        if not (is_tiny := is_tiny & (self._near != 0)).any():
            return is_tiny
        zeros = np.where(is_tiny, 0.0, optimum)
        # The optimum may owe its value to being a hair outside a domain.
        others = (optimum, np.where(is_tiny, np.abs(optimum), optimum))
        is_worse = all(not np.sum(explicit.values(zeros) - explicit.values(p)) <= 0 for p in others)
        own, theirs = map(explicit.violations, (zeros, optimum))
        slacks = (_SLACK * condition.rounding() for condition in explicit.conditions)
        holds = all((a <= b + slack).all() for a, b, slack in zip(own, theirs, slacks, strict=True))
        return is_tiny & (holds and not is_worse)

    def _next(self) -> Optimum | None:
        started = perf_counter()
        try:
            return next((o for o in self._pending if np.isfinite(o.point).all()), None)
        except UnreadableError as error:
            self._error = SolveError(str(error))
        except (SolveError, TooLargeError) as error:
            self._error = error
        finally:
            self.seconds += perf_counter() - started
        return None

    def _generic(self) -> Iterator[Optimum]:
        if self._explicit.discrete.any() and not has_own_route(self._problem):
            near = self._near
            with suppress(SolveError):  # integers near a far candidate can stall their solver
                relaxed = next(self._program.continuous_optima()).point
                near = np.where(self._explicit.discrete, relaxed, near)
            yield from Program(self._explicit, near).optima(self.solver)
            return
        as_asked = self.solver != "generic" or has_own_route(self._problem)
        if as_asked:
            yield self._as_solve_would()
        if not self._is_stated:
            yield from self._with_finer_bounds()
            return
        with suppress(SolveError):
            yield from self._program.optima()
        if not as_asked:  # a candidate that is far off misleads about the units
            with suppress(*[SolveError] * bool(self._found)):
                yield self._as_solve_would()
        if self._found:
            yield from Program(self._explicit, self._found[-1].point).optima()
            yield from Program(self._explicit, self._found[-1].point, is_centred=True).optima()

    def _with_finer_bounds(self) -> Iterator[Optimum]:
        """The same point, with the lower bounds that ever better optima of the relaxation give."""
        relaxed = Explicit(statement_of(self._problem))
        for first in self._found[:1]:
            value, near = self._explicit.stated_value(first.point), self._explicit.x(first.point)
            for optimum in Program(relaxed, relaxed.point({relaxed.statement.x: near})).optima():
                above = relaxed.statement.sense * (value - relaxed.stated_value(optimum.point))
                yield replace(first, gaps=np.array(max(above + optimum.gaps.sum(), 0.0)))

    def _as_solve_would(self) -> Optimum:
        outcome = solve_generically(self._problem, self.solver, {})
        values = dict(outcome.values) if self._is_stated else {}
        point = self._explicit.point(values | {self._explicit.statement.x: outcome.x})
        value = self._explicit.stated_value(point)
        gap = outcome.gap_at(value if math.isfinite(value) else outcome.value)
        rounding = self._found[-1].row_rounding if self._found else 0.0
        return Optimum(point, np.array(gap), outcome.solver, outcome.duals, row_rounding=rounding)

    def _unscaled(self) -> Optimum | None:
        is_plain = self.solver == "generic" and not has_own_route(self._problem)
        is_continuous = self._is_stated and not self._explicit.discrete.any()
        is_other = is_plain and is_continuous and self._program.is_rescaled
        return self._as_solve_would() if is_other else None

    def _from_afar(self) -> Optimum | None:
        """A start keeps its part in a null space, whose size inflates margins and rounding."""
        terms = np.abs(self._explicit.values(point := self._found[-1].point)).sum()
        data = (abs(leaf.value) for leaf in self._explicit.problem.constants() if leaf.size)
        is_modest = np.abs(point).max() <= _FAR * max([1.0, *map(np.max, data)])
        if is_modest and objective_rounding(self._explicit, point).sum() <= self._tol * terms:
            return None
        return next(self._structured(np.full(len(point), np.nan)))

    def _structured(self, near: np.ndarray) -> Iterator[Optimum]:
        explicit, tol = self._explicit, self._tol
        if isinstance(reading := reading_of(self._problem), Exception):
            raise reading
        statement, variables = explicit.statement, explicit.statement.problem.variables()
        values = {v: near[explicit.places_of(v)].reshape(v.shape) for v in variables}
        start = Start({v: value for v, value in values.items() if np.isfinite(value).all()})
        steps = max(steps_in(reading.form, _STRUCTURED_SECONDS), 200)
        is_direct = isinstance(reading, Compiled) and is_one_solve(reading.form)
        stages = [] if is_direct else [max(tol, 1e-3), tol / 2, tol / 20]
        for stage in [*stages, tol / 1e3, tol / 1e6]:
            answer = answer_of(statement, reading, stage, steps, start)
            info, bound = answer.info, answer.certificate
            assert isinstance(info, Info)
            assert isinstance(bound, Certificate)
            start, steps = Start(info.values_of(variables), info), steps - info["iterations"]
            gap = np.array(bound if bound.kind == "gap" else np.inf)
            point, is_rough = explicit.point(start.values), not bound.meets(_ROUGH)
            yield Optimum(point, gap, self.solver, answer.duals or {}, is_rough=is_rough)
            if steps <= 0:
                return

"""The answer of a `Relaxation`, from structured solves of its Lagrangian.

Each solve gives a lower bound on the optimum, by weak duality. The `bundle` mixes their answers
into a point of the statement, whose own objective is the upper bound.
"""

import math
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.constraints import constant_of, excess, excess_and_size
from cvxprop.compiler.relaxation import Relaxation
from cvxprop.core.solution import Answer, Certificate
from cvxprop.core.solve.bundle import Bundle, Column, Prices, Values
from cvxprop.core.solve.compiled_answer import Info, Start, answer_with, compiled_answer
from cvxprop.core.solve.monitor import Monitor
from cvxprop.core.statement import Statement
from cvxprop.numerics.forms import FEASIBLE, first_point, ordinary_size, violation_at
from cvxprop.support.errors import InfeasibleError, SolveError, UnboundedError
from cvxprop.support.probes import probe_generator

_LOOSEST, _GAP_SHARE, _TOL_SHARE = 1e-2, 0.05, 0.3  # for the tolerance of an inner solve
_LEAST_GAIN = 1e-2  # of the tolerance: under a budget of 0, multipliers grow for ever to gain less
_VANISHING = 1e-6  # of a constraint's terms at the first point: if they vanish, this is its size
_OUTLIER = 100.0  # times an ordinary entry
_JITTER = 1e-12  # of each entry: what a proof of infeasibility must outweigh
_CANCELLED = 1e-3  # of what it varies by: a smaller objective is no unit
_STEPS = 1000  # for one solve, beyond those of all before it: its multipliers may be poor
_PATIENCE = 10  # solves without headway, and two more for each row
_SEARCH_AFTER = 5  # solves with no feasible mixture
_AT_A_POLE = 1e30  # a point that is put back into a domain stops only a hair from its edge


@dataclass(frozen=True)
class _Point:
    values: Values
    objective: float
    violation: float
    excesses: dict[int, np.ndarray]
    largest_unit: float


def relaxed_answer(
    statement: Statement,
    relaxation: Relaxation,
    tol: float,
    max_iter: int,
    start: Start,
    monitor: Monitor,
) -> Answer:
    """To a relative gap of `tol`. `max_iter` counts the steps of all the solves."""
    max_iter = min(max_iter, monitor.late_limit()) if monitor.late_limit else max_iter
    return _Search(statement, relaxation, tol, max_iter, start, monitor).run()


class _Search:
    def __init__(
        self,
        statement: Statement,
        relaxation: Relaxation,
        tol: float,
        max_iter: int,
        start: Start,
        monitor: Monitor,
    ) -> None:
        self._statement, self._relaxation, self._tol = statement, relaxation, tol
        self._max_iter, self._monitor, self._steps = max_iter, monitor, 0
        self._start = Start({v: x for v, x in start.values.items() if v in relaxation.inner})
        self._bundle, self._earlier_steps = Bundle(relaxation, tol), monitor.iterations
        self._point: _Point | None = None
        self._bound, self._kind, self._inner_unit = -math.inf, "gap", 0.0
        self._duals: dict[int, Any] = {}
        self._least_sizes: dict[int, np.ndarray] | None = None
        known = start.info.multipliers if start.info else None
        if known is not None and known.shape == relaxation.g.shape:
            self._start, self._first = Start(self._start.values, start.info), known
        else:
            self._first = _first_multipliers(relaxation)
        self._multipliers = self._first

    def run(self) -> Answer:
        bundle, tol = self._bundle, self._tol
        self._begin()
        errors, finest, stalls = [(math.inf, math.inf, math.inf)] * 2, _TOL_SHARE * tol, 0
        while not self._is_over(mixture := bundle.mixture()):
            assert self._point is not None
            progress = (self._error(), self._point.violation, self._excess)
            is_slow = not np.less(progress, 0.7 * np.min(errors[:-1], axis=0)).any()
            stalls = stalls + 1 if is_slow else 0
            errors.append(progress)
            before = errors[max(len(errors) - _PATIENCE - 2 * len(self._first), 0)]
            if stalls > _PATIENCE and not np.less(progress, np.multiply(0.8, before)).any():
                self._monitor.limit = "inaccurate"
                break
            prices = None if mixture and stalls % 2 else bundle.next_prices()
            is_lost = len(errors) > _SEARCH_AFTER + 2 and len(errors) % 2
            prices = prices or (mixture[1] if mixture else None)
            if prices is None or (mixture is None and is_lost):
                self._search_for_feasibility()
                continue
            finest /= 2 if stalls > 1 else 1
            distance = min(progress[0] / (self._unit or 1e-300), self._distance)
            try:
                self._solve_at(prices, float(np.clip(_GAP_SHARE * distance, finest, _LOOSEST)))
            except UnboundedError:
                bundle.shorten_steps()
        return self._answer()

    @property
    def _unit(self) -> float:
        """In the Lagrangian a long sum cancels its bound, which inflates that problem's unit."""
        return min(self._inner_unit, self._point.largest_unit if self._point else math.inf)

    def _begin(self) -> None:
        """Too small a multiplier may leave the Lagrangian unbounded, which proves nothing."""
        relaxation = self._relaxation
        is_constant = relaxation.a.is_constant() and relaxation.h.is_constant()
        for factor in (1.0, 30.0, 1e3, 1e6):
            multipliers = factor * self._first
            level = (
                relaxation.h.value + multipliers @ relaxation.a.value if is_constant else -np.inf
            )
            try:
                return self._solve_at(Prices(multipliers, level), max(self._tol, _LOOSEST))
            except UnboundedError:
                continue
        raise SolveError("The structured solver found no minimum. The problem may be unbounded.")

    def _solve_at(self, prices: Prices, tol: float) -> None:
        share = self._unit / self._inner_unit if self._unit else 1.0
        answer, column = self._inner(prices, share * tol, weight=1.0)
        certificate, bundle = answer.certificate, self._bundle
        assert isinstance(certificate, Certificate)
        bundle.add(column, share * certificate.unit)
        bound = column.f + prices.multipliers @ column.g + prices.level - certificate
        best = (self._kind == "gap" and self._inner_unit > 0, self._bound)
        if (certificate.kind == "gap", bound - _LEAST_GAIN * self._tol * self._unit) > best:
            self._bound, self._kind, self._inner_unit = bound, certificate.kind, certificate.unit
            self._multipliers, rows = prices.multipliers, self._relaxation.rows
            pairs = zip(rows, self._relaxation.by_row(prices.multipliers), strict=True)
            duals = prices.duals | {row.stated.id: y for row, y in pairs if row.stated is not None}
            copies = self._relaxation.copies
            self._duals = {key: y / copies[key] for key, y in duals.items() if copies[key]}
            self._duals |= {key: y / copies[key] for key, y in (answer.duals or {}).items()}

    def _search_for_feasibility(self) -> None:
        """Minimise the rows alone. That gives a column that meets them, or proves that none can."""
        prices = self._bundle.least_violation()[1]
        try:
            answer, column = self._inner(prices, self._tol, weight=0.0)
        except UnboundedError:
            return
        terms = prices.multipliers * column.g
        least = terms.sum() + prices.level - answer.certificate
        is_proved = isinstance(answer.certificate, Certificate) and answer.certificate.kind == "gap"
        rounding = prices.multipliers @ self._rounding_of_rows(column)
        if is_proved and least > FEASIBLE * (np.abs(terms).sum() + abs(prices.level)) + rounding:
            raise InfeasibleError("The problem is infeasible: its constraints conflict.")
        unpriced = Column(column.values, column.f, column.g, Prices(prices.multipliers, -np.inf))
        self._bundle.add(unpriced, 0.0, is_of_the_dual=False)

    def _rounding_of_rows(self, column: Column) -> np.ndarray:
        """Under a budget of 0, a row that is met has no other size."""
        random = probe_generator()
        moved = {
            variable: x + _JITTER * np.abs(x).max() * random.uniform(-1, 1, np.shape(x))
            for variable, x in column.values.items()
        }
        with assigned(moved), np.errstate(all="ignore"):
            return np.nan_to_num(np.abs(self._relaxation.g.value - column.g), posinf=0.0)

    def _inner(self, prices: Prices, tol: float, weight: float) -> tuple[Answer, Column]:
        if not np.isfinite(prices.multipliers).all():
            raise SolveError("The structured solver's multipliers overflowed. Rescale the problem.")
        relaxation, monitor = self._relaxation, Monitor(perf_counter())
        monitor.deadline, level = self._monitor.deadline, np.nan_to_num(prices.level, neginf=0.0)
        compiled = relaxation.lagrangian(prices.multipliers, level, weight)
        variables = compiled.stated.variables()
        named = {constraint.id: constraint for constraint in relaxation.inner_constraints}
        inner = Statement(compiled.stated, variables[0], named)
        steps = max(min(self._max_iter - self._steps, _STEPS + self._steps), 1)
        answer = compiled_answer(inner, compiled, tol, steps, self._start, monitor)
        info = answer.info
        assert isinstance(info, Info)
        self._steps += max(info["iterations"], 1)
        self._start, self._method = Start(info.values_of(variables), info), info["method"]
        with assigned(self._start.values), np.errstate(all="ignore"):
            f, g = float(relaxation.f.value), np.asarray(relaxation.g.value, float)
        if not np.isfinite(f + g.sum()):
            raise SolveError("The structured solver found no point where the objective is finite.")
        return answer, Column(self._start.values, f, g, prices)

    def _is_over(self, mixture: tuple[Values, Prices] | None) -> bool:
        """Keep the best point, add a row to the history, and look at the limits."""
        bundle, monitor, sense = self._bundle, self._monitor, self._relaxation.sense
        values = mixture[0] if mixture else bundle.least_violation()[0]
        points = [self._measured(values), *filter(None, [self._point])]
        limit = min(FEASIBLE, self._tol)
        point = self._point = min(points, key=lambda p: (max(p.violation, limit), p.objective))
        self._distance = min(points[0].violation or 1.0, 1.0) ** 2
        # A row with no constant is broken by all of its size until it holds.
        excess = sum(map(np.sum, points[0].excesses.values()))
        self._excess = float(excess) if point.violation > limit else math.inf
        bound = self._bound if self._kind == "gap" else -math.inf
        figures = (sense * point.objective, sense * bound, point.violation)
        monitor.record(self._earlier_steps + self._steps, perf_counter(), *figures)
        is_stopped = monitor.asks_to_stop(point.values[self._statement.x])
        if self._error() <= self._tol / (1 + self._tol) * self._unit:
            monitor.limit = ""
            return True
        limits = {
            "stopped": is_stopped,
            "time_limit": perf_counter() >= monitor.deadline,
            "iteration_limit": self._steps >= self._max_iter,
        }
        monitor.limit = next((name for name, is_reached in limits.items() if is_reached), "")
        return bool(monitor.limit)

    def _measured(self, values: Values) -> _Point:
        """By the statement's own expressions."""
        relaxation, first = self._relaxation, self._relaxation.first
        inner = {variable: values[variable] for variable in first.stated.variables()}
        X = first.pack(inner, np.zeros(first.layout.shape))
        with assigned(values), np.errstate(all="ignore"):
            objective = relaxation.sense * float(relaxation.problem.objective.value)
            if not all(np.all(excess(limit).value <= 0) for limit in relaxation.domain):
                objective = math.inf
            measures = {c.id: excess_and_size(c) for c in relaxation.outer_constraints}
        least = self._least_sizes = self._least_sizes or self._vanishing_sizes(values, X)
        violations = [np.max(e / np.maximum(size, least[i])) for i, (e, size) in measures.items()]
        violation = np.nan_to_num(np.max([violation_at(first.form, X), *violations]), nan=np.inf)
        excesses, unit = {i: m[0] for i, m in measures.items()}, self._largest_unit(values, X)
        return _Point(values, objective, float(violation), excesses, unit)

    def _largest_unit(self, values: Values, X: np.ndarray) -> float:
        """The stated objective's magnitude, unless that cancels too."""
        size, random = ordinary_size(X - np.median(X)) or 1.0, probe_generator()
        moved = {v: x + size * random.uniform(0.5, 1, np.shape(x)) for v, x in values.items()}
        found = []
        for point in (values, moved):
            with assigned(point), np.errstate(all="ignore"):
                found.append(float(self._relaxation.problem.objective.value))
        change = abs(found[1] - found[0])
        return max(abs(found[0]), _CANCELLED * change) if change > 0 else math.inf

    def _vanishing_sizes(self, values: Values, X: np.ndarray) -> dict[int, np.ndarray]:
        """A constraint's size where its terms vanish. No outlier of this first point adds to it."""
        most, sizes = _OUTLIER * ordinary_size(X) or np.inf, {}
        with assigned({v: np.clip(x, -most, most) for v, x in values.items()}):
            for stated in self._relaxation.outer_constraints:
                with np.errstate(all="ignore"):
                    size, constant = _VANISHING * excess_and_size(stated)[1], constant_of(stated)
                sizes[stated.id] = np.where(constant > 0, np.fmin(size, constant), size)
        return sizes

    def _error(self) -> float:
        """How far the point's objective may be from the optimum, on either side."""
        point = self._point
        if point is None or not point.violation <= min(FEASIBLE, self._tol):
            return math.inf
        cost = sum(np.sum(np.abs(self._duals.get(i, 0.0)) * e) for i, e in point.excesses.items())
        error = np.max([abs(point.objective - self._bound), cost]) + 1e-14 * abs(point.objective)
        return float(error) if error < math.inf else math.inf

    def _answer(self) -> Answer:
        point, error = self._point, self._error()
        assert point is not None
        info = Info(method=self._method, iterations=self._steps, violation=point.violation)
        info.optimum = self._start.info.optimum if self._start.info else None
        info.multipliers = self._multipliers
        certificate = Certificate(error, self._kind if error < math.inf else "gap", self._unit)
        values = {v: point.values[v] for v in self._relaxation.problem.variables()}
        objective = self._relaxation.sense * point.objective
        return answer_with(self._statement, values, objective, self._duals, certificate, info)


def _first_multipliers(relaxation: Relaxation) -> np.ndarray:
    """Those at which a random move changes all of the rows about as much as the objective."""
    form, layout = relaxation.form, relaxation.first.layout
    X, figures = first_point(form), []
    moved = X + (np.std(X) or 1.0) * probe_generator().uniform(-1, 1, X.shape)
    for point in (X, form.settled(moved)):
        with assigned(layout.unpack(point)), np.errstate(all="ignore"):
            figures.append(np.append(relaxation.g.value, relaxation.f.value))
    changes = np.abs(figures[1] - figures[0])
    changes = np.where((changes > 0) & (changes < _AT_A_POLE), changes, 1.0)
    return changes[-1] / changes[:-1] / relaxation.g.size

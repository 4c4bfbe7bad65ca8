"""The master problem of a Lagrangian relaxation: mix the inner answers, and choose multipliers.

A mixture of inner answers that meets the relaxed rows is a point of the statement (Dantzig and
Wolfe, "Decomposition Principle for Linear Programs"). The next multipliers maximise the same model
of the dual function, less a quadratic about the best so far, whose matrix is a BFGS estimate.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.relaxation import Relaxation
from cvxprop.core.solve.generic import outcomes
from cvxprop.core.statement import Statement
from cvxprop.support.errors import NoOptimumError, SolveError, UnboundedError

Values = dict[cp.Variable, np.ndarray]

_DAMPING = 0.15  # of the estimated curvature: the least that one step may leave of it
_MASTER_SHARE = 0.02  # of the allowed gap
_DEAREST = 1e6  # times the scale: beyond it, the rows' rounding would drown the objective
_ZERO = 1e-8  # of the scale: an interior point's multiplier for a row that does not bind


@dataclass(frozen=True)
class Prices:
    """The `multipliers` of the rows, and a `level` at most `h(u) + multipliers @ a(u)` for all `u`.

    `duals` are those of the master's own constraints.
    """

    multipliers: np.ndarray
    level: float
    duals: dict[int, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Column:
    """An inner answer at these `prices`, with its `f` and `g`."""

    values: Values
    f: float
    g: np.ndarray
    prices: Prices


class Bundle:
    """The `columns` so far. `sizes` holds each row's magnitude, and `scale` the objective's."""

    def __init__(self, relaxation: Relaxation, tol: float) -> None:
        self._relaxation, self._tol = relaxation, tol
        self.columns: list[Column] = []
        self.sizes, self.scale = np.ones(relaxation.g.size), 1.0
        self._curvature: np.ndarray | None = None
        parts = (relaxation.h, relaxation.a, *relaxation.master_constraints.values())
        self._variables = {variable for part in parts for variable in part.variables()}

    def add(self, column: Column, scale: float, *, is_of_the_dual: bool = True) -> None:
        """Keep a column. One that minimises the Lagrangian shows the dual function's curvature."""
        if self.columns and is_of_the_dual and np.isfinite((centre := self._centre()).prices.level):
            self._learn(column.prices.multipliers - centre.prices.multipliers, centre.g - column.g)
        self.columns.append(column)
        largest = np.abs([each.g for each in self.columns]).max(axis=0)
        sizes = np.abs([column.g, self._centre().g, largest / 100]).max(axis=0)
        self.sizes = np.where(sizes > 0, sizes, self.sizes)
        if len(self.columns) == 1:  # one Lagrangian may well have an optimum of 0
            worth = column.prices.multipliers.max() * largest.max()
            self.scale = (scale if scale > 1e-10 * worth else worth) or 1.0
        elif is_of_the_dual:
            self.scale = max(scale, self.scale / 10)

    def shorten_steps(self) -> None:
        """After multipliers at which the Lagrangian had no minimum."""
        self._curvature = 10 * self._estimate()

    def mixture(self) -> tuple[Values, Prices] | None:
        """The best point that mixes the columns, if any meets the rows, and its own prices."""
        for margin in (min(self._margin(_MASTER_SHARE), 3 * _ZERO), 0.0):  # beyond Clarabel's error
            try:
                return self._solved(self._relaxation.h, -margin)
            except SolveError as error:
                if isinstance(error, UnboundedError) and error.is_proved:
                    raise error.unproved() from None  # a column may break an inner constraint
        return None

    def next_prices(self) -> Prices | None:
        """A quasi-Newton step, aimed just inside the rows, since a mixture must meet them."""
        centre, slack = self._centre().prices.multipliers, cp.Variable(len(self.sizes))
        with np.errstate(all="ignore"):
            curvature = self._estimate() / np.outer(self.sizes, self.sizes)
        if not np.isfinite(curvature).all():
            return None
        values, vectors = np.linalg.eigh(curvature)
        root = vectors.T / np.sqrt(values.clip(1e-12 * values.max()) * self.scale)[:, None]
        penalty = (centre * self.sizes) @ slack + self.scale * cp.sum_squares(root @ slack) / 2
        with suppress(SolveError):
            prices = self._solved(self._relaxation.h + penalty, slack - self._margin(0.25))[1]
            if prices.multipliers @ self.sizes <= _DEAREST * self.scale:
                return prices
        return None

    def least_violation(self) -> tuple[Values, Prices]:
        """The mixture that breaks the rows least, and its prices, whose level leaves `h` out."""
        worst = cp.Variable(nonneg=True)
        try:
            return self._solved(self.scale * worst, worst, weight=0.0)
        except NoOptimumError as error:
            if error.is_proved and self._relaxation.master_constraints:  # only those can conflict
                raise
            raise SolveError("The structured solver's answers are too unlike to mix.") from error

    def _margin(self, share: float) -> float:
        """How far inside the rows, in their sizes, costs this share of the allowed gap."""
        worth = self._centre().prices.multipliers @ self.sizes
        return float(share * self._tol * self.scale / max(worth, self.scale))

    def _solved(self, cost: Any, slack: Any, weight: float = 1.0) -> tuple[Values, Prices]:
        relaxation, columns = self._relaxation, self.columns
        shares, centre = cp.Variable(len(columns), nonneg=True), self._centre()
        f, g = np.array([c.f - centre.f for c in columns]), np.array([c.g for c in columns])
        rows = (shares @ (g - centre.g) + centre.g + relaxation.a) / self.sizes <= slack
        named = {"rows": rows, "shares": cp.sum(shares) == 1} | relaxation.master_constraints
        cost += sum(0 * cp.sum(variable) for variable in self._variables)  # each gets a value
        master = cp.Problem(cp.Minimize(weight * f @ shares + cost), list(named.values()))
        with assigned(dict.fromkeys(self._variables)), np.errstate(all="ignore"):
            statement = Statement(master, shares, named)
            for outcome in outcomes(statement, "CLARABEL", self.scale, {"starts_tight": True}):
                if outcome.accurate and outcome.gap <= _MASTER_SHARE * self._tol * self.scale:
                    break
            duals = dict(outcome.duals)
            multipliers = duals.pop("rows") / self.sizes
            worth = multipliers * np.maximum(self.sizes, np.abs(relaxation.a.value))
            multipliers[worth < min(_ZERO, _MASTER_SHARE * self._tol) * self.scale] = 0.0
            level = (weight and relaxation.h.value) + multipliers @ relaxation.a.value
        level -= outcome.gap_at(outcome.value) if self._variables else 0.0
        weights = outcome.x.clip(0) / outcome.x.clip(0).sum()
        values = {v: v.project(outcome.values[v]) for v in self._variables}
        for variable, base in columns[weights.argmax()].values.items():  # fixed entries stay exact
            pairs = zip(weights, columns, strict=True)
            values[variable] = base + sum(w * (c.values[variable] - base) for w, c in pairs)
        return values, Prices(multipliers, float(level), duals)

    def _centre(self) -> Column:
        """The column whose prices are best, by all that is known of the dual function."""

        def dual_value(column: Column) -> float:
            prices = column.prices
            return prices.level + min(c.f + prices.multipliers @ c.g for c in self.columns)

        return max(self.columns, key=dual_value)

    def _estimate(self) -> np.ndarray:
        """Until a step shows more: doubling a row's multiplier takes a fifth off that row."""
        if self._curvature is not None:
            return self._curvature
        shares = self._centre().prices.multipliers * self.sizes
        shares = np.maximum(shares, shares.mean() / 10) if shares.any() else self.scale
        return np.diag(0.2 * self.sizes**2 / shares)

    @np.errstate(all="ignore")
    def _learn(self, step: np.ndarray, fall: np.ndarray) -> None:
        """The BFGS update, with Powell's damping: an inexact answer may not have moved at all."""
        matrix = self._estimate()
        expected, seen = step @ (image := matrix @ step), step @ fall
        if not expected > 0:
            return
        if seen < _DAMPING * expected:
            fall = image + (1 - _DAMPING) * expected / (expected - seen) * (fall - image)
        elif self._curvature is None:
            matrix, image, expected = matrix * seen / expected, image * seen / expected, seen
        update = np.outer(fall, fall) / (step @ fall) - np.outer(image, image) / expected
        if np.isfinite(update).all():
            self._curvature = matrix + update

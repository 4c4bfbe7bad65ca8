"""When the primal-dual method is worth a check, and when it is stuck."""

from dataclasses import replace
from typing import Self

import numpy as np

from cvxprop.numerics.forms.methods.method import Check, Context, Method
from cvxprop.numerics.forms.methods.primal_dual.factored import FactoredIterates
from cvxprop.numerics.forms.methods.primal_dual.halpern import Halpern
from cvxprop.numerics.forms.methods.primal_dual.iterates import Iterates
from cvxprop.numerics.forms.model.iterate import Iterate
from cvxprop.numerics.forms.model.normal_equations import NormalEquations

_FIRST_CHECK = 40  # steps
_FUTILE = 15.0  # steps that shrink so much without a better gap are on too rough a model
_STALE = 3.0  # so are this many times the steps, if the gap has only grown, as beside a heavy price


class PrimalDual(Method):
    """The gap falls with the steps' length, so that says when a check may succeed."""

    name, _kind = "primal-dual", Iterates

    def __init__(self, context: Context, iterate: Iterate) -> None:
        self._context, self._tables = context, context.evaluator.tables
        backend, budget = context.backend, context.budget
        self._run = Halpern(context.form, self._tables, iterate, backend, budget, self._kind)
        self._short_enough = self._allowed = self._length_at_closest = 0.0
        self._checked_at, self._closest, self._taken_at_closest = 0, np.inf, 0

    @classmethod
    def start(cls, context: Context, iterate: Iterate) -> Self | None:
        return cls(context, iterate)

    def advance(self) -> Check:
        run, context = self._run, self._context
        run.run_epoch(self._short_enough)
        overdue = run.taken >= context.settings.check_growth * self._checked_at + _FIRST_CHECK
        overdue |= run.iterates.is_one_step
        if run.length > 1.5 * self._short_enough and not overdue and not run.is_stuck:
            return Check.NOTHING
        self._version, self._checked_at = self._tables.version, run.taken
        if self._allowed and not run.is_stuck:
            gap_ratio = context.evaluator.least_gap(*self.iterate()) / self._allowed
            if gap_ratio > 1:
                self._aim(max(1.2 * gap_ratio, 1.5))
                return Check.NOTHING
        return Check.GAP

    def iterate(self) -> Iterate:
        return self._run.iterates.point()

    def adapt(self, gap_ratio: float, scale: float) -> bool:
        self._allowed = self._context.evaluator.tol * scale
        return self._aim(gap_ratio)

    def inverse_steps(self) -> np.ndarray:
        return self._run.iterates.inverse_steps

    def penalties(self) -> list[np.ndarray]:
        return self._run.iterates.penalties

    def _aim(self, gap_ratio: float) -> bool:
        run = self._run
        is_stale = gap_ratio > self._closest and run.taken > _STALE * self._taken_at_closest
        if gap_ratio < self._closest / 2 or self._version != self._tables.version:
            self._closest, self._length_at_closest = gap_ratio, run.length
            self._taken_at_closest = max(run.taken, _FIRST_CHECK)
        elif run.is_stuck or is_stale or run.length < self._length_at_closest / _FUTILE:
            if run.refine():
                self._closest = np.inf
            elif run.is_stuck:
                return False
        self._short_enough = 1.1 * run.length / gap_ratio
        return True


class FactoredPrimalDual(PrimalDual):
    """The same, for dense maps of few unknowns."""

    name, _kind = "ADMM", FactoredIterates

    @classmethod
    def start(cls, context: Context, iterate: Iterate) -> Self | None:
        """BLAS is as fast as a kernel on its products, so only the duals count as work."""
        if not NormalEquations.of(form := context.form):
            return None
        is_plain = context.settings.is_plain(sum(t.size for t in form.dualised), iterate.X.shape[1])
        backend = replace(context.backend, dtype=float, is_plain=is_plain)
        return cls(replace(context, backend=backend), iterate)

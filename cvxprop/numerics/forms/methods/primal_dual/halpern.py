"""Restarted Halpern iteration on the primal-dual step.

The restart rules and the balancing of the steps follow Lu and Yang, "Restarted Halpern PDHG for
Linear Programming".
"""

from dataclasses import replace

import numpy as np

from cvxprop.numerics.forms.backends.backend import Backend
from cvxprop.numerics.forms.budget import Budget
from cvxprop.numerics.forms.certificate.tabulation import Tabulation
from cvxprop.numerics.forms.methods.primal_dual.iterates import Iterates
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.iterate import Iterate

_STEPS_PER_TEST = 10
_SUFFICIENT, _NECESSARY, _OVERDUE = 0.38, 0.8, 0.36
_REBALANCE = 0.15  # of all steps so far: the stretch over which the two sides' moves are compared
_PLAIN = (0.0, 1.0, 0.0)
_NOISE = 4.0  # roundings of `X`: a shorter step is no progress


class Halpern:
    """One run, which has `taken` some steps, the last of this `length`.

    It `is_stuck` if they are as short as rounding lets them be.
    """

    def __init__(
        self,
        form: Form,
        tables: Tabulation,
        start: Iterate,
        backend: Backend,
        budget: Budget,
        kind: type[Iterates] = Iterates,
    ) -> None:
        self._form, self._tables, self._backend, self._budget = form, tables, backend, budget
        self.iterates = kind(form, tables, start, backend)
        self.taken = self._balanced_at = 0
        self.length, self.is_stuck = np.inf, False

    def run_epoch(self, enough: float) -> None:
        """Restart, and go on until the next restart is due or a step is short `enough`."""
        iterates, since, first, previous = self.iterates, 0, 0.0, np.inf
        if self.taken:
            due = self.taken - self._balanced_at >= _REBALANCE * self.taken
            self._balanced_at = self.taken if due else self._balanced_at
            if due and iterates.is_mistuned():
                iterates = self.iterates = type(iterates)(
                    self._form, self._tables, iterates.point(), self._backend
                )
            else:
                iterates.restart(rebalance=due)
        while self._budget.left > 1 and not iterates.is_one_step:
            anchor_weight = 1 / (since + 2)
            measures = not since or not (since + 1) % _STEPS_PER_TEST
            length = iterates.advance(
                (anchor_weight - 1, 2 - 2 * anchor_weight, anchor_weight), measures=measures
            )
            first, since, self.taken = first if since else length, since + 1, self.taken + 1
            self._budget.spend()
            if since % _STEPS_PER_TEST:
                continue
            stalling = previous < length <= _NECESSARY * first
            hopeful = length < enough and since >= 0.1 * self.taken
            overdue = since >= _OVERDUE * self.taken
            if not length > _SUFFICIENT * first or stalling or hopeful or overdue:
                break
            previous = length
        if iterates.is_one_step:  # a second mends its rounding, for less than a repair of the duals
            iterates.advance(_PLAIN)
        self.taken, self.length = self.taken + 1, iterates.advance(_PLAIN)
        self._budget.spend()
        X = iterates.primal.state
        size = np.sqrt(np.sum(iterates.inverse_steps * np.square(X, dtype=float)))
        self.is_stuck = not self.length > _NOISE * np.finfo(X.dtype).eps * size

    def refine(self) -> bool:
        """Go on in float64, or else without look-ups. Say whether there was such a step to take."""
        backend, terms = self._backend, self._form.terms
        if backend.dtype is not float:
            self._backend = replace(backend, dtype=float)
        elif any(backend.compiles(term) and term.atom.kernel_is_approximate for term in terms):
            self._backend = replace(backend, is_exact=True)
        else:
            return False
        point, steps = self.iterates.point(), self.iterates.steps
        self.iterates = type(self.iterates)(self._form, self._tables, point, self._backend)
        self.iterates.prepare(steps)
        return True

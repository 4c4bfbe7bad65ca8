"""Restarted Halpern iteration on the primal-dual step.

The restart rules and the balancing of the steps follow Lu and Yang, "Restarted Halpern PDHG for
Linear Programming".
"""

from collections.abc import Callable

import numpy as np

from cvxprop.numerics.forms.certificate.convergence import Duals
from cvxprop.numerics.forms.certificate.tabulation import Tabulation
from cvxprop.numerics.forms.methods.iterates import Iterates
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.threads import ThreadPool

_STEPS_PER_TEST = 10
_SUFFICIENT, _NECESSARY, _OVERDUE = 0.38, 0.8, 0.36
_REBALANCE = 0.15  # of all steps so far: the stretch over which the two sides' moves are compared
_PLAIN = (0.0, 1.0, 0.0)
_NOISE = 4.0  # roundings of `X`: a shorter step is no progress


class PrimalDual:
    """One run, which has `taken` some steps, the last of this `length`."""

    def __init__(
        self,
        form: Form,
        tables: Tabulation,
        start: tuple[np.ndarray, Duals],
        dtype: type,
        pool: ThreadPool,
    ) -> None:
        self._form, self._tables, self._pool = form, tables, pool
        self.iterates = Iterates(form, tables, *start, dtype, pool)
        self.taken = self._balanced_at = 0
        self.length = np.inf

    def run_epoch(self, most_steps: int, enough: float, tick: Callable[[int], object]) -> None:
        """Restart, and go on until the next restart is due or a step is short `enough`."""
        iterates, since, first, previous = self.iterates, 0, 0.0, np.inf
        if self.taken:
            due = self.taken - self._balanced_at >= _REBALANCE * self.taken
            self._balanced_at = self.taken if due else self._balanced_at
            iterates.restart(rebalance=due)
        while self.taken < most_steps - 1:
            pull = 1 / (since + 2)
            measures = not since or not (since + 1) % _STEPS_PER_TEST
            length = iterates.advance((pull - 1, 2 - 2 * pull, pull), measures=measures)
            first, since, self.taken = first if since else length, since + 1, self.taken + 1
            if since % _STEPS_PER_TEST:
                continue
            tick(_STEPS_PER_TEST)
            stalling = previous < length <= _NECESSARY * first
            hopeful = length < enough and since >= 0.1 * self.taken
            overdue = since >= _OVERDUE * self.taken
            if not length > _SUFFICIENT * first or stalling or hopeful or overdue:
                break
            previous = length
        self.taken, self.length = self.taken + 1, iterates.advance(_PLAIN)

    @property
    def is_stuck(self) -> bool:
        """Whether the steps are as short as rounding lets them be."""
        X = self.iterates.primal.state
        size = np.sqrt(np.einsum("ij,ij,ij", self.iterates.inertia, X, X))
        return not self.length > _NOISE * np.finfo(X.dtype).eps * size

    def refine(self) -> bool:
        """Go on in float64, or else without look-ups. Say whether there was such a step to take."""
        form, iterates = self._form, self.iterates
        exact = iterates.primal.state.dtype == float
        if exact and (
            iterates.exact or form.is_small or not any(t.is_looked_up for t in form.terms)
        ):
            return False
        point, steps = iterates.point(), iterates.steps
        self.iterates = Iterates(form, self._tables, *point, float, self._pool, exact=exact)
        self.iterates.prepare(steps)
        return True

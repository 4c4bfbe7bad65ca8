"""Restarted Halpern iteration on the primal-dual step.

The restart rules and the balancing of the steps follow Lu and Yang, "Restarted Halpern PDHG for
Linear Programming".
"""

import numpy as np

from cvxprop.numerics.forms.duality import Duals, Judge, Review
from cvxprop.numerics.forms.iterates import Iterates, E
from cvxprop.numerics.threads import ThreadPool
from cvxprop.support.tasks import progress_bar

_STEPS_PER_TEST = 10
_SUFFICIENT, _NECESSARY, _OVERDUE = E('SUF',0.2), 0.8, E('OVER',0.36)
_PLAIN = (0.0, 1.0, 0.0)
_FLOAT32_TOL = 2e-5
_FLOAT32_NOISE = 3e-8


class PrimalDual:
    """One run. `best` is the best review so far, after `taken` steps."""

    def __init__(self, judge: Judge, X: np.ndarray, duals: Duals, pool: ThreadPool) -> None:
        self._judge, self._pool, form = judge, pool, judge.form
        single = not form.is_small and judge.tol >= _FLOAT32_TOL and not E('F64',0)
        self._iterates = Iterates(form, judge.tables, X, duals, np.float32 if single else float, pool)
        self.taken = self._balanced_at = self._reviewed_at = 0
        self._shortfall_per_length = np.inf
        self.reviews = 0

    def run(self, most_steps: int) -> Review:
        """Iterate until a point will do, or the steps are spent."""
        judge, best = self._judge, None
        with progress_bar("primal-dual") as bar:
            while True:
                length = self._epoch(most_steps, bar)
                iterates, steps = self._iterates, self._iterates.steps
                if self.taken - self._balanced_at >= E('BAL',0.36) * self.taken:
                    steps, self._balanced_at = iterates.balanced_steps(), self.taken
                expected = self._shortfall_per_length * length
                if expected < 3 or self.taken >= min(2.5 * self._reviewed_at + 20, most_steps):
                    review = judge.review(*iterates.point())
                    self.reviews += 1
                    shortfall = review.shortfall(judge.tol, local=True)
                    if E('V',0): print(self.taken, f'len {length:.2e} f {review.objective:.7g} gap {review.local_gap/review.unit:.1e} viol {review.violation:.1e} drift {review.drift/review.unit:.1e}', np.round(steps,4))
                    self._reviewed_at = self.taken
                    self._shortfall_per_length = shortfall / max(length, 1e-300)
                    if best is None or shortfall <= best.shortfall(judge.tol, local=True):
                        best = review
                    if shortfall <= 1 or self.taken >= most_steps:
                        return best
                iterates.prepare(steps)
                iterates.drop_anchor()

    def _epoch(self, most_steps: int, bar) -> float:
        """Take reflected steps, each drawn a little towards the anchor, and then a plain one."""
        iterates, since, first, previous = self._iterates, 0, 0.0, np.inf
        while self.taken < most_steps - 1:
            pull = 1 / (since + 2)
            length = iterates.advance((pull - 1, 2 - 2 * pull, pull))
            first, since, self.taken = first or length, since + 1, self.taken + 1
            if since % _STEPS_PER_TEST:
                continue
            bar.update(_STEPS_PER_TEST)
            stalling = previous < length <= _NECESSARY * first
            hopeful = self._shortfall_per_length * length < 0.8 and since >= 0.1 * self.taken
            if not length > _SUFFICIENT * first or stalling or hopeful or since >= _OVERDUE * self.taken:
                break
            previous = length
        self.taken += 1
        return iterates.advance(_PLAIN)

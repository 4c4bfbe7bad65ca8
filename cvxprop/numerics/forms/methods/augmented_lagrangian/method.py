"""Whether a Form suits the augmented Lagrangian, and whether its rounds are making headway."""

from typing import Self

import numpy as np

from cvxprop.numerics.forms.methods import step_sizes
from cvxprop.numerics.forms.methods.method import Check, Context, Method
from cvxprop.numerics.forms.model.iterate import Iterate
from cvxprop.numerics.forms.model.terms import Term

_CELLS = 500  # of the argument's likely range
_KINK = 0.3  # of the gradient's rise over that range: so much of it within two cells is a kink
_REMEASURED = 1e-5  # of the dual change at which the scale was taken: by then it may be stale


class AugmentedLagrangian(Method):
    """Rounds go on while the duals' change halves within four. Then a closing round is checked."""

    name = "augmented Lagrangian"

    def __init__(self, context: Context, iterate: Iterate) -> None:
        from cvxprop.numerics.forms.methods.augmented_lagrangian.rounds import Rounds  # Numba

        self._context, self._run = context, Rounds(context, iterate)
        self._allowed, self._stationary, self._measured_at = 0.0, np.inf, 0.0
        self._changes, self._shortfalls = [np.inf] * 4, [np.inf] * 2

    @classmethod
    def start(cls, context: Context, iterate: Iterate) -> Self | None:
        """It needs a graph, and few kinks and constraints: each costs the descent some steps."""
        form, settings, X = context.form, context.settings, iterate.X
        squares = len(X) > settings.least_energy_nodes and any(
            q.joins_rows for q in form.quadratics
        )
        has_graph = squares or any(term.argument.joins_pairs for term in form.terms)
        if context.backend.is_plain or not has_graph or context.budget.max_iter < 2:
            return None
        extent = step_sizes.extent(form, X)
        nonsmooth = [term for term in form.terms if not _is_smooth(term, context, extent)]
        nonsmooth += [
            constraint for constraint in form.constraints if constraint not in form.row_sums
        ]
        few = sum(term.size for term in nonsmooth) <= settings.most_nonsmooth_share * X.size
        return cls(context, iterate) if few else None

    def advance(self) -> Check:
        run = self._run
        self._was_closing = run.dual_change < self._allowed
        run.run_round(self._was_closing, self._allowed, self._stationary)
        if self._was_closing or not run.dual_change < max(self._changes[-4:]) / 2:
            self._asked = Check.GAP
        else:
            is_stale = run.dual_change < self._allowed < _REMEASURED * self._measured_at
            self._asked = Check.SCALE if is_stale or not self._measured_at else Check.NOTHING
            self._changes.append(run.dual_change)
        return self._asked

    def iterate(self) -> Iterate:
        return self._run.point()

    def adapt(self, gap_ratio: float, scale: float) -> bool:
        context, run = self._context, self._run
        if self._asked is Check.SCALE:
            self._allowed, self._measured_at = context.evaluator.tol * scale, run.dual_change
            # With a graph's energy, the bound is of second order in the gradient.
            self._stationary = np.inf if context.evaluator.energy else 0.75 * self._allowed
            return True
        if not (self._was_closing and gap_ratio < max(self._shortfalls[-2:]) / 2 + 1):
            return False
        self._shortfalls.append(gap_ratio)
        self._allowed, self._changes = self._allowed / min(gap_ratio, 10), [np.inf] * 4
        self._stationary = min(self._stationary, run.gradient_worth / min(gap_ratio, 10))
        return len(self._shortfalls) - 2 < context.settings.most_closing_rounds

    def inverse_steps(self) -> np.ndarray:
        return self._run.majorant

    def penalties(self) -> list[np.ndarray]:
        return self._run.penalties


def _is_smooth(term: Term, context: Context, extent: float) -> bool:
    if term.argument.shape[1] > step_sizes.LONG_ROW and not term.atom.is_elementwise:
        return not term.atom.part_width  # one kink, unless each part has its own
    size = extent * term.argument.row_norms.mean() / 4
    middle, (low, high) = float(np.mean(term.argument.offset)), term.atom.domain
    if not low < middle - size < middle + size < high:
        return False
    atom, moves = context.evaluator.tables[term].smooth, size * np.linspace(-1, 1, _CELLS + 1)
    slopes = step_sizes.subgradients_along(term, atom, moves)[:, 0]
    return bool((slopes[2:] - slopes[:-2]).max() <= _KINK * (slopes[-1] - slopes[0]))

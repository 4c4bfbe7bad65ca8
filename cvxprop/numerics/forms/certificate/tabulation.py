"""The tables of one solve, made anew when the iterates leave them or need finer ones."""

from dataclasses import dataclass

import numpy as np

from cvxprop.numerics.forms.atoms.base import EntryLoss
from cvxprop.numerics.forms.atoms.tabulated import Table, tabulate
from cvxprop.numerics.forms.model.form import Form, Separable, Term

_SHARE = 0.1  # of the allowed gap, for each of the relative and the absolute error of the tables
_MARGIN = 8.0  # times the size of the arguments, around them, where the box gives no better range
_HEADROOM = 0.1  # tables are made for an objective this much smaller than it is


@dataclass
class _Made:
    table: Table
    covers: tuple[float, float]
    fineness: tuple[float, float]


class Tabulation:
    """A `Table` for each term and separable part of a Form whose loss is of one number."""

    def __init__(self, form: Form, lower: np.ndarray, upper: np.ndarray, tol: float) -> None:
        self._box, self._tol = (lower, upper), tol
        self._count = len(form.terms) + len(form.separables)
        self._made: dict[int, _Made] = {}
        self.version = 0

    def __getitem__(self, part: Term | Separable) -> Table:
        loss = part.loss
        assert isinstance(loss, EntryLoss)
        return Table(loss.curve, loss.curve) if loss.curve else self._made[id(part)].table

    def reach(self, part: Term | Separable) -> tuple[float, float]:
        """An interval that holds the loss's argument at an optimum."""
        lower, upper = self._box
        if isinstance(part, Term):
            low, high = part.argument.reach(lower.min(), upper.max())
        else:
            ends = np.array(
                [part.factor * end.take(part.entries) + part.offset for end in self._box]
            )
            low, high = ends.min(), ends.max()
        assert isinstance(part.loss, EntryLoss)
        return max(low, part.loss.domain[0]), min(high, part.loss.domain[1])

    def fit(self, part: Term | Separable, values: np.ndarray, unit: float, height: float) -> None:
        """Serve these arguments, and a gap relative to `unit` in an objective of this `height`."""
        loss, made = part.loss, self._made.get(id(part))
        if not isinstance(loss, EntryLoss) or loss.curve:
            return
        least, largest = np.clip([values.min(), values.max()], *loss.domain)
        weight = part.total_weight if isinstance(part, Term) else part.weights.sum()
        allowed = _SHARE * self._tol * unit
        relative = _SHARE * self._tol * (unit / height if height > unit else 1.0)
        floor = allowed / self._count / weight
        covered = made is not None and made.covers[0] <= least and largest <= made.covers[1]
        if made and covered and made.fineness[0] <= 2 * relative and made.fineness[1] <= floor:
            return
        low, high = self.reach(part)
        margin = _MARGIN * (max(abs(least), abs(largest)) or 1.0)
        low = min(low, least) if low >= least - _MARGIN * margin else least - margin
        high = max(high, largest) if high <= largest + _MARGIN * margin else largest + margin
        # Nearer than a table can resolve to an end of the domain is at that end.
        near_end = np.abs(np.subtract(loss.domain, (low, high))) <= 1e-12 * (high - low)
        low, high = np.where(near_end, loss.domain, (low, high))
        if high - low <= 1e-6 * max(abs(low), abs(high)):
            low, high = np.clip([low - margin, high + margin], *loss.domain)
        fineness = (max(relative, 1e-12), _HEADROOM * floor)
        self._made[id(part)] = _Made(tabulate(loss, low, high, *fineness), (low, high), fineness)
        self.version += 1

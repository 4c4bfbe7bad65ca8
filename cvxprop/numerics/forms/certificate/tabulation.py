"""The tables of one solve, made anew when the iterates leave them or need finer ones."""

from dataclasses import dataclass

import numpy as np

from cvxprop.numerics.forms.atoms.atom import Bracket
from cvxprop.numerics.forms.atoms.piecewise_quadratic import PiecewiseQuadratic
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.terms import Separable, Term

_MARGIN = 8.0  # times the size of the arguments, around them, where the box gives no better range
_HEADROOM = 0.1  # tables are made for an objective this much smaller than it is


@dataclass
class _Made:
    bracket: Bracket
    covers: tuple[float, float]
    fineness: tuple[float, float]


class Tabulation:
    """The `Bracket` of each part of a Form. Their errors may add up to twice `accuracy`."""

    def __init__(self, form: Form, lower: np.ndarray, upper: np.ndarray, accuracy: float) -> None:
        self._box, self._accuracy = (lower, upper), accuracy
        self._count = len(form.terms) + len(form.separables)
        self._made: dict[int, _Made] = {}
        self.version = 0

    def __getitem__(self, part: Term | Separable) -> Bracket:
        atom = part.atom
        return self._made[id(part)].bracket if atom.is_tabulated else Bracket(atom, atom, atom)

    def pieces(self, part: Separable) -> tuple[PiecewiseQuadratic, PiecewiseQuadratic]:
        """The near and the lower side, which for a function of one number are of this kind."""
        near, _, below = self[part]
        assert isinstance(near, PiecewiseQuadratic)
        assert isinstance(below, PiecewiseQuadratic)
        return near, below

    def confined(self, part: Separable) -> PiecewiseQuadratic:
        """The near side, ending just outside its table. Its straight tails would mislead a step."""
        near = self.pieces(part)[0]
        if not part.atom.is_tabulated:
            return near
        low, high = self._made[id(part)].covers
        return near.on(low - (high - low) / 10, high + (high - low) / 10)

    def reach(self, part: Term | Separable) -> tuple[float, float]:
        """An interval that holds the atom's argument at an optimum."""
        lower, upper = self._box
        if isinstance(part, Term):
            low, high = part.argument.reach(lower.min(), upper.max())
        else:
            ends = np.array(
                [part.factor * end.take(part.entries) + part.offset for end in self._box]
            )
            low, high = ends.min(), ends.max()
        return max(low, part.atom.domain[0]), min(high, part.atom.domain[1])

    def fit(self, part: Term | Separable, values: np.ndarray, scale: float, height: float) -> None:
        """Serve these arguments, and a gap relative to `scale` in an objective of this `height`."""
        atom, made = part.atom, self._made.get(id(part))
        if not atom.is_tabulated:
            return
        least, largest = np.clip([values.min(), values.max()], *atom.domain)
        relative = self._accuracy * (scale / height if height > scale else 1.0)
        floor = self._accuracy * scale / self._count / part.total_weight
        covered = made is not None and made.covers[0] <= least and largest <= made.covers[1]
        if made and covered and made.fineness[0] <= 2 * relative and made.fineness[1] <= floor:
            return
        low, high = self.reach(part)
        margin = _MARGIN * (max(abs(least), abs(largest)) or 1.0)
        low = min(low, least) if low >= least - _MARGIN * margin else least - margin
        high = max(high, largest) if high <= largest + _MARGIN * margin else largest + margin
        # Nearer than a table can resolve to an end of the domain is at that end.
        near_end = np.abs(np.subtract(atom.domain, (low, high))) <= 1e-12 * (high - low)
        low, high = np.where(near_end, atom.domain, (low, high))
        if high - low <= 1e-6 * max(abs(low), abs(high)):
            low, high = np.clip([low - margin, high + margin], *atom.domain)
        fineness = (max(relative, 1e-12), _HEADROOM * floor)
        self._made[id(part)] = _Made(atom.bracket(low, high, *fineness), (low, high), fineness)
        self.version += 1

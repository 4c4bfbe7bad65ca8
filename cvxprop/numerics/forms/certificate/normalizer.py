"""The gap scale: what a gap is relative to.

That is the objective's magnitude, or its *height* above the sum of its parts' own minima if that is
smaller. So no constant, and no part that is far larger than it can vary, loosens the tolerance.
"""

from functools import cached_property

import numpy as np

from cvxprop.numerics.forms.certificate.convergence import FEASIBLE, ordinary_size, violation_at
from cvxprop.numerics.forms.certificate.tabulation import Tabulation
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.terms import Separable, Term
from cvxprop.support.probes import probe_generator

_CANCELLED = 1e-3  # of its variation: an objective smaller than that is no scale
_JITTER = 1e-12  # of each entry: a gap that such a move would close is as good as none
_LAST_DIGITS, _OF_ITS_COST = 1e-14, 4.0
_ROUGH_JITTER, _LONGER = 1e-6, 1e-2
_ORDINARY = 100.0  # a wider spread may be that of the data's levels, and not of the answer's error
_MOST_EXPANDED = 1e8
_ZERO = 2e-15  # of a constant that the rest cancels


class GapNormalizer:
    """Measures the points of one Form, and keeps its tables as fine as that asks.

    The `box` has the bounds that constraints imply, under which a reward on a simplex has a floor.
    """

    def __init__(
        self, form: Form, box: tuple[np.ndarray, np.ndarray], tables: Tabulation, tol: float
    ) -> None:
        self._form, self._box, self._tables, self._tol = form, box, tables, tol
        self._floor = (-1, -np.inf)
        self._noise, self._noise_at = 0.0, np.inf

    def measure(
        self, X: np.ndarray, parts: list[float], arguments: list[np.ndarray]
    ) -> tuple[float, float]:
        """The scale and the height, given the values of the parts and the terms' arguments."""
        form, tables = self._form, self._tables
        value, size = sum(parts), float(np.abs(parts).sum())
        if not np.isfinite(value):
            return 0.0, np.inf
        for _ in range(2):  # coarse tables blur the floor
            version, height = tables.version, self.height(value)
            span = min(height, size)
            scale = min(span, abs(value + form.constant))
            if scale < _CANCELLED * span and form.expanded_floor is None:  # else we made it cancel
                scale = max(scale, _CANCELLED * min(span, self._change(X, _spread(X))))
            fineness = (max(scale, self._noise), height if np.isfinite(height) else size)
            for term, argument in zip(form.terms, arguments, strict=False):
                tables.fit(term, argument, *fineness)
            for part in form.separables:
                tables.fit(part, part.argument(X), *fineness)
            if tables.version == version:
                break
        return scale, height

    def height(self, value: float) -> float:
        """How far a value is above the floor, which is a bound on its gap too."""
        return max(value - self._least(), 0.0)

    def noise(self, X: np.ndarray, value: float, scale: float) -> float:
        """The scale where the optimum may be 0 or on the floor, so no relative gap can be met."""
        constant = abs(self._form.constant)
        is_remnant = _ZERO * constant < abs(value + self._form.constant) < _CANCELLED * constant
        if constant > _MOST_EXPANDED and (is_remnant or self._form.expanded_floor is not None):
            return 0.0  # what is lost is lost to our own rounding, not to that of `X`
        if scale < self._noise_at / 100:
            sizes = np.maximum(np.abs(X), ordinary_size(X))
            change = 0.0 if self._is_beaten(X, value, sizes) else self._rounding(X, _JITTER, sizes)
            # An entry a hair off its bound may cost more than all the others, and hide them.
            is_held = np.abs(X - self._cheapest) <= _JITTER * sizes
            held = np.where(is_held, self._cheapest, X)
            for point in [X] if np.array_equal(held, X) else [X, held]:
                moves = np.minimum(_JITTER * sizes, _OF_ITS_COST * np.abs(point - self._cheapest))
                height = self.height(value if point is X else self._form.value(point))
                if (excused := self._excused_by_parts(point, moves)) < height:
                    change = min(change, excused)
            self._noise, self._noise_at = (change + _JITTER * abs(value)) / self._tol, scale
        return self._noise

    def rough_noise(self, X: np.ndarray, value: float) -> float:
        """The same for a point of an interior-point method, which never quite reaches a zero."""
        form = self._form
        data = [form.centre, form.lower, form.upper]
        data += [part.offset / part.factor for part in form.separables]
        data += [term.argument.offset / term.argument.row_norms for term in form.dualised]
        least = min(np.min(size, where=size > 1e-290, initial=1.0) for size in map(np.abs, data))
        size = max(min(_spread(X), _ORDINARY), least)
        # A bound may stop the move in one direction.
        change = max(self._rounding(X, _ROUGH_JITTER, side * size) for side in (1, -1))
        return max(change / self._tol, self.noise(X, value, 0.0))

    @cached_property
    def _cheapest(self) -> np.ndarray:
        """The bound that a price pushes each entry to. One that is held there has no rounding."""
        form = self._form
        return np.select([form.linear > 0, form.linear < 0], self._box, np.inf)

    def _is_beaten(self, X: np.ndarray, value: float, sizes: np.ndarray) -> bool:
        """Whether it is clearly better at half its level, or just off its bounds.

        Then its rounding costs so much only because the point is far off, or is on a pole.
        """
        form, inset = self._form, np.minimum(_ROUGH_JITTER * sizes, self._form.upper - X)
        for other in (X - np.median(X) / 2, np.maximum(X, form.lower + inset)):
            gain = value - form.value(other := form.settled(other))
            if (
                gain > _JITTER * abs(value)
                and gain > self._change(other, _LAST_DIGITS * np.abs(other))
                and violation_at(form, other) <= FEASIBLE
            ):
                return True
        return False

    def _excused_by_parts(self, X: np.ndarray, sizes: np.ndarray) -> float:
        """A loss excuses little more than it costs: a heavy penalty that is met, nothing."""
        here = np.array(self._form.parts(X))
        changes = np.abs(self._form.parts(self._moved(X, sizes)) - here)
        return float(changes[0] + np.fmin(changes, _OF_ITS_COST * np.abs(here))[1:].sum())

    def _rounding(self, X: np.ndarray, share: float, sizes: np.ndarray | float) -> float:
        """What a move by a tiny share of these sizes is worth, if it is in proportion.

        Near an optimum, a longer move changes the objective at no lower a rate. It does beside a
        logarithm's pole, where the tiny move is worth much because the point is far from optimal.
        """
        near, far = (self._change(X, part * sizes) for part in (share, _LONGER))
        return min(near, far * share / _LONGER) if far else near

    def _change(self, X: np.ndarray, sizes: np.ndarray | float) -> float:
        """Of the objective, over a random move of this size."""
        change = self._form.value(self._moved(X, sizes)) - self._form.value(X)
        return float(abs(np.nan_to_num(change, posinf=0.0)))

    def _moved(self, X: np.ndarray, sizes: np.ndarray | float) -> np.ndarray:
        draws = probe_generator().uniform(-1, 1, X.shape)
        return self._form.settled(X + sizes * (draws + np.sign(draws)) / 2)  # no entry stays put

    def _least(self) -> float:
        if self._floor[0] != self._tables.version:
            form = self._form
            floor = self._least_of_entries
            floor += sum(p.total_weight * self._least_of(p) for p in form.terms + form.separables)
            self._floor = (self._tables.version, floor)
        return self._floor[1]

    @cached_property
    def _least_of_entries(self) -> float:
        """Of the linear part and the curvature together, which may be one square multiplied out."""
        form = self._form
        if form.expanded_floor is not None and np.isfinite(form.expanded_floor):
            return form.expanded_floor
        if not (form.linear.any() or form.curvature.any()):
            return 0.0
        moves = np.where(form.linear == 0, 0.0, -form.linear / (2 * form.curvature))
        X = (form.centre + moves).clip(*self._box)
        if not np.isfinite(X).all():
            return -np.inf
        return float(np.sum(form.linear * X + form.curvature * (X - form.centre) ** 2))

    def _least_of(self, part: Term | Separable) -> float:
        """The atom's own minimiser, if it knows that exactly; or else its table's."""
        reach = self._tables.reach(part)
        width = part.argument.shape[1] if isinstance(part, Term) else 1
        for atom in (part.atom, self._tables[part].minorant):
            if not (atom.is_elementwise or atom.grows_with_magnitude):
                reach = (-np.inf, np.inf)  # the nearest row in reach need not be the least
            low, high = np.clip(atom.minimizers, *reach)
            if low == high and np.isfinite(low):
                return float(atom(np.full((1, width), low))[0, 0])
        return -np.inf


def _spread(X: np.ndarray) -> float:
    """The size of an ordinary entry, less any level that most of them share."""
    return ordinary_size(X - np.median(X))

"""How much worse a point is than an optimum, and how much its margins allow.

Entries within their margins agree with the optimum and are set aside. The allowance is what moving
the others by their margins changes in the objective.
"""

from dataclasses import dataclass

import numpy as np

from cvxprop.verification.statement.rounding import objective_rounding
from cvxprop.verification.verdict import sizes
from cvxprop.verification.verdict.allowance import is_zero
from cvxprop.verification.verdict.neighbourhood import Neighbourhood

_MOST_SMALL = 10  # entries that each earn an allowance
_MOST_LARGER = 10.0  # times the point's own entry: the largest size that the optimum's lends it


@dataclass(frozen=True)
class Excess:
    """A point's objective above the optimum's: in all, and `apart` from the entries that agree.

    Of the gap, `own` is in the terms that the entries which differ touch. The `margins` are those
    entries'. The others change the terms by `agreeing` in all.
    The optimum's value is known to the `doubt`, and a pass needs it to what is `needed`.
    """

    gap: float
    apart: float
    own: float
    agreeing: float
    allowed: float
    resolution: float
    needed: float
    doubt: float
    rounding: float
    margins: np.ndarray

    @property
    def low(self) -> float:
        """Constraints can tie what agrees to what differs, so no gap decides alone."""
        return float(np.fmin.reduce([self.gap, self.apart, self.own]))

    @property
    def unexcused(self) -> float:
        """What is left of that after the allowance."""
        return self.low - self.rounding - self.allowed


def excess_of(point: np.ndarray, near: Neighbourhood) -> Excess:
    """Of a complete point."""
    move, margins = point - near.best, near.margins(point)
    if (differs := np.abs(move) > margins).any():
        move = np.where(near.optimum.linked(differs), move, 0.0)
    apart, whole = near.changes(np.where(differs, move, 0.0)), near.changes(move)
    if not np.isfinite(whole).all():  # the way back from a far optimum can round onto a pole
        whole = near.explicit.values(point) - near.terms
    rounding = objective_rounding(near.explicit, near.best)
    counted = (apart != 0) | (np.abs(whole) > rounding)
    # Where no term differs, all that matters is that the optimum is accurate as a whole.
    is_same = not (np.abs(apart) > rounding).any()
    if not (is_same or near.standard.as_a_whole):
        margins = _narrowed(margins, point, differs, near)
    allowance = near.allowance(move, margins if is_same else margins * differs)
    allowed = allowance.for_changes(np.abs(whole) - rounding) + near.promised_gap
    resolution = allowance.resolution + near.promised_gap + is_same * rounding.sum()
    return Excess(
        gap=float(whole[counted].sum()),
        apart=float(apart.sum()),
        agreeing=float(np.abs(whole - apart).sum()),
        own=float(whole[apart != 0].sum()),
        allowed=allowed,
        resolution=resolution,
        needed=allowed if (np.abs(apart) > allowance.reach + rounding).any() else resolution,
        doubt=near.doubt_in(differs | is_same),
        rounding=float(rounding[counted].sum()),
        margins=margins * differs,
    )


def _narrowed(
    margins: np.ndarray, point: np.ndarray, differs: np.ndarray, near: Neighbourhood
) -> np.ndarray:
    """The optimum's entries may be far above the point's, and small ones' sizes are guessed."""
    own = sizes.magnitudes(near.explicit, point, near.units, differs)
    own = _MOST_LARGER * near.standard.tol * own + near.rounding + near.standard.error
    margins = np.where(is_zero(near.best, margins), margins, np.minimum(margins, own))
    count = np.sum(is_small := differs & near.is_small)
    return np.where(is_small, margins * _MOST_SMALL / max(count, _MOST_SMALL), margins)

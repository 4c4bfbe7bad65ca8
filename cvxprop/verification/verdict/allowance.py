"""By how much an objective may be worse than the optimum, in whatever units and with any constant.

The allowance is `tol * min(H, V) + N`, plus rounding.

- `H` is the magnitude of the objective's terms, without its constants.
- `V` is how much the objective changes when the entries move by their spread.
- `N` is how much it changes when each entry moves by `tol` times its own size. Of that, the slope
  counts only as far as the objective could fall along it, so a level common to all entries adds
  next to nothing. And no summand lends more than the point itself changes it, so a steep penalty
  that is zero excuses no loss elsewhere.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxprop.verification.statement.explicit import Explicit

FLOOR = 1e-2  # of the largest entry nearby: the size that a zero counts as
_EPS = float(np.finfo(float).eps)
_SLOPE_SHARE = 1e-2
_LEAST_SPREAD = 0.1  # of each entry, where solvers cannot find the optimum to rounding


@dataclass(frozen=True, eq=False)
class Landscape:
    """The objective around a `centre`, where only the entries of one `part` move."""

    explicit: Explicit
    centre: np.ndarray
    part: np.ndarray
    scales: np.ndarray
    zero: np.ndarray

    @cached_property
    def _values(self) -> np.ndarray:
        return self.explicit.values(self.centre)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each entry's own size, with a floor for zeros."""
        own = np.abs(self.centre - self.explicit.origins)
        sizes = np.where(self.zero, self.scales, own.clip(FLOOR * self.scales))
        return np.where(self.explicit.discrete, sizes.clip(max=1), sizes)

    @cached_property
    def _signs(self) -> np.ndarray:
        return np.random.default_rng(0).choice([-1.0, 1.0], (2, len(self.centre)))

    def rise(self, move: np.ndarray) -> float:
        """The objective after a move, less that before. Summands that stay cancel exactly."""
        return float(self._changes(move).sum())

    def bend(self, move: np.ndarray) -> float:
        """How far the objective lies below its chord, halfway along a move."""
        return _finite_sum(self._changes(move) / 2 - self._changes(move / 2))

    def allowances(
        self, tol: float, towards: np.ndarray, least_variation: float = 0.0
    ) -> tuple[float, float]:
        """For the point this far from the centre; and the larger one for any point."""
        directions = [np.sign(towards), np.sign(self.centre), *self._signs]
        moves = [tol * self.sizes * direction for direction in directions]
        rises, reach = [], np.zeros(len(self._values))
        for move in (side * move for side in (1, -1) for move in moves):
            changes = np.nan_to_num(self._changes(move), posinf=0.0, neginf=0.0)
            rises.append(changes.sum())
            np.maximum(reach, np.abs(changes), out=reach)
        ups, downs = np.reshape(rises, (2, -1))
        slopes = (ups - downs) / 2
        steepest = int(np.abs(slopes).argmax())
        slope, downhill = abs(slopes[steepest]), -np.sign(slopes[steepest]) * moves[steepest]
        fall = 0.0
        for stretch in 0.5 / tol / 8.0 ** np.arange(6):
            if (lower := -self._finite_rise(stretch * downhill)) < fall > 0:
                break
            fall = max(lower, fall)
        nearby = np.abs(ups + downs).max() / 2 + np.clip(tol * fall, _SLOPE_SHARE * slope, slope)
        used = np.fmin(reach, np.abs(self._changes(towards))).sum()
        base = tol * min(self.height, max(self.variation, least_variation)) + self.rounding()
        return float(base + min(nearby, used)), float(base + nearby)

    def rounding(self) -> float:
        """How far float64 may be off in a `rise`: in the sum, and inside the summands."""
        jitters = [self._changes(4 * _EPS * self.centre * signs) for signs in self._signs]
        inside = max(np.abs(np.nan_to_num(jitter, posinf=0, neginf=0)).sum() for jitter in jitters)
        return float(2 * inside + 8 * _EPS * np.abs(self._values[self._touched]).sum())

    @cached_property
    def height(self) -> float:
        """`H`."""
        return self.explicit.summands.magnitude(np.where(self._touched, self._values, 0.0))

    @cached_property
    def spreads(self) -> np.ndarray:
        """How much the entries of each variable differ from each other."""
        spreads = np.zeros(len(self.centre))
        for places in self.explicit.places:
            if (inside := self.part[places]).any():
                spreads[places] = 2 * self.centre[places][inside].std()
        least = 0.0 if self.explicit.objective.is_qpwa() else _LEAST_SPREAD
        return np.maximum(spreads, np.where(self.zero, 1.0, least) * self.sizes)

    @cached_property
    def variation(self) -> float:
        """`V`. A move that leaves the objective's domain is shortened."""
        for share in (1.0, 0.2, 0.04):
            moves = [side * share * self.spreads * s for s in self._signs for side in (1, -1)]
            changes = [self._changes(move) for move in moves]
            if any(np.isfinite(change).mean() > 0.5 for change in changes if change.size):
                break
        return max(abs(_finite_sum(change)) for change in changes)

    @cached_property
    def _touched(self) -> np.ndarray:
        """A mask of the summands that depend on this part."""
        shares = np.random.default_rng(1).uniform(0.1, 0.5, len(self.centre)) * self._signs[0]
        return (self._changes(shares * self.scales) != 0) | (self._changes(-self.scales) != 0)

    def _changes(self, move: np.ndarray) -> np.ndarray:
        return self.explicit.values(self.centre + np.where(self.part, move, 0.0)) - self._values

    def _finite_rise(self, move: np.ndarray) -> float:
        return _finite_sum(self._changes(move))


def _finite_sum(values: np.ndarray) -> float:
    return float(np.sum(values, where=np.isfinite(values)))

"""The points around one optimum: which entries agree with it, and what a move is worth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxprop.support.probes import probe_generator
from cvxprop.verification.reference.levels import LEVEL
from cvxprop.verification.reference.optima import Optimum
from cvxprop.verification.statement.explicit import Explicit
from cvxprop.verification.statement.rounding import directions, objective_rounding
from cvxprop.verification.verdict import sizes
from cvxprop.verification.verdict.allowance import Allowance

SLACK = 1e-2  # the share of a margin, or of a size, that is as good as none
_SOLVER_NOISE, _ROUNDING = 1e-9, 1e-14  # of an entry's size


@dataclass(frozen=True)
class Standard:
    """What a candidate is held to.

    A solver promises its tolerance for its answer `as_a_whole`, and not for each small entry. It
    may also promise no more than a `gap` in the objective, or an `error` in each entry.
    """

    tol: float
    as_a_whole: bool = False
    gap: float = 0.0
    error: float = 0.0


class Neighbourhood:
    """Of an optimum, which is `best` once it is inside the domain. There it has these `terms`.

    The `close_gap` is `tol` of them, and the `promised_gap` is allowed to any point.
    """

    def __init__(
        self, explicit: Explicit, optimum: Optimum, units: np.ndarray, standard: Standard
    ) -> None:
        self.explicit, self.optimum, self.units, self.standard = explicit, optimum, units, standard
        own = sizes.magnitudes(explicit, optimum.point, units, np.ones(explicit.size, dtype=bool))
        self.magnitudes = explicit.largest(own) if standard.as_a_whole else own
        self.best = self.inside_domain(optimum.point)
        self.is_small = np.abs(self.best) < SLACK * self.magnitudes
        self.terms = explicit.values(self.best)
        self.close_gap = standard.tol * float(np.abs(self.terms).sum())
        # A promised gap may be that of another problem, such as the sum where this is the mean.
        self.promised_gap = min(standard.gap, self.close_gap)
        self.rounding = sizes.entry_rounding(explicit, np.maximum(own, np.abs(self.best)), units)

    @cached_property
    def doubt(self) -> float:
        """How far the optimum's value may be from the minimum."""
        return self.doubt_in(np.ones(self.explicit.size, dtype=bool))

    def doubt_in(self, entries: np.ndarray) -> float:
        """The same, in the blocks of these entries."""
        most = abs(self.terms.sum()) if self.explicit.summands.are_nonnegative else math.inf
        return min(self.optimum.gap_in(entries), most)

    def margins(self, point: np.ndarray) -> np.ndarray:
        """How far each entry of the point may be from the optimum's, and still agree with it."""
        standard, move = self.standard, np.nan_to_num(point - self.best)
        size = self.magnitudes
        if not standard.as_a_whole:
            moved = np.abs(move) > standard.tol**2 * size
            size = sizes.magnitudes(self.explicit, self.best, self.units, moved)
            size = np.minimum(size, LEVEL * self._spreads(move))
        margins = standard.tol * size
        small = move.clip(-margins, margins)
        # An entry that should be 0 takes up the rounding in its rows, and its term shows that.
        noise = self.doubt + np.max(self.optimum.row_rounding * (self.is_small & (move != 0)))
        for probe in (small, small * directions(len(move))[0]):  # its own may cancel
            most = sizes.unseen(
                self.explicit, self.best, probe, standard.tol, noise, self.promised_gap
            )
            margins = np.minimum(margins, most)
        return margins.clip(standard.error) + self.rounding

    def too_many_small(self, move: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """A mask of the small entries that agree, if they take over 100 margins between them."""
        shares = np.abs(move) / margins
        agrees = self.is_small & (shares <= 1)
        return agrees & (SLACK * shares[agrees].sum() > 1)

    def changes(self, move: np.ndarray) -> np.ndarray:
        """Of each term. Those that the move does not touch cancel exactly."""
        return self.explicit.values(self.best + move) - self.terms

    def gap(self, point: np.ndarray) -> float:
        """How much worse a point is."""
        return float(np.sum(self.explicit.values(point) - self.terms))

    def bend(self, point: np.ndarray, entries: np.ndarray) -> float:
        """What a solver's noise in these entries can cost at their minimum, as beside a pole."""
        noise = _SOLVER_NOISE * self.magnitudes * entries * directions(len(point))[0]
        low, middle, high = (self.explicit.values(point + side * noise) for side in (-1, 0, 1))
        return float(np.nan_to_num(low + high - 2 * middle, posinf=0.0).sum())

    def allowance(self, move: np.ndarray, margins: np.ndarray) -> Allowance:
        """What these margins are worth, to a point that has moved so."""
        spreads, tol = self._spreads(move), self.standard.tol
        return Allowance(self.changes, self.terms, self.best, move, margins, spreads, tol)

    def share_of_terms(self, share: float) -> float:
        """A gap that no margins excuse. A solver is held to its own promise instead.

        A level that nothing else shows inflates the margins, but not the terms.
        """
        if self.standard.as_a_whole:
            return math.inf
        terms, floor = np.abs(self.terms).sum(), self._floor
        return math.inf if terms <= floor else float(share * terms + floor)

    def share_of_value(self, share: float) -> float:
        """The same, of what is left where the terms cancel, if that is clearly not 0.

        A constant may cancel most of that too, as in a square that is multiplied out.
        """
        value, most = abs(self.terms.sum()), self.share_of_terms(share)
        noise = self.doubt + objective_rounding(self.explicit, self.best).sum()
        if SLACK * value <= noise:
            return most
        stated = abs(self.terms.sum() + self.explicit.summands.constant)
        is_clear = math.isfinite(most) and noise < SLACK * stated
        visible = max(SLACK, share) * stated if is_clear else math.inf
        return float(min(most, min(most * value / np.abs(self.terms).sum(), visible) + noise))

    def inside_domain(self, point: np.ndarray) -> np.ndarray:
        """The point, or one next to it where the statement is finite, if there is one."""
        return next(filter(self.explicit.is_finite, self._neighbours(point)), point)

    def is_past_a_pole(self, point: np.ndarray, inside: np.ndarray) -> bool:
        """Whether the objective grows without bound from `inside` its domain toward the point."""
        values, edge, nearest = self.explicit.values, point, inside
        for _ in range(40):
            middle = (edge + nearest) / 2
            if np.isfinite(values(middle)).all():
                nearest = middle
            else:
                edge = middle
        far, near = np.diff([values(edge + t * (inside - edge)) for t in (1, 1e-3, 1e-6)], axis=0)
        return bool(near.sum() > max(far.sum() / 2, self.close_gap / 10))

    def is_flat_towards(self, point: np.ndarray) -> bool:
        """Whether the objective is constant from the optimum to this point."""
        move = point - self.best
        resolution = self.allowance(move, min(self.standard.tol, 1e-6) * self.magnitudes).resolution
        rounding = objective_rounding(self.explicit, point).sum()
        if abs(self.gap(point)) > SLACK * resolution + rounding:
            return False
        if self.explicit.objective.is_pwl():
            return True
        move = np.where(np.abs(move) > 1e-6 * np.abs(move).max(), move, 0.0)
        other = move * probe_generator().uniform(-1, 1, len(move))
        bends = [np.nansum(self.changes(m) / 2 - self.changes(m / 2)) for m in (move, other)]
        return bool(bends[0] <= 1e-13 * bends[1])

    @cached_property
    def _floor(self) -> float:
        may_vanish = SLACK * abs(self.terms.sum()) <= self.doubt
        share = SLACK * self.standard.tol if may_vanish else _ROUNDING
        # Terms that only cancel keep their slopes, so they show the noise in every entry.
        may_cancel = may_vanish and (self.terms < 0).any() and (self.terms > 0).any()
        blur = share * self.magnitudes * (self.is_small | may_cancel)
        return sizes.floor_of_terms(self.explicit, self.best, blur)

    def _spreads(self, move: np.ndarray) -> np.ndarray:
        moved = np.abs(move) > self.rounding
        return sizes.spreads(self.explicit, self.best, moved, self.rounding, self.doubt)

    def _neighbours(self, point: np.ndarray) -> Iterator[np.ndarray]:
        """Rounding puts entries that are a hair from 0 or 1 exactly there."""
        yield point
        decades = 10.0 ** np.round(np.log10(self.magnitudes))
        for hair in np.geomspace(1e-14, max(1e-2 * self.standard.tol, 1e-8), 4):
            step = decades * 10.0 ** np.ceil(np.log10(hair))
            yield np.where(np.abs(point) < step, 0.0, point)
            yield np.where(np.abs(point) < step, np.abs(point), point)
            yield np.round(point / step) * step
            yield point + (self.optimum.point - point).clip(-step, step)

"""The rows whose last entry bounds an atom of the others: a constraint on each row's loss."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxprop.numerics.forms.atoms.atom import Atom, Bracket
from cvxprop.numerics.forms.atoms.convex_set import ConvexSet
from cvxprop.numerics.forms.atoms.euclidean_norm import lengths
from cvxprop.numerics.forms.atoms.interval import LINE, ZERO
from cvxprop.numerics.forms.atoms.roots import decreasing_root
from cvxprop.numerics.forms.atoms.simplex import row_sums

_ACCURACY, _LEAST_ERROR = 1e-7, 1e-10
_MOST_WIDENINGS = 60


@dataclass(frozen=True, eq=False)
class Epigraph(ConvexSet):
    """The rows `(v, s)` with `sum(atom(v)) <= slope * s`.

    A tabulated atom is kept within `reach` of 0. Its chords give a set inside the true one, to
    project on, and its minorant a set around it, for the support function.
    """

    atom: Atom
    slope: float = 1.0
    reach: float = 1e3

    bounds, recession_cone, cost = (-np.inf, np.inf), ZERO, 100.0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Epigraph) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def is_tabulated(self) -> bool:  # type: ignore[override]
        return self.atom.is_tabulated

    @property
    def _key(self) -> Hashable:
        return self.atom.key, self.slope, self.reach

    @cached_property
    def barrier_cone(self) -> ConvexSet:
        return _Multiples(self._bracket.minorant.dual_domain, self.slope)

    def project(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        """`v` takes a proximal step whose length is the multiplier, at which the row just fits."""
        atom, slope, nearest = self._bracket.near, self.slope, points / scale
        inside = nearest[:, :-1].clip(*atom.domain)
        excess = row_sums(atom(inside)) - slope * nearest[:, -1:]
        rows = np.flatnonzero(excess > 0)
        v, s, excess = nearest[rows, :-1], nearest[rows, -1:], excess[rows].clip(max=1e100)
        nearest[:, :-1] = inside
        sizes = excess + np.abs(slope * s)

        def left_over(multiplier: np.ndarray) -> np.ndarray:
            return (
                row_sums(atom(atom.prox(v, multiplier))) - slope * (s + slope * multiplier)
            ) / sizes

        if len(rows):
            high = 2 * excess / (lengths(atom.subgradient(inside[rows])) ** 2 + slope**2) + 1e-300
            low, most = high / 1e6, 2 * excess / slope**2
            for _ in range(_MOST_WIDENINGS):
                if not (short := (left_over(high) > 0) & (high < most)).any():
                    break
                low, high = np.where(short, high, low), np.where(short, 8 * high, high)
            multiplier = decreasing_root(left_over, low, high, 1e-13)
            nearest[rows, :-1] = moved = atom.prox(v, multiplier)
            nearest[rows, -1:] = np.maximum(s, row_sums(atom(moved)) / slope)
        return scale * nearest

    def support(self, directions: np.ndarray) -> np.ndarray:
        minorant, multipliers = self._bracket.minorant, -directions[:, -1:] / self.slope
        duals = directions[:, :-1] / np.where(multipliers > 0, multipliers, np.inf)
        return multipliers * row_sums(minorant.conjugate(minorant.dual_domain.project(duals)))

    def violation(self, points: np.ndarray) -> np.ndarray:
        """Where `v` moves further, twice its move stands for that of `s`, which may be 0."""
        distances = super().violation(points)
        is_steep = lengths(distances[:, :-1])[:, 0] >= distances[:, -1]
        distances[is_steep] *= np.append(np.full(points.shape[1] - 1, 2.0), 0.0)
        return distances

    @cached_property
    def _bracket(self) -> Bracket:
        low, high = np.clip([-self.reach, self.reach], *self.atom.domain)
        near, smooth, minorant = self.atom.bracket(low, high, _ACCURACY, _LEAST_ERROR)
        return Bracket(near.within_corners() if self.atom.is_tabulated else near, smooth, minorant)


@dataclass(frozen=True)
class _Multiples(ConvexSet):
    """The rows `m (y, -slope)`, for `m >= 0` and `y` in a set. `project` only comes near."""

    duals: ConvexSet
    slope: float

    bounds, recession_cone, barrier_cone, is_cone = (-np.inf, np.inf), ZERO, LINE, True

    def project(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        multipliers = (-points[:, -1:] / self.slope).clip(0)
        duals = self.duals.project(points[:, :-1] / np.where(multipliers > 0, multipliers, np.inf))
        return multipliers * np.hstack([duals, np.full(multipliers.shape, -self.slope)])

    def support(self, directions: np.ndarray) -> np.ndarray:
        return np.zeros((len(directions), 1))

"""The sum of a row's largest entries, or of its largest losses."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from cvxprop.numerics.forms.atoms.atom import Atom, Bracket
from cvxprop.numerics.forms.atoms.convex_set import ConvexSet
from cvxprop.numerics.forms.atoms.euclidean_norm import grouped, magnitudes
from cvxprop.numerics.forms.atoms.interval import LINE, BoundedSet
from cvxprop.numerics.forms.atoms.of_norm import OfNorm
from cvxprop.numerics.forms.atoms.piecewise_quadratic import PiecewiseQuadratic
from cvxprop.numerics.forms.atoms.roots import decreasing_root
from cvxprop.numerics.forms.atoms.simplex import CappedSimplex, row_sums

_SAMPLE = 4000
_MANY = 300  # places: with so many, the threshold moves little in one step


@dataclass(frozen=True)
class CappedBall(BoundedSet):
    """The rows whose magnitudes are at most `cap`, and add up to at most `count` caps.

    A magnitude is the 2-norm of a `group` of successive entries.
    """

    count: float
    cap: float = 1.0
    group: int = 1

    @property
    def bounds(self) -> tuple[float, float]:
        return -self.cap, self.cap

    def project(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        sizes, cap = magnitudes(points, self.group), scale * self.cap
        level = CappedSimplex(self.count).level(sizes, cap).clip(0)
        return grouped(points, sizes, (sizes - level).clip(0, cap))

    def support(self, directions: np.ndarray) -> np.ndarray:
        return self.cap * CappedSimplex(self.count).support(magnitudes(directions, self.group))

    def gauge(self, points: np.ndarray) -> np.ndarray:
        sizes = magnitudes(points, self.group) / self.cap
        return np.maximum(sizes.max(axis=1, keepdims=True), row_sums(sizes) / self.count)


class LargestLosses(Atom):
    """The sum of the `count` largest of `loss(magnitude)`, for an even, finite loss.

    Where a tie shares the last place, the magnitudes are level; below it, their duals are 0.
    """

    grows_with_magnitude, cost = True, 20.0

    def __init__(self, loss: Atom, count: float, group: int = 1) -> None:
        self._loss, self._count, self._group = loss, count, group
        self._places = CappedSimplex(count)
        self.description = f"the {count:g} largest of {loss.description}"
        self.is_homogeneous, self.is_tabulated = loss.is_homogeneous, loss.is_tabulated

    @property
    def key(self) -> Hashable:
        return LargestLosses, self._loss.key, self._count, self._group

    @property
    def dual_domain(self) -> ConvexSet:
        steepest = max(self._loss.dual_domain.bounds[1], 1e-300)
        return LINE if np.isinf(steepest) else CappedBall(self._count, steepest, self._group)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._places.support(self._loss(magnitudes(points, self._group)))

    def conjugate(self, duals: np.ndarray) -> np.ndarray:
        """The least `sum(share * f*(y / share))`: the small duals share the remaining places."""
        sizes = -np.sort(-magnitudes(duals, self._group), axis=1)
        whole = np.arange(np.ceil(self._count), dtype=int)
        rests = sizes[:, ::-1].cumsum(axis=1)[:, ::-1][:, whole]
        levels = rests / (self._count - whole)
        level = levels.min(axis=1, keepdims=True)
        level = np.minimum(level, self._loss.dual_domain.bounds[1])
        largest, at_level = sizes[:, whole], self._loss.conjugate(level)
        beyond = self._loss.conjugate(largest.clip(level, self._loss.dual_domain.bounds[1]))
        return self._count * at_level + row_sums(beyond - at_level)

    def conjugate_prox(self, points: np.ndarray, step: float) -> np.ndarray:
        sizes = magnitudes(points, self._group)
        edge = self._edge(sizes, step)
        slope = self._loss.conjugate_prox(edge, step)
        duals = (sizes - (edge - slope)).clip(0, slope)
        whole = sizes > edge
        duals[whole] = self._loss.conjugate_prox(sizes[whole], step)
        return grouped(points, sizes, duals)

    @property
    def part_width(self) -> int:
        return self._group if self._count >= _MANY else 0

    def threshold(self, points: np.ndarray, step: float) -> float:
        edge = self._edge(magnitudes(points, self._group), step)
        return max((edge - self._loss.conjugate_prox(edge, step)).item(), 0.0) / step

    def of_parts(self, threshold: float) -> Atom:
        assert isinstance(self._loss, PiecewiseQuadratic)
        excess = self._loss.beyond(threshold)
        return excess if self._group == 1 else OfNorm(excess, self._group)

    def subgradient(self, points: np.ndarray) -> np.ndarray:
        sizes = magnitudes(points, self._group)
        return grouped(points, sizes, self._places.farthest(sizes) * self._loss.subgradient(sizes))

    def bracket(self, low: float, high: float, relative: float, floor: float) -> Bracket:
        longest = self._group**0.5 * max(-low, high)
        sides = self._loss.bracket(-longest, longest, relative, floor / self._count)
        return Bracket(*(LargestLosses(side, self._count, self._group) for side in sides))

    def _edge(self, sizes: np.ndarray, step: float) -> np.ndarray:
        """The least magnitude that has a whole place, and so the loss's own dual.

        A sample of a long row shows which of its entries are too small to have a share.
        """
        if len(sizes) == 1 and (stride := sizes.size // _SAMPLE | 1) > 4:
            places = 1.1 * self._count / stride + 10
            rough = self._searched(sizes[:, ::stride], places, step)
            least = (rough - self._loss.conjugate_prox(rough, step)).item()
            if (large := sizes[sizes > least][None]).size > self._count:
                edge = self._searched(large, self._count, step)
                if edge - self._loss.conjugate_prox(edge, step) >= least:
                    return edge
        return self._searched(sizes, self._count, step)

    def _searched(self, sizes: np.ndarray, count: float, step: float) -> np.ndarray:
        loss, largest = self._loss, sizes.max(axis=1, keepdims=True).astype(float)

        def shares_beyond(edge: np.ndarray) -> np.ndarray:
            slope = loss.conjugate_prox(edge, step)
            duals = (sizes - (edge - slope)).clip(0, slope)
            return np.where(slope > 0, row_sums(duals) / slope.clip(1e-300) / count - 1, 1.0)

        highest = np.maximum(largest, 1e-300) * (1 + sizes.shape[1] / count)
        while (
            short := (shares_beyond(highest) > 0) & (loss.conjugate_prox(largest, step) > 0)
        ).any():
            highest = np.where(short, 2 * highest, highest)
        return decreasing_root(shares_beyond, 1e-15 * largest, highest)

"""A quadratic spline of one number, which may have kinks and need not be convex."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_BLOCK = 2**14  # entries whose temporaries stay in the cache


@dataclass(frozen=True, eq=False, repr=False)
class Spline:
    """The slope is linear between `points`, and constant beyond them. A kink is a repeated point.

    The `span` is where it stands for the function that it was fitted to.
    """

    points: np.ndarray
    slopes: np.ndarray
    values: np.ndarray
    span: tuple[float, float]

    @classmethod
    def of_slopes(
        cls, points: np.ndarray, slopes: np.ndarray, level: float, span: tuple[float, float]
    ) -> Self:
        """The integral of the slopes that equals `level` at the point nearest to 0."""
        rises, origin = np.diff(points) * (slopes[:-1] + slopes[1:]) / 2, np.abs(points).argmin()
        # Summed outwards, so that small arguments keep their digits.
        heights = np.r_[-rises[:origin][::-1].cumsum()[::-1], 0.0, rises[origin:].cumsum()]
        return cls(points, slopes, level + heights, span)

    @property
    def is_convex(self) -> bool:
        """Whether the slope never falls."""
        return bool((np.diff(self.slopes) >= 0).all())

    @property
    def is_concave(self) -> bool:
        """Whether the slope never rises."""
        return bool((np.diff(self.slopes) <= 0).all())

    @property
    def curvatures(self) -> np.ndarray:
        """The second derivative before the first point, and after each. It is 0 within a kink."""
        widths = np.diff(self.points)
        return np.r_[0.0, np.diff(self.slopes) / np.where(widths > 0, widths, np.inf), 0.0]

    def __call__(self, arguments: np.ndarray) -> np.ndarray:
        """The values."""
        flat, halves = np.ravel(arguments), self.curvatures / 2
        starts, slopes, values = (np.r_[a[0], a] for a in (self.points, self.slopes, self.values))
        result = np.empty(flat.shape)
        for first in range(0, flat.size, _BLOCK):
            block = flat[first : first + _BLOCK]
            piece = np.searchsorted(self.points, block, "right")
            moved = block - starts.take(piece)
            slope = slopes.take(piece) + halves.take(piece) * moved
            result[first : first + _BLOCK] = values.take(piece) + moved * slope
        return result.reshape(np.shape(arguments))

    def derivative(self, arguments: np.ndarray) -> np.ndarray:
        """The slopes; at a kink, the one to its right."""
        return np.interp(arguments, self.points, self.slopes)

    def slopes_between(self, low: float, high: float) -> np.ndarray:
        """Those at the points in an open interval, and just inside its ends."""
        ends = np.nextafter([low, high], [high, low]).clip(*self.points[[0, -1]] + [-1, 1])
        return np.r_[self.slopes[(low < self.points) & (self.points < high)], self.derivative(ends)]

    def split(self) -> tuple["Spline", "Spline"]:
        """A convex and a concave spline that add up to it. The concave one is flat and 0 near 0."""
        changes, origin = np.diff(self.slopes), np.abs(self.points).argmin()
        rises, falls = (
            np.r_[0.0, part.cumsum()] for part in (changes.clip(0), changes.clip(max=0))
        )
        convex = rises - rises[origin] + self.slopes[origin]
        return (
            self.of_slopes(self.points, convex, self.values[origin], self.span).simplified(),
            self.of_slopes(self.points, falls - falls[origin], 0.0, self.span).simplified(),
        )

    def simplified(self) -> "Spline":
        """Without the points inside its straight stretches, but for one nearest to 0."""
        bends = np.diff(self.slopes) != 0
        kept = np.r_[False, bends] | np.r_[bends, False]
        kept[np.abs(self.points).argmin()] = True
        return Spline(self.points[kept], self.slopes[kept], self.values[kept], self.span)

"""A convex piecewise-quadratic function of one number, as the graph of its subdifferential.

The graph is a rising polyline: a kink is a vertical stretch, and a parabola a slanted one. Swapping
its axes gives the conjugate, and shearing it gives a proximal map.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.atoms.interval import Interval
from cvxprop.numerics.forms.atoms.scalar_maps import Lookup, Ramps

_FEW_CORNERS = 12  # up to here, a sum over the pieces beats a search among them


@dataclass(frozen=True, eq=False)
class PiecewiseQuadratic(Atom):
    """The corners `(points, slopes)` of the graph, and the function's `values` there.

    `curvatures` holds the second derivative before the first corner and after the last. It is
    infinite where the domain ends.
    """

    points: np.ndarray
    slopes: np.ndarray
    values: np.ndarray
    curvatures: tuple[float, float]

    description = "a piecewise-quadratic loss"
    is_elementwise = has_kernel = takes_many_steps = True

    @classmethod
    def of_chords(cls, knots: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> Self:
        """A piecewise-linear function; `slopes` also has those before and after the knots."""
        return cls(knots.repeat(2), slopes.repeat(2)[1:-1], values.repeat(2), (0.0, 0.0))

    @property
    def key(self) -> Hashable:
        return self.points.tobytes(), self.slopes.tobytes(), self.values[0], self.curvatures

    @cached_property
    def domain(self) -> tuple[float, float]:  # type: ignore[override]
        low, high = np.where(np.isinf(self.curvatures), self.points[[0, -1]], [-np.inf, np.inf])
        return float(low), float(high)

    @cached_property
    def dual_domain(self) -> Interval:
        return Interval(*self._conjugate.domain)

    @cached_property
    def is_homogeneous(self) -> bool:  # type: ignore[override]
        return not (self.points.any() or self.values.any()) and set(self.curvatures) <= {0, np.inf}

    @cached_property
    def minimizers(self) -> tuple[float, float]:
        least, largest = self.subdifferential(np.zeros(1))
        is_zero = least <= 0 <= largest and self.domain[0] <= 0 <= self.domain[1]
        point = 0.0 if is_zero else self.minimizer(*np.zeros((2, 1))).item()
        return point, point

    @property
    def grows_with_magnitude(self) -> bool:  # type: ignore[override]
        return self.minimizers == (0, 0)

    @property
    def second_derivative(self) -> float:  # type: ignore[override]
        before, after = self.curvatures
        return before if len(self.points) == 1 and before == after else 0.0

    @property
    def kernel_is_approximate(self) -> bool:  # type: ignore[override]
        return len(self.points) > _FEW_CORNERS and not any(self.curvatures)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        if len(self.points) > _FEW_CORNERS:
            return self._searched(points)
        level, pieces = self._pieces
        total = np.full(points.shape, level)
        for start, stop, origin, slope, curvature in pieces:
            moved = points.clip(start, stop)
            if origin:
                moved -= origin
            moved *= slope + curvature / 2 * moved if curvature else slope
            total += moved
        return total

    def conjugate(self, duals: np.ndarray) -> np.ndarray:
        return self._conjugate(duals)

    def conjugate_prox(self, points: np.ndarray, step: float) -> np.ndarray:
        inputs, (before, after) = self._sheared(step)
        duals = np.interp(points, inputs, self.slopes)
        if before:
            duals += before * np.minimum(points - inputs[0], 0)
        if after:
            duals += after * np.maximum(points - inputs[-1], 0)
        return duals

    def prox(self, points: np.ndarray, step: float | np.ndarray) -> np.ndarray:
        return self.minimizer(np.asarray(1 / step), points / step)

    def subgradient(self, points: np.ndarray) -> np.ndarray:
        least, largest = self.subdifferential(points)
        return (least + largest) / 2

    def kernel(self, step: float, width: int, dtype: Any) -> Ramps | Lookup:
        (inputs, ends), zero = self._sheared(step), np.zeros(1)
        if self.kernel_is_approximate:
            # The grid is finest at the slope at 0, where a kink is likely; but not at a barrier's.
            centre = self.subgradient(zero).item() if self.points[0] < 0 < self.points[-1] else 0.0
            return Lookup.of(inputs, self.slopes, centre, dtype)
        stretches = _stretches(inputs, self.slopes, ends)
        rises = (stretches[:, 2] > 0) & np.isfinite(stretches[:, 2])
        return Ramps.of(self.conjugate_prox(zero, step).item(), stretches[rises], dtype)

    def on(self, low: float, high: float) -> "PiecewiseQuadratic":
        """The same function, ending at two points of its domain that are outside all corners."""
        ends = np.array([low, high])
        pairs = (
            (self.points, ends),
            (self.slopes, self.subgradient(ends)),
            (self.values, self(ends)),
        )
        points, slopes, values = (np.r_[new[0], old, new[1]] for old, new in pairs)
        return PiecewiseQuadratic(points, slopes, values, (np.inf, np.inf))

    def within_corners(self) -> "PiecewiseQuadratic":
        return PiecewiseQuadratic(self.points, self.slopes, self.values, (np.inf, np.inf))

    def beyond(self, radius: float) -> "PiecewiseQuadratic":
        """`max(f - f(radius), 0)`, of an even function."""
        outer, at = self.points > radius, np.array([radius])
        points = np.r_[radius, radius, self.points[outer]]
        slopes = np.r_[0.0, self.subdifferential(at)[1], self.slopes[outer]]
        values = np.r_[0.0, 0.0, self.values[outer] - self(at)]
        sides = zip((points, slopes, values), (-1, -1, 1), strict=True)
        points, slopes, values = (np.r_[sign * side[::-1], side] for side, sign in sides)
        return PiecewiseQuadratic(points, slopes, values, self.curvatures)

    def minimizer(self, curvature: np.ndarray, linear: np.ndarray) -> np.ndarray:
        """The `t`, perhaps infinite, that minimises `f(t) + curvature t^2 / 2 - linear t`."""
        corner, size = np.zeros(linear.shape, np.intp), len(self.points)
        while size > 1:
            probe = corner + size // 2
            corner = np.where(
                self.slopes[probe] + curvature * self.points[probe] <= linear, probe, corner
            )
            size -= size // 2
        point = self.points[corner]
        excess = linear - self.slopes[corner] - curvature * point
        total = curvature + np.where(excess < 0, self.curvatures[0], self.curvatures_after[corner])
        with np.errstate(divide="ignore"):
            return point + np.divide(excess, total, np.zeros_like(excess), where=excess != 0)

    def subdifferential(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the largest subgradient at points of the domain."""

        def slopes(corner: np.ndarray) -> np.ndarray:
            curvature = np.append(self.curvatures[0], self.curvatures_after)[corner]
            corner = (corner - 1).clip(0)
            moved = points - self.points[corner]
            return self.slopes[corner] + np.where(np.isinf(curvature), 0.0, curvature) * moved

        return (
            slopes(np.searchsorted(self.points, points, "left")),
            slopes(np.searchsorted(self.points, points, "right")),
        )

    @cached_property
    def curvatures_after(self) -> np.ndarray:
        """The second derivative after each corner, which is infinite at a kink."""
        return _rates(self.points, self.slopes, self.curvatures)[1:]

    @cached_property
    def _conjugate(self) -> "PiecewiseQuadratic":
        before, after = (1 / curvature if curvature else np.inf for curvature in self.curvatures)
        values = self.points * self.slopes - self.values
        return PiecewiseQuadratic(self.slopes, self.points, values, (before, after))

    def _sheared(self, step: float) -> tuple[np.ndarray, tuple[float, float]]:
        """The inputs of `conjugate_prox` at the corners, and its slopes before and after them."""
        before, after = (
            1.0 if curvature == np.inf else curvature / (curvature + step)
            for curvature in self.curvatures
        )
        return self.slopes + step * self.points, (before, after)

    def _searched(self, points: np.ndarray) -> np.ndarray:
        breaks, origins, values, slopes, curvatures = self._table
        piece = np.searchsorted(breaks, points, "right")
        moved = points - origins.take(piece)
        slope = slopes.take(piece) + (
            curvatures.take(piece) * moved / 2 if curvatures.any() else 0.0
        )
        return values.take(piece) + moved * slope

    @cached_property
    def _table(self) -> tuple[np.ndarray, ...]:
        """The distinct points, and each piece's corner, value, slope and curvature."""
        last = np.flatnonzero(np.append(np.diff(self.points) > 0, True))
        corners = np.append(0, last)
        curvatures = np.nan_to_num(
            np.append(self.curvatures[0], self.curvatures_after[last]), posinf=0.0
        )
        return (
            self.points[last],
            self.points[corners],
            self.values[corners],
            self.slopes[corners],
            curvatures,
        )

    @cached_property
    def _pieces(self) -> tuple[float, list[tuple[float, ...]]]:
        """The value nearest to 0, and each piece measured from its own point nearest to 0."""
        stretches = _stretches(self.points, self.slopes, self.curvatures)
        starts, stops, curvatures = stretches[np.isfinite(stretches[:, 2])].T
        origins = np.clip(0.0, starts, stops)
        least, largest = self.subdifferential(origins)
        slopes = np.where(origins == stops, least, largest)
        level = self._searched(np.zeros(1).clip(*self.domain)).item()
        pieces = np.column_stack([starts, stops, origins, slopes, curvatures])
        return level, pieces[(slopes != 0) | (curvatures != 0)].tolist()


def _rates(inputs: np.ndarray, outputs: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """The slope of a polyline before each corner, and after the last."""
    runs, rates = np.diff(inputs), np.full(len(inputs) - 1, np.inf)
    with np.errstate(over="ignore"):
        np.divide(np.diff(outputs), runs, rates, where=runs > 0)
    return np.concatenate([ends[:1], rates, ends[1:]])


def _stretches(inputs: np.ndarray, outputs: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """A row `(start, stop, slope)` for each longest straight stretch of a polyline."""
    rates = _rates(inputs, outputs, ends)
    turns = ~np.isclose(rates[:-1], rates[1:], rtol=1e-14, atol=0)
    edges = np.concatenate([[-np.inf], inputs[turns], [np.inf]])
    return np.column_stack([edges[:-1], edges[1:], rates[np.append(True, turns)]])

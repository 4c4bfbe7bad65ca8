"""A convex function of one number, as the graph of its slope.

The graph is a rising polyline: a kink is a vertical stretch, and a parabola a slanted one. Swapping
its axes gives the conjugate, and shearing it gives a proximal map.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

FEW_PIECES = 6  # up to here, a sum over the pieces beats a search among them


@dataclass(frozen=True, eq=False)
class Polyline:
    """The function through these corners, with the slopes `ends` before and after them."""

    inputs: np.ndarray
    outputs: np.ndarray
    ends: tuple[float, float]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The values."""
        values = np.interp(points, self.inputs, self.outputs)
        if self.ends[0]:
            values += self.ends[0] * np.minimum(points - self.inputs[0], 0)
        if self.ends[1]:
            values += self.ends[1] * np.maximum(points - self.inputs[-1], 0)
        return values

    def ramps(self) -> np.ndarray:
        """A row `(start, stop, slope)` for each straight stretch that is not flat."""
        ramps = _stretches(self.inputs, self.outputs, self.ends)
        return ramps[(ramps[:, 2] > 0) & np.isfinite(ramps[:, 2])]


@dataclass(frozen=True, eq=False)
class Curve:
    """The corners `(points, slopes)` of the graph, and the function's `values` there.

    `bends` holds the second derivative before the first corner and after the last. It is infinite
    where the domain ends.
    """

    points: np.ndarray
    slopes: np.ndarray
    values: np.ndarray
    bends: tuple[float, float]

    @classmethod
    def of_chords(cls, knots: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> "Curve":
        """A piecewise-linear function; `slopes` also has those before and after the knots."""
        return cls(knots.repeat(2), slopes.repeat(2)[1:-1], values.repeat(2), (0.0, 0.0))

    @cached_property
    def conjugate(self) -> "Curve":
        """The function from `s` to the largest `s t - f(t)`."""
        before, after = (1 / bend if bend else np.inf for bend in self.bends)
        values = self.points * self.slopes - self.values
        return Curve(self.slopes, self.points, values, (before, after))

    @cached_property
    def domain(self) -> tuple[float, float]:
        """The interval on which the function is finite."""
        low, high = np.where(np.isinf(self.bends), self.points[[0, -1]], [-np.inf, np.inf])
        return float(low), float(high)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The values at points of the domain."""
        if len(self.points) > 2 * FEW_PIECES:
            return self._searched(points)
        level, pieces = self._pieces
        total = np.full(points.shape, level)
        for start, stop, origin, slope, bend in pieces:
            moved = points.clip(start, stop)
            if origin:
                moved -= origin
            moved *= slope + bend / 2 * moved if bend else slope
            total += moved
        return total

    def dual_prox(self, step: float) -> Polyline:
        """The map from `s + step * t` to `s`, for `s` a slope at `t`."""
        before, after = (1.0 if np.isinf(bend) else bend / (bend + step) for bend in self.bends)
        return Polyline(self.slopes + step * self.points, self.slopes, (before, after))

    def minimizer(self, stiffness: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """The `t`, perhaps infinite, that minimises `f(t) + stiffness t^2 / 2 - pull t`."""
        corner, size = np.zeros(pull.shape, np.intp), len(self.points)
        while size > 1:
            probe = corner + size // 2
            corner = np.where(
                self.slopes[probe] + stiffness * self.points[probe] <= pull, probe, corner
            )
            size -= size // 2
        point = self.points[corner]
        excess = pull - self.slopes[corner] - stiffness * point
        resistance = stiffness + np.where(excess < 0, self.bends[0], self.bends_after[corner])
        with np.errstate(divide="ignore"):
            return point + np.divide(excess, resistance, np.zeros_like(excess), where=excess != 0)

    def slopes_at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the largest slope at points of the domain."""

        def slopes(corner: np.ndarray) -> np.ndarray:
            bend = np.append(self.bends[0], self.bends_after)[corner]
            corner = (corner - 1).clip(0)
            moved = points - self.points[corner]
            return self.slopes[corner] + np.where(np.isinf(bend), 0.0, bend) * moved

        return (
            slopes(np.searchsorted(self.points, points, "left")),
            slopes(np.searchsorted(self.points, points, "right")),
        )

    @cached_property
    def bends_after(self) -> np.ndarray:
        """The second derivative after each corner, which is infinite at a kink."""
        return _rates(self.points, self.slopes, self.bends)[1:]

    def _searched(self, points: np.ndarray) -> np.ndarray:
        breaks, origins, values, slopes, bends = self._table
        piece = np.searchsorted(breaks, points, "right")
        moved = points - origins.take(piece)
        slope = slopes.take(piece) + (bends.take(piece) * moved / 2 if bends.any() else 0.0)
        return values.take(piece) + moved * slope

    @cached_property
    def _table(self) -> tuple[np.ndarray, ...]:
        """The distinct points, and a corner, value, slope and bend for each piece about them."""
        last = np.flatnonzero(np.append(np.diff(self.points) > 0, True))
        corners = np.append(0, last)
        bends = np.nan_to_num(np.append(self.bends[0], self.bends_after[last]), posinf=0.0)
        return (
            self.points[last],
            self.points[corners],
            self.values[corners],
            self.slopes[corners],
            bends,
        )

    @cached_property
    def _pieces(self) -> tuple[float, list[tuple[float, ...]]]:
        """The value nearest to 0, and each piece measured from its own point nearest to 0."""
        stretches = _stretches(self.points, self.slopes, self.bends)
        starts, stops, bends = stretches[np.isfinite(stretches[:, 2])].T
        origins = np.clip(0.0, starts, stops)
        least, largest = self.slopes_at(origins)
        slopes = np.where(origins == stops, least, largest)
        level = self._searched(np.zeros(1).clip(*self.domain)).item()
        pieces = np.column_stack([starts, stops, origins, slopes, bends])
        return level, pieces[(slopes != 0) | (bends != 0)].tolist()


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

"""A convex function of one number, as a table that brackets it.

The chords between its samples lie above the function. On each cell, the two neighbouring chords,
extended, lie below it. The cells are split until the two are close.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

Function = Callable[[np.ndarray], np.ndarray]

_MOST_KNOTS = 400_000
_EDGE = 2.0**-40  # of the range: how close the table comes to an end where the function is infinite


@dataclass(frozen=True)
class Table:
    """Chords through `values` at `knots`, and a function that is below the true one everywhere."""

    knots: np.ndarray
    values: np.ndarray
    lower_knots: np.ndarray
    lower_values: np.ndarray

    @cached_property
    def slopes(self) -> np.ndarray:
        """The chords' slopes, kept increasing despite rounding."""
        widths = np.diff(self.knots)
        return isotonic_regression(np.diff(self.values) / widths, weights=widths).x

    @cached_property
    def conjugate(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The corners `(t, f)` of the lower function's convex hull, and the slopes between them."""
        widths = np.diff(self.lower_knots)
        hull = isotonic_regression(np.diff(self.lower_values) / widths, weights=widths)
        return (
            self.lower_knots[hull.blocks],
            self.lower_values[hull.blocks],
            hull.x[hull.blocks[:-1]],
        )

    def above(self, points: np.ndarray) -> np.ndarray:
        """An upper bound on the function."""
        return np.interp(points, self.knots, self.values)

    def conjugate_above(self, slopes: np.ndarray) -> np.ndarray:
        """An upper bound on the largest `slope * t - f(t)` over the range."""
        knots, values, between = self.conjugate
        corner = np.searchsorted(between, slopes)
        return slopes * knots[corner] - values[corner]

    def dual_prox(self, step: float) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the map from `u + step * t` to `u`, for `u` a slope at `t`."""
        slopes = self.slopes.repeat(2)
        return slopes + step * self.knots.repeat(2)[1:-1], slopes

    def prox(self, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The `t` that minimises `step * chords(t) + (t - point)^2 / 2`, for a step per point."""
        low, high = np.zeros(len(points), int), np.full(len(points), len(self.slopes) - 1)
        for _ in range(len(self.slopes).bit_length()):
            middle = (low + high + 1) // 2
            beyond = self.knots[middle] + steps * self.slopes[middle] <= points
            low, high = (
                np.where(beyond, middle, low),
                np.where(beyond, high, np.maximum(middle - 1, low)),
            )
        return (points - steps * self.slopes[low]).clip(self.knots[low], self.knots[low + 1])


def is_finite_inside(function: Function, low: float, high: float, *, ends: bool) -> bool:
    """Whether a convex function is finite between `low` and `high`, with or without the `ends`."""
    inset = 0.0 if ends else _EDGE * (high - low)
    return bool(np.isfinite(function(np.array([low + inset, high - inset]))).all())


def tabulate(function: Function, low: float, high: float, relative: float, floor: float) -> Table:
    """Bracket the function to within `relative` of its height above its minimum, plus `floor`."""
    at_ends = np.isfinite(function(np.array([low, high])))
    inner = np.where(
        at_ends, [low, high], np.array([low, high]) + _EDGE * (high - low) * np.array([1, -1])
    )
    grid = np.linspace(inner[0], inner[1], 65)
    if low < 0 < high:  # a likely kink
        grid[1 + np.abs(grid[1:-1]).argmin()] = 0.0
    knots, values = grid, function(grid)
    while True:
        widths, errors = np.diff(knots), _chord_errors(knots, values)
        allowed = relative * (np.minimum(values[:-1], values[1:]) - values.min()) + floor
        allowed += 1e-14 * np.abs(values[1:])
        pieces = np.ceil(np.sqrt(errors / allowed)).clip(1, 8).astype(int)
        pieces[widths < 1e-13 * (high - low)] = 1
        if pieces.max() == 1 or len(knots) > _MOST_KNOTS:
            break
        within = np.arange(pieces.sum()) - (pieces.cumsum() - pieces).repeat(pieces)
        knots = np.append(
            knots[:-1].repeat(pieces) + within * (widths / pieces).repeat(pieces), knots[-1]
        )
        values = function(knots)

    lower = values - np.maximum(np.append(errors, 0), np.append(0, errors))
    lower_knots = knots
    if not at_ends[0]:  # the first chord, extended, bounds the sliver that was left out
        extended = values[0] - (values[1] - values[0]) / widths[0] * (knots[0] - low)
        lower_knots, lower = np.append(low, lower_knots), np.append(extended, lower)
    if not at_ends[1]:
        extended = values[-1] + (values[-1] - values[-2]) / widths[-1] * (high - knots[-1])
        lower_knots, lower = np.append(lower_knots, high), np.append(lower, extended)
    return Table(knots, values, lower_knots, lower)


def _chord_errors(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How far below each chord a convex function can be."""
    widths = np.diff(knots)
    bends = np.diff(np.diff(values) / widths).clip(0)
    before, after = bends[:-1], bends[1:]
    inner = before * (after / np.where(before + after > 0, before + after, 1.0))
    return widths * np.concatenate([bends[:1], inner, bends[-1:]])

"""A convex function of one number, as a table that brackets it.

The chords between its samples lie above the function. On each cell, the two neighbouring chords,
extended, lie below it. The cells are split until the two are close.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from cvxprop.numerics.forms.atoms.piecewise_quadratic import Curve

Function = Callable[[np.ndarray], np.ndarray]

_MOST_KNOTS = 200_000
_EDGE = 2.0**-40  # of the range: how close the table comes to an end where the function is infinite
_LARGEST = 1e100


@dataclass(frozen=True)
class Table:
    """A curve near a function, to steer by, and one that is below it on the whole line."""

    near: Curve
    below: Curve

    @cached_property
    def smooth(self) -> Curve:
        """The near curve without its kinks: a chord's slope is taken at its middle."""
        near = self.near
        if near is self.below or len(near.points) < 6:
            return near
        points, slopes = (near.points[1:-2:2] + near.points[2::2]) / 2, near.slopes[2::2]
        points = np.r_[near.points[0], points, near.points[-1]]
        slopes = np.r_[near.slopes[0], slopes, near.slopes[-1]]
        rises = np.diff(points) * (slopes[:-1] + slopes[1:]) / 2
        return Curve(points, slopes, near.values[0] + np.append(0, rises.cumsum()), near.bends)


def tabulate(function: Function, low: float, high: float, relative: float, floor: float) -> Table:
    """Bracket the function to within `relative` of its height above its minimum, plus `floor`."""
    knots = _first_knots(function, low, high)
    values, narrowest = function(knots), 1e-13 * (knots[-1] - knots[0])
    while True:
        widths, errors = np.diff(knots), _chord_errors(knots, values)
        allowed = relative * (np.minimum(values[:-1], values[1:]) - values.min()) + floor
        allowed += 1e-14 * np.abs(values[1:]) + np.finfo(float).tiny
        pieces = np.ceil(np.sqrt(errors.clip(max=64 * allowed) / allowed)).clip(1).astype(int)
        pieces[widths < np.maximum(narrowest, 1e-13 * np.abs(knots[1:]))] = 1
        if pieces.max() == 1 or len(knots) > _MOST_KNOTS:
            break
        within = np.arange(pieces.sum()) - (pieces.cumsum() - pieces).repeat(pieces)
        knots = np.append(
            knots[:-1].repeat(pieces) + within * (widths / pieces).repeat(pieces), knots[-1]
        )
        values = function(knots)

    near = _hull(knots, values, (-np.inf, np.inf))
    lowered = values - np.maximum(np.append(errors, 0), np.append(0, errors))
    return Table(near, _hull(knots, lowered, (near.slopes[0], near.slopes[-1])))


def _first_knots(function: Function, low: float, high: float) -> np.ndarray:
    """An even grid over as much of the range as the function is of a usable size on."""
    while True:
        knots = np.linspace(low, high, 65)
        if low < 0 < high:  # a likely kink
            knots[1 + np.abs(knots[1:-1]).argmin()] = 0.0
        inset = np.array([1, -1]) * _EDGE * (high - low)
        knots[[0, -1]] += np.where(np.isfinite(function(knots[[0, -1]])), 0.0, inset)
        values = np.abs(function(knots))
        usable = np.flatnonzero(values <= _LARGEST)
        if len(usable) > 32:
            return knots[usable]
        if not np.isfinite(values.min()) or values.min() > _LARGEST:
            raise FloatingPointError("a loss overflows wherever it was tried")
        low, high = knots[max(usable[0] - 1, 0)], knots[min(usable[-1] + 1, 64)]


def _hull(knots: np.ndarray, values: np.ndarray, steepest: tuple[float, float]) -> Curve:
    """The largest convex function below the samples whose slopes are within `steepest`."""
    widths = np.diff(knots)
    fit = isotonic_regression(np.diff(values) / widths, weights=widths)
    slopes = fit.x[fit.blocks[:-1]]
    low, high = np.where(np.isinf(steepest), slopes[[0, -1]], steepest)
    first = np.searchsorted(slopes, low, "right")
    last = max(np.searchsorted(slopes, high, "left"), first)
    corners = fit.blocks[first : last + 1]
    return Curve.of_chords(knots[corners], values[corners], np.r_[low, slopes[first:last], high])


def _chord_errors(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How far below each chord a convex function can be."""
    widths = np.diff(knots)
    bends = np.diff(np.diff(values) / widths).clip(0)
    before, after = bends[:-1], bends[1:]
    inner = before * (after / np.where(before + after > 0, before + after, 1.0))
    return widths * np.concatenate([bends[:1], inner, bends[-1:]])

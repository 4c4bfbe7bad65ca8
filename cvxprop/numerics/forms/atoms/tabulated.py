"""A convex function of one number, as a table that brackets it.

The chords between its samples lie above the function. On each cell, the two neighbouring chords,
extended, lie below it. The cells are split until the two are close.
"""

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from cvxprop.numerics.forms.atoms.atom import Atom, Bracket
from cvxprop.numerics.forms.atoms.piecewise_quadratic import PiecewiseQuadratic
from cvxprop.support.errors import OverflowedError

Function = Callable[[np.ndarray], np.ndarray]

_MOST_KNOTS = 200_000
_EDGE = 2.0**-40  # of the range: how close the table comes to an end where the function is infinite
_TOWARDS_POLE = 4.0 ** np.arange(1, 17)
_LARGEST = 1e100
_MAGNITUDES = 2.0 ** np.arange(-60, 60)
_PROBES = np.concatenate([-_MAGNITUDES[::-1], [0.0], _MAGNITUDES])


class Tabulated(Atom):
    """Any convex function of one number, which is infinite outside its `domain`."""

    description = "a tabulated loss"
    is_elementwise = is_tabulated = takes_many_steps = has_kernel = kernel_is_approximate = True

    def __init__(self, function: Function, key: Hashable, domain: tuple[float, float]) -> None:
        self._function, self._key, self.domain = function, key, domain

    @property
    def key(self) -> Hashable:
        return self._key

    @cached_property
    def minimizers(self) -> tuple[float, float]:
        values = self(_PROBES)
        lowest = np.flatnonzero(values == values.min())
        if 0 in _PROBES[lowest]:
            return 0.0, 0.0
        ends = np.concatenate([[-np.inf], _PROBES, [np.inf]])
        return float(ends[lowest[0]]), float(ends[lowest[-1] + 2])

    @property
    def grows_with_magnitude(self) -> bool:  # type: ignore[override]
        return self.minimizers == (0, 0)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._function(points)

    def bracket(self, low: float, high: float, relative: float, floor: float) -> Bracket:
        knots, values, errors = _sampled(self._function, low, high, relative, floor)
        near = _hull(knots, values, (-np.inf, np.inf))
        lowered = values - np.maximum(np.append(errors, 0), np.append(0, errors))
        below = _hull(knots, lowered, (near.slopes[0], near.slopes[-1]))
        return Bracket(near, _without_kinks(near), below)


def _sampled(
    function: Function, low: float, high: float, relative: float, floor: float
) -> tuple[np.ndarray, ...]:
    """Knots that are close enough, the values there, and the error of each chord."""
    knots = _first_knots(function, low, high)
    values, narrowest = function(knots), 1e-13 * (knots[-1] - knots[0])
    while True:
        widths, errors = np.diff(knots), _chord_errors(knots, values)
        allowed = relative * (np.minimum(values[:-1], values[1:]) - values.min()) + floor
        allowed += 1e-14 * np.abs(values[1:]) + np.finfo(float).tiny
        pieces = np.ceil(np.sqrt(errors.clip(max=64 * allowed) / allowed)).clip(1).astype(int)
        pieces[widths < np.maximum(narrowest, 1e-13 * np.abs(knots[1:]))] = 1
        if pieces.max() == 1 or len(knots) > _MOST_KNOTS:
            return knots, values, errors
        within = np.arange(pieces.sum()) - (pieces.cumsum() - pieces).repeat(pieces)
        knots = np.append(
            knots[:-1].repeat(pieces) + within * (widths / pieces).repeat(pieces), knots[-1]
        )
        values = function(knots)


def _without_kinks(chords: PiecewiseQuadratic) -> PiecewiseQuadratic:
    """A chord's slope is taken at its middle."""
    if len(chords.points) < 6:
        return chords
    points, slopes = (chords.points[1:-2:2] + chords.points[2::2]) / 2, chords.slopes[2::2]
    points = np.r_[chords.points[0], points, chords.points[-1]]
    slopes = np.r_[chords.slopes[0], slopes, chords.slopes[-1]]
    rises = np.diff(points) * (slopes[:-1] + slopes[1:]) / 2
    values = chords.values[0] + np.append(0, rises.cumsum())
    return PiecewiseQuadratic(points, slopes, values, chords.curvatures)


def _first_knots(function: Function, low: float, high: float) -> np.ndarray:
    """An even grid over as much of the range as the function is of a usable size on."""
    while True:
        knots = np.linspace(low, high, 65)
        if low < 0 < high:  # a likely kink
            knots[1 + np.abs(knots[1:-1]).argmin()] = 0.0
        inset = np.array([1, -1]) * _EDGE * (high - low)
        is_pole = ~np.isfinite(function(knots[[0, -1]]))
        knots[[0, -1]] += is_pole * inset
        values = np.abs(function(knots))
        usable = np.flatnonzero(values <= _LARGEST)
        if len(usable) > 32:
            # Even splits would use up the knots before they resolve a pole.
            steps = np.outer(inset[is_pole], _TOWARDS_POLE) + np.array([[low], [high]])[is_pole]
            return np.union1d(knots[usable], steps[np.abs(function(steps)) <= _LARGEST])
        if not np.isfinite(values.min()) or values.min() > _LARGEST:
            raise OverflowedError("a loss overflows wherever it was tried")
        low, high = knots[max(usable[0] - 1, 0)], knots[min(usable[-1] + 1, 64)]


def _hull(
    knots: np.ndarray, values: np.ndarray, steepest: tuple[float, float]
) -> PiecewiseQuadratic:
    """The largest convex function below the samples whose slopes are within `steepest`."""
    widths = np.diff(knots)
    fit = isotonic_regression(np.diff(values) / widths, weights=widths)
    slopes = fit.x[fit.blocks[:-1]]
    low, high = np.where(np.isinf(steepest), slopes[[0, -1]], steepest)
    first = np.searchsorted(slopes, low, "right")
    last = max(np.searchsorted(slopes, high, "left"), first)
    corners = fit.blocks[first : last + 1]
    return PiecewiseQuadratic.of_chords(
        knots[corners], values[corners], np.r_[low, slopes[first:last], high]
    )


def _chord_errors(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How far below each chord a convex function can be."""
    widths = np.diff(knots)
    curvatures = np.diff(np.diff(values) / widths).clip(0)
    before, after = curvatures[:-1], curvatures[1:]
    inner = before * (after / np.where(before + after > 0, before + after, 1.0))
    return widths * np.concatenate([curvatures[:1], inner, curvatures[-1:]])

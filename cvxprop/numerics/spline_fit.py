"""Fit a quadratic spline to a function of one number, keeping its kinks and its convexity.

Each cell between knots takes the function's values and slopes at its ends, in two parabolas that
are convex if those data are (Schumaker's spline). Cells that miss are split.
"""

from collections.abc import Callable

import numpy as np

from cvxprop.numerics.spline import Spline
from cvxprop.support.errors import InputError

Function = Callable[[np.ndarray], np.ndarray]

_MOST_CELLS = 1000
_GRID, _PROBES = 4097, np.linspace(0, 1, 33)  # over the span, and over each cell
_NARROWEST, _NARROW = 1e-12, 1e-6  # of the span
_MARGIN = 0.9  # of the tolerance, since the error may peak between probes
_FLOOR = 1e-3  # of the range: down to this height above the minimum, the error is relative
_STEP, _LONG_STEP = 1e-3, 0.1  # of a cell, for finite differences
_SLOPE_BITS = 36  # beyond these a finite difference is noise, which would bend a straight piece


def fit_spline(function: Function, span: tuple[float, float], tol: float) -> tuple[Spline, float]:
    """The spline, and its largest error as a share of the function's range on the span."""
    # Most of a loss's arguments end up near its minimum, so try for a closer fit there. A function
    # with rounding errors of its own, as in float32, may allow neither that nor short steps.
    try:
        return _Fit(function, span, tol, _FLOOR, _STEP).run()
    except InputError:
        return _Fit(function, span, tol, 1.0, _LONG_STEP).run()


class _Fit:
    """The `_knots` so far, among which are the `_kinks`."""

    def __init__(
        self, function: Function, span: tuple[float, float], tol: float, floor: float, step: float
    ) -> None:
        self._function, self._span, self._tol, self._floor = function, span, tol, floor
        self._step, self._width = step, span[1] - span[0]
        self._knots = np.unique([*span, np.clip(0.0, *span)])
        self._grid = np.union1d(np.linspace(*span, _GRID), self._knots)
        values = function(self._grid)
        self._least, size = values.min(), np.abs(values).max()
        self._range = np.ptp(values) or size or 1.0
        self._noise = max(np.spacing(size), np.median(np.abs(np.diff(values, 8))) / 100)
        self._kinks = self._knots[1:-1][self._is_kink(self._knots[1:-1])]

    def run(self) -> tuple[Spline, float]:
        while True:
            knots, spline = self._knots, self._interpolant()
            widths = np.diff(knots)
            probes = np.r_[self._grid, (knots[:-1, None] + widths[:, None] * _PROBES[1:-1]).ravel()]
            cells = np.digitize(probes, knots[1:-1], right=True)
            values = self._function(probes)
            heights = ((values - self._least) / self._range).clip(self._floor, 1)
            shares = np.where(widths[cells] > _NARROW * self._width, heights, 1.0)
            allowed = self._tol * self._range * shares
            misses = np.abs(spline(probes) - values) / allowed
            if misses.max() <= _MARGIN:
                break
            failing = np.unique(cells[misses > _MARGIN])
            if widths[failing].min() < _NARROWEST * self._width:
                raise self._jump(knots[failing[widths[failing].argmin()]])
            if len(knots) + len(failing) > _MOST_CELLS:
                raise InputError(
                    f"The function cannot be fitted to tol={self._tol:g} with {2 * _MOST_CELLS:,} "
                    f"pieces; it is worst near {self._rounded(probes[misses.argmax()]):.6g}. Raise "
                    "tol or narrow the span, and check that the function is not noisy."
                )
            self._split(knots[failing], knots[failing + 1])
        # Rounding must not cost a function its convexity, or its concavity.
        for shaped in (_monotone(spline, 1), _monotone(spline, -1), spline):
            if ((errors := np.abs(shaped(probes) - values)) <= allowed).all():
                break
        return shaped.simplified(), float(errors.max() / self._range)

    def _interpolant(self) -> Spline:
        knots, values = self._knots, self._function(self._knots)
        widths = np.diff(knots)
        chords, (first, last) = np.diff(values) / widths, self._end_slopes(values)
        # The parabolas meet midway or, if that would add an inflection, where the tangents do.
        below, above = chords - first, last - chords
        is_lopsided = (below * above > 0) & (2 * np.abs(above - below) > np.abs(above + below))
        share = np.divide(above, above + below, np.full(len(widths), 0.5), where=is_lopsided)
        share = share.clip(_STEP**2, 1 - _STEP**2)
        inner = 2 * chords - share * first - (1 - share) * last
        points = np.column_stack([knots[:-1], knots[:-1] + share * widths, knots[1:]]).ravel()
        fractions, powers = np.frexp(np.column_stack([first, inner, last]).ravel())
        slopes = np.ldexp(np.round(fractions * 2.0**_SLOPE_BITS), powers - _SLOPE_BITS)
        is_new = np.r_[True, (np.diff(points) != 0) | (np.diff(slopes) != 0)]
        level = values[np.abs(knots).argmin()]
        return Spline.of_slopes(points[is_new], slopes[is_new], level, self._span)

    def _end_slopes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At the start and the end of each cell; one-sided at kinks and the span's ends."""
        knots, widths = self._knots, np.diff(self._knots)
        steps = self._step * np.minimum(np.r_[np.inf, widths], np.r_[widths, np.inf])
        steps = np.maximum(steps, np.spacing(np.abs(knots)))

        def secant(at: slice, multiple: int) -> np.ndarray:
            moved = (knots[at] + multiple * steps[at]).clip(*self._span)
            return (self._function(moved) - values[at]) / (moved - knots[at])

        def extrapolated(near: np.ndarray, far: np.ndarray) -> np.ndarray:
            slopes = 2 * near - far
            return np.where(slopes * near > 0, slopes, 0.0)  # or a flat end could turn downhill

        starts, ends = slice(None, -1), slice(1, None)
        ahead, behind = secant(starts, 1), secant(ends, -1)
        first, last = extrapolated(ahead, secant(starts, 2)), extrapolated(behind, secant(ends, -2))
        smooth = ~np.isin(knots[1:-1], self._kinks)
        first[1:][smooth] = last[:-1][smooth] = (ahead[1:] + behind[:-1])[smooth] / 2
        return first, last

    def _split(self, starts: np.ndarray, ends: np.ndarray) -> None:
        """Each cell at a kink if it has one, or else in the middle."""
        low, high, rows = starts, ends, np.arange(len(starts))
        for _ in range(12):  # each round narrows in on the sharpest bend, by a factor of 16
            points = np.linspace(low, high, len(_PROBES), axis=1)
            values = self._function(points.ravel()).reshape(points.shape)
            sharpest = np.abs(np.diff(values, 2)).argmax(axis=1)
            low, high = points[rows, sharpest], points[rows, sharpest + 2]
        found, jumps = (low + high) / 2, np.ptp(values, axis=1)
        if jumps.max() > self._tol * self._range:
            raise self._jump(found[jumps.argmax()])
        is_inside = np.minimum(found - starts, ends - found) > 2 * _NARROW * self._width
        is_kink = is_inside & self._is_kink(found)
        self._kinks = np.r_[self._kinks, found[is_kink]]
        self._knots = np.union1d(self._knots, np.where(is_kink, found, (starts + ends) / 2))

    def _is_kink(self, points: np.ndarray) -> np.ndarray:
        """Whether the slope's change across each point outlasts a hundredfold smaller step."""
        if not points.size:
            return np.zeros(0, dtype=bool)
        steps = _NARROW * self._width * np.array([[1.0], [1e-2]])
        around = (points + np.multiply.outer([-1, 0, 1], steps)).clip(*self._span)
        bends = np.abs(np.diff(self._function(around.ravel()).reshape(around.shape), 2, axis=0)[0])
        wide, narrow = bends / steps
        return (narrow > wide / 2) & (bends[1] > 100 * self._noise)

    def _jump(self, place: float) -> InputError:
        return InputError(
            f"The function cannot be fitted near {self._rounded(place):.6g}, where it jumps or is "
            "too steep. Smooth it there, or leave that place out of the span."
        )

    def _rounded(self, place: float) -> float:
        return round(place, 7 - int(np.log10(self._width))) + 0.0


def _monotone(spline: Spline, sign: int) -> Spline:
    """With its slope made to rise, or for a negative sign to fall, on the way out from 0."""
    origin, slopes = np.abs(spline.points).argmin(), sign * spline.slopes
    before = np.minimum.accumulate(slopes[origin::-1])[:0:-1]
    slopes = sign * np.r_[before, np.maximum.accumulate(slopes[origin:])]
    return Spline.of_slopes(spline.points, slopes, spline.values[origin], spline.span)

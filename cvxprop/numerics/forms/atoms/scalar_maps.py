"""Rising functions of one number, as the kernels apply them to every entry."""

from typing import Any, NamedTuple, Self

import numpy as np

from cvxprop.numerics.forms.atoms import simd

CELL_BITS = {4: 8, 8: 12}  # of a look-up's cells per octave, by the bytes of a number


class Ramps(NamedTuple):
    """`level` plus, for each `(slope, low, high)`, the input times that slope, clipped."""

    level: float
    ramps: tuple[tuple[float, float, float], ...]

    @classmethod
    def of(cls, at_zero: float, stretches: Any, dtype: Any) -> Self:
        """From the value at 0, and a row `(start, stop, slope)` for each stretch that rises."""
        start, stop, slope = np.reshape(stretches, (-1, 3)).T
        level = at_zero - np.sum(slope * np.clip(0.0, start, stop))
        ramps = np.column_stack([slope, slope * start, slope * stop]).astype(dtype)
        # Each number of ramps is compiled apart, so most losses get two.
        ramps = np.vstack([ramps, np.zeros((len(ramps) % 2 if len(ramps) else 2, 3), dtype)])
        return cls(dtype(level), tuple(map(tuple, ramps)))

    def apply(self, points: Any, zero: Any) -> Any:
        values = zero + self.level
        for slope, low, high in self.ramps:
            values = values + min(max(slope * points, low), high)
        return values


class Lookup(NamedTuple):
    """Any rising function, on a grid that is ever finer towards its `centre`."""

    centre: float
    lines: np.ndarray
    offset: float
    shift: int
    first: int

    @classmethod
    def of(cls, inputs: np.ndarray, outputs: np.ndarray, centre: float, dtype: Any) -> Self:
        """About `np.interp` between these corners."""
        bits = CELL_BITS[np.dtype(dtype).itemsize]
        return cls(dtype(centre), *simd.interpolation_table(inputs - centre, outputs, bits, dtype))

    def apply(self, points: Any, zero: Any) -> Any:
        moved = points - self.centre
        return simd.interpolate(self.lines, moved, self.offset, self.shift, self.first)

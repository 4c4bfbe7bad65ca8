"""An interval for every entry: zero, an orthant, a box, or the whole line."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxprop.numerics.forms.atoms.convex_set import ConvexSet
from cvxprop.numerics.forms.atoms.scalar_maps import Ramps


@dataclass(frozen=True)
class Interval(ConvexSet):
    """The numbers from `low` to `high`, which may be infinite."""

    low: float
    high: float

    is_elementwise = has_kernel = True

    @property
    def is_cone(self) -> bool:  # type: ignore[override]
        return self == self.recession_cone

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def recession_cone(self) -> "Interval":
        return Interval(*(end if np.isinf(end) else 0.0 for end in self.bounds))

    @property
    def barrier_cone(self) -> "Interval":
        return Interval(
            0.0 if self.low == -np.inf else -np.inf, 0.0 if self.high == np.inf else np.inf
        )

    def project(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        return points.clip(scale * self.low, scale * self.high)

    def support(self, directions: np.ndarray) -> np.ndarray:
        low, high = (end if np.isfinite(end) else 0.0 for end in self.bounds)
        return directions * np.where(directions > 0, high, low)

    def gauge(self, points: np.ndarray) -> np.ndarray | None:
        if not self.low < 0 < self.high:
            return None
        if self == LINE:
            return np.zeros((1, 1))
        return np.maximum(points / self.low, points / self.high)

    def depth(self, points: np.ndarray) -> np.ndarray:
        return np.minimum(points - self.low, self.high - points)

    def kernel(self, scale: float, dtype: Any) -> Ramps:
        low, high = scale * self.low, scale * self.high
        return Ramps.of(np.clip(0.0, low, high), [(low, high, 1.0)], dtype)

    def remainder_kernel(self, scale: float, dtype: Any) -> Ramps:
        """One ramp where that will do, so that constraints share the kernel of most losses."""
        low, high = scale * self.low, scale * self.high
        outside = [(-np.inf, np.inf)] if low == high else [(-np.inf, low), (high, np.inf)]
        stretches = [(start, stop, 1.0) for start, stop in outside if start < stop]
        return Ramps.of(-np.clip(0.0, low, high), stretches, dtype)


ZERO, NONPOSITIVE, LINE = Interval(0.0, 0.0), Interval(-np.inf, 0.0), Interval(-np.inf, np.inf)


class BoundedSet(ConvexSet):
    """A set with no direction to infinity."""

    recession_cone, barrier_cone = ZERO, LINE

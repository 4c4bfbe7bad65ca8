"""The ball of a `p`-norm. That of the dual exponent makes the norm itself an atom."""

from dataclasses import dataclass

import numpy as np

from cvxprop.numerics.forms.atoms.euclidean_norm import grouped, magnitudes
from cvxprop.numerics.forms.atoms.interval import BoundedSet
from cvxprop.numerics.forms.atoms.roots import decreasing_root

_MOST_STEPS = 50


@dataclass(frozen=True)
class PowerBall(BoundedSet):
    """The rows whose magnitudes have a `p`-norm of at most 1, for a finite `p` above 1.

    A magnitude is the 2-norm of a `group` of successive entries.
    """

    p: float
    group: int = 1

    bounds, cost = (-1.0, 1.0), 100.0

    def project(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        """Each magnitude `v` becomes the `t` with `t + multiplier t^(p - 1) = v`."""
        sizes = magnitudes(points, self.group)
        given = sizes / scale
        highest = _norm(given, self._dual_p).clip(1e-300)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            multiplier = decreasing_root(
                lambda m: 1 - 1 / _norm(self._shrunk(given, m), self.p).clip(1e-3),
                0 * highest,
                highest,
            )
            moved = np.where(multiplier > 0, self._shrunk(given, multiplier), given)
        return grouped(points, sizes, scale * moved / _norm(moved, self.p).clip(1))

    def support(self, directions: np.ndarray) -> np.ndarray:
        return _norm(magnitudes(directions, self.group), self._dual_p)

    def gauge(self, points: np.ndarray) -> np.ndarray:
        return _norm(magnitudes(points, self.group), self.p)

    @property
    def _dual_p(self) -> float:
        return self.p / (self.p - 1)

    def _shrunk(self, sizes: np.ndarray, multiplier: np.ndarray) -> np.ndarray:
        """By Newton's method from above, in `t` or `t^(p - 1)`, whichever makes the sum convex."""
        if not multiplier.any():
            return sizes
        multiplier, is_steep = multiplier.clip(1e-300), self.p >= 2
        power = self.p - 1 if is_steep else 1 / (self.p - 1)
        linear, curved = (1.0, multiplier) if is_steep else (multiplier, 1.0)
        t = np.minimum(sizes / linear, (sizes / curved) ** (1 / power))
        for _ in range(_MOST_STEPS):
            slope = curved * t ** (power - 1)
            t = t - (move := (t * (linear + slope) - sizes) / (linear + power * slope))
            if (move <= 1e-8 * t).all():  # what is left is the square of that
                break
        return t if is_steep else t**power


def _norm(sizes: np.ndarray, p: float) -> np.ndarray:
    largest = sizes.max(axis=1, keepdims=True)
    return largest * np.sum((sizes / largest.clip(1e-300)) ** p, axis=1, keepdims=True) ** (1 / p)

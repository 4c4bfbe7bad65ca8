"""The losses of a Form: of one number, or of each row of a matrix."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax, wrightomega, xlogy

from cvxprop.numerics.forms.atoms.piecewise_quadratic import Curve
from cvxprop.numerics.forms.atoms.tabulated import Function

_MOST_NEWTON_STEPS = 50


@dataclass(frozen=True, eq=False)
class EntryLoss:
    """A convex function of one number. Losses with one `key` are the same function.

    A piecewise-quadratic one has an exact `curve`. Any other is tabulated when it is solved.
    """

    key: Hashable
    function: Function
    domain: tuple[float, float] = (-np.inf, np.inf)
    curve: Curve | None = None

    @classmethod
    def of_curve(cls, curve: Curve) -> "EntryLoss":
        """The loss that is exactly this curve."""
        key = (curve.points.tobytes(), curve.slopes.tobytes(), curve.values[0], curve.bends)
        return cls(key, curve, curve.domain, curve)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The values, which are infinite outside the domain."""
        return self.function(points)

    @property
    def is_homogeneous(self) -> bool:
        """Whether `loss(a t) = a loss(t)` for `a > 0`."""
        curve = self.curve
        if curve is None:
            return False
        return not (curve.points.any() or curve.values.any()) and set(curve.bends) <= {0, np.inf}


_ORIGIN = np.zeros(1)
IS_ZERO = EntryLoss.of_curve(Curve(_ORIGIN, _ORIGIN, _ORIGIN, (np.inf, np.inf)))
IS_NOT_POSITIVE = EntryLoss.of_curve(Curve(_ORIGIN, _ORIGIN, _ORIGIN, (0.0, np.inf)))


class RowLoss(ABC):
    """A convex function of a row. Each method takes a matrix, and acts on all its rows."""

    is_homogeneous = True

    @property
    def key(self) -> Hashable:
        """Equal for the same function."""
        return type(self)

    @abstractmethod
    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """A column of values."""

    @abstractmethod
    def project(self, slopes: np.ndarray) -> np.ndarray:
        """The nearest rows that are slopes of the function somewhere."""

    def dual_prox(self, points: np.ndarray, step: float) -> np.ndarray:
        """The map from `s + step * t` to `s`, for `s` a slope at `t`."""
        return self.project(points)

    def conjugate(self, slopes: np.ndarray) -> np.ndarray:
        """A column of the conjugate's values, at slopes that `project` leaves alone."""
        return np.zeros((len(slopes), 1))


class Norm(RowLoss):
    """A norm, whose slopes are the unit ball of its dual."""

    @abstractmethod
    def dual_norm(self, slopes: np.ndarray) -> np.ndarray:
        """A column of the dual norms."""


class EuclideanNorm(Norm):
    """The 2-norm."""

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """A column of values."""
        return np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]

    def dual_norm(self, slopes: np.ndarray) -> np.ndarray:
        """The 2-norm again."""
        return self(slopes)

    def project(self, slopes: np.ndarray) -> np.ndarray:
        """Shorten the long rows."""
        return slopes / np.maximum(self(slopes), 1.0)


class MaxNorm(Norm):
    """The largest magnitude."""

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """A column of values."""
        return np.abs(rows).max(axis=1, keepdims=True)

    def dual_norm(self, slopes: np.ndarray) -> np.ndarray:
        """The 1-norm."""
        return np.einsum("ij->i", np.abs(slopes))[:, None]

    def project(self, slopes: np.ndarray) -> np.ndarray:
        """Shrink the entries of the long rows by a common amount."""
        sizes = np.abs(slopes)
        return np.copysign((sizes - _simplex_shift(sizes).clip(0)).clip(0), slopes)


class LogSumExp(RowLoss):
    """The logarithm of the sum of the exponentials, whose slopes are probabilities."""

    is_homogeneous = False

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """A column of values."""
        return logsumexp(rows, axis=1, keepdims=True)

    def project(self, slopes: np.ndarray) -> np.ndarray:
        """The nearest probabilities."""
        return (slopes - _simplex_shift(slopes)).clip(0)

    def conjugate(self, slopes: np.ndarray) -> np.ndarray:
        """The negative entropy."""
        return xlogy(slopes, slopes).sum(axis=1, keepdims=True)

    def dual_prox(self, points: np.ndarray, step: float) -> np.ndarray:
        """Solve `s + step * log(s) = points - shift`, with Newton's method for the shift."""
        points = points.astype(float)
        guess = (self.project(points) + softmax(points / step, axis=1)) / 2
        roots = points - guess - step * np.log(guess.clip(1e-300))
        shift = np.sum(guess * roots, axis=1, keepdims=True)
        for _ in range(_MOST_NEWTON_STEPS):
            slopes = step * wrightomega((points - shift) / step - np.log(step))
            totals = slopes.sum(axis=1, keepdims=True)
            if np.abs(totals - 1).max() < 1e-9:
                break
            shift += totals * np.log(totals) / np.sum(slopes / (slopes + step), 1, keepdims=True)
        return slopes / totals


def _simplex_shift(rows: np.ndarray) -> np.ndarray:
    """For each row, the number above which its entries add up to 1."""
    sums = np.sort(rows, axis=1)[:, ::-1].cumsum(axis=1)
    return ((sums - 1) / np.arange(1, rows.shape[1] + 1)).max(axis=1, keepdims=True)

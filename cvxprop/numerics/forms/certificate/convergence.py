"""What is known of a point of a Form: its value, its gap and how feasible it is."""

from dataclasses import dataclass, replace

import numpy as np

from cvxprop.numerics.forms.model.form import Form

FEASIBLE = 4e-7  # of a constraint's size; safely within the 1e-6 that is promised
_SAMPLE = 2000


@dataclass(frozen=True)
class Duals:
    """A slope for each entry of each term and constraint, and a pivot for each quadratic."""

    slopes: list[np.ndarray]
    pivots: list[np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Review:
    """A point of the box, its `value` without the constant, and the `unit` of its gaps.

    Entries without bounds may have excess forces, which nothing balances. The `inner_gap` leaves
    them out, and the `excess_gap` is what they are worth over a move of the point's own size.
    `violation` is relative to the constraints' sizes, and `drift` is what it may be worth.
    """

    X: np.ndarray
    value: float
    unit: float
    inner_gap: float
    excess_gap: float
    violation: float
    drift: float
    forces: np.ndarray
    multipliers: list[np.ndarray]

    @property
    def gap(self) -> float:
        """A true bound on how far the value is above the minimum."""
        return np.inf if self.excess_gap else self.inner_gap

    @property
    def local_gap(self) -> float:
        """The same, for the minimum among points of about this size."""
        return self.inner_gap + self.excess_gap

    def gap_shortfall(self, tol: float) -> float:
        """How many times too large the local gap is."""
        gap = max(self.local_gap, self.drift)
        allowed = tol / (1 + tol) * self.unit  # the optimum's own unit may be smaller by the gap
        return gap / max(allowed, 1e-300) if np.isfinite(gap + self.value) else np.inf

    def is_feasible(self, tol: float) -> bool:
        """Whether the constraints hold as closely as is promised, and within the tolerance."""
        return self.violation <= min(FEASIBLE, tol)

    def meets(self, tol: float) -> bool:
        """Whether the point is feasible, with a true gap within the tolerance."""
        return self.is_feasible(tol) and not self.excess_gap and self.gap_shortfall(tol) <= 1


def combined(old: Review, new: Review, tol: float) -> Review:
    """The better point of two reviews, with the better of their lower bounds."""
    if new.meets(tol):
        return new

    def rank(review: Review) -> tuple[bool, float, float]:
        violation = max(review.violation, min(tol, FEASIBLE))
        gap = review.local_gap if review.excess_gap else 0.0
        return not np.isfinite(review.value), violation, review.value + gap

    point = min(new, old, key=rank)
    bound = max(new, old, key=lambda review: np.nan_to_num(review.value - review.gap, nan=-np.inf))
    gap = bound.gap + (point.value - bound.value)
    if not np.isfinite(gap) or gap > max(point.local_gap, tol * point.unit):
        return point
    duals = {"forces": bound.forces, "multipliers": bound.multipliers}
    return replace(point, inner_gap=gap, excess_gap=0.0, **duals)  # type: ignore[arg-type]


def violation_at(form: Form, X: np.ndarray) -> float:
    """The largest excess of a constraint's entry, relative to the size of what it compares.

    Neither a large entry that it does not read, nor a level common to all, adds to that size.
    """
    excesses = [(c.argument, c.excess(c.argument(X))) for c in form.constraints]
    if not (broken := [pair for pair in excesses if pair[1].any()]):
        return 0.0
    magnitudes, spread, ordinary, worst = np.abs(X), np.ptp(X), ordinary_size(X), []
    for argument, excess in broken:
        scale = min(spread, max(np.max(magnitudes * argument.support), ordinary))
        summed = argument.magnitudes.linear(magnitudes)
        sizes = np.maximum(
            np.maximum(summed, np.abs(argument.offset)), scale * argument.typical_coefficients
        )
        sizes = np.minimum(sizes, scale * argument.row_norms + 1e-6 * summed)
        worst.append(np.max(excess / sizes.clip(1e-300)))
    return float(np.max(worst))


def ordinary_size(X: np.ndarray) -> float:
    """The magnitude of a large entry that is no outlier."""
    sample = np.sort(np.abs(X[:: max(X.size // _SAMPLE, 1)]), axis=None)
    return float(sample[int(0.9 * (len(sample) - 1))])

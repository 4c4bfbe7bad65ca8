"""What is known of a point of a Form: its value, its gap and how feasible it is."""

from dataclasses import dataclass, field, replace

import numpy as np

from cvxprop.numerics.forms.model.form import Form

FEASIBLE = 4e-7  # of a constraint's size; safely within the 1e-6 that is promised
_VANISHING = 1e-6  # of an ordinary entry: times `FEASIBLE`, that is a thousand roundings
_SHOWN = 1e3  # times a constraint's constant: the largest size that it can have
_ROUNDING = 4 * float(np.finfo(float).eps)
_SAMPLE = 2000


@dataclass(frozen=True, kw_only=True)
class ConvergenceInfo:
    """A point of the box, its `value` without the constant, and the `scale` of its gaps.

    On entries without bounds, the Lagrangian's `gradient` may leave a dual residual. The
    `partial_gap` leaves that out, and `residual_gap` is its worth over a move of the point's own
    size. `violation` is relative to the constraints' sizes, and `violation_cost` is its worth.
    """

    X: np.ndarray
    value: float
    scale: float
    violation: float
    partial_gap: float = np.inf
    residual_gap: float = 0.0
    violation_cost: float = 0.0
    gradient: np.ndarray = field(default_factory=lambda: np.zeros((1, 1)))
    constraint_duals: list[np.ndarray] = field(default_factory=list)

    @property
    def gap(self) -> float:
        """A true bound on how far the value is above the minimum."""
        return np.inf if self.residual_gap else self.partial_gap

    @property
    def local_gap(self) -> float:
        """The same, for the minimum among points of about this size."""
        return self.partial_gap + self.residual_gap

    @property
    def error(self) -> float:
        """How far the value may be from that minimum. A violation can put it below."""
        return max(self.local_gap, self.violation_cost, -self.partial_gap)

    def gap_ratio(self, tol: float) -> float:
        """How many times too large that is."""
        gap = self.error
        allowed = tol / (1 + tol) * self.scale  # the optimum's own scale may be smaller by the gap
        return gap / max(allowed, 1e-300) if np.isfinite(gap + self.value) else np.inf

    def is_feasible(self, tol: float) -> bool:
        """Whether the constraints hold as closely as is promised, and within the tolerance."""
        return self.violation <= min(FEASIBLE, tol)

    def meets(self, tol: float) -> bool:
        """Whether the point is feasible, with a true gap within the tolerance."""
        return self.is_feasible(tol) and not self.residual_gap and self.gap_ratio(tol) <= 1


def combined(old: ConvergenceInfo, new: ConvergenceInfo, tol: float) -> ConvergenceInfo:
    """The better point of the two, with the better of their lower bounds."""
    if new.meets(tol):
        return new

    def rank(info: ConvergenceInfo) -> tuple[bool, float, float]:
        violation = max(info.violation, min(tol, FEASIBLE))
        gap = info.local_gap if info.residual_gap else 0.0
        return not np.isfinite(info.value), violation, info.value + gap

    point = min(new, old, key=rank)
    bound = max(new, old, key=lambda info: np.nan_to_num(info.value - info.gap, nan=-np.inf))
    gap = bound.gap + (point.value - bound.value)
    if point is not bound:  # beside a huge value, the sum loses the bound to rounding
        gap += _ROUNDING * (abs(point.value) + abs(bound.value))
    if not np.isfinite(gap) or gap > max(point.local_gap, tol * point.scale):
        return point
    return replace(
        point,
        partial_gap=gap,
        residual_gap=0.0,
        gradient=bound.gradient,
        constraint_duals=bound.constraint_duals,
    )


def violation_at(form: Form, X: np.ndarray, arguments: list[np.ndarray] | None = None) -> float:
    """The largest excess of a constraint's entry, relative to that entry's own terms.

    A level common to all of `X` adds nothing to those. Where they vanish, rounding is allowed.
    """
    arguments = arguments or [constraint.argument(X) for constraint in form.constraints]
    pairs = zip(form.constraints, arguments, strict=True)
    excesses = [(c.argument, c.set.violation(argument)) for c, argument in pairs]
    for term in form.terms:  # an atom's values mean nothing outside its domain
        if np.isfinite(term.atom.domain).any():
            points = term.argument(X)
            excesses.append((term.argument, np.abs(points - points.clip(*term.atom.domain))))
    if not (broken := [pair for pair in excesses if pair[1].any()]):
        return 0.0
    magnitudes, spread, ordinary, worst = np.abs(X), np.ptp(X), ordinary_size(X), []
    asked = max(np.max(np.abs(a.offset) / a.row_norms.clip(1e-300)) for a, _ in excesses)
    for argument, excess in broken:
        scale = min(spread, max(np.max(magnitudes * argument.support), ordinary))
        summed = argument.magnitudes.linear(magnitudes)
        sizes = (
            summed + np.abs(argument.offset) + _VANISHING * scale * argument.typical_coefficients
        )
        sizes = np.minimum(sizes, scale * argument.row_norms + _VANISHING * summed)
        # A difference that is asked for must show, whatever the level of its ends.
        constants = np.where(argument.offset, np.abs(argument.offset), asked * argument.row_norms)
        most = _SHOWN * constants + _VANISHING * summed
        sizes = np.where(constants > _VANISHING**2 * summed, np.minimum(sizes, most), sizes)
        worst.append(np.max(excess / sizes.clip(1e-300)))
    return float(np.max(worst))


def ordinary_size(X: np.ndarray) -> float:
    """The magnitude of a large entry that is no outlier."""
    sample = np.sort(np.abs(X[:: max(X.size // _SAMPLE, 1)]), axis=None)
    return float(sample[int(0.9 * (len(sample) - 1))])

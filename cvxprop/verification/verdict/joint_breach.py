"""Whether one move within the margins can mend all the rows that a point misses."""

import numpy as np

from cvxprop.compiler.constraints import is_equality
from cvxprop.compiler.summed_rows import reach, row_levels, smooth_weights, unfolded
from cvxprop.verification.statement.conditions import Condition
from cvxprop.verification.statement.explicit import Explicit
from cvxprop.verification.verdict.feasibility import MARGIN, Breach, breach_of

_Weights = dict[Condition, np.ndarray]


def joint_breach(
    explicit: Explicit, point: np.ndarray, margins: np.ndarray, optimum: np.ndarray
) -> Breach | None:
    """At the point; and for curved rows also a margin toward the optimum, up to it and past it.

    A large entry that agrees may be what a maximum or a norm is made of, and hide a small one.
    """
    rows = [Condition(unfolded(c.constraint), c.title) for c in explicit.stated]
    curved = [row for row, c in zip(rows, explicit.stated, strict=True) if _is_curved(c)]
    breach = _of_sums(explicit, rows, point, margins, optimum, fewest=2)
    for move in ((optimum - point).clip(-margins, margins), np.copysign(margins, optimum - point)):
        breach = breach or _of_sums(explicit, curved, point + move, 2 * margins, optimum, fewest=1)
    return breach


def _is_curved(condition: Condition) -> bool:
    return not all(side.is_affine() for side in condition.constraint.args)


def _of_sums(
    explicit: Explicit,
    rows: list[Condition],
    point: np.ndarray,
    margins: np.ndarray,
    optimum: np.ndarray,
    fewest: int,
) -> Breach | None:
    """The rows are summed, weighted by what each is missed by, as that is and without its noise."""
    explicit.assign(point)
    missed = {c: misses for c in rows if (misses := _misses(c)).any()}
    if sum(map(np.count_nonzero, missed.values())) < fewest:
        return None
    for each in (missed.values(), *zip(*map(smooth_weights, missed.values()), strict=True)):
        weights = dict(zip(missed, each, strict=True))
        if (strain := _strain(explicit, weights, point, margins, optimum)) > 1:
            worst = max(missed, key=lambda condition: np.abs(missed[condition]).max())
            violations = np.abs(missed[worst]).ravel()
            return breach_of(worst, violations, np.where(violations > 0, strain, 0.0))
    return None


def _misses(condition: Condition) -> np.ndarray:
    if (levels := row_levels(condition.constraint)) is None:
        return np.zeros(1)
    over = np.abs(levels) if is_equality(condition.constraint) else levels
    return np.where(over > condition.rounding().reshape(levels.shape), levels, 0.0)


def _strain(
    explicit: Explicit,
    weights: _Weights,
    point: np.ndarray,
    margins: np.ndarray,
    optimum: np.ndarray,
) -> float:
    """What the sum is missed by, in multiples of what the margins can mend."""

    def total(at: np.ndarray) -> float:
        explicit.assign(at)
        return float(sum(np.sum(w * row_levels(c.constraint)) for c, w in weights.items()))

    here = total(point)
    rounding = sum(np.abs(own).ravel() @ condition.rounding() for condition, own in weights.items())
    excess = here - rounding - max(total(optimum), 0.0)
    if excess <= MARGIN * max(here - total(point + (optimum - point).clip(-margins, margins)), 0):
        return 0.0
    explicit.assign(point)
    pairs = zip(explicit.variables, explicit.places, strict=True)
    moves = {variable.id: margins[at].reshape(variable.shape) for variable, at in pairs}
    return float(excess / (MARGIN * reach({c.constraint: w for c, w in weights.items()}, moves)))

"""Linear rows that a small move can mend one by one, but not together, as on a fine grid.

A move that mends them all mends any weighted sum of them, in which their large terms may cancel.
"""

import cvxpy as cp
import numpy as np
from scipy.ndimage import uniform_filter1d

from cvxprop.compiler.derivatives import Gradients, pull_back
from cvxprop.support.errors import InputError
from cvxprop.verification.statement.conditions import Condition
from cvxprop.verification.statement.explicit import Explicit
from cvxprop.verification.statement.rewriting import substituted
from cvxprop.verification.verdict.feasibility import MARGIN, Breach, breach_of

_Weights = dict[Condition, np.ndarray]
_WINDOWS, _PASSES = 30, 4


def joint_breach(
    explicit: Explicit, point: np.ndarray, margins: np.ndarray, optimum: np.ndarray
) -> Breach | None:
    """The weights tried are what each row is missed by, as they are and without their noise."""
    explicit.assign(point)
    missed = {c: misses for c in explicit.stated if (misses := c.linear_misses()).any()}
    if sum(map(np.count_nonzero, missed.values())) < 2:
        return None
    for weights in (missed, {c: _smoothed(misses) for c, misses in missed.items()}):
        if (strain := _strain(explicit, weights, point, margins, optimum)) > 1:
            worst = max(missed, key=lambda condition: np.abs(missed[condition]).max())
            return breach_of(worst, np.abs(missed[worst]), strain * (missed[worst] != 0))
    return None


def _smoothed(misses: np.ndarray) -> np.ndarray:
    for _ in range(_PASSES):
        misses = uniform_filter1d(misses, len(misses) // _WINDOWS + 1, mode="constant")
    return misses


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
        return float(sum(own @ condition.levels() for condition, own in weights.items()))

    here = total(point)
    rounding = sum(np.abs(own) @ condition.rounding() for condition, own in weights.items())
    excess = here - rounding - max(total(optimum), 0.0)
    if excess <= MARGIN * max(here - total(point + (optimum - point).clip(-margins, margins)), 0):
        return 0.0
    stand_ins = {v.id: cp.Parameter(v.shape, value=np.zeros(v.shape)) for v in explicit.variables}
    slopes: Gradients = {}
    try:
        for condition, own in weights.items():
            rows = substituted(condition.constraint.expr, stand_ins)
            pull_back(rows, own.reshape(rows.shape), slopes)
    except InputError:  # an atom with no rule
        return 0.0
    pairs = zip(stand_ins.values(), explicit.places, strict=True)
    worth = sum(np.sum(np.abs(slopes.get(p, 0.0)).ravel() * margins[at]) for p, at in pairs)
    return float(excess / (MARGIN * worth))

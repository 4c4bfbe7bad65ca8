"""How large each entry counts as. The tolerance times that is the entry's margin."""

import numpy as np

from cvxprop.verification.reference.levels import LEVEL, extremes, means
from cvxprop.verification.statement.explicit import Explicit
from cvxprop.verification.statement.rounding import EPS, directions, objective_rounding

_ROUNDING = 32 * EPS
_NEGLIGIBLE = 1e-6  # of its natural unit: a variable so small is zero, but for a solver's noise
_CLEAR = 100.0  # times the noise
_VISIBLE = 1e-2  # of the terms
_EXACT = 1e-11  # of each entry: terms that so small a move can account for are 0


def magnitudes(
    explicit: Explicit, optimum: np.ndarray, units: np.ndarray, moved: np.ndarray
) -> np.ndarray:
    """Each entry's own. A small one counts as its natural unit, or as the largest that `moved`."""
    own = np.abs(optimum - explicit.origins)
    # A large unit may come from a mere offset, so it counts only as a source of noise.
    floors = modest = np.minimum(units, (_NEGLIGIBLE * units).clip(1))
    for sizes in (own, own * moved):
        is_zero = explicit.largest(sizes / modest) <= _NEGLIGIBLE
        floors = np.where(is_zero, floors, np.minimum(units, explicit.largest(sizes)))
    return np.where(explicit.discrete, 1.0, np.maximum(own, floors))


def spreads(
    explicit: Explicit, optimum: np.ndarray, moved: np.ndarray, noise: np.ndarray, doubt: float
) -> np.ndarray:
    """The range of the `moved` entries and their like, if they share a level; or inf.

    The level is that of their variable, or of their column.
    """
    found, own = np.full(len(optimum), np.inf), np.abs(optimum)
    for groups in (explicit.owners, explicit.columns):
        least, most = extremes(own, groups, moved)
        alike = (own >= least / 2) & (own <= 2 * most)
        low, high = extremes(optimum, groups, alike)
        spread, level = high - low, extremes(own, groups, alike)[0]
        alike &= (_CLEAR * extremes(noise, groups, alike)[1] < spread) & (spread < level)
        alike &= spread < found
        narrow = alike & (LEVEL * spread <= level)
        found = np.where(alike & ~narrow, spread, found)
        for owner in np.unique(explicit.owners[narrow]):
            entries = narrow & (explicit.owners == owner)
            flat = np.where(entries, means(optimum, groups, entries), optimum)
            if _tells_apart(explicit, optimum, flat, doubt):
                found[entries] = spread[entries]
    return found


def _tells_apart(explicit: Explicit, optimum: np.ndarray, flat: np.ndarray, doubt: float) -> bool:
    """Whether the objective or a constraint tells the optimum from a `flat` copy of it."""
    if explicit.discrete.any():  # its solvers give no measure of their noise
        return False
    change = np.sum(explicit.values(flat) - explicit.values(optimum))
    if not abs(change) <= _CLEAR * doubt + objective_rounding(explicit, optimum).sum():
        return True
    if not explicit.problem.is_qp():  # on a curved cone, a point is much rougher than its value
        return False
    jittered = optimum + _ROUNDING * optimum * directions(len(optimum))[0]
    now, *before = map(explicit.violations, (flat, optimum, jittered))
    return any(
        a.max() > _CLEAR * max(b.max(), c.max()) for a, b, c in zip(now, *before, strict=True)
    )


def unseen(
    explicit: Explicit,
    optimum: np.ndarray,
    move: np.ndarray,
    tol: float,
    noise: float,
    slack: float,
) -> np.ndarray:
    """How far entries can go along a move before the terms that it changes are visibly different.

    Terms that vanish, up to the `noise`, have no say, and nor has a change below the `slack`. They
    may vanish only in their sum, as those of a relative entropy do.
    """
    values = explicit.values(optimum)
    changes = np.nan_to_num(np.abs(explicit.values(optimum + move) - values), posinf=0.0)
    left = np.minimum(np.abs(values), abs(values[changes > 0].sum()))
    changes[left <= _CLEAR * (noise + objective_rounding(explicit, optimum))] = 0.0
    share = np.clip(LEVEL * tol, 1 / LEVEL, _VISIBLE)
    most = share * np.minimum(np.abs(values), changes / tol).sum() + slack
    if not changes.sum() > most:
        return np.full(len(move), np.inf)
    lengths = explicit.largest(np.abs(move))
    return np.where(lengths > 0, lengths * most / changes.sum(), np.inf)


def floor_of_terms(explicit: Explicit, optimum: np.ndarray, blur: np.ndarray) -> float:
    """What is left of the terms in an exact fit: rounding, and the `blur` of entries that are 0."""
    best = explicit.values(optimum)
    move = (_EXACT * np.abs(optimum) + blur) * directions(len(optimum))[0]
    changes = [explicit.values(optimum + side * move) - best for side in (1, -1)]
    return float(np.nan_to_num(np.abs(changes), posinf=0.0).max(axis=0).sum())


def entry_rounding(explicit: Explicit, sizes: np.ndarray, units: np.ndarray) -> np.ndarray:
    """How far rounding, in the answer or in the data, may put entries of these sizes."""
    in_units = (units * explicit.largest(sizes / units)).clip(1)
    return _ROUNDING * np.minimum(explicit.largest(sizes).clip(min(sizes.max(), 1.0)), in_units)

"""The root of a decreasing function, for each row at once."""

from collections.abc import Callable

import numpy as np

_MOST_STEPS = 100


def decreasing_root(
    function: Callable[[np.ndarray], np.ndarray],
    low: np.ndarray,
    high: np.ndarray,
    tol: float = 2e-15,
) -> np.ndarray:
    """Or the nearer end, where the sign does not change. The function's scale should be about 1.

    This is the Illinois method. SciPy's `find_root` would cost more than the step that calls it.
    """
    above, below = function(low).clip(0), function(high).clip(max=0)
    moved_low = moved_high = np.zeros(low.shape, dtype=bool)
    for _ in range(_MOST_STEPS):
        root = low + (high - low) * (above / (above - below).clip(1e-300))
        value = np.where((above > 0) & (below < 0), function(root), 0.0)
        if ((np.abs(value) <= tol) | (root <= low) | (root >= high)).all():
            break
        rises, falls = value > 0, value < 0
        above = np.where(rises, value, above / (1 + (falls & moved_high)))
        below = np.where(falls, value, below / (1 + (rises & moved_low)))
        low, high = np.where(falls, low, root), np.where(rises, high, root)
        moved_low, moved_high = rises, falls
    return root

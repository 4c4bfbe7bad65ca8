"""From a residual to a bound on the error, for an operator whose inverse has no negative entry.

Any *witness* `t >= 0` with `A t > 0` turns a residual `r` into a bound on every entry:

    |error_i| <= t_i * max_j |r_j| / (A t)_j.

A small residual alone proves nothing, because `t` is huge behind a weak link.
"""

import numpy as np


def error_bound(reach: float, residual: np.ndarray | float, image: np.ndarray | float) -> float:
    """The bound where `t` is at most `reach`, given `|r|` from above and `A t` from below."""
    if not np.any(residual):  # exact, whatever the witness
        return 0.0
    return float(reach * np.max(residual / image)) if np.min(image) > 0 else np.inf

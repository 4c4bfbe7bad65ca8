"""What rounding does to a statement's terms."""

import numpy as np

from cvxprop.support.probes import probe_generator
from cvxprop.verification.statement.explicit import Explicit

EPS = float(np.finfo(float).eps)


def objective_rounding(explicit: Explicit, point: np.ndarray) -> np.ndarray:
    """How far float64 may be off in each term."""
    values = explicit.values(point)
    jitters = [
        explicit.values(point + 8 * EPS * point * s) - values for s in directions(len(point))
    ]
    return np.nan_to_num(np.abs(jitters).max(axis=0) + 4 * EPS * np.abs(values), posinf=0.0)


def directions(size: int) -> np.ndarray:
    """Two fixed ones that favour no entry. Their lengths vary, so that no two terms cancel."""
    generator = probe_generator()
    return generator.choice([-1.0, 1.0], (2, size)) * generator.uniform(0.75, 1.25, (2, size))

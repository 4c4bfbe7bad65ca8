"""Random numbers for probing a statement."""

import numpy as np

_SEED = 0x5D1F_93A7_2C48_E6B1


def probe_generator() -> np.random.Generator:
    """Always the same, and unlike a user's. Data from `default_rng(0)` could cancel its draws."""
    return np.random.default_rng(_SEED)

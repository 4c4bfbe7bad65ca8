"""The best ordered thresholds for given scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Threshold(NamedTuple):
    """Its loss at `t` is `slope * t + sum((t - upper)+) + sum((lower - t)+)`."""

    slope: float
    lower: np.ndarray
    upper: np.ndarray

    def best(self) -> float:
        """The minimiser, which is a quantile of the kinks; the middle one if there are many."""
        kinks = np.sort(np.concatenate([self.lower, self.upper]))
        rank = len(self.lower) - self.slope
        if not 0 <= rank <= len(kinks):
            return -np.inf if rank < 0 else np.inf
        ends = np.clip([np.ceil(rank) - 1, np.floor(rank)], 0, len(kinks) - 1).astype(int)
        return float(kinks[ends].mean())


def ordered_thresholds(thresholds: Sequence[Threshold]) -> np.ndarray:
    """The increasing values of least total loss, by pooling adjacent violators."""
    pools: list[tuple[Threshold, int]] = []
    for threshold in thresholds:
        size = 1
        while pools and pools[-1][0].best() > threshold.best():
            before, count = pools.pop()
            lower, upper = (
                np.append(before.lower, threshold.lower),
                np.append(before.upper, threshold.upper),
            )
            threshold, size = Threshold(before.slope + threshold.slope, lower, upper), size + count
        pools.append((threshold, size))
    return np.repeat([pool.best() for pool, _ in pools], [size for _, size in pools])

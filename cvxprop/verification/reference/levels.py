"""Offsets that the entries of a variable, or of one of its columns, have in common."""

import numpy as np

from cvxprop.verification.statement.explicit import Explicit

LEVEL = 1e3  # times their spread: beyond this, the size of entries is a level that they share


def levels(explicit: Explicit, point: np.ndarray) -> np.ndarray:
    """Each entry's level, where that would hide how the entries differ; or 0."""
    found, everywhere = np.zeros(len(point)), np.ones(len(point), dtype=bool)
    for groups in (explicit.columns, explicit.owners):
        low, high = extremes(point, groups, everywhere)
        is_level = (low < high) & (LEVEL * (high - low) < np.minimum(abs(low), abs(high)))
        found = np.where(is_level, means(point, groups, everywhere), found)
    return found


def extremes(
    values: np.ndarray, groups: np.ndarray, counted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each entry, the least and the greatest `counted` value in its group."""
    low, high = np.full((2, groups.max(initial=0) + 1), [[np.inf], [-np.inf]])
    np.minimum.at(low, groups[counted], values[counted])
    np.maximum.at(high, groups[counted], values[counted])
    return low[groups], high[groups]


def means(values: np.ndarray, groups: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """For each entry, the mean of the `counted` values in its group."""
    return (np.bincount(groups, values * counted) / np.bincount(groups, counted).clip(1))[groups]

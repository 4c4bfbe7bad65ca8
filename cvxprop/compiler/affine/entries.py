"""Affine expressions of which each entry reads one unknown, and the box that they are kept in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxprop.numerics.forms.model.affine import Affine
from cvxprop.support.errors import InfeasibleError

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Entries:
    """`factor * X.flat[places] + offset`. Where the factor is 0, the place means nothing."""

    places: np.ndarray
    factor: np.ndarray
    offset: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Entries":
        return Entries(self.places[chosen], self.factor[chosen], self.offset[chosen])

    def limits(self, low: Any, high: Any) -> tuple[np.ndarray, np.ndarray]:
        """The interval that each unknown must be in, for its entry to be from `low` to `high`."""
        with np.errstate(all="ignore"):
            ends = [
                np.where(np.isinf(end), end, end - self.offset) / self.factor for end in (low, high)
            ]
        if self.factor.min() > 0:
            return ends[0], ends[1]
        rising, falling = self.factor > 0, self.factor < 0
        return (
            np.select([rising, falling], ends, -np.inf),
            np.select([falling, rising], ends, np.inf),
        )


def as_entries(affine: Affine) -> Entries | None:
    """The affine's entries in C order, if none reads more than one unknown."""
    affine = affine.ungrouped
    left, right = affine.left, affine.right
    if left.nnz > left.shape[0] or (counts := np.diff(left.indptr)).max() > 1:
        return None
    places: np.ndarray
    factor: np.ndarray
    places, factor = np.zeros(len(counts), np.intp), np.zeros(len(counts))
    places[counts > 0], factor[counts > 0] = left.indices, left.data
    if affine.flat:
        places, factor = places.reshape(affine.shape), factor.reshape(affine.shape)
    elif right is None:
        places, factor = affine.width * places[:, None] + np.arange(affine.width), factor[:, None]
    elif not affine.mixes_columns:
        places = affine.width * places[:, None] + np.abs(right).argmax(axis=0)
        factor = np.outer(factor, right.sum(axis=0))
    else:
        return None
    parts = (places, factor * affine.factor, affine.offset)
    return Entries(*(np.broadcast_to(part, affine.shape).ravel() for part in parts))


class Box:
    """The tightest bounds on `X` so far."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.lower, self.upper = np.full(shape, -np.inf), np.full(shape, np.inf)

    def confine(self, entries: Entries, low: Any, high: Any, cause: str) -> None:
        """Keep the entries from `low` to `high`."""
        with np.errstate(invalid="ignore"):  # an infinite limit is met
            excess = np.maximum(low - entries.offset, entries.offset - high)
        if (excess[entries.factor == 0] > _ROUNDING).any():
            raise InfeasibleError(f"The problem is infeasible: {cause} cannot hold for any value.")
        self.tighten(entries.places, *entries.limits(low, high))

    def tighten(self, places: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        """Keep these entries of `X` within bounds."""
        np.maximum.at(self.lower.ravel(), places, lower)
        np.minimum.at(self.upper.ravel(), places, upper)

    def close(self) -> None:
        """Refuse bounds that cross by more than rounding."""
        crossed = self.lower >= self.upper
        lower, upper = self.lower[crossed], self.upper[crossed]
        wrong = ~(np.isfinite(lower) & np.isclose(lower, upper, rtol=_ROUNDING, atol=1e-15))
        if wrong.any():
            raise InfeasibleError(
                f"The problem is infeasible: its constraints conflict. An entry must be at least "
                f"{lower[wrong][0] + 0:g} and at most {upper[wrong][0] + 0:g}."
            )
        self.lower[crossed] = upper

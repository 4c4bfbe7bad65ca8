"""How large each entry of a point counts as, and which entries are judged together."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

_NEGLIGIBLE = 1e-6  # of its natural unit: a block so small is zero, but for a solver's noise
_APART = 1e3
_MOST_PARTS = 12


@dataclass(frozen=True)
class Blocks:
    """For each entry of a point: its variable, its independent block, and its natural unit.

    The blocks that were `solved` apart may be larger.
    """

    variables: np.ndarray
    numbers: np.ndarray
    solved: np.ndarray
    units: np.ndarray

    def scales(self, point: np.ndarray, *, by_entry: bool) -> tuple[np.ndarray, np.ndarray]:
        """The largest magnitude of each entry's variable in its block, and where that is zero.

        There it gives a natural unit instead, or the rest of the variable's size if that is less.
        `by_entry`, an entry in smaller units than the others gets a smaller scale.
        """
        keys = np.unique(self.numbers * len(point) + self.variables, return_inverse=True)[1]
        largest = _largest(keys, np.abs(point))
        # A large unit may come from a mere offset, so it counts only as a source of noise.
        units = np.minimum(self.units, (_NEGLIGIBLE * self.units).clip(1))
        zero = _largest(keys, np.abs(point) / units) <= _NEGLIGIBLE
        elsewhere = _largest(self.variables, np.where(zero, 0.0, largest))
        fallback = np.where(elsewhere > 0, np.minimum(units, elsewhere), units)
        if by_entry:
            largest = np.minimum(largest, self.units * _largest(keys, np.abs(point) / self.units))
        return np.where(zero, fallback, largest), zero

    def parts(self, scales: np.ndarray) -> list[np.ndarray]:
        """Masks of the entries. Blocks go together if one variable has like sizes in them."""
        count = self.numbers.max() + 1
        for families in (self.variables, np.zeros(len(scales))):
            order = np.lexsort((scales, families))
            before, after = order[:-1], order[1:]
            alike = (families[before] == families[after]) & (
                scales[after] < _APART * scales[before]
            )
            ends = (self.numbers[before[alike]], self.numbers[after[alike]])
            links = sp.coo_array((np.ones(alike.sum()), ends), shape=(count, count))
            labels = connected_components(links, directed=False)[1][self.numbers]
            if len(found := np.unique(labels)) <= _MOST_PARTS:
                break
        return [labels == label for label in found]


def _largest(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each entry, the largest value in its group."""
    largest = np.zeros(groups.max() + 1)
    np.maximum.at(largest, groups, values)
    return largest[groups]

"""How much an objective can change when entries move within their margins."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from cvxprop.verification.statement.rounding import directions

_FLAT = 1e-3  # of the tolerance: how exactly the changes of the terms cancel along a flat face
_BLUR = 30.0  # margins: a solver finds a zero with no slope only to the root of its tolerance


def is_zero(optimum: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """A mask of the entries that are zero, as far as a solver can tell."""
    return np.abs(optimum) < _BLUR * margins


class Allowance:
    """Near the `optimum`, where `changes` gives what a move does to each of the `terms`.

    `reach` is the most for each term, and `resolution` the most for the objective.
    """

    def __init__(
        self,
        changes: Callable[[np.ndarray], np.ndarray],
        terms: np.ndarray,
        optimum: np.ndarray,
        move: np.ndarray,
        margins: np.ndarray,
        spreads: np.ndarray,
        tol: float,
    ) -> None:
        def probed(steps: np.ndarray) -> Iterator[np.ndarray]:
            for direction in (np.sign(move), *directions(len(move))):
                for side in (1, -1):
                    found = changes(side * steps * direction)
                    if not np.isfinite(found).all():  # one entry near 0 can leave a term's domain
                        inside = changes(side * np.minimum(steps, np.abs(optimum) / 2) * direction)
                        found = np.where(np.isfinite(found), found, inside)
                    yield np.nan_to_num(found, posinf=0.0, neginf=0.0)

        reach = reduce(np.maximum, map(np.abs, probed(margins)))
        self.reach = np.where(reach > 0, np.maximum(reach, tol * np.abs(terms)), 0.0)
        # At a zero that a bound barely holds, a term has no value and no slope, but it has a size.
        if (lifted := is_zero(optimum, margins) & (np.abs(move) > margins)).any():
            rise = np.nan_to_num(changes(lifted * np.sign(move) * margins / tol / 2), posinf=0.0)
            self.reach = np.maximum(self.reach, tol * np.minimum(2 * rise, np.abs(terms).sum()))
        # Terms can cancel, as in an expanded square. A longer move shows what is left of them.
        self._net = 2 * tol * np.array([*probed(np.minimum(margins / tol, spreads) / 2)])
        self._least = (
            _FLAT * tol * np.nan_to_num(np.abs(changes(move * (margins > 0))), posinf=0.0).sum()
        )
        net = np.abs(self._net.sum(axis=1)).max()
        self.resolution = float(min(self.reach.sum(), max(net, self._least)))

    def for_changes(self, changes: np.ndarray) -> float:
        """For a point that changes the terms so. A steep one that it leaves alone lends nothing."""
        net = max(np.abs(self._net @ (changes > 0)).max(), self._least)
        return float(min(np.fmin(self.reach, changes).clip(0).sum(), net, self.resolution))

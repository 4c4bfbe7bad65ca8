"""When a solve is done: the witness of `numerics.m_matrix`, for two kinds of accuracy.

Each goal works on the solver's block, whose first `k` columns are the answer and whose column `k`
is its own to use.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cvxprop.numerics.laplacian.walk import ROUNDING, Residual, Walk
from cvxprop.numerics.m_matrix import error_bound

ResidualOf = Callable[[np.ndarray, np.ndarray], Residual]

UNDERFLOW = 1e-280  # a row whose sum is smaller has too few digits left to rank its classes
_FLOOR = 1e-9 * UNDERFLOW  # added to every sum, to keep the witness positive
_SAFETY = 0.5
_WITNESS_RESIDUAL = 0.2


@dataclass(frozen=True)
class Assessment:
    """The bound so far, the residual to correct next, and how small each column of it must get."""

    bound: float
    residual: np.ndarray
    sizes: np.ndarray
    targets: np.ndarray

    @property
    def remaining(self) -> float:
        """The largest residual that is not small enough yet."""
        return float(np.max(self.sizes, where=~(self.sizes <= self.targets), initial=0.0))


def column_sizes(block: np.ndarray) -> np.ndarray:
    """The largest magnitude in each column."""
    # NumPy reduces a tall, narrow array slowly, so fold it into a wider one first.
    whole = len(block) // 64 * 64
    parts = (block[:whole].reshape(-1, 64 * block.shape[1]), block[whole:])
    ends = [end for part in parts if part.size for end in (part.max(axis=0), -part.min(axis=0))]
    return np.concatenate(ends).reshape(-1, block.shape[1]).max(axis=0)


class AbsoluteGoal:
    """Bound every entry's error. The witness solves `A t = 1` loosely, in the spare column."""

    def __init__(self, walk: Walk, k: int, tol: float) -> None:
        self._walk, self._k, self._tol = walk, k, tol
        self.spare_column = (~walk.fixed).astype(float)

    def assess(self, x: np.ndarray, b: np.ndarray, residual_of: ResidualOf) -> Assessment:
        """Assess the block `x`."""
        k = self._k
        residual = residual_of(x, b)
        sizes, slack = residual.column_sizes, residual.column_slack
        longest = max(x[:, k].max(), 1.0)
        bound = error_bound(longest, slack[:k], 1 - slack[k])
        targets = np.full(len(sizes), _SAFETY * self._tol / longest)
        targets[k] = _WITNESS_RESIDUAL
        return Assessment(bound, residual.values, sizes, targets)


class RelativeGoal:
    """Bound each row's error relative to its sum `s`, for a solution that is not negative.

    Every node must leak. The witness is then `s ** power`: for a power below 1, Jensen's inequality
    gives `A t >= (1 - power) * leak * t`, roughly. So it needs no solve, and follows `s` down
    through hundreds of orders of magnitude.
    """

    def __init__(self, walk: Walk, tol: float) -> None:
        self._walk, self._tol = walk, tol
        self.spare_column = np.zeros(len(walk.leak))

    def assess(self, x: np.ndarray, b: np.ndarray, residual_of: ResidualOf) -> Assessment:
        """Assess the block `x`."""
        walk, free = self._walk, ~self._walk.fixed
        found = residual_of(x, b)
        residual, slack, sizes = found.values, found.row_sizes, found.column_sizes
        # The sum's error is at most that of all entries, so that is what the bound covers.
        sums = np.abs(np.einsum("ij->i", x)) + _FLOOR
        smallest, largest = sums[free].min(), sums[free].max()
        flat_will_do = self._tol * walk.leak[free].min() * smallest > 100 * ROUNDING * largest
        power = 0.0 if flat_will_do else 1 - 1 / max(np.log(largest) - np.log(smallest), 2.0)
        witness = np.where(free, sums**power, 0.0)
        stretch = (witness / sums).max()
        image = np.where(free, (1 - power) * walk.leak * witness, np.inf)

        allowed = _SAFETY * self._tol * image / stretch
        # Rows near the labels end at their rounding noise, which would drown the far rows.
        loudest = np.max(slack, where=slack > allowed, initial=0.0)
        bound = np.inf
        if np.all(slack < image / stretch):
            if power:
                image = np.where(free, _least_image(witness, residual_of), np.inf)
            bound = error_bound(stretch, found.row_slack, image)
        if not bound <= self._tol and (settled := slack > loudest).any():
            residual[settled] = 0.0
            sizes = column_sizes(residual)
        # A row's entries add up, so all columns may be within `allowed` and the row still not be.
        return Assessment(
            bound, residual, sizes, np.full(len(sizes), min(allowed.min(), sizes.max() / 4))
        )


def _least_image(witness: np.ndarray, residual_of: ResidualOf) -> np.ndarray:
    """A lower bound on `A t`."""
    block = np.zeros((len(witness), 4))
    block[:, 0] = witness
    negated = residual_of(block, np.zeros_like(block))
    # Twice, for the rounding of this difference.
    return -negated.values[:, 0] - 2 * (negated.row_slack - negated.row_sizes)

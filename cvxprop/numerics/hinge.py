"""Minimise `||w||^2 / 2 + sum_i c_i max(0, o_i - a_i'x)`, where `x` is `w` and unpenalised biases.

With few columns, an interior-point step costs `O(n p^2)`. On many rows, only those near their kink
matter one by one. The others are merged into two mean rows, which can only lower the loss. So the
small problem's dual bound holds for the whole, and it is exact once no merged row changes sides.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from cvxprop.numerics.result import Result

_WORKING_ROWS = 300
_MOST_STEPS = 100
_GAP = 1e-12  # the callers test margins to 1e-6, and the error is the gap's square root


@dataclass(frozen=True)
class Hinge:
    """The `rows` `a_i`, their `costs` and `offsets`, and how many leading columns are penalised."""

    rows: np.ndarray
    costs: np.ndarray
    offsets: np.ndarray
    penalized: int

    def objective(self, x: np.ndarray) -> float:
        """The objective at `x`."""
        w, shortfall = x[: self.penalized], self.offsets - self.rows @ x
        return float(w @ w / 2 + np.einsum("i,i", self.costs, shortfall.clip(0)))

    def solve(self, start: np.ndarray | None = None) -> Result:
        """The minimiser, and its gap."""
        n, columns = self.rows.shape
        wanted = _WORKING_ROWS + 4 * columns
        if n <= 4 * wanted:
            return self.interior_point()
        working = self.costs > 10 * np.einsum("i->", self.costs) / n
        x = start
        if x is None:
            stride = n // (2 * wanted)
            sample = working | (np.random.default_rng(0).random(n) < 1 / stride)
            costs = np.where(working, self.costs, stride * self.costs)[sample]
            few = Hinge(self.rows[sample], costs, self.offsets[sample], self.penalized)
            x = few.interior_point().x
        shortfall = self.offsets - self.rows @ x
        best = self.objective(x)
        while wanted < n / 2:
            working[np.argpartition(np.abs(shortfall), wanted)[:wanted]] = True
            merged = self._merged(working, shortfall > 0)
            found = merged.interior_point()
            value = self.objective(found.x)
            candidate = Result(found.x, value - merged.objective(found.x) + found.bound)
            if candidate.bound <= 100 * _GAP * value:
                return candidate
            moved = self.offsets - self.rows @ found.x
            crossed = ~working & ((moved > 0) != (shortfall > 0))
            if not crossed.any():
                return candidate
            if crossed.sum() <= wanted:
                working |= crossed
            if value < best:
                best, shortfall = value, moved
            wanted = int(1.5 * wanted)
        return self.interior_point()

    def _merged(self, working: np.ndarray, short: np.ndarray) -> "Hinge":
        sides = np.stack([short & ~working, ~short & ~working]) * self.costs
        totals = sides.sum(axis=1)
        used, kept = totals > 0, np.flatnonzero(working)
        return Hinge(
            np.vstack([self.rows[kept], (sides @ self.rows)[used] / totals[used, None]]),
            np.append(self.costs[kept], totals[used]),
            np.append(self.offsets[kept], (sides @ self.offsets)[used] / totals[used]),
            self.penalized,
        )

    def interior_point(self) -> Result:
        """Mehrotra's method on `A x + loss - surplus = o`, with multipliers `c` times `shares`."""
        A, costs = self.rows, self.costs
        penalty = (np.arange(A.shape[1]) < self.penalized).astype(float)
        x, best, bound = np.zeros(A.shape[1]), np.zeros(A.shape[1]), 0.0
        least = self.objective(best)
        slacks = np.stack([np.ones(len(A)), 1 + self.offsets])  # surplus and loss
        shares = np.full(slacks.shape, 0.5)  # of each cost; a column sums to 1
        for _ in range(_MOST_STEPS):
            pull = (costs * shares[0]) @ A
            if (value := self.objective(x)) <= least:
                best, least = x, value
            bound = max(bound, self._dual_bound(shares[0], pull, x))
            mu = costs @ (slacks * shares).sum(axis=0)
            if least - bound <= _GAP * least or mu <= 1e-3 * _GAP * least:
                break
            ratios = slacks / shares
            give = 1 / (ratios[0] + ratios[1])
            normal = (A.T * (costs * give)) @ A
            normal[np.diag_indices_from(normal)] += penalty + 1e-15 * np.diag(normal) + 1e-300
            factor, failed = lapack.dpotrf(normal)
            if failed:
                break
            unmet = self.offsets - A @ x - slacks[1] + slacks[0]
            target = -slacks
            for correcting in (False, True):
                push = unmet + target[0] - target[1]
                dx = lapack.dpotrs(factor, pull - penalty * x + (costs * give * push) @ A)[0]
                d_shares = np.multiply.outer([1, -1], give * (push - A @ dx))
                d_slacks = target - ratios * d_shares
                shrink = max(np.max(-d_slacks / slacks), np.max(-d_shares / shares))
                length = 1 / max(1.0, shrink / (0.995 if correcting else 1.0))
                if not correcting:
                    products = (slacks + length * d_slacks) * (shares + length * d_shares)
                    centre = (costs @ products.sum(axis=0) / mu) ** 3 * mu / (2 * costs.sum())
                    target = (centre - d_slacks * d_shares) / shares - slacks
            x, slacks, shares = (
                x + length * dx,
                slacks + length * d_slacks,
                shares + length * d_shares,
            )
        return Result(best, least - bound)

    def _dual_bound(self, shares: np.ndarray, pull: np.ndarray, x: np.ndarray) -> float:
        """The dual objective, less what the biases could gain from the multipliers' imbalance."""
        w, imbalance = pull[: self.penalized], np.abs(pull[self.penalized :]).sum()
        if imbalance > 1e-8 * (self.costs @ shares):
            return 0.0
        reach = 1 + 10 * np.abs(x[self.penalized :]).max(initial=0.0)
        return float((self.costs * shares) @ self.offsets - w @ w / 2 - imbalance * reach)

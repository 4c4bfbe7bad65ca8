"""Descend on `tr F'(L - sD)F`, over rows on the simplex and columns of given sums.

It is accelerated projected gradient descent, in the metric of the degrees. Every step projects
exactly: each row on its simplex, at the *prices* of the classes that Newton's method finds for the
sums. So the concave part can be linearised anew at each step, which makes a primal-dual method
oscillate. Importing this module imports Numba.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy import ndarray

from cvxprop.numerics.compilation import kernel
from cvxprop.numerics.compiled import largest, load, positive, store, total, unsigned, zeros
from cvxprop.numerics.threads import ThreadPool, even_ranges

_LIGHTEST = 1e-3  # of the mean degree: a lighter node would leap at any change of the prices
_EXACT, _ROUGH = 1e-10, 1e-3  # of the nodes, and of the last step's length: the sums' error
_MOST_PRICINGS, _MOST_RANGES = 200, 4


class BalancedDescent:
    """One run from the rows `X`, of which those that are `held` stay. `sizes` are the sums.

    Or they are two rows of limits. Then a `slack` makes each sum up to its upper limit, and moves
    with the prices as one more, very mobile, row would.
    """

    def __init__(
        self, W: sp.csr_array, X: ndarray, held: ndarray, sizes: ndarray, pool: ThreadPool
    ) -> None:
        degrees, (lower, sizes) = W.sum(axis=1), np.broadcast_to(sizes, (2, X.shape[1]))
        self._room = sizes - lower
        self._slack = (sizes - X.sum(axis=0)).clip(0, self._room)
        self._graph = (unsigned(W.indptr), unsigned(W.indices), W.data, degrees)
        self._ranges = even_ranges(W.indptr, _MOST_RANGES, len(sizes))
        self._pool, self._sizes, self._lanes = pool, sizes, (0,) * len(sizes)
        masses = 2 * np.maximum(degrees, _LIGHTEST * (degrees.mean() or 1.0))
        self._mobility = np.where(held, 0.0, 1 / masses)
        self._usual_mobility = 1 / masses.mean()
        self._prices, self._damping = np.zeros(len(sizes)), 1.0
        self.X, self.taken = np.array(X, order="C"), 0

    def run(self, s: float, tol: float, most_steps: int) -> float:
        """Go on until the gap is within `tol` of the energy `tr F'LF`, and give it.

        The gap is that of `X` in the convex problem that is linearised at `X`.
        """
        X, slopes = self.X, np.empty_like(self.X)
        old, old_slopes, new = X.copy(), slopes.copy(), X.copy()
        exact, rounding = _EXACT * len(X), 1e-12 * self._graph[3].sum()
        streak, length, missed = 0, 0.0, np.inf
        while True:
            arrays = (self._graph, X, self._mobility, self._prices[None], slopes)
            gap, energy = self._summed(_measure, *arrays, s)
            gap += 2 * (self._prices @ self._slack - self._prices.clip(max=0) @ self._room)
            is_last = gap <= tol * energy + rounding or self.taken >= most_steps
            if is_last and missed <= exact:
                self.X = X
                return gap
            momentum = 0.0 if is_last else streak / (streak + 3)
            points = (X, old, slopes, old_slopes if streak else slopes, new)
            allowed = exact if is_last else max(exact, _ROUGH * length)
            missed, length, uphill = self._step(points, momentum, allowed)
            streak, self.taken = 0 if uphill > 0 else streak + 1, self.taken + 1
            X, old, new, slopes, old_slopes = new, X, old, old_slopes, slopes

    def _summed(self, function: Any, *arguments: Any) -> ndarray:
        return np.sum(self._pool.run(function, self._ranges, *arguments, self._lanes), axis=0)

    def _step(self, points: tuple[ndarray, ...], momentum: float, allowed: float) -> ndarray:
        """Fill the new point. Give its sums' error, the step's length, and how much it went up."""
        mobility = self._usual_mobility * len(self.X)

        def slack_at(prices: ndarray) -> ndarray:
            return (self._slack - mobility * prices).clip(0, self._room)

        def at(prices: ndarray) -> tuple[ndarray, ndarray, ndarray]:
            found = self._summed(_project, points, self._mobility, prices[None], momentum)
            slack = slack_at(prices)
            response = found[:-2] + np.diag(mobility * ((slack > 0) & (slack < self._room)))
            return found[-2] + slack - self._sizes, response, found[-1, :2]

        excess, response, progress = at(self._prices)
        ridge = self._usual_mobility * np.eye(len(excess))
        for _ in range(_MOST_PRICINGS):
            if (missed := np.abs(excess).max()) <= allowed:
                self._slack = slack_at(self._prices)
                return np.r_[missed, progress]
            while True:
                change = np.linalg.solve(response + self._damping * ridge, excess)
                trial = at(self._prices + change)
                # The dual is concave, so it has risen if it is still rising.
                if trial[0] @ change >= 0 or trial[0] @ trial[0] < excess @ excess / 4:
                    break
                self._damping = max(4 * self._damping, 0.1)
            self._prices, self._damping = self._prices + change, max(self._damping / 4, 1e-9)
            excess, response, progress = trial
        raise FloatingPointError("no prices meet the sizes")


@kernel(allocates=True)
def _measure(
    start: int,
    stop: int,
    graph: tuple[ndarray, ...],
    X: ndarray,
    mobility: ndarray,
    prices: ndarray,
    slopes: ndarray,
    s: float,
    lanes: tuple[int, ...],
) -> ndarray:
    """Set half the gradient. Return what the rows could gain at these prices, and the energy."""
    indptr, indices, weights, degrees = graph
    gain, energy = 0.0, zeros(X, lanes)
    for i in range(start, stop):
        own, image = load(X, i, lanes, None), zeros(X, lanes)
        for entry in range(indptr[i], indptr[i + 1]):
            image = image + weights[entry] * (own - load(X, indices[entry], lanes, None))
        energy, slope = energy + own * image, image - s * degrees[i] * own
        store(slopes, i, slope, None)
        if mobility[i]:
            costs = slope + load(prices, 0, lanes, None)
            gain += 2 * largest(max(total(own * costs) - costs, 0.0))
    return np.array([gain, total(energy)])


@kernel(allocates=True)
def _project(
    start: int,
    stop: int,
    points: tuple[ndarray, ...],
    mobility: ndarray,
    prices: ndarray,
    momentum: float,
    lanes: tuple[int, ...],
) -> ndarray:
    """Set the new rows. Return how the sums fall with the prices, the sums, and the progress."""
    X, old, slopes, old_slopes, new = points
    k = len(lanes)
    found = np.zeros((k + 2, k))
    sums = length = uphill = zeros(X, lanes)
    for i in range(start, stop):
        row = own = load(X, i, lanes, None)
        if mobility[i]:
            slope, ahead = (
                load(slopes, i, lanes, None),
                momentum * (own - load(old, i, lanes, None)),
            )
            slope = slope + momentum * (slope - load(old_slopes, i, lanes, None))
            row = own + ahead - mobility[i] * (slope + load(prices, 0, lanes, None))
            # Any set of entries gives a level that is too low, so each later pass drops some.
            active, count = positive(own), np.inf
            level = (total(active * row) - 1) / total(active)
            while True:
                active = positive(row - level)
                before, count = count, total(active)
                level = (total(active * row) - 1) / count
                if count == 1 or not count < before:
                    break
            row = max(row - level, 0.0)
            store(new, i, row, None)
            length = length + abs(row - own)
            uphill = uphill + (1 / mobility[i]) * (own + ahead - row) * (row - own)
            for c in range(k * (count > 1)):
                if new[i, c]:
                    store(
                        found, c, load(found, c, lanes, None) - mobility[i] / count * active, None
                    )
        sums = sums + row
    for c in range(k):
        found[c, c] -= found[c].sum()
    store(found, k, sums, None)
    found[k + 1, 0], found[k + 1, 1] = total(length), total(uphill)
    return found

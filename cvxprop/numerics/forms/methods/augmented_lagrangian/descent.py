"""Nonlinear conjugate gradients on a smooth function of a move, with a Laplacian preconditioner.

It needs only gradients. Columns that have nothing to do with each other take steps of their own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvxprop.numerics.compiled import aligned_zeros, returned
from cvxprop.numerics.forms.backends import descent_kernels as kernels
from cvxprop.numerics.forms.backends.plain import Shared
from cvxprop.numerics.forms.methods.augmented_lagrangian.preconditioner import (
    LaplacianPreconditioner,
)
from cvxprop.numerics.threads import ThreadPool, even_ranges
from cvxprop.support.errors import OverflowedError

_NEAR = (0.45, 1.8)  # of a trial's length: a minimum in there is interpolated, and not evaluated
_NEGLIGIBLE = 1e-3  # of the mean slope: a column so nearly done does not prolong a search
_MOST_TRIALS = 12


class Descent:
    """Changes the shared `move`. `add_terms` adds the gradient of all but the entries' own parts.

    `held` is a mask of the free entries, and the `RowSums.shares`.
    """

    def __init__(
        self,
        shared: Shared,
        add_terms: Callable[[], None],
        held: tuple[np.ndarray, np.ndarray],
        pool: ThreadPool,
        *,
        apart: bool,
    ) -> None:
        self.move, self._add_terms, self._run = shared.extrapolated, add_terms, pool.run
        (rows, lanes), dtype = self.move.shape, self.move.dtype.type
        self._gradients, self._apart = shared.gradients.reshape(-1, lanes), apart
        blocks = np.split(aligned_zeros(9 * rows, lanes, dtype), 9)
        self.gradient, self._earlier, self._p, self._z, free = blocks[:5]
        self._entries = (*blocks[5:], np.zeros(rows, dtype))
        free[:, : shared.width] = held[0]
        self._held = (free, held[1].astype(dtype))
        self._ranges = even_ranges(np.arange(rows + 1), len(shared.gradients), 3 * lanes)
        self._lanes, self._lengths = (0,) * lanes, np.ones(lanes)
        self.gradient_norm, self._mix = np.inf, shared.mix
        self._mix[:] = (0, 1, 0, -1)

    def set_entries(self, *parts: np.ndarray) -> None:
        """The gradient and the curvature at no move, the box around that, and its penalty."""
        for block, part in zip(self._entries[:4], parts, strict=False):
            block[:, : part.shape[1]] = part
        self._entries[4][:] = parts[4]

    def begin(self) -> None:
        """Evaluate at no move, and forget the last direction."""
        self.move.fill(0)
        self._evaluate()
        self._energies = np.zeros(len(self._lanes))

    def step(self, preconditioner: LaplacianPreconditioner) -> float:
        """Go to the minimum along a new direction, and return about how far the value fell."""
        preconditioner.invert(self.gradient, self._z)
        blocks: tuple[np.ndarray, ...] = (self._z, self.gradient, self._earlier)
        energies, overlaps = self._summed(kernels.compare, self._held, blocks)
        keep = _ratio(energies - overlaps, self._energies).clip(0)  # Polak and Ribière's rule
        self._combine(self._p, keep, self._z, -1.0)
        self._energies, (at, slopes) = energies, self._search(-energies)

        lengths = at * _ratio(energies, energies + slopes, 1.0).clip(*_NEAR)
        numbers = self._rows(lengths - at, _ratio(lengths - at, at))
        blocks = (self.move, self._p, self.gradient, self._earlier)
        self.gradient_norm = self._total(self._summed(kernels.interpolate, blocks, numbers)[0])
        self._lengths = np.where(lengths > 0, lengths, self._lengths)
        return self._total(energies * lengths / 2)

    def finish(self) -> None:
        """Leave the envelopes' duals at the present move. Trials do not store theirs."""
        self._mix[3] = 0
        self._evaluate()
        self._mix[3] = -1

    def raw_gradient(self) -> np.ndarray:
        """The gradient without the box, and before the rows' sums are held."""
        self._add_terms()
        terms = self._gradients.reshape(-1, *self.move.shape).sum(axis=0)
        self._gradients.fill(0)
        return terms + self._entries[0] + self._entries[1] * self.move

    def _search(self, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Lengths near where the slope along the direction is zero, and the slopes there."""
        at, live = np.zeros(len(first)), first < 0
        low, high = np.array([at, first]), np.full((2, len(first)), np.inf)
        lengths, matters = live * self._lengths, first < _NEGLIGIBLE * first.mean()
        for trial in range(_MOST_TRIALS):
            self._combine(self.move, 1.0, self._p, lengths - at)
            at, slopes = lengths, self._evaluate()
            wanted = _ratio(-first, slopes - first, np.inf)
            is_far = ~((_NEAR[0] < wanted) & (wanted < _NEAR[1]))
            if not (is_far & (matters | (slopes > -first)) & live).any():
                break
            beyond = at + (at - low[0]) * _ratio(-slopes, slopes - low[1], np.inf)
            here, is_short = np.array([at, slopes]), slopes < 0
            low, high = np.where(is_short, here, low), np.where(is_short, high, here)
            share = _ratio(-low[1], high[1] - low[1], 0.5)
            share = np.where(is_far, share.clip(0.2, 0.8), share) if trial else share
            between = low[0] + share * (high[0] - low[0])
            lengths = np.where(np.isinf(high[0]), beyond.clip(at, 10 * at), between)
            lengths = np.where(live, lengths, 0.0)
        return at, slopes

    def _evaluate(self) -> np.ndarray:
        self._add_terms()
        blocks = (self.move, self._p, self.gradient)
        (slopes,) = self._summed(kernels.gather, self._gradients, self._entries, self._held, blocks)
        if not np.isfinite(slopes).all():
            raise OverflowedError("its iterates overflowed")
        return slopes

    def _combine(self, block: np.ndarray, keep: Any, other: np.ndarray, step: Any) -> None:
        numbers = np.empty((2, len(self._lanes)), block.dtype)
        numbers[0], numbers[1] = keep, step
        self._run(kernels.combine, self._ranges, block, other, numbers, self._lanes)

    def _summed(self, kernel: Callable[..., Any], *arguments: object) -> np.ndarray:
        parts = self._run(kernel, self._ranges, *arguments, self._lanes)
        sums = returned(parts, self.move.dtype).sum(axis=0, dtype=float)
        return sums if self._apart else np.repeat(sums.sum(1, keepdims=True), sums.shape[1], 1)

    def _total(self, values: np.ndarray) -> float:
        return float(values.sum() if self._apart else values[0])

    def _rows(self, *values: np.ndarray) -> np.ndarray:
        return np.array(values, self.move.dtype)


def _ratio(numerator: np.ndarray, denominator: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    usable = (denominator > 0) & np.isfinite(denominator)
    return np.divide(numerator, denominator, np.full(len(numerator), otherwise), where=usable)

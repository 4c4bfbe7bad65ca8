"""Conjugate gradients, on one system per column.

The recurrence is written once. The vector work belongs to the `Iterates`, so that it can be plain
NumPy, as here, or compiled and preconditioned, as in `laplacian.multigrid`.
"""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from cvxprop.support.tasks import progress

_MOST_STEPS = 5000


class Iterates(Protocol):
    """The answer `x`, its residual `r`, the direction `p`, and `q = A p`."""

    def precondition(self) -> np.ndarray:
        """Set `z` to about `A^-1 r`, and return `<z, q>`."""

    def redirect(self, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Set `p = z + keep p` and `q = A p`, and return `<p, q>` and `<p, r>`."""

    def advance(self, length: np.ndarray) -> bool:
        """Set `x += length p` and `r -= length q`, and say whether every column is done."""


def iterate(iterates: Iterates, steps: Iterable[int]) -> int:
    """Take at most these steps, and count them.

    This is the flexible variant: the preconditioner may differ from step to step, so each
    direction is made conjugate to the last one explicitly.
    """
    curvature, taken = np.zeros(1), 0
    for _ in steps:
        curvature, slope = iterates.redirect(_ratio(-iterates.precondition(), curvature))
        taken += 1
        if iterates.advance(_ratio(slope, curvature)):
            break
    return taken


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotients, with 0 in the columns that have nothing left to solve."""
    least = 1e3 * np.finfo(numerator.dtype).tiny
    return np.divide(numerator, denominator, np.zeros_like(numerator), where=denominator > least)


def solve(
    apply: Callable[[np.ndarray, np.ndarray], np.ndarray], B: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Solve a system per column of `B`, until its largest residual meets its target.

    `apply(P, columns)` multiplies the columns that are still open by their matrices.
    """
    iterates = _Arrays(apply, B, targets)
    iterate(iterates, progress(range(_MOST_STEPS), "conjugate gradients", total=0))
    return iterates.answer()


class _Arrays:
    """Iterates in float64, with no preconditioner. Finished columns are set aside."""

    def __init__(self, apply: Callable[..., np.ndarray], B: np.ndarray, targets: np.ndarray):
        self._apply, self._targets = apply, targets
        self._answer, self._open = np.zeros_like(B), np.arange(B.shape[1])
        self._x, self._r, self._p = np.zeros_like(B), B.copy(), np.zeros_like(B)
        self._squares, self._overlap = np.einsum("ij,ij->j", B, B), np.zeros(B.shape[1])

    def precondition(self) -> np.ndarray:
        return self._overlap

    def redirect(self, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._p *= keep[self._open]
        self._p += self._r
        self._q = self._apply(self._p, self._open)
        curvature = np.zeros(len(keep))
        curvature[self._open] = np.einsum("ij,ij->j", self._p, self._q)
        return curvature, self._squares

    def advance(self, length: np.ndarray) -> bool:
        columns, r, q = self._open, self._r, self._q
        length, targets = length[columns], self._targets[columns]
        r -= np.multiply(q, length, out=q)
        self._x += np.multiply(self._p, length, out=q)
        self._squares[columns] = squares = np.einsum("ij,ij->j", r, r)
        self._overlap[columns] = _ratio(-squares, length)  # successive residuals are orthogonal
        # The root mean square is at most the largest entry, and is known already.
        done = squares <= len(r) * targets**2
        done[done] = np.abs(r.T[done]).max(axis=1) <= targets[done]
        done |= length == 0  # singular in float64; the error bound will say so
        if done.any():
            self._answer[:, columns[done]] = self._x[:, done]
            self._x, self._r, self._p = (v.compress(~done, 1) for v in (self._x, r, self._p))
            self._open = columns[~done]
        return bool(done.all())

    def answer(self) -> np.ndarray:
        self._answer[:, self._open] = self._x
        return self._answer


def solve_preconditioned(
    apply: Callable[[np.ndarray], np.ndarray],
    invert: Callable[[np.ndarray], np.ndarray],
    b: np.ndarray,
    target: float,
    most_steps: int,
) -> np.ndarray:
    """Solve one system, whose vectors are arrays of any shape. `invert` may be rough."""
    iterates = _Preconditioned(apply, invert, b, target)
    iterate(iterates, range(most_steps))
    return iterates.x


class _Preconditioned:
    """The iterates of one system, in float64."""

    def __init__(
        self,
        apply: Callable[..., np.ndarray],
        invert: Callable[..., np.ndarray],
        b: np.ndarray,
        target: float,
    ) -> None:
        self._apply, self._invert, self._target = apply, invert, target
        self.x, self._r, self._p, self._q = (
            np.zeros_like(b),
            b.copy(),
            np.zeros_like(b),
            np.zeros_like(b),
        )

    def precondition(self) -> np.ndarray:
        self._z = self._invert(self._r)
        return _inner(self._z, self._q)

    def redirect(self, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._p = self._z + keep * self._p
        self._q = self._apply(self._p)
        return _inner(self._p, self._q), _inner(self._p, self._r)

    def advance(self, length: np.ndarray) -> bool:
        self.x += length * self._p
        self._r -= length * self._q
        return not (length.any() and np.abs(self._r).max() > self._target)


def _inner(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("i,i", first.ravel(), second.ravel()).reshape(1)

"""Minimise `v'Gv - 2b'v` on the sphere `v'v = n`.

A point of the sphere is a global optimum when `(G - lambda I) v = b` for some `lambda` at or below
the lowest eigenvalue of `G`. For any such `lambda`, weak duality bounds the gap by the residual.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.optimize import brentq

from cvxprop.numerics.result import Result

_ROUNDING = float(np.finfo(float).eps)
_MOST_STEPS = 120


def minimize_on_sphere(G: np.ndarray, b: np.ndarray, n: float) -> Result:
    """By the secular equation `||(G - lambda I)^-1 b||^2 = n`; `lambda` is the "multiplier"."""
    return _solve_secular(*np.linalg.eigh(G), b, n)


def _solve_secular(values: np.ndarray, vectors: np.ndarray, b: np.ndarray, n: float) -> Result:
    above, load = values - values[0], b @ vectors
    least = _ROUNDING * max(np.abs(values).max(), np.linalg.norm(b) / np.sqrt(n), 1e-290)

    def excess(log_shift: float) -> float:
        return float(np.linalg.norm(load / (above + np.exp(log_shift))) / np.sqrt(n) - 1)

    # Solving for the distance below the lowest eigenvalue keeps its digits when it is tiny.
    hard_case = excess(np.log(least)) <= 0
    shift = least
    if not hard_case:
        largest = 2 * np.linalg.norm(b) / np.sqrt(n)
        shift = np.exp(brentq(excess, np.log(least), np.log(largest), xtol=1e-14))
    coordinates = load / (above + shift)
    if hard_case:  # b cannot push v out to the sphere; the lowest eigenvector does so for free
        coordinates[0] = np.copysign(np.sqrt(max(n - np.sum(coordinates[1:] ** 2), 0)), load[0])
    coordinates *= np.sqrt(n) / np.linalg.norm(coordinates)
    gap = np.sum(((above + shift) * coordinates - load) ** 2 / (above + shift)) + 16 * n * least
    info = {"hard_case": bool(hard_case), "multiplier": values[0] - shift}
    return Result(vectors @ coordinates, gap, info)


def complete_to_sphere(G: np.ndarray, b: np.ndarray, n: float, v: np.ndarray) -> np.ndarray:
    """Move a relaxation's answer to the sphere: along the lowest eigenvector, or by scaling."""
    lowest = np.linalg.eigh(G)[1][:, 0]
    along = v @ lowest
    options = [v * np.sqrt(n) / np.linalg.norm(v)] if v.any() else []
    if (room := along**2 + n - v @ v) >= 0:
        options += [v + (sign * np.sqrt(room) - along) * lowest for sign in (1, -1)]
    return min(options, key=lambda point: point @ G @ point - 2 * b @ point)


def minimize_on_centred_sphere(
    G: sp.csr_array, b: np.ndarray, inverse: Callable[[np.ndarray], np.ndarray], wanted_gap: float
) -> Result:
    """The minimiser with `sum(v) = 0` and `v'v = len(v)` for a large `G >= 0`, and its gap.

    This is Lanczos on the inverse of `G`, in Davidson's form, which lets `inverse` be rough. The
    subspace grows by two residuals a step: the optimum's, and the lowest eigenvector's.
    """
    n = len(b)
    basis, images = np.zeros((2, min(2 * _MOST_STEPS, n), n))
    used, generator = 0, np.random.default_rng(0)
    uphill = inverse(np.ones((n, 1)))
    residuals = np.c_[b, generator.normal(size=n)]
    for _ in range(_MOST_STEPS):
        steps = inverse(residuals)
        before = used
        for step in (steps - uphill * steps.sum(axis=0) / uphill.sum()).T:
            length = np.linalg.norm(step)
            for _ in range(2):  # twice is enough to keep the basis orthogonal
                step = step - step.mean() - (basis[:used] @ step) @ basis[:used]
            if np.linalg.norm(step) > 1e-10 * length and used < n - 1:
                basis[used] = step / np.linalg.norm(step)
                images[used] = G @ basis[used]
                used += 1
        Q, GQ = basis[:used], images[:used]
        values, vectors = np.linalg.eigh(Q @ GQ.T)
        small = _solve_secular(values, vectors, Q @ b, n)
        v, multiplier, lowest = small.x @ Q, small.info["multiplier"], vectors[:, 0]
        residuals = np.c_[small.x @ GQ - multiplier * v - b, lowest @ GQ - values[0] * (lowest @ Q)]
        residuals -= residuals.mean(axis=0)
        misfit, doubt = np.linalg.norm(residuals, axis=0)
        # Until the lowest eigenpair has settled a lower one may be hiding, though none is below 0.
        settled = doubt <= max(1e-2 * values[0], wanted_gap / n) or used == n - 1
        room = (max(values[0] - doubt, 0.0) if settled else 0.0) - multiplier
        gap = 4 * np.sqrt(n) * misfit + 4 * n * max(-room, 0)
        gap = small.bound + (min(gap, misfit**2 / room) if room > 0 else gap)
        if gap <= wanted_gap + small.bound or used == before:
            break
    return Result(v, gap)

"""Each row's weights by a non-negative quadratic programme on its neighbours' Gram matrix."""

import numpy as np
from scipy.optimize import nnls

from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.locally_linear import LocallyLinear
from cvxprop.support.checks import stored_values

_EVEN = 1e-11  # of a Gram matrix's trace: a ridge that picks the most even of equal optima
_CHUNK = 2**19
_ROUNDS = 8

shortcut(LocallyLinear, "shape")(lambda problem: problem.neighbors.shape)


def _grams(problem: LocallyLinear) -> np.ndarray:
    """For each row, the products of its neighbours' offsets from it."""
    X, (n, k) = problem.X, problem.neighbors.shape
    grams, step = np.empty((n, k, k)), max(1, _CHUNK * n // (k * max(stored_values(X).size, 1)))
    for start in range(0, n, step):
        rows = slice(start, start + step)
        if isinstance(X, np.ndarray):
            offsets = X[problem.neighbors[rows]] - X[rows, None]
            grams[rows] = offsets @ offsets.transpose(0, 2, 1)
            continue
        columns = [X[others] - X[rows] for others in problem.neighbors[rows].T]
        for a, b in zip(*np.triu_indices(k), strict=True):
            grams[rows, a, b] = grams[rows, b, a] = (columns[a] * columns[b]).sum(axis=1)
    return grams


def _nonnegative(grams: np.ndarray) -> np.ndarray:
    """For each `G`, the `u >= 0` that minimises `u'Gu / 2 - sum(u)`, up to a factor.

    Block pivoting treats all rows at once. It may cycle, so the last few rows go one by one.
    """
    n, k, _ = grams.shape
    u, free, rows = np.empty((n, k)), np.ones((n, k), bool), np.arange(n)
    for _ in range(_ROUNDS):
        systems = np.where(free[:, None] & free[..., None], grams, np.eye(k))
        u[rows] = found = np.linalg.solve(systems, free[..., None] * 1.0)[..., 0]
        wrong = np.where(free, found < 0, np.einsum("iab,ib->ia", grams, found) < 1)
        left = wrong.any(axis=1)
        rows, grams, free = rows[left], grams[left], (free ^ wrong)[left]
    for row, root in zip(rows, np.linalg.cholesky(grams), strict=True):
        u[row] = nnls(np.vstack([root.T, np.ones(k)]), np.eye(k + 1)[k], maxiter=30 * k)[0]
    return u


@fast_path(LocallyLinear)
def active_sets(problem: LocallyLinear) -> Answer:
    """The error is a square of `w`, so the rows' sums can be set afterwards."""
    grams, k = _grams(problem), problem.neighbors.shape[1]
    traces = np.einsum("ijj->i", grams)
    w = _nonnegative(grams / np.where(traces > 0, traces, 1.0)[:, None, None] + _EVEN * np.eye(k))
    w /= w.sum(axis=1, keepdims=True)
    slopes = np.einsum("iab,ib->ia", grams, w)
    errors = np.einsum("ia,ia->i", slopes, w).clip(0)
    gap = np.minimum(2 * (errors - slopes.min(axis=1)), errors).sum() + 1e-15 * traces.sum()
    # With one feature in large units, the mean distance would make any error look like 0.
    value, nearest = errors.sum(), grams[grams[:, 0, 0] > 0, 0, 0]
    scale = min(np.median(nearest) if len(nearest) else np.inf, problem.scale)
    return Answer(w, Certificate(gap, "gap", gap_unit(value, len(w) * scale)), objective=value)

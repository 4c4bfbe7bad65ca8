"""Each row's weights by non-negative least squares on its neighbours' Gram matrix."""

import numpy as np
from scipy.optimize import nnls

from cvxprop.core.registry import fast_path, shortcut
from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.formulations.locally_linear import LocallyLinear
from cvxprop.support.checks import stored_values

_EVEN = 1e-11  # of a Gram matrix's trace: a ridge that picks the most even of equal optima
_CHUNK = 2**19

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


@fast_path(LocallyLinear)
def active_sets(problem: LocallyLinear) -> Answer:
    """The least of `w'Gw + (sum(w) - 1)^2` over `w >= 0` is the answer, up to its sum."""
    grams, k = _grams(problem), problem.neighbors.shape[1]
    traces = np.einsum("ijj->i", grams)
    roots = np.linalg.cholesky(
        grams / np.where(traces > 0, traces, 1.0)[:, None, None] + _EVEN * np.eye(k)
    )
    systems = np.concatenate([roots.transpose(0, 2, 1), np.ones((len(grams), 1, k))], axis=1)
    target = np.eye(k + 1)[k]
    w = np.array([nnls(system, target, maxiter=30 * k)[0] for system in systems])
    w /= w.sum(axis=1, keepdims=True)
    slopes = np.einsum("iab,ib->ia", grams, w)
    errors = np.einsum("ia,ia->i", slopes, w).clip(0)
    gap = np.minimum(2 * (errors - slopes.min(axis=1)), errors).sum() + 1e-15 * traces.sum()
    value = errors.sum()
    return Answer(
        w, Certificate(gap, "gap", gap_unit(value, len(w) * problem.scale)), objective=value
    )

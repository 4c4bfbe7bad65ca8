"""The transition matrices of label sets, their weighted means, and stationary vectors."""

import numpy as np
import scipy.sparse as sp

from cvxprop.support.checks import Matrix, dense

_DECIMALS = 14  # so that labels that tie in theory tie in fact


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of one copy of each distinct row, and which of those each row equals."""
    flat = np.ascontiguousarray(rows.reshape(len(rows), -1))
    keys = flat.view(f"V{flat.shape[1] * flat.itemsize}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first, inverse


def label_transitions(sets: np.ndarray, a: float, b: float) -> np.ndarray:
    """`S_i` for each boolean row: its preference matrix, with columns scaled to sum to 1."""
    row, column = sets[:, :, None], sets[:, None, :]
    preferences = np.where(row == column, a, b * row)
    return preferences / preferences.sum(axis=1, keepdims=True)


class TransitionMeans:
    """Weighted means of the `S_i` of label sets, without forming any of them.

    For a set `y` of `p` labels out of `C`, and `c = 1 / (b p + a (C - p))`,

        S_i = a c 1 (1 - y)' + (b - a) c y 1' + (1/p - (b - a) c) y y'.
    """

    def __init__(self, sets: np.ndarray, a: float, b: float) -> None:
        n, self._size = sets.shape
        counts = sets.sum(axis=1)
        c = 1 / (b * counts + a * (self._size - counts))
        self._by_column = a * c[:, None] * ~sets
        self._by_row = (b - a) * c[:, None] * sets
        examples, labels = np.nonzero(sets)
        partners = sp.coo_array(sp.csr_array(sets)[examples])
        owners = examples[partners.row]
        values = (1 / counts.clip(1) - (b - a) * c)[owners]
        places = (owners, labels[partners.row] * self._size + partners.col)
        self._by_pair = sp.csr_array((values, places), shape=(n, self._size**2))

    def __call__(self, weights: Matrix) -> np.ndarray:
        """One mean for each row of weights."""
        pairs = weights @ self._by_pair
        means = dense(pairs).reshape(-1, *[self._size] * 2)
        means += (weights @ self._by_column)[:, None, :]
        means += (weights @ self._by_row)[:, :, None]
        return means


def stationary(S: np.ndarray) -> np.ndarray:
    """The `v` with `S v = v` and `sum(v) = 1`; if there are many, the most even one."""
    size = len(S)
    if S.min(axis=1).max() > 1e-6 and np.abs(S.sum(axis=0) - 1).max() < 1e-12 and S.min() >= 0:
        return stationary_of_means(S[None])[0]  # all labels lead to one, so there is only one v
    equations = np.vstack([S - np.eye(size), np.ones(size)])
    return _tidy(np.linalg.lstsq(equations, np.eye(size + 1)[-1], rcond=1e-12)[0])


def stationary_of_means(means: np.ndarray) -> np.ndarray:
    """`stationary` for a stack of means of label sets, whose vector is always unique."""
    size = means.shape[-1]
    return _tidy(np.linalg.solve(np.eye(size) + 1 - means, np.ones((size, 1))[None])[..., 0])


def _tidy(vectors: np.ndarray) -> np.ndarray:
    return vectors.clip(0).round(_DECIMALS)

"""Inputs too small to set off Numba, made without cvxprop."""

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import rbf_kernel

N = 30
_random = np.random.default_rng(0)

TRUTH = np.arange(N) % 3
X = _random.normal(size=(N, 2)) + 2.0 * np.array([[1, 0], [-0.5, 0.9], [-0.5, -0.9]])[TRUTH]
KNOWN = np.arange(N) < 12
Y = np.where(KNOWN, TRUTH, -1)
TWO_CLASSES = np.where(KNOWN, TRUTH.clip(max=1), -1)
WORDS = np.array(["ash", "elm", "oak", None])[Y]
QUERIES = X[::3] + 0.1
FRAME = pd.DataFrame(X, columns=["a", "b"], index=[f"row {i}" for i in range(N)])

KERNEL, QUERY_KERNEL = rbf_kernel(X, gamma=0.7), rbf_kernel(QUERIES, X, gamma=0.7)
COUNTS = _random.poisson(1 + 6 * np.repeat(np.eye(3), 4, axis=1)[TRUTH])
LABEL_SETS = np.array([[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1]])[TRUTH]
LABEL_MATRIX = np.where(KNOWN[:, None], LABEL_SETS, -1)
VOTES = np.tanh(np.outer(2 * TRUTH.clip(max=1) - 1, [1.5, 0.7, 0]) + _random.normal(size=(N, 3)))
PAIRS = [(i, j) for i in range(12) for j in range(12) if TRUTH[i] > TRUTH[j]]
PREFERENCES = _random.uniform(0.1, 1, size=(4, 3, 3))

SIMILARITIES = [KERNEL[:8, :8], KERNEL[8:12, 8:12]]
_values = _random.normal(size=(8, 4))
KNOWN_ROWS = np.where(np.arange(8)[:, None] < 3, _values, np.nan)
KNOWN_CELLS = np.where(_random.random((8, 4)) < 0.4, _values, np.nan)

RATINGS = pd.DataFrame(
    [
        (f"user {user}", item, 1 + 3 * ((user + item) % 2) + _random.integers(2))
        for user in range(12)
        for item in range(10)
        if _random.random() < 0.6
    ],
    columns=["user", "item", "rating"],
)
ITEM_FEATURES = pd.DataFrame(_random.random((10, 3)))
USER_ITEM_PAIRS = [(f"user {user}", item) for user in (0, 5, 99) for item in (1, 2, 7)]

AMOUNTS = 10 + 3 * X[:, 0] + np.sin(X[:, 1])
KNOWN_AMOUNTS = np.where(KNOWN, AMOUNTS, np.nan)
KNOWN_COLUMNS = FRAME.where(np.c_[KNOWN, KNOWN[::-1]])
LABEL_WEIGHTS = 1.0 + np.arange(N) % 4
PROBABILITIES = 0.7 * np.eye(3)[TRUTH] + 0.3 * _random.dirichlet(np.ones(3), N)
KNOWN_PROBABILITIES = np.where(KNOWN[:, None], PROBABILITIES, np.nan)
HELD_OUT = {"good": PROBABILITIES, "noise": _random.normal(size=(N, 3))}

_merits = _random.normal(size=(12, 1, 4))
TRUE_RANKS = _merits[:, 0].argsort().argsort()
RANKINGS = (_merits + [[0.7], [1.0], [3.0]] * _random.normal(size=(12, 3, 4))).argsort().argsort()
QUERY_OF_PAIR = np.arange(len(PAIRS)) % 3

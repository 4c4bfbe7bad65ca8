"""Learn one length scale per feature, by making the harmonic scores confident."""

from typing import Any

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances

from cvxprop.graphs.builders import read_length_scale
from cvxprop.support.checks import as_array, as_count, as_number, row_names
from cvxprop.support.labels import UNKNOWN, one_hot, read_labels
from cvxprop.support.memory import require_memory

_LOG_RANGE = 7.0  # a scale may move by a factor of about a thousand


def learn_length_scales(
    X: Any, y: Any, *, smoothing: float = 0.01, max_iter: int = 50, unlabeled: Any = UNKNOWN
) -> np.ndarray:
    """Learn a length scale for each feature, by making the harmonic function confident.

    It minimises the mean entropy of the unlabelled rows' harmonic scores on `rbf_graph`. The
    problem is not convex: the answer is the local optimum found from the default scale of the
    standardised features. A step costs `O(n_samples^3)`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The labelled and the unlabelled rows together.
    y : array-like of shape (n_samples,)
        Each row's class, with -1, None or NaN where it is unknown.
    smoothing : float, default=0.01
        The chance that the walk jumps to any row. Without it, the best scales would be zero.
    max_iter : int, default=50
        The greatest number of L-BFGS steps.
    unlabeled : scalar or None, default="auto"
        The value that marks an unknown label in `y`, as None and NaN always do. "auto" stands for
        -1. Pass None if -1 is a class.

    Returns
    -------
    ndarray of shape (n_features,)
        The `length_scale` for `rbf_graph`. A feature matters less when its scale is large for its
        spread.

    References
    ----------
    Zhu, Ghahramani and Lafferty, "Semi-Supervised Learning Using Gaussian Fields and Harmonic
    Functions", 2003.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 2)) + np.repeat([[0, 0], [6, 0]], 20, axis=0)
    >>> scales = cx.learn_length_scales(X, [0] + [-1] * 38 + [1])
    >>> bool(scales[1] > scales[0])
    True
    """
    points, smoothing = as_array(X, "X", 2), as_number(smoothing, "smoothing", 0, 1)
    labels = read_labels(y, len(points), row_names(X), unlabeled)
    require_memory(
        56 * len(points) ** 2, f"Learning scales on {len(points):,} points", "Subsample."
    )
    spreads = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1.0)
    points = (points - points.mean(axis=0)) / spreads
    start = np.log(read_length_scale(None, points))
    if (labels.codes >= 0).all():
        return spreads * np.exp(start)
    targets = one_hot(labels.codes, len(labels.classes))
    found = minimize(
        entropy_and_gradient,
        start,
        args=(points, targets, smoothing),
        jac=True,
        method="L-BFGS-B",
        bounds=np.c_[start - _LOG_RANGE, start + _LOG_RANGE],
        options={"maxiter": as_count(max_iter, "max_iter")},
    )
    return spreads * np.exp(found.x)


def entropy_and_gradient(
    log_scales: np.ndarray, points: np.ndarray, targets: np.ndarray, smoothing: float
) -> tuple[float, np.ndarray]:
    """The mean entropy, and its gradient for all features from one adjoint solve."""
    scaled, free = points / np.exp(log_scales), ~targets.any(axis=1)
    exponents = euclidean_distances(scaled, squared=True)
    np.fill_diagonal(exponents, np.inf)
    P = softmax(-exponents[free], axis=1)
    walk = smoothing / len(points) + (1 - smoothing) * P
    factor = lu_factor(np.eye(free.sum()) - walk[:, free])
    F = targets.copy()
    F[free] = lu_solve(factor, walk @ targets)
    logs = np.log(F[free])

    adjoint = lu_solve(factor, -(logs + 1) / free.sum(), trans=1)
    by_step = (1 - smoothing) * adjoint @ F.T
    by_exponent = P * (by_step - np.sum(P * by_step, axis=1, keepdims=True))
    # Its rows sum to zero, so the squares of the rows' own points drop out.
    crossed = np.sum(scaled[free] * (by_exponent @ scaled), axis=0)
    return float(-np.sum(F[free] * logs) / free.sum()), 2 * (
        by_exponent.sum(axis=0) @ scaled**2 - 2 * crossed
    )

"""Which rows of a truth are known, and their folds.

A *truth* holds class numbers or a 0/1 matrix, with -1 where unknown; or floats, with NaN.
"""

import numpy as np


def is_known(truth: np.ndarray) -> np.ndarray:
    """Which rows have their labels."""
    first = truth.reshape(len(truth), -1)[:, 0]
    return ~np.isnan(first) if holds_values(truth) else first >= 0


def holds_values(truth: np.ndarray) -> bool:
    """Whether it holds values, and not classes."""
    return truth.dtype.kind == "f"


def strata_of(truth: np.ndarray) -> np.ndarray:
    """The class of each known row, or 0 where rows have none; -1 for the others."""
    return truth if truth.ndim == 1 and not holds_values(truth) else is_known(truth) - 1


def label_folds(
    truth: np.ndarray,
    n_folds: int,
    generator: np.random.Generator | None = None,
    *,
    keep_sole_labels: bool = False,
) -> list[np.ndarray]:
    """The labelled rows in at most `n_folds` folds, each with the class ratio.

    A `generator` shuffles the rows first. With `keep_sole_labels`, a class's only label is in no
    fold, so that it is never held out.
    """
    rows = np.flatnonzero(is_known(truth))
    if generator is not None:
        rows = generator.permutation(rows)
    if truth.ndim == 1 and not holds_values(truth):
        rows = rows[np.argsort(truth[rows], kind="stable")]
        if keep_sole_labels:
            rows = rows[np.bincount(truth[rows])[truth[rows]] > 1]
    return [np.sort(rows[fold::n_folds]) for fold in range(min(n_folds, len(rows)))]

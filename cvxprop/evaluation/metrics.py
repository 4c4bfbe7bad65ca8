"""The papers' measures of a ranking. Tied scores count as their expectation over all orders."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from cvxprop.support.checks import as_array, as_choice, as_count, refuse_entries
from cvxprop.support.errors import InputError

_AVERAGES = ("example", "label")
_TIE_ORDERS = 64


def f1_at_rank(truth: Any, scores: Any, average: str = "example") -> np.ndarray:
    """The F1 when each row is given its top `r` labels, for `r = 1, 2, ...`.

    It is the F1 of the mean precision and mean recall, over rows ("example") or over labels
    ("label"). The thesis calls these micro and macro; the first is not scikit-learn's micro. A row
    or label without positives is skipped.

    >>> f1_at_rank([[1, 0, 1]], [[0.9, 0.5, 0.1]]).round(2)
    array([0.67, 0.5 , 0.8 ])
    """
    truth, scores = _read(truth, scores)
    axis = 1 if as_choice(average, "average", _AVERAGES) == "example" else 0
    positives = truth.sum(axis=axis)
    used = _require_some(positives > 0, "a positive")
    ahead, tied = _standings(scores)
    curve = []
    for r in range(1, truth.shape[1] + 1):
        chosen = ((r - ahead) / tied).clip(0, 1)
        hits, picks = (chosen * truth).sum(axis=axis)[used], chosen.sum(axis=axis)[used]
        precision = np.mean(hits / np.where(picks > 0, picks, 1.0))
        recall = np.mean(hits / positives[used])
        curve.append(2 * precision * recall / (precision + recall) if recall else 0.0)
    return np.array(curve)


def ranking_auc(truth: Any, scores: Any, average: str = "example") -> float:
    """The mean ROC area of the rows ("example") or labels ("label") that have both classes.

    >>> ranking_auc([[1, 0, 1], [1, 1, 1]], [[0.9, 0.5, 0.1], [0, 0, 0]])
    0.5
    """
    truth, scores = _read(truth, scores)
    if as_choice(average, "average", _AVERAGES) == "label":
        truth, scores = truth.T, scores.T
    areas = row_aucs(truth, scores)
    _require_some(np.ones(len(areas), dtype=bool), "both classes")
    return float(areas.mean())


def row_aucs(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The ROC area of each row that has both classes, by the rank sum."""
    positives = truth.sum(axis=1)
    pairs = positives * (truth.shape[1] - positives)
    wins = (rankdata(scores, axis=1) * truth).sum(axis=1) - positives * (positives + 1) / 2
    return wins[pairs > 0] / pairs[pairs > 0]


def break_even_point(truth: Any, scores: Any) -> float:
    """The mean over labels of the precision of the top `p` rows, for a label with `p` positives.

    >>> break_even_point([[1], [0], [1]], [[0.9], [0.5], [0.1]])
    0.5
    """
    truth, scores = (part.T for part in _read(truth, scores))
    positives = truth.sum(axis=1)
    used = _require_some(positives > 0, "a positive")
    ahead, tied = _standings(scores)
    hits = (((positives[:, None] - ahead) / tied).clip(0, 1) * truth).sum(axis=1)
    return float(np.mean(hits[used] / positives[used]))


def average_precision_at(
    ratings: Any, scores: Any, k: int = 20, *, as_printed: bool = False
) -> float:
    """For one user: the mean of `i / rank_i` over the sorted predicted ranks of the true top `k`.

    `as_printed` is the thesis's (3.29), which does not sort, and can exceed 1. Ties in either are
    averaged over a fixed set of random orders, which are independent of the order of the items.

    >>> round(average_precision_at([5, 4, 1], [0.1, 0.9, 0.5], k=2), 3)
    0.833
    """
    ratings, scores = _read_vectors(ratings, scores)
    k = min(as_count(k, "k"), len(ratings))
    canonical = np.lexsort((scores, ratings))
    ratings, scores = ratings[canonical], scores[canonical]
    first, second = np.random.default_rng(0).random((2, _TIE_ORDERS, len(ratings)))
    best = np.lexsort((first, np.broadcast_to(-ratings, first.shape)))[:, :k]
    places = np.lexsort((second, np.broadcast_to(-scores, first.shape))).argsort(axis=1) + 1
    ranks = np.take_along_axis(places, best, axis=1)
    return float(np.mean(np.arange(1, k + 1) / (ranks if as_printed else np.sort(ranks, axis=1))))


def point_alienation(truth: Any, scores: Any) -> float:
    """Guttman's (4.1): `sum(s_j - s_i) / sum|s_j - s_i|` over the pairs with `truth_i > truth_j`.

    It is -1 for a perfect ranking, +1 for the reverse, and 0 if all scores tie.

    >>> point_alienation([3, 2, 1], [0.9, 0.5, 0.1])
    -1.0
    """
    truth, scores = _read_vectors(truth, scores)

    def spread(values: np.ndarray) -> float:
        return float(np.sort(values) @ (2 * np.arange(len(values)) - len(values) + 1))

    scores = scores - np.median(scores)
    total = spread(scores) - sum(spread(scores[truth == level]) for level in np.unique(truth))
    signed = float(scores @ (len(truth) + 1 - 2 * rankdata(truth)))
    return float(np.clip(signed / total, -1, 1)) if total > 0 else 0.0


def _standings(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each entry, how many of its row are better, and how many are equal."""
    ahead = rankdata(-scores, "min", axis=1) - 1
    return ahead, rankdata(-scores, "max", axis=1) - ahead


def _read(truth: Any, scores: Any) -> tuple[np.ndarray, np.ndarray]:
    truth, scores = as_array(truth, "truth", 2), as_array(scores, "scores", 2)
    refuse_entries(truth, (truth != 0) & (truth != 1), "truth", "Labels must be 0 or 1.")
    if truth.shape != scores.shape:
        raise InputError(f"truth has shape {truth.shape}, but scores has {scores.shape}.")
    return truth, scores


def _read_vectors(truth: Any, scores: Any) -> tuple[np.ndarray, np.ndarray]:
    truth, scores = as_array(truth, "truth", 1), as_array(scores, "scores", 1)
    if len(truth) != len(scores):
        raise InputError(f"There are {len(truth)} true values, but {len(scores)} scores.")
    return truth, scores


def _require_some(mask: np.ndarray, what: str) -> np.ndarray:
    if not mask.any():
        raise InputError(f"Nothing in truth has {what}, so the measure is not defined.")
    return mask

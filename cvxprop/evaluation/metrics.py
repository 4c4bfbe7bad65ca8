"""Measures of a ranking. Tied scores count as their expectation over all orders."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from cvxprop.support.checks import as_array, as_choice, as_count, refuse_entries
from cvxprop.support.errors import InputError

_AVERAGES = ("example", "label")
_TIE_ORDERS = 64


def f1_at_rank(truth: Any, scores: Any, average: str = "example") -> np.ndarray:
    """Measure the F1 when each row is given its top `r` labels, for every `r`.

    It is `2PR / (P + R)`, for the mean precision `P` and the mean recall `R`. A row or a label
    without positives is skipped, and tied scores count as their mean over all orders.

    Parameters
    ----------
    truth : array-like of shape (n_samples, n_labels)
        The true labels, as 0 and 1.
    scores : array-like of shape (n_samples, n_labels)
        The scores. A higher one ranks its label earlier.
    average : {"example", "label"}, default="example"
        Whether the means are taken over rows or over labels. Wu calls these micro and macro, but
        the first is not scikit-learn's micro average.

    Returns
    -------
    ndarray of shape (n_labels,)
        The F1 for `r = 1, 2, ...`.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007.

    Examples
    --------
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
    """Measure the mean area under the ROC curve, of the rows or of the labels.

    An area is the share of the pairs of a positive and a negative in which the positive scores
    higher, and a tie counts as one half. A row or a label that lacks either kind is skipped.

    Parameters
    ----------
    truth : array-like of shape (n_samples, n_labels)
        The true labels, as 0 and 1.
    scores : array-like of shape (n_samples, n_labels)
        The scores. A higher one means that the label is likelier.
    average : {"example", "label"}, default="example"
        Whether to rank the labels of each row, or the rows for each label.

    Returns
    -------
    float
        The mean area. It is 1 for a perfect ranking, and 0.5 by chance.

    Examples
    --------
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
    """Measure the precision at the rank where it equals the recall, as a mean over the labels.

    For a label with `p` positives, that is the precision of its top `p` rows. A label without
    positives is skipped, and tied scores count as their mean over all orders.

    Parameters
    ----------
    truth : array-like of shape (n_samples, n_labels)
        The true labels, as 0 and 1.
    scores : array-like of shape (n_samples, n_labels)
        The scores. A higher one means that the label is likelier.

    Returns
    -------
    float
        The mean break-even point, between 0 and 1.

    Examples
    --------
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
    """Measure how early one user's `k` best-rated items come in a predicted ranking.

    It is the mean of `i / rank_i`, where `rank_1 < ... < rank_k` are those items' predicted ranks.
    Ties in the ratings or the scores are averaged over a fixed set of random orders, which do not
    depend on the order of the items.

    Parameters
    ----------
    ratings : array-like of shape (n_items,)
        The user's true ratings.
    scores : array-like of shape (n_items,)
        The scores. A higher one ranks its item earlier.
    k : int, default=20
        The number of best-rated items. If there are fewer, all are taken.
    as_printed : bool, default=False
        Whether to follow Wu's equation 3.29, which leaves the ranks in the order of the true
        ratings, and so can exceed 1.

    Returns
    -------
    float
        The average precision. It is 1 if the `k` items come first, unless `as_printed`.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007.

    Examples
    --------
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
    """Measure how far scores disagree with a true order, by Guttman's point alienation.

    With `s` the scores, and sums over the pairs for which `truth_i > truth_j`, it is::

        sum (s_j - s_i) / sum |s_j - s_i|

    Parameters
    ----------
    truth : array-like of shape (n_items,)
        The true relevance of each item. Only its order matters.
    scores : array-like of shape (n_items,)
        The scores. A higher one ranks its item earlier.

    Returns
    -------
    float
        It is -1 for a perfect ranking, +1 for the reverse, and 0 if all the scores tie.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007.
    See equation 4.1.

    Examples
    --------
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

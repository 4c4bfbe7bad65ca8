"""1-NN, which is both a baseline and what LEAD falls back on."""

from typing import Any, Self

import numpy as np

from cvxprop.estimators.base import Classifier, checked_features, parameters
from cvxprop.numerics.neighbors import METRICS, nearest
from cvxprop.support.checks import as_choice
from cvxprop.support.labels import UNKNOWN


@parameters
class NearestNeighbor(Classifier):
    """1-NN, which gives each row the class of the nearest labelled row.

    It makes no use of the unlabelled rows, so it is the baseline that a graph has to beat.

    Parameters
    ----------
    metric : {"euclidean", "manhattan", "cosine"}, default="euclidean"
        The distance between rows.
    $unlabeled

    Attributes
    ----------
    $classes_
    $transduction_
    $features

    References
    ----------
    $lead

    Examples
    --------
    >>> NearestNeighbor().fit([[0], [4], [9]], [3, -1, 7]).transduction_
    array([3, 3, 7])
    """

    metric: str = "euclidean"
    unlabeled: Any = UNKNOWN

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the labelled rows, and label the others.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Each row's class, with -1, None or NaN where it is unknown.

        Returns
        -------
        self
            The fitted classifier.
        """
        as_choice(self.metric, "metric", METRICS)
        points = checked_features(self, X, fitting=True)
        labels = self._read_labels(y, points.shape[0])
        known, codes = labels.known, labels.codes.copy()
        self._points, self._codes = points[known], codes[known]
        if not known.all():
            codes[~known] = self._nearest(points[~known])
        self.transduction_ = self.classes_[codes]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give all of each row's probability to the class of the nearest labelled row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows to label.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            One-hot rows, in the order of `classes_`.
        """
        queries = checked_features(self, X, fitting=False)
        return np.eye(len(self.classes_))[self._nearest(queries)]

    def _nearest(self, queries: Any) -> np.ndarray:
        return self._codes[nearest(self._points, 1, self.metric, queries)[1][:, 0]]

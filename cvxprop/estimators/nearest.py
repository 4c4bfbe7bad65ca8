"""1-NN, which is both a baseline and what LEAD falls back on."""

from typing import Any, Self

import numpy as np

from cvxprop.estimators.base import Classifier, checked_features, parameters
from cvxprop.numerics.neighbors import METRICS, nearest
from cvxprop.support.checks import as_choice
from cvxprop.support.labels import UNKNOWN


@parameters
class NearestNeighbor(Classifier):
    """1-NN: the label of the nearest labelled row.

    >>> NearestNeighbor().fit([[0], [4], [9]], [3, -1, 7]).transduction_
    array([3, 3, 7])
    """

    metric: str = "euclidean"
    unlabeled: Any = UNKNOWN

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the labelled rows."""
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
        """1 for the nearest label."""
        queries = checked_features(self, X, fitting=False)
        return np.eye(len(self.classes_))[self._nearest(queries)]

    def _nearest(self, queries: Any) -> np.ndarray:
        return self._codes[nearest(self._points, 1, self.metric, queries)[1][:, 0]]

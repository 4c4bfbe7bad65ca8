"""Baselines that use the labelled rows alone."""

from typing import Any, Self

import numpy as np
from sklearn.svm import SVC

from cvxprop.estimators.base import Classifier, checked_features, parameters
from cvxprop.estimators.nearest import NearestNeighbor as NearestNeighbor  # pickles name it here
from cvxprop.estimators.ranker import LabelRanker
from cvxprop.numerics.neighbors import unit_rows
from cvxprop.numerics.selection import strongest
from cvxprop.support.checks import as_array, as_count
from cvxprop.support.labels import UNKNOWN


@parameters
class PRank(Classifier):
    """The perceptron for ordered ranks: a direction `coef_`, and `thresholds_` that stay ordered.

    >>> PRank().fit([[-4], [0], [4]], [1, 2, 3]).predict([[-9], [0], [9]])
    array([1, 2, 3])
    """

    epochs: int = 10
    unlabeled: Any = UNKNOWN

    def fit(self, X: Any, y: Any) -> Self:
        """Pass over the labelled rows in order, correcting each misplaced threshold."""
        points = as_array(checked_features(self, X, fitting=True), "X")
        ranks = self._read_labels(y, len(points)).codes
        w, thresholds = np.zeros(points.shape[1]), np.zeros(len(self.classes_) - 1)
        for _ in range(as_count(self.epochs, "epochs")):
            for point, rank in zip(points[ranks >= 0], ranks[ranks >= 0], strict=True):
                if np.searchsorted(thresholds, point @ w, side="right") != rank:
                    sides = np.where(np.arange(len(thresholds)) < rank, 1.0, -1.0)
                    wrong = sides * (sides * (point @ w - thresholds) <= 0)
                    w, thresholds = w + wrong.sum() * point, thresholds - wrong
        self.coef_, self.thresholds_ = w, thresholds
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """1 for the rank whose interval holds the row's score."""
        scores = checked_features(self, X, fitting=False) @ self.coef_
        return np.eye(len(self.classes_))[np.searchsorted(self.thresholds_, scores, side="right")]


@parameters
class WeightedKNN(LabelRanker):
    """Scores each label by its cosine-weighted share of the most similar labelled rows.

    >>> WeightedKNN().fit([[1, 0], [0, 1]], [[1, 1], [0, 1]]).decision_function([[3, 1]])
    array([[0.75, 1.  ]])
    """

    n_neighbors: int = 30

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the labelled rows."""
        points = checked_features(self, X, fitting=True)
        labels = self._read_labels(y, points.shape[0])
        self._points = unit_rows(points[labels.known])[0]
        self._labels = labels.members[labels.known]
        return self

    def _rank(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        cosines = unit_rows(checked_features(self, X, fitting=False))[0] @ self._points.T
        weights = strongest(as_array(cosines, "X"), as_count(self.n_neighbors, "n_neighbors"))
        totals = weights.sum(axis=1)[:, None]
        shares = weights @ self._labels / np.where(totals > 0, totals, 1.0)
        shares = np.where(totals > 0, shares, self._labels.mean(axis=0))
        return shares, np.sum(shares > 0.5, axis=1)


@parameters
class LabelSVMs(LabelRanker):
    """One linear SVM per label, with the cost `c`.

    >>> LabelSVMs().fit([[0], [2]], [[1, 0], [0, 1]]).predict([[5]])
    array([[0, 1]])
    """

    c: float = 1.0

    def fit(self, X: Any, y: Any) -> Self:
        """Fit each label. One that is always or never present scores 1 or -1."""
        points = checked_features(self, X, fitting=True)
        labels = self._read_labels(y, points.shape[0])
        points, members = points[labels.known], labels.members[labels.known]
        gram = as_array(points @ points.T, "X")
        duals, self.intercept_ = np.zeros(members.shape), 2 * members[0] - 1
        for column in np.flatnonzero(np.ptp(members, axis=0)):
            machine = SVC(kernel="precomputed", C=self.c).fit(gram, members[:, column])
            duals[machine.support_, column] = machine.dual_coef_[0]
            self.intercept_[column] = machine.intercept_[0]
        self.coef_ = (points.T @ duals).T
        return self

    def _rank(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        margins = checked_features(self, X, fitting=False) @ self.coef_.T + self.intercept_
        return margins, np.sum(margins > 0, axis=1)

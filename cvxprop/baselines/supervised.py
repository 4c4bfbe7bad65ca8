"""Baselines that use the labelled rows alone."""

from typing import Any, Self

import numpy as np
from sklearn.svm import SVC

from cvxprop.estimators.base import Classifier, checked_features, parameters
from cvxprop.estimators.label_sets import observed_means
from cvxprop.estimators.nearest import NearestNeighbor as NearestNeighbor  # pickles name it here
from cvxprop.estimators.ranker import LabelRanker
from cvxprop.numerics.neighbors import unit_rows
from cvxprop.numerics.selection import strongest
from cvxprop.support.checks import as_array, as_count
from cvxprop.support.labels import UNKNOWN


@parameters
class PRank(Classifier):
    """The perceptron for ordered ranks, which learns a direction and thresholds along it.

    A row's rank is the number of thresholds that its score `coef_ @ x` reaches. After a mistake,
    each threshold on the wrong side of the score moves by 1 towards it, and the direction moves by
    `x` for each of those. The thresholds stay in order. Unlabelled rows are not used.

    Parameters
    ----------
    epochs : int, default=10
        The number of passes over the labelled rows.
    $unlabeled

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The ranks, from the lowest to the highest.
    coef_ : ndarray of shape (n_features,)
        The direction.
    thresholds_ : ndarray of shape (n_classes - 1,)
        The scores at which one rank gives way to the next.
    $features

    References
    ----------
    Crammer and Singer, "Pranking with Ranking", 2001.

    Examples
    --------
    >>> PRank().fit([[-4], [0], [4]], [1, 2, 3]).predict([[-9], [0], [9]])
    array([1, 2, 3])
    """

    epochs: int = 10
    unlabeled: Any = UNKNOWN

    def fit(self, X: Any, y: Any) -> Self:
        """Pass over the labelled rows in order, correcting each misplaced threshold.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Each row's rank, with -1, None or NaN where it is unknown.

        Returns
        -------
        self
            The fitted classifier.
        """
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
        """Give all of each row's probability to the rank whose interval holds its score.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows to rank.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            One-hot rows, in the order of `classes_`.
        """
        scores = checked_features(self, X, fitting=False) @ self.coef_
        return np.eye(len(self.classes_))[np.searchsorted(self.thresholds_, scores, side="right")]


@parameters
class WeightedKNN(LabelRanker):
    """Scores each label by its weighted share among the most similar labelled rows.

    With `w_i` the positive cosines of a query to its nearest labelled rows, and `Y` their labels,
    the scores are `sum_i w_i Y_i / sum_i w_i`. A query that resembles no row gets the shares among
    all the labelled rows. `predict` gives the labels that score above one half.

    Parameters
    ----------
    n_neighbors : int, default=30
        The number of most similar rows that each query keeps.

    Attributes
    ----------
    $label_names
    $features

    Examples
    --------
    >>> WeightedKNN().fit([[1, 0], [0, 1]], [[1, 1], [0, 1]]).decision_function([[3, 1]])
    array([[0.75, 1.  ]])
    """

    n_neighbors: int = 30

    _observed = np.ones(1, bool)  # pickles of version 0.1.0 lack it, and know every cell

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the labelled rows and their labels.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples, n_classes) or (n_samples,)
            A 0/1 label matrix, or one class a row. An unknown cell holds -1 or NaN.

        Returns
        -------
        self
            The fitted classifier.
        """
        points = checked_features(self, X, fitting=True)
        labels = self._read_labels(y, points.shape[0])
        self._points = unit_rows(points[labels.known])[0]
        self._labels, self._observed = labels.members[labels.known], labels.observed[labels.known]
        return self

    def _rank(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        cosines = unit_rows(checked_features(self, X, fitting=False))[0] @ self._points.T
        weights = strongest(as_array(cosines, "X"), as_count(self.n_neighbors, "n_neighbors"))
        observed = np.broadcast_to(self._observed, self._labels.shape)
        shares = observed_means(weights, self._labels, observed)
        return shares, np.sum(shares > 0.5, axis=1)


@parameters
class LabelSVMs(LabelRanker):
    """Fits one linear support vector machine for each label, on the labelled rows alone.

    With `y_i = ±1` for the presence of the label::

        minimise  ||w||^2 / 2 + c sum_i max(0, 1 - y_i (w'x_i + b))

    The scores are the margins `w'x + b`, and `predict` gives the labels whose margin is positive. A
    label that is always present scores 1, and one that is never present scores -1.

    Parameters
    ----------
    c : float, default=1.0
        The cost of the hinge loss.

    Attributes
    ----------
    $label_names
    coef_ : ndarray of shape (n_classes, n_features)
        Each label's `w`.
    intercept_ : ndarray of shape (n_classes,)
        Each label's `b`.
    $features

    References
    ----------
    Thorsten Joachims, "Text Categorization with Support Vector Machines: Learning with Many
    Relevant Features", 1998.

    Examples
    --------
    >>> LabelSVMs().fit([[0], [2]], [[1, 0], [0, 1]]).predict([[5]])
    array([[0, 1]])
    """

    c: float = 1.0

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the machine of each label.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples, n_classes) or (n_samples,)
            A 0/1 label matrix, or one class a row. An unknown cell holds -1 or NaN.

        Returns
        -------
        self
            The fitted classifier.
        """
        points = checked_features(self, X, fitting=True)
        labels = self._read_labels(y, points.shape[0])
        points, members = points[labels.known], labels.members[labels.known]
        gram = as_array(points @ points.T, "X")
        duals, self.intercept_ = np.zeros(members.shape), 2 * labels.shares - 1
        for column in np.flatnonzero(labels.shares % 1):
            rows = np.flatnonzero(labels.observed[labels.known, column])
            among = gram if len(rows) == len(gram) else gram[np.ix_(rows, rows)]
            machine = SVC(kernel="precomputed", C=self.c).fit(among, members[rows, column])
            duals[rows[machine.support_], column] = machine.dual_coef_[0]
            self.intercept_[column] = machine.intercept_[0]
        self.coef_ = (points.T @ duals).T
        return self

    def _rank(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        margins = checked_features(self, X, fitting=False) @ self.coef_.T + self.intercept_
        return margins, np.sum(margins > 0, axis=1)

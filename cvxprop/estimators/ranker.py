"""The base of the classifiers that rank each row's labels, and have no probabilities."""

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags

from cvxprop.estimators.base import Classifier
from cvxprop.support.errors import InputError
from cvxprop.support.labels import is_label_matrix, read_label_matrix


class LabelRanker(MultiOutputMixin, Classifier):
    """Scores every label of a row, and predicts the best. A subclass gives `fit` and `_rank`."""

    _takes_label_matrix = True
    _multilabel = True  # pickles of version 0.1.0 lack it, and were all fitted on label matrices

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each label of each row. A higher score ranks the label earlier.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_queries, n_classes) or (n_queries,)
            The scores, in the order of `classes_`. If `fit` was given one of two classes a row, it
            is the second class's score minus the first's.
        """
        scores = self._rank(X)[0]
        is_binary = not self._multilabel and len(self.classes_) == 2
        return scores[:, 1] - scores[:, 0] if is_binary else scores

    def predict(self, X: Any) -> np.ndarray:
        """Predict the best labels of each row, or its best class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows to label.

        Returns
        -------
        ndarray of shape (n_queries, n_classes) or (n_queries,)
            A 0/1 matrix if `fit` was given one, and otherwise a class for each row.
        """
        return self._best_labels(*self._rank(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False  # it would promise scores whose signs are the labels
        return tags

    def _rank(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The scores of each row's labels, and how many labels the row should get."""
        raise NotImplementedError

    def _best_labels(self, scores: np.ndarray, set_sizes: np.ndarray) -> np.ndarray:
        if not self._multilabel:
            return self._decide(scores)
        ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
        return (ranks < np.floor(set_sizes + 0.5)[:, None]).astype(int)

    def _is_label_matrix(self, y: Any) -> bool:
        """Here a single column of 0 and 1 is a matrix too, of one label."""
        if is_label_matrix(y):
            return True
        try:
            read_label_matrix(y)
        except InputError:
            return False
        return True

"""Label matrices, and the base of the estimators that take only those."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin
from sklearn.utils import Tags

from cvxprop.estimators.base import require_target
from cvxprop.support.labels import read_label_matrix


def label_names(Y: Any) -> np.ndarray:
    """A DataFrame's columns, or else their numbers."""
    return Y.columns.to_numpy() if isinstance(Y, pd.DataFrame) else np.arange(np.shape(Y)[1])


def subset_accuracy(predicted: np.ndarray, Y: Any, sample_weight: Any) -> float:
    """The share of the labelled rows whose whole set of labels is right."""
    truth, known = read_label_matrix(Y, len(predicted))
    weights = None if sample_weight is None else np.asarray(sample_weight)[known]
    return float(np.average((predicted == truth).all(axis=1)[known], weights=weights))


def top_labels(scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A 0/1 matrix with each row's `counts` best labels."""
    ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
    return (ranks < np.floor(counts + 0.5)[:, None]).astype(int)


class MultiLabelClassifier(MultiOutputMixin, ClassifierMixin, BaseEstimator):
    """Takes a 0/1 label matrix, in which a row of -1 or NaN is unlabelled."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled rows whose whole set of labels is right."""
        return subset_accuracy(self.predict(X), y, sample_weight)

    def _read_labels(self, Y: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
        require_target(Y)
        labels, known = read_label_matrix(Y, n)
        self.classes_ = label_names(Y)
        return labels, known

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.single_output = False
        tags.classifier_tags.multi_label = True
        return tags

"""What every classifier shares: checking input, the label rules, and scoring."""

from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from cvxprop.support.checks import Matrix, as_matrix
from cvxprop.support.errors import InputError, warn
from cvxprop.support.labels import UNKNOWN, Labels, as_label_series, is_unknown, read_labels

T = TypeVar("T")


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(cls: type[T]) -> type[T]:
    """Write the `__init__` that scikit-learn asks for, from the annotated attributes."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


def checked_features(estimator: BaseEstimator, X: Any, *, fitting: bool) -> Matrix:
    """A checked copy of `X`; its columns are recorded when fitting, and compared otherwise."""
    if not fitting:
        check_is_fitted(estimator)
    try:
        X = validate_data(estimator, X, reset=fitting, accept_sparse=True, ensure_all_finite=False)
    except ValueError as error:
        raise InputError(f"X cannot be used: {error}") from None
    return as_matrix(X, "X")


def require_target(y: Any) -> None:
    """Refuse a missing `y`, in scikit-learn's words."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")


def as_distributions(scores: np.ndarray, default: np.ndarray) -> np.ndarray:
    """Rows scaled to sum to 1, with `default` for a row that has no positive score."""
    positive = scores.clip(0)
    sums = positive.sum(axis=1, keepdims=True)
    return np.where(sums > 0, positive / np.where(sums > 0, sums, 1.0), default)


@parameters
class PartlyLabeledClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of partly known labels. A subclass gives `fit` and `predict_proba`."""

    unlabeled: Any = UNKNOWN

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows whose label is known."""
        predicted = self.predict(X)
        truth = as_label_series(_one_column(y), "y", len(predicted))
        known = ~is_unknown(truth, self.unlabeled)
        if not known.any():
            raise InputError("y has no known label to score against.")
        if isinstance(truth[known].iloc[0], str) != isinstance(self.classes_[0], str):
            raise InputError(f"y must hold labels like those of fit: {self.classes_.tolist()}.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        correct = truth.to_numpy(dtype=object)[known] == predicted.astype(object)[known]
        return float(np.average(correct, weights=weights))

    def _read_labels(self, y: Any, n: int, nodes: pd.Index | None = None) -> Labels:
        require_target(y)
        labels = read_labels(_one_column(y), n, nodes, self.unlabeled, ambiguous="warn")
        self.classes_ = labels.classes
        return labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _one_column(y: Any) -> Any:
    if sp.issparse(y) or isinstance(y, pd.Series | dict):
        return y
    column = np.asarray(y) if hasattr(y, "__array__") else np.asarray(y, dtype=object)
    if column.ndim == 2 and column.shape[1] == 1:
        warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
        return column.ravel()
    return y if hasattr(y, "dtype") else column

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

from cvxprop.estimators.glossary import expand_entries
from cvxprop.estimators.label_sets import LabelSets
from cvxprop.support.checks import Matrix, as_matrix
from cvxprop.support.errors import InputError, warn
from cvxprop.support.labels import (
    UNKNOWN,
    as_label_series,
    is_label_matrix,
    is_unknown,
    one_hot,
    read_label_matrix,
    read_labels,
)

T = TypeVar("T")


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(cls: type[T]) -> type[T]:
    """Write scikit-learn's `__init__` from the annotations, and expand the docstring's `$names`."""
    if cls.__doc__:  # python -OO strips it
        cls.__doc__ = expand_entries(cls.__doc__)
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


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier of partly known labels. A subclass gives `fit` and `predict_proba`.

    `y` holds one class a row or, if the subclass sets `_takes_label_matrix`, a 0/1 label matrix.
    """

    _takes_label_matrix = False
    _multilabel = False  # whether `fit` was given a label matrix

    def predict(self, X: Any) -> np.ndarray:
        """Predict the likeliest class of each row, or its labels of probability above one half.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows to label.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_classes)
            A class for each row, or a 0/1 matrix if `fit` was given one.
        """
        return self._decide(self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy of `predict` on the rows whose labels are known.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows to label.
        y : array-like of shape (n_queries,) or (n_queries, n_classes)
            Their true labels, in the form that `fit` was given. Unlabelled rows are left out.
        sample_weight : array-like of shape (n_queries,), optional
            The weight of each row.

        Returns
        -------
        float
            The share of the labelled rows whose class, or every known label, is right.
        """
        predicted = self.predict(X)
        if self._multilabel:
            members, observed = read_label_matrix(y, len(predicted))
            known = observed.any(axis=1)
            correct = ((predicted == members) | ~observed).all(axis=1)[known]
        else:
            truth = as_label_series(_one_column(y), "y", len(predicted))
            known = ~is_unknown(truth, self._unknown_marker)
            if not known.any():
                raise InputError("y has no known label to score against.")
            if isinstance(truth[known].iloc[0], str) != isinstance(self.classes_[0], str):
                raise InputError(f"y must hold labels like those of fit: {self.classes_.tolist()}.")
            correct = truth.to_numpy(dtype=object)[known] == predicted.astype(object)[known]
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average(correct, weights=weights))

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        if self._multilabel:
            return (probabilities > 0.5).astype(int)
        return self.classes_[probabilities.argmax(axis=1)]

    def _read_labels(self, y: Any, n: int, nodes: pd.Index | None = None) -> LabelSets:
        """Read `y`, and set `classes_`. Given `nodes`, one class a row is matched by name."""
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        multilabel = self._is_label_matrix(y)
        if multilabel:
            members, observed = read_label_matrix(y, n)
            named = isinstance(y, pd.DataFrame)
            classes = y.columns.to_numpy() if named else np.arange(members.shape[1])
            if len(blank := classes[~observed.any(axis=0)]):
                raise InputError(f"The label {blank.tolist()[0]!r} is unknown in every row of y.")
        else:
            labels = read_labels(_one_column(y), n, nodes, self._unknown_marker, ambiguous="warn")
            classes, members = labels.classes, one_hot(labels.codes, len(labels.classes))
            observed = np.broadcast_to(labels.codes[:, None] >= 0, members.shape)
        self.classes_, self._multilabel = classes, multilabel
        return LabelSets(classes, members, observed)

    def _is_label_matrix(self, y: Any) -> bool:
        return self._takes_label_matrix and is_label_matrix(y)

    @property
    def _unknown_marker(self) -> Any:
        return getattr(self, "unlabeled", UNKNOWN)  # label rankers do not take this argument

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = self._takes_label_matrix
        return tags


def _one_column(y: Any) -> Any:
    if sp.issparse(y) or isinstance(y, pd.Series | dict):
        return y
    column = np.asarray(y) if hasattr(y, "__array__") else np.asarray(y, dtype=object)
    if column.ndim == 2 and column.shape[1] == 1:
        warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
        return column.ravel()
    return y if hasattr(y, "dtype") else column

"""Fit any estimator on some of the labels, whether or not it knows of unlabelled rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from cvxprop.evaluation.splits import HiddenLabelSplit
from cvxprop.graphs.graph import Graph
from cvxprop.support.folds import holds_values


@dataclass(frozen=True)
class Fit:
    """An `estimator` fitted on `X`. A supervised one with a kernel knows only some `columns`."""

    estimator: Any
    X: Any
    columns: np.ndarray | None = None

    @property
    def learner(self) -> Any:
        """The fitted estimator inside any pipelines and searches."""
        return _innermost(self.estimator, "best_estimator_")

    def output(self, methods: list[str], rows: np.ndarray | None = None) -> Any:
        """The result of the first of these methods that it has, for some rows or all."""
        method = next((name for name in methods if hasattr(self.estimator, name)), methods[0])
        found = getattr(self.estimator, method)(_part(self.X, rows, self.columns))
        if not isinstance(found, list) or method != "predict_proba":
            return found
        # scikit-learn gives each label of a matrix its own table, with a column for each value.
        pairs = zip(found, self.estimator.classes_, strict=True)
        return np.column_stack([table @ (values == 1) for table, values in pairs])


def fit_on_shown(estimator: Any, X: Any, truth: np.ndarray, shown: np.ndarray) -> Fit:
    """Fit with the other labels hidden, or without their rows if it is supervised."""
    if isinstance(X, Graph) and _innermost(estimator, "estimator") is not _innermost(estimator, ""):
        X = X.weights  # a search takes rows of it
    if not _is_supervised(estimator) and (fit := _fit_on_all(estimator, X, truth, shown)):
        return fit
    rows = np.flatnonzero(shown)
    is_pairwise = isinstance(estimator, BaseEstimator) and get_tags(estimator).input_tags.pairwise
    columns = rows if is_pairwise else None
    estimator.fit(_part(X, rows, columns), truth[rows])
    return Fit(estimator, X, columns)


def _fit_on_all(estimator: Any, X: Any, truth: np.ndarray, shown: np.ndarray) -> Fit | None:
    """None if it turns out to be supervised, by refusing a hidden label or learning it."""
    y = truth.copy()
    y[~shown] = np.nan if holds_values(y) else -1
    markers = [name for name in estimator.get_params() if name.split("__")[-1] == "unlabeled"]
    try:
        estimator = _after_search(estimator.set_params(**dict.fromkeys(markers, -1)), X, y)
        estimator.fit(X, y)
    except ValueError as error:
        if "y contains NaN" in str(error):
            return None
        raise
    learner = (fit := Fit(estimator, X)).learner
    if holds_values(y) or hasattr(learner, "transduction_"):
        return fit
    if hasattr(learner, "classes_"):
        return None if any(np.any(each == -1) for each in learner.classes_) else fit
    is_blind = hasattr(estimator, "predict") and np.mean(fit.output(["predict"]) == -1) > 0.5
    return None if is_blind else fit


def _after_search(estimator: Any, X: Any, y: np.ndarray) -> Any:
    """A search on a `HiddenLabelSplit` needs copies of rows, so it runs first. Give its best."""
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if not isinstance(cv := getattr(last, "cv", None), HiddenLabelSplit):
        return estimator
    if last is not estimator:
        rows = clone(estimator[:-1]).fit_transform(X, y) if len(estimator) > 1 else X
        return estimator.set_params(**{estimator.steps[-1][0]: _after_search(last, rows, y)})
    cv = HiddenLabelSplit(
        cv.n_splits, random_state=cv.random_state, unlabeled=None if holds_values(y) else -1
    )
    expanded = cv.expand(X, y, pairwise=get_tags(last).input_tags.pairwise)
    best = clone(last).set_params(cv=cv).fit(*expanded).best_params_
    return clone(last.estimator).set_params(**best)


def was_fitted_otherwise(estimator: Any) -> bool:
    """Whether version 0.1.0 showed it the wrong rows, so that its stored trials are wrong."""
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    return _is_from_supervised_module(type(last)) != _is_supervised(estimator)


def _innermost(estimator: Any, searched: str) -> Any:
    if isinstance(estimator, Pipeline):
        return _innermost(estimator[-1], searched)
    is_search = hasattr(estimator, "refit") and hasattr(estimator, searched)
    return _innermost(getattr(estimator, searched), searched) if is_search else estimator


def _is_supervised(estimator: Any) -> bool:
    """Whether its `fit` is one of scikit-learn's that take every label as given."""
    owners = (cls for cls in type(_innermost(estimator, "estimator")).__mro__ if "fit" in vars(cls))
    return _is_from_supervised_module(next(owners, object))


def _is_from_supervised_module(cls: type) -> bool:
    return cls.__module__.startswith("sklearn.") and "semi_supervised" not in cls.__module__


def _part(X: Any, rows: np.ndarray | None, columns: np.ndarray | None) -> Any:
    if isinstance(X, Graph) and columns is not None:
        X = X.weights[:, columns].toarray()
    elif columns is not None:
        X = _safe_indexing(X, columns, axis=1)
    return X if rows is None else _safe_indexing(X, rows)

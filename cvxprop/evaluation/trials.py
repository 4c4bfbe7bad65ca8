"""Repeated trials of several estimators on the same label splits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics as sklearn_metrics
from sklearn.base import BaseEstimator, clone, is_regressor

from cvxprop.evaluation.cache import TrialCache
from cvxprop.evaluation.fitting import fit_on_shown, was_fitted_otherwise
from cvxprop.evaluation.metrics import break_even_point, ranking_auc
from cvxprop.evaluation.splits import choose_labeled, label_count, read_truth
from cvxprop.graphs.reuse import reusing_graphs
from cvxprop.labels.values import Values, rows_of
from cvxprop.support.checks import as_choice, as_count, warn_if_reordered
from cvxprop.support.errors import InputError, warn
from cvxprop.support.folds import holds_values, is_known
from cvxprop.support.labels import UNKNOWN, as_label_series, is_given, is_label_matrix
from cvxprop.support.tasks import progress, run_tasks

Metric = Callable[[np.ndarray, np.ndarray], Any]

_OF_LABELS: dict[str, Metric] = {
    "accuracy": sklearn_metrics.accuracy_score,
    "balanced_accuracy": sklearn_metrics.balanced_accuracy_score,
    "f1_macro": partial(sklearn_metrics.f1_score, average="macro"),
}
_OF_SCORES: dict[str, Metric] = {
    "auc": ranking_auc,
    "label_auc": partial(ranking_auc, average="label"),
    "break_even": break_even_point,
}
_OF_VALUES: dict[str, Metric] = {
    "r2": sklearn_metrics.r2_score,
    "rmse": sklearn_metrics.root_mean_squared_error,
    "mae": sklearn_metrics.mean_absolute_error,
}
_OWN_COLUMNS = ("method", "n_labeled", "trial", "seconds", "error")


def compare(
    estimators: Mapping[Any, Any],
    X: Any,
    y: Any,
    *,
    n_labeled: Any,
    trials: int = 10,
    random_state: int = 0,
    n_jobs: int | None = None,
    metrics: Any = None,
    cache: str | Path | None = None,
    unlabeled: Any = UNKNOWN,
) -> pd.DataFrame:
    """Score several estimators on the same repeated draws of hidden labels.

    Each draw keeps the class ratio and holds each class. An estimator is fitted on all the rows,
    with class numbers from 0 and -1 where hidden, and is scored on the hidden rows. A supervised
    estimator is fitted on the labelled rows alone; inside pipelines and searches, the last one
    decides. A trial that fails is recorded, and the rest go on.

    If all the estimators are regressors, `y` holds values, and a hidden one is NaN.

    Parameters
    ----------
    estimators : dict
        The estimators or pipelines, by name. Each trial fits a clone.
    X : array-like, sparse matrix or Graph
        The rows, in the form that the estimators take.
    y : array-like of shape (n_samples,) or (n_samples, n_labels)
        The true classes, a 0/1 label matrix, or values. A row that is not wholly known is neither
        shown nor scored.
    n_labeled : int, float or a list of them
        The numbers of labels to show, or their fractions of the labelled rows.
    trials : int, default=10
        The number of draws for each number of labels.
    random_state : int, default=0
        The seed of the draws.
    n_jobs : int, optional
        The number of joblib workers that share the trials.
    metrics : str, callable, list or dict, optional
        Names, or functions of `(truth, predicted)`; a dict gives them column names. For classes,
        the names are "accuracy" (the default), "balanced_accuracy" and "f1_macro". For a label
        matrix, `predicted` holds scores, and the names are "auc" (the default), "label_auc" and
        "break_even". For values they are "r2", "rmse" and "mae", and the default is all three.
    cache : str or Path, optional
        A folder in which finished trials are kept, so that they are not run again.
    unlabeled : scalar or None, default="auto"
        The value that marks an unknown label in `y`, as None and NaN always do. "auto" stands for
        -1 among classes. Pass None if -1 is a class.

    Returns
    -------
    DataFrame
        A row for each trial, with the columns `method`, `n_labeled`, `trial`, one for each metric,
        `seconds` and `error`. Pass it to `summarize` or `plot_learning_curves`.

    Examples
    --------
    >>> X, y = np.r_[0:20, 40:60][:, None], [0] * 20 + [1] * 20
    >>> methods = {"harmonic": cx.estimators.HarmonicClassifier()}
    >>> compare(methods, X, y, n_labeled=2, trials=2)["accuracy"].tolist()
    [1.0, 1.0]
    """
    if not isinstance(estimators, Mapping) or not estimators:
        raise InputError("estimators must be a dict from names to estimators.")
    names = getattr(X, "nodes", None)
    nodes = None if names is None else pd.Index(list(names), tupleize_cols=False)
    warn_if_reordered(X, y)
    if isinstance(y, Values) or all(map(_is_regressor, estimators.values())):
        y = _as_values(y, nodes, unlabeled)
    elif nodes is not None and isinstance(y, pd.Series) and not is_label_matrix(y):
        y = as_label_series(y, "y", nodes=nodes)
    truth, seed = read_truth(y, unlabeled), as_count(random_state, "random_state", 0)
    if hasattr(X, "shape") and X.shape[0] != len(truth):
        raise InputError(f"X has {X.shape[0]} rows, but y has {len(truth)}.")
    sizes = n_labeled if np.iterable(n_labeled) else [n_labeled]
    counts = dict.fromkeys(label_count(size, truth) for size in sizes)
    experiment, store = _Experiment(X, truth, _read_metrics(metrics, truth), {}), TrialCache(cache)
    shared = store.key(X, truth, experiment.metrics)

    rows, waiting = [], []
    for name, estimator in estimators.items():
        method = store.key(shared, estimator, *["anew"] * was_fitted_otherwise(estimator))
        for count in counts:
            for trial in range(as_count(trials, "trials")):
                shown = choose_labeled(truth, count, np.random.default_rng([seed, count, trial]))
                row, key = (
                    {"method": name, "n_labeled": count, "trial": trial},
                    store.key(method, shown),
                )
                rows.append(row)
                if (stored := store.load(key)) is None:
                    waiting.append(_Trial(row, key, estimator, shown))
                else:
                    row.update(stored)
    _run(experiment, waiting, store, n_jobs)

    table = pd.DataFrame(rows, columns=[*_OWN_COLUMNS[:3], *experiment.metrics, *_OWN_COLUMNS[3:]])
    if (failed := table["error"].dropna()).size:
        warn(
            f"{len(failed)} of {len(table)} trials failed; see `error`. The first: {failed.iloc[0]}"
        )
    return table


def _is_regressor(estimator: Any) -> bool:
    return isinstance(estimator, BaseEstimator) and is_regressor(estimator)


def _as_values(y: Any, nodes: pd.Index | None, unlabeled: Any) -> Values:
    values = rows_of(Values(y)).for_nodes(None, nodes)[0]
    return Values(np.where(values == unlabeled, np.nan, values) if is_given(unlabeled) else values)


@dataclass(frozen=True)
class _Trial:
    row: dict[str, Any]
    key: str
    estimator: Any
    shown: np.ndarray


@dataclass(frozen=True)
class _Experiment:
    """What every trial needs, and the graphs built so far."""

    X: Any
    truth: np.ndarray
    metrics: dict[str, Metric]
    graphs: dict[str, Any]

    def run(
        self, position: int, trial: _Trial, keep_graphs: bool = False
    ) -> tuple[int, dict[str, Any]]:
        hidden = is_known(self.truth) & ~trial.shown
        try:
            with reusing_graphs(self.graphs if keep_graphs else dict(self.graphs)):
                started = perf_counter()
                predicted = self._predict(clone(trial.estimator), trial.shown, hidden)
                result = {"seconds": perf_counter() - started}
            for name, metric in self.metrics.items():
                result[name] = np.asarray(metric(self.truth[hidden], predicted), float).tolist()
            return position, result
        except Exception as error:
            return position, {"error": f"{type(error).__name__}: {error}"}

    def _predict(self, estimator: Any, shown: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        fit = fit_on_shown(estimator, self.X, self.truth, shown)
        if self.truth.ndim == 1 or holds_values(self.truth):
            fitted, methods = ["transduction_"], ["predict"]
        else:
            fitted = ["scores_", "label_distributions_"]
            methods = ["decision_function", "predict_proba", "predict"]
        for name in fitted:
            found = getattr(fit.learner, name, None)
            # Self-training leaves -1 on the rows that it was not sure of.
            is_code = self.truth.ndim == 1 and not holds_values(self.truth)
            if found is not None and not (is_code and found[hidden].min() < 0):
                return found[hidden]
        return fit.output(methods, np.flatnonzero(hidden))


def _run(
    experiment: _Experiment, trials: list[_Trial], store: TrialCache, n_jobs: int | None
) -> None:
    def record(position: int, result: dict[str, Any]) -> None:
        trials[position].row.update(result)
        if "error" not in result:
            store.save(trials[position].key, result)

    # Each method's first trial runs here, and the graphs that it builds travel with the others.
    firsts = {
        id(trial.estimator): position for position, trial in reversed(list(enumerate(trials)))
    }
    for position in progress(sorted(firsts.values()), "first trials"):
        record(*experiment.run(position, trials[position], keep_graphs=True))
    rest = [
        (position, trial)
        for position, trial in enumerate(trials)
        if position not in firsts.values()
    ]
    for outcome in run_tasks(experiment.run, rest, len(rest), "trials", n_jobs, ordered=False):
        record(*outcome)


def _read_metrics(metrics: Any, truth: np.ndarray) -> dict[str, Metric]:
    known = _OF_VALUES if holds_values(truth) else _OF_LABELS if truth.ndim == 1 else _OF_SCORES
    if metrics is None:
        metrics = list(known) if known is _OF_VALUES else next(iter(known))
    if not isinstance(metrics, Mapping):
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        metrics = {getattr(metric, "__name__", metric): metric for metric in listed}
    if taken := set(metrics) & set(_OWN_COLUMNS):
        raise InputError(f"A metric cannot be named {taken.pop()!r}: the table has that column.")
    return {
        str(name): metric if callable(metric) else known[as_choice(metric, "metrics", known)]
        for name, metric in metrics.items()
    }

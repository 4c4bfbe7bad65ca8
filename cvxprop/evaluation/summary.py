"""Means, deviations and paired tests over a table of trials."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import ttest_1samp

from cvxprop.support.checks import as_number
from cvxprop.support.errors import InputError, warn

_ERRORS = ("rmse", "mae")


def summarize(
    results: pd.DataFrame,
    baseline: Any = None,
    *,
    metric: str | None = None,
    level: float = 0.05,
    by_dataset: bool | None = None,
) -> pd.DataFrame:
    """Summarise a table of trials, and test each method against a baseline.

    Parameters
    ----------
    results : DataFrame
        The table that `compare` returns. To count wins over data sets, join their tables, and tell
        them apart by a `dataset` column.
    baseline : hashable, optional
        The method to test against, by a two-sided paired t-test on each data set.
    metric : str, optional
        The column to summarise. By default it is the first metric. More is better, except in
        "rmse" and "mae".
    level : float, default=0.05
        The significance level of the tests.
    by_dataset : bool, optional
        Whether each data set gets rows of its own. If not, their trials are pooled; and if this is
        left out, with a warning.

    Returns
    -------
    DataFrame
        A row for each method and number of labels, with the metric's `mean` and `std`, the median
        `seconds`, and the number of `failed` trials. With a baseline, `wins`, `ties` and `losses`
        count the outcomes of the tests.

    Examples
    --------
    >>> results = pd.DataFrame({"method": list("aaabbb"), "n_labeled": 9, "trial": [0, 1, 2] * 2})
    >>> results["accuracy"] = [0.5, 0.6, 0.7, 0.7, 0.81, 0.9]
    >>> summarize(results, baseline="a")["wins"].tolist()
    [0, 1]
    """
    metric, level = metric_column(results, metric), as_number(level, "level", 0, 1)
    table = results.assign(
        dataset=results.get("dataset", ""), seconds=results.get("seconds", np.nan)
    )
    if table.duplicated(["method", "dataset", "n_labeled", "trial"]).any():
        raise InputError(
            "results repeats a trial. To join data sets, give each a `dataset` column."
        )
    if by_dataset is None and (count := table["dataset"].nunique()) > 1:
        warn(
            f"The means and deviations pool the trials of {count} data sets. Pass by_dataset=True "
            "for a row for each, or by_dataset=False to pool them without this warning."
        )
    keys = ["dataset"] * bool(by_dataset) + ["method", "n_labeled"]
    summary = table.groupby(keys, sort=False).agg(
        mean=(metric, "mean"),
        std=(metric, "std"),
        seconds=("seconds", "median"),
        failed=(metric, lambda values: int(values.isna().sum())),
    )
    if baseline is None:
        return summary
    if not (table["method"] == baseline).any():
        raise InputError(
            f"baseline={baseline!r} is not one of {table['method'].unique().tolist()}."
        )
    pairing = ["dataset", "n_labeled", "trial"]
    theirs = table.loc[table["method"] == baseline, [*pairing, metric]]
    paired = table.merge(theirs, on=pairing, how="left", suffixes=("", " baseline"))
    gains = (paired[metric] - paired[f"{metric} baseline"]) * (-1 if metric in _ERRORS else 1)
    tests = gains.groupby([paired[name] for name in ("method", "n_labeled", "dataset")], sort=False)
    outcomes = tests.agg(lambda values: _outcome(values.dropna().to_numpy(), level))
    for name, outcome in (("wins", 1), ("ties", 0), ("losses", -1)):
        summary[name] = (outcomes == outcome).groupby(level=keys, sort=False).sum()
    return summary


def metric_column(results: pd.DataFrame, metric: str | None) -> str:
    """The chosen metric's name, or the first one's."""
    keys = ["method", "n_labeled", "trial"]
    if not isinstance(results, pd.DataFrame) or not set(keys) <= set(results):
        raise InputError(f"results must be a table from compare(), with the columns {keys}.")
    names = [
        name for name in results.select_dtypes("number") if name not in (*keys, "dataset", "error")
    ]
    if not names or (metric is not None and metric not in names):
        raise InputError(f"metric={metric!r} is not among the numeric columns {names}.")
    return metric or names[0]


def _outcome(gains: np.ndarray, level: float) -> float:
    if len(gains) < 2:
        return np.nan
    if np.ptp(gains) < 1e-12:
        return float(np.sign(gains[0].round(12)))
    return float(np.sign(gains.mean()) * (ttest_1samp(gains, 0).pvalue < level))

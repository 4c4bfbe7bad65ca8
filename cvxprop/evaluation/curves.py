"""Plots of experiments. Each takes and returns a Matplotlib `Axes`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cvxprop.evaluation.metrics import f1_at_rank
from cvxprop.evaluation.summary import metric_column, summarize
from cvxprop.support.drawing import add_legend, axes_or_new, plain


def plot_learning_curves(
    results: pd.DataFrame, *, metric: str | None = None, ax: Any = None
) -> Any:
    """Each method's mean against the number of labels, in a band of one standard deviation.

    >>> results = pd.DataFrame({"method": "a", "n_labeled": [5, 9], "trial": 0, "auc": [0.6, 0.8]})
    >>> plot_learning_curves(results).get_ylabel()
    'auc'
    """
    metric, ax = metric_column(results, metric), axes_or_new(ax)
    lines = {}
    for method, rows in summarize(results, metric=metric).groupby("method", sort=False):
        curve = rows.droplevel("method").sort_index()
        (lines[method],) = ax.plot(curve.index, curve["mean"], marker="o")
        low, high = curve["mean"] - curve["std"], curve["mean"] + curve["std"]
        ax.fill_between(curve.index, low, high, color=lines[method].get_color(), alpha=0.15, lw=0)
    ax.set(xlabel="labelled rows", ylabel=plain(metric))
    add_legend(ax, list(lines.values()), list(lines))
    return ax


def plot_f1_by_rank(truth: Any, scores: Any, *, average: str = "example", ax: Any = None) -> Any:
    """`f1_at_rank` for a matrix of scores, or for a dict of them by method.

    >>> len(plot_f1_by_rank([[1, 0, 1]], {"mine": [[0.9, 0.5, 0.1]]}).lines)
    1
    """
    ax, named = axes_or_new(ax), scores if isinstance(scores, Mapping) else {"scores": scores}
    curves = [f1_at_rank(truth, values, average) for values in named.values()]
    lines = [ax.plot(np.arange(1, len(curve) + 1), curve, marker=".")[0] for curve in curves]
    ax.set(xlabel="labels given to each row", ylabel=f"F1, averaged by {average}")
    ax.xaxis.get_major_locator().set_params(integer=True)
    add_legend(ax, lines, list(named))
    return ax

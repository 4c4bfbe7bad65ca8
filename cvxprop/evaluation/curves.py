"""Plots of experiments. Each takes and returns a Matplotlib `Axes`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cvxprop.evaluation.metrics import f1_at_rank
from cvxprop.evaluation.summary import metric_column, summarize
from cvxprop.support.drawing import BESIDE, add_legend, axes_or_new, plain

_MOST_TICKS = 12


def plot_learning_curves(
    results: pd.DataFrame, *, metric: str | None = None, ax: Any = None
) -> Any:
    """Plot each method's mean against the number of labels, with bars of one standard deviation.

    The methods are set a little apart, so that their bars do not overlap. The axis is logarithmic
    if the numbers of labels span a factor of five or more.

    Parameters
    ----------
    results : DataFrame
        The table that `compare` returns.
    metric : str, optional
        The column to plot. By default it is the first metric.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> results = pd.DataFrame({"method": "a", "n_labeled": [5, 9], "trial": 0, "auc": [0.6, 0.8]})
    >>> plot_learning_curves(results).get_ylabel()
    'auc'
    """
    metric, ax = metric_column(results, metric), axes_or_new(ax)
    lines, curves = {}, summarize(results, metric=metric).groupby("method", sort=False)
    counts = np.unique(results["n_labeled"])
    is_wide = counts[-1] >= 5 * counts[0]
    places = np.log(counts) if is_wide else counts * 1.0
    apart = min(
        np.diff(places).min(initial=np.inf) / (2 * len(curves)), (np.ptp(places) or 1) / 100
    )
    for position, (method, rows) in enumerate(curves):
        curve, shift = (
            rows.droplevel("method").sort_index(),
            apart * (position - (len(curves) - 1) / 2),
        )
        x = curve.index * np.exp(shift) if is_wide else curve.index + shift
        (lines[method],) = ax.plot(x, curve["mean"], marker="o", markersize=4)
        low, high = curve["mean"] - curve["std"], curve["mean"] + curve["std"]
        ax.vlines(x, low, high, color=lines[method].get_color(), alpha=0.6, linewidth=1.2)
    if is_wide:
        ax.set_xscale("log")
    ticks = counts[:: len(counts) // _MOST_TICKS + 1]
    ax.set_xticks(ticks, [f"{count:,}" for count in ticks])
    ax.set_xticks([], minor=True)
    ax.set(xlabel="labelled rows", ylabel=plain(metric))
    add_legend(ax, list(lines.values()), list(lines), **BESIDE)
    return ax


def plot_f1_by_rank(truth: Any, scores: Any, *, average: str = "example", ax: Any = None) -> Any:
    """Plot `f1_at_rank` against the number of labels that each row is given.

    Parameters
    ----------
    truth : array-like of shape (n_samples, n_labels)
        The true labels, as 0 and 1.
    scores : array-like of shape (n_samples, n_labels), or dict
        The scores, or a dict of them by method, with a curve for each.
    average : {"example", "label"}, default="example"
        Whether precision and recall are averaged over rows or over labels.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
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

"""The plot of a sweep."""

from typing import Any

import numpy as np
import pandas as pd

from cvxprop.support.display import brief
from cvxprop.support.drawing import axes_or_new, plain
from cvxprop.support.errors import InputError

_WIDE = 30.0  # the ratio of the values from which their axis is logarithmic


def plot_sweep(table: pd.DataFrame, *, column: str | None = None, ax: Any = None) -> Any:
    """Plot the held-out score at each value of a sweep, and mark the best.

    Parameters
    ----------
    table : DataFrame
        What `sweep` returned.
    column : str, optional
        The column to plot. The default is "score", or "objective" if there are no scores.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> table = cx.sweep(cx.LocalGlobal(path, [0, 0, -1, 1, 1]), "alpha", [0.5, 0.9])
    >>> plot_sweep(table).get_xlabel()
    'alpha'
    """
    if not isinstance(table, pd.DataFrame) or not {"value", "score"} <= set(table):
        raise InputError("table must be what sweep() returned.")
    column = column or ("score" if table["score"].notna().any() else "objective")
    if column not in table.select_dtypes("number"):
        raise InputError(f"column={column!r} is not a column of numbers in the table.")
    ax, is_number = axes_or_new(ax), table["value"].dtype.kind in "iuf"
    table = table.sort_values("value") if is_number else table
    places, heights = (table["value"] if is_number else range(len(table))), table[column]
    ax.plot(places := np.asarray(places), heights := heights.to_numpy(), "o-" if is_number else "o")
    if not is_number:
        names = [plain(brief(getattr(value, "__name__", value), 20)) for value in table["value"]]
        ax.set_xticks(places, names)
    elif 0 < _WIDE * places[0] < places[-1]:
        ax.set_xscale("log")
    if column == "score":
        best = int(np.nanargmax(heights))
        ax.plot(places[best], heights[best], "o", ms=12, mfc="none", mec="black")
    label = "held-out score" if column == "score" else plain(column)
    ax.set(xlabel=plain(table.attrs.get("name", "value")), ylabel=label)
    return ax

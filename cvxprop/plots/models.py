"""Plots of reports, losses, preferences and LEAD's weights."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.solution import Solution
from cvxprop.core.statement import call_user_function
from cvxprop.formulations.lead import LEADSolution
from cvxprop.support.checks import as_array
from cvxprop.support.drawing import ABOVE, add_legend, axes_or_new, plain
from cvxprop.support.errors import InputError
from cvxprop.verification.report import Report, focus_of

_MOST_POINTS = 20_000
_MOST_NAMES = 30


def plot_comparison(report: Report, *, ax: Any = None) -> Any:
    """Plot each entry of a candidate against the generic solver's answer.

    Where the optimum is unique, a right answer lies on the diagonal. The labelled rows are ringed.
    Of a large answer, the worst entries and a sample of the rest are drawn.

    Parameters
    ----------
    report : Report
        The report that `verify` returns.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> plot_comparison(cx.verify(cx.Harmonic(path, [0, -1, -1, -1, 1]))).get_title()
    'laplacian: pass'
    """
    _require(report, Report, "report")
    if report.reference is None or report.difference is None:
        raise InputError("The report has no two answers to compare.")
    ax, row = axes_or_new(ax), focus_of(report)
    reference, difference = report.reference.x.ravel(), report.difference.ravel()
    order = np.argsort(-np.abs(difference))  # the worst always, and a sample of the rest
    shown = np.union1d(order[:100], order[:: len(order) // _MOST_POINTS + 1])
    is_given, candidate = _given_entries(report.reference), reference + difference
    shown = np.union1d(shown, np.flatnonzero(is_given)[:_MOST_POINTS])
    free, given = shown[~is_given[shown]], shown[is_given[shown]]
    marks = {"equal": ax.axline((reference[0],) * 2, slope=1, color="0.6", linewidth=1, zorder=0)}
    dots = ax.scatter(reference[free], candidate[free], s=12, alpha=0.7, linewidths=0)
    if len(given):
        rings = ax.scatter(reference[given], candidate[given], s=36, c="C1", edgecolors="black")
        marks |= {"unlabelled": dots, "labelled": rings}
    add_legend(ax, list(marks.values()), list(marks), **ABOVE)
    ax.set(xlabel=f"reference ({report.reference.solver})", ylabel="candidate")
    ax.set_title(f"{plain(row.name)}: {row.verdict}", pad=24)
    return ax


def _given_entries(solution: Solution) -> np.ndarray:
    """Which entries of `x` belong to labelled rows, if it has a row for each."""
    labeled = np.atleast_1d(getattr(solution, "labeled", False))
    if labeled.shape != solution.x.shape[: labeled.ndim]:
        return np.zeros(solution.x.size, bool)
    return labeled.ravel().repeat(solution.x.size // labeled.size)


def plot_losses(
    losses: Callable[..., Any] | Mapping[Any, Callable[..., Any]],
    *,
    span: tuple[float, float] = (-1.0, 1.0),
    ax: Any = None,
) -> Any:
    """Plot the shape of edge losses against the difference across an edge, inside their domains.

    Parameters
    ----------
    losses : callable or dict
        An `edge_loss`, as `Propagation` takes, or a dict of them by name.
    span : tuple of float, default=(-1.0, 1.0)
        The least and the greatest difference.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> len(plot_losses({"square": cp.square, "absolute": cp.abs}).lines)
    2
    """
    named = losses if isinstance(losses, Mapping) else {getattr(losses, "__name__", "loss"): losses}
    ax, points, lines = axes_or_new(ax), np.linspace(*span, 401), []
    for name, loss in named.items():
        differences = cp.Variable((len(points), 1), value=points[:, None])
        term = call_user_function(loss, str(name), differences)
        if term.size != len(points):
            raise InputError(f"The loss {name!r} must return one value per difference.")
        with np.errstate(all="ignore"):
            values = np.array(term.value, dtype=float).ravel()
            for limit in term.domain:
                if np.size(excess := limit.residual) % len(points) == 0:
                    values[np.reshape(excess, (len(points), -1)).any(axis=1)] = np.nan
        lines += ax.plot(points, values)
    ax.set_xlim(span)
    ax.set(xlabel="difference across an edge", ylabel="loss")
    add_legend(ax, lines, list(named))
    return ax


def plot_preferences(matrix: Any, labels: Sequence[Any] | None = None, *, ax: Any = None) -> Any:
    """Draw the preferences between labels as a heat map.

    Parameters
    ----------
    matrix : array-like of shape (n_labels, n_labels), or Solution
        A preference or transition matrix, in which a row's label is preferred over a column's. Of a
        solution of `RankPropagation`, `x` is drawn.
    labels : sequence, optional
        The labels' names. They are shown for up to 30 labels.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> plot_preferences([[1, 10], [0, 1]], ["sport", "art"]).get_ylabel()
    'preferred label'
    """
    values = as_array(matrix.x if isinstance(matrix, Solution) else matrix, "matrix", 2)
    size = len(values)
    if values.shape[1] != size or (labels is not None and len(labels) != size):
        raise InputError("matrix must be square, with one name in labels for each row.")
    ax = axes_or_new(ax)
    ax.figure.colorbar(ax.imshow(values, cmap="Blues", vmin=min(values.min(), 0)), ax=ax)
    if size <= _MOST_NAMES:
        names = [plain(name) for name in (range(size) if labels is None else labels)]
        ax.set_xticks(range(size), names, rotation=45, ha="right", rotation_mode="anchor")
        ax.set_yticks(range(size), names)
    ax.set(xlabel="over this label", ylabel="preferred label")
    return ax


def plot_graph_weights(solution: LEADSolution, *, ax: Any = None) -> Any:
    """Draw the weight that LEAD gives to each graph as a bar.

    Parameters
    ----------
    solution : LEADSolution
        The solution of a `LEAD` problem.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> solution = cx.LEAD([[1, 0], [0.9, 1], [-1, 0]], [1, -1, 0], baseline=None).solve()
    >>> len(plot_graph_weights(solution).patches)
    2
    """
    _require(solution, LEADSolution, "solution")
    ax, places = axes_or_new(ax), range(len(solution.graph_weights))
    ax.barh(places, solution.graph_weights)
    ax.set_yticks(places, [plain(name) for name in solution.graph_names])
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.yaxis.set_inverted(True)
    ax.set_xlabel("weight of the graph")
    return ax


def plot_margins(solution: LEADSolution, *, ax: Any = None) -> Any:
    """Draw a histogram of LEAD's decision values on the unlabelled nodes.

    The margin is shaded, and the nodes that fell back have a colour of their own.

    Parameters
    ----------
    solution : LEADSolution
        The solution of a `LEAD` problem.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> solution = cx.LEAD([[1, 0], [0.9, 1], [-1, 0]], [1, -1, 0], baseline=None).solve()
    >>> plot_margins(solution).get_ylabel()
    'unlabelled nodes'
    """
    _require(solution, LEADSolution, "solution")
    ax, trusted = axes_or_new(ax), ~solution.labeled & ~solution.fallback
    groups = [solution.decisions[trusted], solution.decisions[solution.fallback]]
    reach = max(np.abs(np.concatenate(groups)).max(initial=0), 1.0)
    edges = np.arange(-np.ceil(10 * reach) - 1, np.ceil(10 * reach) + 2) / 10 if reach < 10 else 60
    bars = ax.hist(groups, edges, stacked=True, color=["C0", "C1"])[2]
    margin = ax.axvspan(-1, 1, facecolor="0.94", edgecolor="0.6", zorder=0)
    ax.set(xlabel="decision value", ylabel="unlabelled nodes")
    add_legend(ax, [*bars, margin], ["trusted", "fell back", "margin"], **ABOVE)
    return ax


def _require(value: Any, kind: type, name: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not {type(value).__name__}.")

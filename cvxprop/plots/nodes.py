"""A solution, drawn on its nodes."""

from typing import Any

import numpy as np

from cvxprop.graphs.graph import as_graph
from cvxprop.labels.class_solution import ClassificationSolution, best_codes
from cvxprop.labels.targets import per_entry, per_node
from cvxprop.labels.value_solution import ValueSolution
from cvxprop.numerics.embedding import embed
from cvxprop.support.checks import as_array
from cvxprop.support.display import brief
from cvxprop.support.drawing import BESIDE, add_legend, axes_or_new, plain
from cvxprop.support.errors import InputError, import_extra

_MOST_EDGES = 30_000
_MOST_NAMES, _NAMES_A_COLUMN = 80, 22
_INK = 400  # the edges' total length, in widths of the picture
_COLORS, _MARKERS = 10, "os^Dv*P<"
_RINGED = 0.5  # of the nodes: with more given, rings would only hide the picture


def plot_labels(
    solution: ClassificationSolution | ValueSolution,
    graph: Any = None,
    positions: Any = None,
    *,
    column: Any = None,
    ax: Any = None,
) -> Any:
    """Draw the nodes, coloured by their label and faded where it is in doubt, or by their value.

    Nodes that were given are ringed, unless most values were. Unreached nodes are crosses. After
    ten classes the marker changes too. Of dense edges, a sample is drawn.

    Parameters
    ----------
    solution : Solution
        The solution of a problem with classes, `SoftLabels` or `Values`.
    graph : Graph or matrix, optional
        The graph whose edges are drawn. Either this or `positions` is needed.
    positions : array-like of shape (n_nodes, 2), optional
        Where to draw the nodes. By default the graph is embedded, at most 5,000 nodes of it.
    column : hashable, optional
        Of several columns of values, the name or position of the one to draw. The default is the
        first.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> plot_labels(cx.Harmonic(path, [0, -1, -1, -1, 1]).solve(), path).axison
    False
    """
    if not isinstance(solution, ClassificationSolution | ValueSolution):
        raise InputError(
            f"solution must be a ClassificationSolution or ValueSolution, not "
            f"{type(solution).__name__}."
        )
    if column is not None and not isinstance(solution, ValueSolution):
        raise InputError("column= picks among values, but this solution has classes.")
    n, weights = len(solution.scores), None if graph is None else as_graph(graph)
    if weights is None and positions is None:
        raise InputError("Pass the graph, or positions for its nodes.")
    if weights is not None and weights.n_nodes != n:
        raise InputError(f"graph has {weights.n_nodes} nodes, but the solution has {n}.")
    if weights is not None and positions is None:
        xy = embed(weights.weights, per_node(solution.labeled))
    elif (xy := as_array(positions, "positions", 2)).shape != (n, 2):
        raise InputError(f"positions must have shape ({n}, 2), not {xy.shape}.")
    place = _place_of(column, solution) if isinstance(solution, ValueSolution) else 0
    ax, size = axes_or_new(ax, (8, 5.6)), float(np.clip(30_000 / n, 5, 60))
    if weights is not None:
        _draw_edges(ax, xy, weights.edges)
    if isinstance(solution, ValueSolution):
        _draw_values(ax, solution, place, xy, size)
    else:
        _draw_classes(ax, solution, xy, size)
    ax.set_axis_off()
    return ax


def _draw_edges(ax: Any, xy: np.ndarray, edges: np.ndarray) -> None:
    """As many as leave the nodes visible, and the fainter the longer they are together."""
    segments = xy[np.random.default_rng(0).permutation(edges)]
    lengths = np.hypot(
        *((segments[:, 0] - segments[:, 1]) / (np.nanmax(xy, 0) - np.nanmin(xy, 0)).clip(1e-300)).T
    )
    segments, ink = segments[np.isfinite(lengths)], lengths[np.isfinite(lengths)].cumsum()
    count = min(np.searchsorted(ink, _INK), _MOST_EDGES)
    alpha = np.clip(_INK / 12 / ink[:count].max(initial=1.0), 0.1, 0.4)
    lines = import_extra("matplotlib.collections", "plot").LineCollection
    ax.add_collection(lines(segments[:count], colors="0.5", alpha=alpha, linewidths=0.5, zorder=0))


def _draw_classes(ax: Any, solution: ClassificationSolution, xy: np.ndarray, size: float) -> None:
    colors, best = _class_colors(len(solution.classes)), best_codes(solution)
    given, lost = solution.labeled, solution.unreached
    top = np.sort(solution.scores, axis=1)
    lead = top[:, -1] - top[:, -2]
    usual = np.median(lead[~given]) if not given.all() else 0.0
    certainty = (0.45 + 1.1 * lead / usual).clip(max=1) if usual else np.ones(len(lead))
    faded, free = 1 - certainty[:, None] * (1 - colors[best]), ~given & ~lost
    markers = np.arange(len(colors)) // _COLORS % len(_MARKERS)
    for number in np.unique(markers):
        style: dict[str, Any] = {"marker": _MARKERS[number]}
        own = markers[best] == number
        ax.scatter(*xy[free & own].T, s=size, c=faded[free & own], linewidths=0, **style)
        style |= {"s": size + 25, "edgecolors": "black", "linewidths": 1.0, "zorder": 2}
        ax.scatter(*xy[given & own].T, c=colors[best[given & own]], **style)
    crosses = ax.scatter(*xy[lost].T, s=size, c="0.4", marker="x", linewidths=0.8)

    named = np.sort(
        np.argsort(-np.bincount(best, minlength=len(colors)), kind="stable")[:_MOST_NAMES]
    )
    handles = [ax.plot([], [], _MARKERS[markers[c]], color=colors[c])[0] for c in named]
    names = list(solution.classes[named])
    if more := len(colors) - len(named):
        handles, names = handles + ax.plot([], [], " "), [*names, f"and {more:,} smaller"]
    handles += [_ring(ax)] + [crosses] * bool(lost.any())
    names = [*names, "given", "unreached"][: len(handles)]
    columns = 1 + (len(names) - 1) // _NAMES_A_COLUMN
    add_legend(ax, handles, names, ncols=columns, handletextpad=0.1, columnspacing=0.6, **BESIDE)


def _draw_values(ax: Any, solution: ValueSolution, place: int, xy: np.ndarray, size: float) -> None:
    values, shape = solution.scores[:, place], solution.scores.shape
    given, lost = (
        np.broadcast_to(per_entry(mask), shape)[:, place]
        for mask in (solution.labeled, solution.unreached)
    )
    scale = {"cmap": "viridis", "vmin": values.min(), "vmax": values.max()}
    dots = ax.scatter(*xy[~lost].T, s=size, c=values[~lost], linewidths=0, **scale)
    ax.figure.colorbar(dots, ax=ax, label=plain(solution.to_frame().columns[place]))
    marks = {}
    if given.mean() <= _RINGED:
        ax.scatter(*xy[given].T, s=size + 40, c=values[given], edgecolors="black", **scale)
        marks["given"] = _ring(ax)
    if lost.any():
        marks["unreached"] = ax.scatter(*xy[lost].T, s=size, c="0.4", marker="x", linewidths=0.8)
    if marks:
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 2}
        add_legend(ax, list(marks.values()), list(marks), **below)


def _place_of(column: Any, solution: ValueSolution) -> int:
    names = solution.to_frame().columns[:-1].tolist()
    if column in names:
        return names.index(column)
    if column is None or column in range(len(names)):
        return int(column or 0)
    raise InputError(f"column={column!r} is not one of {brief(names)}, nor a position among them.")


def _ring(ax: Any) -> Any:
    return ax.plot([], [], "o", color="white", markeredgecolor="black")[0]


def _class_colors(count: int) -> np.ndarray:
    """Ten colours are as many as can be told apart, so further classes change their marker."""
    return import_extra("matplotlib", "plot").colormaps["tab10"](np.arange(count) % _COLORS)[:, :3]

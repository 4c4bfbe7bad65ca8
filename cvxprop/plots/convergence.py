"""The plot of a solve's history."""

from typing import Any

import numpy as np

from cvxprop.core.solution import Solution
from cvxprop.support.checks import as_choice
from cvxprop.support.drawing import ABOVE, add_legend, axes_or_new, plain
from cvxprop.support.errors import InputError


def plot_convergence(solution: Solution, *, against: str = "iteration", ax: Any = None) -> Any:
    """Plot how the relative gap and the violation fell, at each check of a solve.

    The gap is between the objective and its bound. Until there is a bound, only the objective's
    distance from its last value can be shown. A solve is checked more often if it has a `callback`
    or is `verbose`.

    Parameters
    ----------
    solution : Solution
        What `solve` returned.
    against : {"iteration", "seconds"}, default="iteration"
        The column of the history to take as the horizontal axis.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> problem = cx.Propagation(path, [0, -1, -1, 1, -1], edge_loss=lambda d: cp.huber(d, 0.1))
    >>> plot_convergence(problem.solve()).get_title()
    'primal_dual: optimal'
    """
    if not isinstance(solution, Solution):
        raise InputError(f"solution must be a Solution, not {type(solution).__name__}.")
    history, bound = Solution.history.func(solution), solution.certificate
    steps, unit = (
        history[as_choice(against, "against", ("iteration", "seconds"))],
        bound.unit or 1.0,
    )
    gaps = (history["objective"] - history["bound"]).abs().to_numpy(copy=True)
    gaps[-1] = bound if np.isnan(gaps[-1]) else gaps[-1]
    curves = {
        f"relative {bound.kind}": (gaps / unit, "o-"),
        "objective − last": (
            abs(history["objective"] - solution.objective) / unit,
            ".:",
        ),
        "violation": (history["violation"], "s-"),
    }
    ax, lines = axes_or_new(ax), {}
    for colour, (name, (values, style)) in enumerate(curves.items()):
        if (shown := np.isfinite(values) & (values > 0)).any():
            (lines[name],) = ax.plot(steps[shown], values[shown], style, color=f"C{colour}")
    if solution.tol:
        lines["tol"] = ax.axhline(solution.tol, color="0.6", linewidth=1, zorder=0)
    add_legend(ax, list(lines.values()), list(lines), **ABOVE | {"ncols": 4, "fontsize": "small"})
    ax.set(xlabel=against, yscale="log")
    ax.set_title(f"{plain(solution.solver)}: {solution.status}", pad=24)
    return ax

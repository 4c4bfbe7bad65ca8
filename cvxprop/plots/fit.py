"""The plot of a fitted loss beside its function."""

from typing import Any

import numpy as np

from cvxprop.formulations.fitted_loss import FittedLoss, samples_of
from cvxprop.support.drawing import ABOVE, add_legend, axes_or_new
from cvxprop.support.errors import InputError

_BEYOND = 0.1  # of the span, on each side


def plot_fit(loss: FittedLoss, *, ax: Any = None) -> Any:
    """Plot a fitted loss over its function, with their difference on a scale of its own.

    The shaded margins are outside the span, where the fit goes on as a straight line.

    Parameters
    ----------
    loss : FittedLoss
        The loss.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> plot_fit(cx.FittedLoss(np.abs)).get_title()
    'convex, error 0.0e+00 of the range'
    """
    if not isinstance(loss, FittedLoss):
        raise InputError(
            f"loss must be a FittedLoss, not {type(loss).__name__}. plot_losses takes any loss."
        )
    (points, values), (low, high), ax = samples_of(loss), loss.span, axes_or_new(ax)
    wider = np.r_[low - _BEYOND * (high - low), points, high + _BEYOND * (high - low)]
    fitted, right = loss(wider).value, ax.twinx()
    errors = fitted[1:-1] - values
    lines = [
        *ax.plot(points, values, color="C0", linewidth=5, alpha=0.35),
        *ax.plot(wider, fitted, color="C0", linewidth=1.2),
        *right.plot(points, errors, color="C1", linewidth=0.8),
    ]
    for margin in (wider[:2], wider[-2:]):
        ax.axvspan(*margin, color="0.5", alpha=0.12, linewidth=0)
    reach = 3 * max(np.abs(errors).max(), 1e-12 * np.abs(values).max()) or 1.0
    right.set_ylim(-reach, reach)
    right.set_ylabel("fit − function", color="C1")
    right.tick_params(axis="y", colors="C1")
    right.ticklabel_format(axis="y", scilimits=(-2, 3))
    ax.set(xlim=wider[[0, -1]], xlabel="argument", ylabel="loss")
    add_legend(ax, lines, ["function", "fit", "fit − function"], **ABOVE)
    shape = "convex" if loss.is_convex else "not convex"
    ax.set_title(f"{shape}, error {loss.error:.1e} of the range", pad=24)
    return ax

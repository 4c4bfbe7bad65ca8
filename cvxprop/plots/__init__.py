"""Plots, with Matplotlib from the `plot` extra. Each takes an `Axes` as `ax`, and returns it."""

from cvxprop.evaluation.curves import plot_f1_by_rank, plot_learning_curves
from cvxprop.plots.convergence import plot_convergence
from cvxprop.plots.fit import plot_fit
from cvxprop.plots.models import (
    plot_comparison,
    plot_graph_weights,
    plot_losses,
    plot_margins,
    plot_preferences,
)
from cvxprop.plots.nodes import plot_labels
from cvxprop.plots.sweeps import plot_sweep

__all__ = [
    "plot_comparison",
    "plot_convergence",
    "plot_f1_by_rank",
    "plot_fit",
    "plot_graph_weights",
    "plot_labels",
    "plot_learning_curves",
    "plot_losses",
    "plot_margins",
    "plot_preferences",
    "plot_sweep",
]

"""Metrics, label splits, and repeated trials of any estimator."""

from cvxprop.evaluation.curves import plot_f1_by_rank, plot_learning_curves
from cvxprop.evaluation.metrics import (
    average_precision_at,
    break_even_point,
    f1_at_rank,
    point_alienation,
    ranking_auc,
)
from cvxprop.evaluation.splits import HiddenLabelSplit, hide_labels
from cvxprop.evaluation.summary import summarize
from cvxprop.evaluation.trials import compare

__all__ = [
    "HiddenLabelSplit",
    "average_precision_at",
    "break_even_point",
    "compare",
    "f1_at_rank",
    "hide_labels",
    "plot_f1_by_rank",
    "plot_learning_curves",
    "point_alienation",
    "ranking_auc",
    "summarize",
]

"""The minimum cut: propagation with the absolute value as its loss."""

from typing import Any

import cvxpy as cp

from cvxprop.core.immutable import shares_arguments
from cvxprop.formulations.propagation import Propagation
from cvxprop.support.labels import UNKNOWN, refuse_targets


class MinCut(Propagation):
    """Each class's cheapest cut from the other classes.

    ::

        minimise  sum_e w_e |F_i - F_j|   subject to F = Y on the labelled nodes

    The optimum need not be unique. With more than two classes, a node may be on no class's side;
    its scores are then zero, it is `tied`, and its neighbours decide its label.

    Parameters
    ----------
    graph : Graph, or anything that `Graph` accepts
        The nodes and their weights `w`.
    y : array_like, Series or dict
        A label for each node. None, NaN, "" and -1 mean unknown.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    graph, classes, labeled, targets, shares, unreached
        As for `GraphProblem`; `targets` is `Y`.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007,
    section 2.2.2.

    Examples
    --------
    >>> W = np.diag([3.0, 1, 2], 1)
    >>> cx.MinCut(W + W.T, ["a", None, None, "b"]).solve().labels.tolist()
    ['a', 'a', 'b', 'b']
    """

    @shares_arguments
    def __init__(self, graph: Any, y: Any, *, unlabeled: Any = UNKNOWN) -> None:
        refuse_targets(y, "MinCut")
        super().__init__(graph, y, edge_loss=cp.abs, unlabeled=unlabeled)

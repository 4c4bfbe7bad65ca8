"""The harmonic function: each unlabelled node is the weighted mean of its neighbours."""

from typing import Any

import cvxpy as cp

from cvxprop.core.immutable import shares_arguments
from cvxprop.formulations.energy import quadratic_energy
from cvxprop.graphs.graph import mean_degree
from cvxprop.labels.graph_problem import GraphProblem
from cvxprop.support.labels import UNKNOWN


class Harmonic(GraphProblem):
    """The harmonic function: the smoothest scores that keep the given labels.

    ::

        minimise  sum_e w_e ||F_i - F_j||^2   subject to F = Y on the labelled nodes

    `x` and the scores are `F`, `n x k`. A node's score for a class is the chance that a random walk
    from it meets that class's labels first. Rows that no label reaches are held at the labelled
    class shares. For `Values`, `F` holds the values, and such rows are held at their mean.

    Parameters
    ----------
    graph : Graph, or anything that `Graph` accepts
        The nodes and their weights `w`.
    y : array_like, Series, dict, SoftLabels or Values
        A label for each node, where None, NaN, "" and -1 mean unknown; or numbers in their place.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    graph, classes, labeled, targets, shares, unreached
        As for `GraphProblem`; `targets` is `Y`.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007,
    equations 2.2 to 2.5.

    Examples
    --------
    >>> cx.Harmonic(path, ["a", None, None, None, "b"]).solve().scores[:, 1].round(2)
    array([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """

    @shares_arguments
    def __init__(self, graph: Any, y: Any, *, unlabeled: Any = UNKNOWN) -> None:
        super().__init__(graph, y, unlabeled=unlabeled)
        self.scale = mean_degree(self.graph) * (self.variable_scale**2 if self.has_values else 1.0)

    def formulate(self) -> cp.Problem:
        """The statement."""
        F = cp.Variable(self.targets.shape, name="x")
        boundary = self.labeled | self.unreached
        offset = self.variable_offset  # it does not change the energy, but would drown its digits
        energy = quadratic_energy(F - offset if offset else F, self.graph.laplacian())
        return cp.Problem(cp.Minimize(energy), [F[boundary] == self.boundary_values[boundary]])

"""`GraphProblem`: a problem that labels the nodes of one graph."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cvxprop.core.immutable import shares_arguments
from cvxprop.core.solution import Solution
from cvxprop.graphs.graph import Graph, as_graph, structure_of
from cvxprop.labels import held_out
from cvxprop.labels.class_solution import tied_classes
from cvxprop.labels.classification import ClassificationProblem
from cvxprop.labels.prediction_sets import prediction_sets
from cvxprop.labels.ties import neighbours_votes
from cvxprop.support.checks import read_only
from cvxprop.support.labels import UNKNOWN


class GraphProblem(ClassificationProblem[Any]):
    """A problem of labels or values on a graph, which finds the `unreached` nodes.

    Parameters
    ----------
    graph : Graph, or anything that `Graph` accepts
        The nodes and their weights.
    y : array_like, Series, dict, SoftLabels or Values
        A label for each node, where None, NaN, "" and -1 mean unknown; or numbers in their place.
        A Series or dict is aligned with the nodes' names, if they have any.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    graph : Graph
        The graph. The other attributes are those of `ClassificationProblem`.

    Examples
    --------
    >>> class Soft(cx.GraphProblem):
    ...     def formulate(self):
    ...         F = cp.Variable(self.targets.shape, name="x")
    ...         fit = cp.sum_squares((F - self.targets)[self.labeled])
    ...         return cp.Problem(cp.Minimize(cp.sum_squares(self.graph.incidence @ F) + fit))
    >>> Soft(path, ["a", None, None, "b", None]).solve().labels.tolist()
    ['a', 'a', 'b', 'b', 'b']
    """

    graph: Graph

    @shares_arguments
    def __init__(self, graph: Any, y: Any, *, unlabeled: Any = UNKNOWN) -> None:
        self.graph = graph
        super().__init__(y, n_nodes=self.graph.n_nodes, nodes=self.graph.nodes, unlabeled=unlabeled)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "graph" and "_call" not in vars(self):
            # A subclass may store its raw argument here, or make `graph` a property.
            self._record(name, vars(self).get(name), graph := as_graph(value))
            vars(self)[name] = graph
        else:
            super().__setattr__(name, value)

    @cached_property
    def unreached(self) -> np.ndarray:
        """A mask of the nodes in components that hold no label."""
        return read_only(~structure_of(self.graph).connected_to(self.labeled))

    def leave_one_out(self) -> pd.DataFrame:
        """Predict each labelled node without its own label, to find the labels that are wrong.

        This is exact for `Harmonic`, `LocalGlobal`, `Poisson` and squared losses, with up to 500
        labels. Otherwise the labels are left out in ten folds.

        Returns
        -------
        DataFrame
            A row for each labelled node, with its `label`, the class `predicted` without it, and
            the `margin` of its label's score over the best other. That is negative if they differ;
            for `Values`, it is minus their distance. `attrs["exact"]` says whether each label was
            left out alone. `attrs["only_labels"]` lists the nodes that hold the only label of their
            class, which the others cannot predict.

        Examples
        --------
        >>> cx.Harmonic(path, list("aabaa")).leave_one_out()["margin"].tolist()
        [1.0, 0.0, -1.0, 0.0, 1.0]
        """
        return held_out.leave_one_out(self)

    def prediction_sets(self, coverage: float = 0.9) -> pd.DataFrame:
        """For each node, a set of classes that holds its own with this probability.

        A class is in the set unless nearly all labels, held out, scored higher. That assumes only
        that the labelled nodes are a uniform sample, and holds on average over nodes and samples.
        It is exact for `LocalGlobal` with up to 500 labels, and close to that for the others.

        Parameters
        ----------
        coverage : float, default=0.9
            Between 0 and 1. It needs at least `coverage / (1 - coverage)` labels.

        Returns
        -------
        DataFrame of bool
            A row for each node and a column for each class. A labelled node has its label. Under
            `LocalGlobal`, an empty set marks a node that is unlike every label, as those of a class
            that nobody labelled are. Scores that sum to 1 cannot show that.

        Examples
        --------
        >>> X, y = np.r_[0:20, 40:60][:, None], [0, -1] * 10 + [1, -1] * 10
        >>> cx.LocalGlobal(cx.knn_graph(X, 3), y).prediction_sets(0.9).loc[9].tolist()
        [True, False]
        """
        return prediction_sets(self, coverage)

    def influence(self, node: Any) -> pd.Series:
        """Say how much each label adds to one node's scores.

        For `Harmonic`, `LocalGlobal`, `Poisson` and squared losses this takes one solve, and the
        node's scores are the sum of the rows of `Y` times their influence. Other problems are
        solved once without each label, whose influence is how far its class's score then falls.

        Parameters
        ----------
        node : hashable
            The node's name, or its position if the nodes have no names.

        Returns
        -------
        Series
            A number for each labelled node. All are 0 if no label reaches the node.

        Examples
        --------
        >>> cx.Harmonic(path, ["a", None, None, None, "b"]).influence(1).round(6).to_dict()
        {0: 0.75, 4: 0.25}
        """
        return held_out.influence(self, node)

    def make_solution(self, plain: Solution) -> Any:
        """Also lets the neighbours of tied nodes decide their labels."""
        solution = super().make_solution(plain)
        if self.has_values:
            return solution
        if not (best := tied_classes(solution)).any():
            return dataclasses.replace(solution, _untied=solution.scores)
        votes = neighbours_votes(self.graph.weights, solution.scores.argmax(axis=1), best)
        return dataclasses.replace(solution, _votes=votes)

    def _facts(self) -> dict[str, Any]:
        return {"edges": f"{self.graph.n_edges:,}"} | super()._facts()

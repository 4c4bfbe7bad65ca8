"""An estimator from any graph problem."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from cvxprop.core.problem import Problem
from cvxprop.estimators.base import parameters
from cvxprop.estimators.graph_classifier import GraphClassifier
from cvxprop.estimators.label_sets import LabelSets
from cvxprop.formulations.harmonic import Harmonic
from cvxprop.graphs.graph import Graph
from cvxprop.labels.class_solution import ClassificationSolution
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError
from cvxprop.support.labels import is_unknown

_NOISE = 1e-3  # of the largest score


@parameters
class ProblemClassifier(GraphClassifier):
    """Makes a classifier of your own problem, for pipelines, searches and `compare`.

    It builds the graph, and minimises whatever `problem(graph, y)` states. The probabilities are
    the scores, scaled to sum to 1. If some are negative, they are the softmax of the scores over
    their standard deviation.

    Parameters
    ----------
    $graph_parameters
    $class_prior
    $unlabeled
    problem : callable, default=Harmonic
        A subclass of `GraphProblem`, or any function of `(graph, y)` that returns a classification
        problem. Bind other arguments with `functools.partial`. Its `y` is a pandas Categorical.

    Attributes
    ----------
    $graph_attributes

    Examples
    --------
    >>> def sparse_harmonic(graph, y):
    ...     return cx.Harmonic(graph, y).with_terms(lambda F: 0.01 * cp.norm1(F))
    >>> model = ProblemClassifier(problem=sparse_harmonic, n_neighbors=1)
    >>> model.fit([[0], [1], [8], [9]], [3, -1, -1, 7]).transduction_
    array([3, 3, 7, 7])
    """

    problem: Any = Harmonic

    def _make_problem(self, graph: Graph, y: pd.Categorical) -> Any:
        if not callable(self.problem):
            raise InputError(
                "problem must make a problem from (graph, y), as the class cvxprop.Harmonic does; "
                f"got {brief(type(self.problem))}."
            )
        if is_unknown(pd.Series(y.categories)).any():  # it would take the class -1 for no label
            y = y.rename_categories(range(len(y.categories)))
        if not isinstance(problem := self.problem(graph, y), Problem):
            raise InputError(f"problem returned {brief(type(problem))}, and not a cvxprop.Problem.")
        return problem

    def _propagate(self, graph: Graph, labels: LabelSets) -> tuple[np.ndarray, np.ndarray]:
        solution = self._solve(self._make_problem(graph, labels.as_categorical()))
        if not isinstance(solution, ClassificationSolution) or (
            solution.scores.shape != labels.members.shape
        ):
            raise InputError("problem must label the nodes: derive it from cvxprop.GraphProblem.")
        scores, reached = solution.scores, solution.scores[~solution.unreached]
        if reached.min() < -_NOISE * np.abs(reached).max():
            scores = softmax(scores / (reached.std() or 1.0), axis=1)
        return scores, solution.unreached

"""The base of the classifiers that turn the scores on a graph into probabilities."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from cvxprop.core.solve.solving import solve
from cvxprop.estimators.base import Classifier, parameters
from cvxprop.estimators.graph_mixin import GraphMixin
from cvxprop.estimators.label_sets import LabelSets
from cvxprop.graphs.graph import Graph
from cvxprop.labels.class_solution import (
    ClassificationSolution,
    best_codes,
    normalize_mass,
    read_prior,
)
from cvxprop.labels.graph_problem import GraphProblem
from cvxprop.numerics.structure import row_shares
from cvxprop.support.errors import DegenerateWarning, InputError, warn
from cvxprop.support.labels import UNKNOWN


@parameters
class GraphClassifier(GraphMixin, Classifier):
    """Builds a graph, solves a problem on it, and labels new rows from their neighbours.

    A subclass gives `_make_problem`, or `_propagate` if one solve is not enough.
    """

    class_prior: Any = None
    unlabeled: Any = UNKNOWN

    def fit(self, X: Any, y: Any) -> Self:
        """Build the graph, and label every row of `X` from the known entries of `y`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The labelled and the unlabelled rows together, or the graph if it is "precomputed".
        y : array-like of shape (n_samples,)
            Each row's class, with -1, None or NaN where it is unknown. A Series or a dict is
            matched by name with the nodes of a precomputed graph. `SGTClassifier` and
            `DirectedTextClassifier` also take a 0/1 label matrix, with those in unknown cells.

        Returns
        -------
        self
            The fitted classifier.
        """
        graph, nodes = self._fit_graph(X, y)
        labels = self._read_labels(y, graph.n_nodes, nodes)
        if self._multilabel and self.class_prior is not None:
            raise InputError("class_prior needs one label per row, not a label matrix.")
        return self._set_distributions(labels, *self._propagate(graph, labels))

    def _set_distributions(
        self, labels: LabelSets, scores: np.ndarray, unreached: np.ndarray
    ) -> Self:
        self._shares = labels.shares
        distributions = scores if self._multilabel else row_shares(scores.clip(0), self._shares)
        distributions[unreached] = self._shares
        if self.class_prior is not None:
            prior = read_prior(self.class_prior, self.classes_, self._shares)
            scaled = normalize_mass(distributions, ~labels.known & ~unreached, prior)
            distributions = row_shares(scaled.clip(0), self._shares)
        self.label_distributions_, self.unreached_ = distributions, unreached
        self.transduction_ = self._decide(distributions)
        solution = getattr(self, "solution_", None)
        is_of_nodes = isinstance(getattr(self, "problem_", None), GraphProblem)
        if is_of_nodes and isinstance(solution, ClassificationSolution) and not self._multilabel:
            tied = solution.tied & (self.class_prior is None or ~(scores > 0).any(axis=1))
            self.transduction_[tied] = self.classes_[best_codes(solution)[tied]]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Average the `label_distributions_` of each row's training neighbours, by their weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The new rows or, if the graph is "precomputed", their weights to the training nodes.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            The probabilities, in the order of `classes_`. A row without neighbours gets the shares
            among the labelled rows.
        """
        check_is_fitted(self)
        return self._neighborhood.average(self, X, self.label_distributions_, self._shares)

    def _make_problem(self, graph: Graph, y: Any) -> Any:
        """The problem for labels whose unknown entries are NaN."""
        raise NotImplementedError

    def _propagate(self, graph: Graph, labels: LabelSets) -> tuple[np.ndarray, np.ndarray]:
        """Scores that are not negative (for a label matrix, probabilities), and the unreached."""
        solution = self._solve(self._make_problem(graph, labels.as_categorical()))
        return solution.scores, solution.unreached

    def _solve(self, problem: Any) -> Any:
        """Keep the problem and its solution, and pass on the warnings that still apply."""
        self.problem_, self.solution_ = problem, solve(problem, self.solver)
        for warning in self.problem_.solution_warnings(self.solution_):
            rescaled = self.class_prior is not None and not self.solution_.tied.any()
            if not (rescaled and isinstance(warning, DegenerateWarning)):
                warn(str(warning), type(warning))
        return self.solution_

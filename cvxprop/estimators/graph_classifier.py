"""The base of the classifiers that turn the scores on a graph into probabilities."""

import copy
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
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
from cvxprop.labels.held_out import FOLDS
from cvxprop.labels.prediction_sets import ranks_among, sets_of
from cvxprop.labels.suggestions import margins_of, next_to_label
from cvxprop.numerics.structure import row_shares
from cvxprop.support.checks import as_number
from cvxprop.support.errors import DegenerateWarning, InputError, warn
from cvxprop.support.folds import label_folds
from cvxprop.support.labels import UNKNOWN, one_hot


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
        self._shares, self._codes = labels.shares, None if self._multilabel else labels.codes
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

    def prediction_sets(self, coverage: float = 0.9) -> pd.DataFrame:
        """For each training row, a set of classes that holds its own with this probability.

        It is calibrated on held-out labels, as `GraphProblem.prediction_sets` is.

        Parameters
        ----------
        coverage : float, default=0.9
            Between 0 and 1.

        Returns
        -------
        DataFrame of bool
            A row for each training row, and a column for each of `classes_`.
        """
        codes, index = self._known_codes(), self._names()
        if isinstance(self.problem_, GraphProblem):
            return self.problem_.prediction_sets(coverage).set_axis(self.classes_, axis=1)
        as_number(coverage, "coverage", 0, 1)
        return sets_of(
            ranks_among(*self._raw_scores(), codes), codes, coverage, index, self.classes_
        )

    def _raw_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of all rows, and those of the labelled ones from fits on the other folds."""
        codes = self._known_codes()

        def without(rows: Any) -> np.ndarray:
            shown = np.where(np.isin(range(len(codes)), rows), -1, codes)
            members = one_hot(shown, len(self.classes_))
            labels = LabelSets(
                self.classes_, members, np.broadcast_to(shown[:, None] >= 0, members.shape)
            )
            with warnings.catch_warnings(action="ignore"):  # the fit has given them
                return copy.copy(self)._scores_given(labels)  # noqa: SLF001  a copy of itself

        held_out = np.full(self.label_distributions_.shape, np.nan)
        for fold in label_folds(codes, FOLDS, keep_sole_labels=True):
            held_out[fold] = without(fold)[fold]
        return without([]), held_out[codes >= 0]

    def _scores_given(self, labels: LabelSets) -> np.ndarray:
        return self._propagate(self._fitted_graph(), labels)[0]

    def _suggest(self, count: int) -> np.ndarray:
        known, margins = self._known_codes() >= 0, margins_of(self.label_distributions_)
        chosen = next_to_label(self._fitted_graph(), margins, known, self.unreached_, count)
        return self._names()[chosen].to_numpy()

    def _known_codes(self) -> np.ndarray:
        check_is_fitted(self)
        if self._multilabel:
            raise InputError("This needs one class for each row, and not a label matrix.")
        if not hasattr(self, "_codes"):
            raise InputError("This model was saved by an earlier version. Fit it again for this.")
        return np.asarray(self._codes)

    def _fitted_graph(self) -> Graph:
        problems = self.problem_ if isinstance(self.problem_, list) else [self.problem_]
        if not isinstance(problems[0], GraphProblem):
            raise InputError("This needs a problem that derives from cvxprop.GraphProblem.")
        return problems[0].graph

    def _names(self) -> pd.Index:
        nodes = self._fitted_graph().nodes
        return pd.RangeIndex(len(self.transduction_)) if nodes is None else nodes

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

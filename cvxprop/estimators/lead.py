"""LEAD as a classifier."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import dijkstra
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from cvxprop.estimators.base import checked_features, parameters
from cvxprop.estimators.label_sets import LabelSets
from cvxprop.estimators.many_graphs import ManyGraphClassifier
from cvxprop.estimators.nearest import NearestNeighbor
from cvxprop.formulations.lead import LEAD, MARGIN, read_baseline
from cvxprop.formulations.lead_steps import MarginLoss
from cvxprop.formulations.local_global import LocalGlobal
from cvxprop.formulations.votes import learner_scores, votes_for
from cvxprop.graphs.graph import Graph
from cvxprop.support.checks import as_choice
from cvxprop.support.errors import InputError


@parameters
class LEADClassifier(ManyGraphClassifier):
    """LEAD, which weighs many graphs by the margin of their votes, and falls back inside it.

    A learner runs on each graph, and `u_i` holds the graphs' votes on row `i`. With
    `f(u) = w'u + b`, the hinge `h`, and the labels `y` coded as ±1, it finds a local optimum of the
    problem `LEAD`::

        minimise    ||w||^2 / 2 + c1 sum_labelled h(y_i f(u_i)) + c2 sum_unlabelled h(z_j f(u_j))
        subject to  z_j = ±1,  |mean(z) - mean(y)| <= beta

    An unlabelled row inside the margin takes the baseline's label, so that poor graphs seldom do
    harm. With more than two classes, each goes against the rest, and a row that no class claims
    falls back.

    Parameters
    ----------
    $many_graph_parameters
    $learner
    baseline : "1nn", classifier, array-like of shape (n_samples,) or None, default="1nn"
        What to fall back on: the nearest labelled row, a scikit-learn classifier that is fitted on
        the labelled rows, a label for every row, or nothing. On precomputed graphs, "1nn" takes the
        label that is fewest edges away.
    c1 : float, default=1.0
        The cost of the loss on the labelled rows.
    c2 : float, default=0.01
        The cost of the loss on the unlabelled rows.
    beta : float, default=0.02
        How far the mean of the assigned labels may be from that of the given ones.
    loss : callable, optional
        A convex CVXPY function of the margins, to use in place of the hinge.
    n_jobs : int, optional
        The number of joblib workers that share the graphs.

    Attributes
    ----------
    graph_weights_ : ndarray of shape (n_graphs,) or (n_classes, n_graphs)
        `w`, which ranks the graphs by quality. With more than two classes there is a row for each.
    fallback_ : ndarray of bool, of shape (n_samples,)
        The rows that fell back.
    problem_ : LEAD or list
        The problem that was solved or, with more than two classes, one for each.
    solution_ : Solution or list
        The solution of each problem.
    $many_graph_attributes

    References
    ----------
    $lead

    Examples
    --------
    >>> X = np.r_[np.arange(10), np.arange(30, 40)][:, None]
    >>> model = LEADClassifier(metric="euclidean").fit(X, [3] + [-1] * 18 + [7])
    >>> model.predict([[5.5], [33.5]])
    array([3, 7])
    """

    learner: Any = LocalGlobal
    baseline: Any = "1nn"
    c1: float = 1.0
    c2: float = 0.01
    beta: float = 0.02
    loss: MarginLoss = None
    n_jobs: int | None = None

    def _combine(self, labels: LabelSets) -> np.ndarray:
        scores = learner_scores(self.graphs_, labels.codes, self.learner, self.n_jobs)
        solve = self._solve_two if len(self.classes_) == 2 else self._solve_many
        codes, self.fallback_ = solve(scores, labels, self._fit_baseline(labels))
        return np.eye(len(self.classes_))[codes]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Average the votes of each row's training neighbours, by their weights.

        A neighbour that fell back votes for the label that the baseline gives the new row, if the
        baseline is a classifier.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The new rows or, if the graphs are "precomputed", their weights to the training nodes.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            Each class's share of the votes, in the order of `classes_`.
        """
        check_is_fitted(self)
        distributions, neighborhood = self.label_distributions_, self._neighborhood
        if self._supervised is None:
            return neighborhood.average(self, X, distributions, self._shares)
        votes = np.c_[distributions * ~self.fallback_[:, None], self.fallback_]
        means = neighborhood.average(self, X, votes, np.eye(votes.shape[1])[-1])
        codes = self._supervised.predict(checked_features(self, X, fitting=False))
        return means[:, :-1] + means[:, -1:] * np.eye(len(self.classes_))[codes]

    def _fit_baseline(self, labels: LabelSets) -> np.ndarray | None:
        """The baseline's class for every row, by its position in `classes_`."""
        known, points, baseline = labels.known, self._neighborhood.points, self.baseline
        self._supervised = None
        if isinstance(baseline, str) and as_choice(baseline, "baseline", ("1nn",)):
            if points is None:
                return _nearest_along_edges(self.graphs_, labels.codes)
            baseline = NearestNeighbor()
        if baseline is None:
            return None
        if hasattr(baseline, "fit"):
            if points is None:
                raise InputError("A classifier as the baseline needs features. Pass its labels.")
            self._supervised = clone(baseline).fit(points[known], labels.codes[known])
            return self._supervised.predict(points)
        return read_baseline(baseline, self.classes_, known)

    def _lead(self, scores: np.ndarray, column: int, y: Any, baseline: Any) -> LEAD:
        nodes = next(iter(self.graphs_.values())).nodes
        votes = pd.DataFrame(votes_for(scores, column), index=nodes, columns=list(self.graphs_))
        costs = {"c1": self.c1, "c2": self.c2, "beta": self.beta}
        return LEAD(votes, y, baseline=baseline, loss=self.loss, unlabeled=None, **costs)

    def _solve_two(
        self, scores: np.ndarray, labels: LabelSets, baseline: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        named = None if baseline is None else self.classes_[baseline]
        self.problem_ = self._lead(scores, 1, labels.as_categorical(), named)
        self.solution_ = self.problem_.solve(self.solver)
        self.graph_weights_ = self.solution_.graph_weights
        return self.solution_.scores.argmax(axis=1), self.solution_.fallback

    def _solve_many(
        self, scores: np.ndarray, labels: LabelSets, baseline: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        known = labels.known
        targets = np.where(known, labels.members.T, np.nan)
        self.problem_ = [self._lead(scores, c, y, None) for c, y in enumerate(targets)]
        self.solution_ = [problem.solve(self.solver) for problem in self.problem_]
        self.graph_weights_ = np.array([solution.graph_weights for solution in self.solution_])
        decisions = np.column_stack([solution.decisions for solution in self.solution_])
        claims = np.column_stack([s.labels == 1 for s in self.solution_]) & (decisions >= MARGIN)
        claimed = claims.any(axis=1)
        codes = np.where(claims | ~claimed[:, None], decisions, -np.inf).argmax(axis=1)
        fallback = ~known & ~claimed & (baseline is not None)
        if baseline is not None:
            codes[fallback] = baseline[fallback]
        return np.where(known, labels.codes, codes), fallback


class _NearestLabel(NearestNeighbor):
    """The name and the state under which version 0.1.0 pickled the 1-NN baseline."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"classes_": np.unique(state["_codes"]), **state})


def _nearest_along_edges(graphs: Mapping[Any, Graph], codes: np.ndarray) -> np.ndarray:
    """1-NN without features: the label fewest steps away, or else the commonest one."""
    links, sources = sum(graph.weights for graph in graphs.values()), np.flatnonzero(codes >= 0)
    found = dijkstra(
        links, indices=sources, unweighted=True, min_only=True, return_predecessors=True
    )[2]
    return np.where(found >= 0, codes[found.clip(0)], np.bincount(codes[sources]).argmax())

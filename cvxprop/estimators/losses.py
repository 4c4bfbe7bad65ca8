"""Estimators that propagate under losses of your own, for classes and for values."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from cvxprop.estimators.base import parameters
from cvxprop.estimators.graph_classifier import GraphClassifier
from cvxprop.estimators.graph_mixin import GraphMixin
from cvxprop.formulations.propagation import EdgeLoss, LabelLoss, Propagation
from cvxprop.graphs.graph import Graph
from cvxprop.labels.targets import per_entry, per_node
from cvxprop.labels.values import Values, node_weights, rows_of
from cvxprop.support.checks import as_number, row_names, warn_if_reordered
from cvxprop.support.errors import InputError


class _weighted_if_fitted:
    """A `fit` that shows `sample_weight` to scikit-learn only where the labels are not clamped."""

    def __init__(self, fit: Callable[..., Any]) -> None:
        self._fit = fit

    def __get__(self, estimator: Any, owner: type | None = None) -> Callable[..., Any]:
        fit = self._fit.__get__(estimator, owner)
        if estimator is None or getattr(estimator, "label_loss", None) is not None:
            return fit
        signature = inspect.signature(fit)
        shown = [p for p in signature.parameters.values() if p.name != "sample_weight"]
        clamped: Any = functools.update_wrapper(functools.partial(fit), fit)
        clamped.__signature__ = signature.replace(parameters=shown)
        return clamped


@parameters
class LossMixin:
    """The arguments of `Propagation`."""

    edge_loss: EdgeLoss = cp.square
    label_loss: LabelLoss = None
    label_weight: float = 1.0
    normalized: bool = False
    fit_on: str = "labeled"
    bounds: Any = (0, 1)

    def _make_problem(self, graph: Graph, y: Any) -> Propagation:
        return Propagation(
            graph,
            y,
            edge_loss=self.edge_loss,
            label_loss=self.label_loss,
            label_weight=weight
            if isinstance(weight := self.label_weight, cp.Expression)
            else as_number(weight, "label_weight"),
            normalized=self.normalized,
            fit=self.fit_on,
            bounds=self.bounds,
            unlabeled=None,
        )


def _weighted(problem: Propagation, sample_weight: Any, nodes: pd.Index | None) -> Propagation:
    if sample_weight is None:
        return problem
    if problem.label_loss is None:
        raise InputError(
            "sample_weight needs a label_loss, such as lambda F, Y: cp.square(F - Y). Without one, "
            "the labels are clamped."
        )
    if nodes is None and row_names(sample_weight) is not None:
        warn_if_reordered(pd.DataFrame(index=problem.graph.nodes), sample_weight, "sample_weight")
    weights = node_weights(sample_weight, "sample_weight", per_node(problem.fitted), nodes)
    if not weights[per_node(problem.labeled)].any():
        raise InputError("sample_weight is zero on every labelled row.")
    return problem.replace(label_weight=problem.label_weight * weights)


@parameters
class PropagationClassifier(LossMixin, GraphClassifier):
    """Label propagation under losses of your own.

    With `Y` the one-hot labels, and `w_e` the weight of the edge between `i` and `j`, it solves the
    problem `Propagation` over the `F` within `bounds`::

        minimise  sum_e w_e edge_loss(F_i - F_j) + label_weight sum_labelled label_loss(F_i, Y_i)

    The defaults give the harmonic function, and `edge_loss=cp.abs` gives a minimum cut. The losses
    must be convex, except for a `FittedLoss`, with which the optimum may be local.

    Parameters
    ----------
    $graph_parameters
    $class_prior
    $unlabeled
    $loss_parameters
    bounds : tuple of float or None, default=(0, 1)
        The least and the greatest value of an entry of `F`. With None there are no bounds.

    Attributes
    ----------
    $graph_attributes

    References
    ----------
    Blum and Chawla, "Learning from Labeled and Unlabeled Data Using Graph Mincuts", 2001.

    Examples
    --------
    >>> model = PropagationClassifier(n_neighbors=2, edge_loss=cp.abs)
    >>> model.fit([[0], [1], [8], [9]], [3, -1, -1, 7]).transduction_
    array([3, 3, 7, 7])
    """

    @_weighted_if_fitted
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Build the graph, and label every row of `X` from the known entries of `y`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The labelled and the unlabelled rows together, or the graph if it is "precomputed".
        y : array-like of shape (n_samples,)
            Each row's class, with -1, None or NaN where it is unknown. A Series or a dict is
            matched by name with the nodes of a precomputed graph.
        sample_weight : array-like of shape (n_samples,), optional
            A factor on each row's `label_loss`, which must then be given. A row of weight 0 stays
            in the graph, as if it had no label.

        Returns
        -------
        self
            The fitted classifier.
        """
        graph, nodes = self._fit_graph(X, y)
        labels = self._read_labels(y, graph.n_nodes, nodes)
        self._solve(
            _weighted(self._make_problem(graph, labels.as_categorical()), sample_weight, nodes)
        )
        return self._set_distributions(labels, self.solution_.scores, self.solution_.unreached)


@parameters
class PropagationRegressor(LossMixin, GraphMixin, RegressorMixin, BaseEstimator):
    """Fills in real values from a few, under losses of your own.

    With `Y` the known values, and `w_e` the weight of the edge between `i` and `j`, it solves the
    problem `Propagation` over the `F` within `bounds`::

        minimise  sum_e w_e edge_loss(F_i - F_j) + label_weight sum_known label_loss(F_i, Y_i)

    By default each unknown value is the weighted mean of its neighbours'. For noisy values, give a
    `label_loss`. The losses see the values in their own units, so give a `FittedLoss` a `span` in
    those. It alone need not be convex, and the optimum is then local.

    Parameters
    ----------
    $graph_parameters
    $loss_parameters
    bounds : tuple of float, "auto" or None, default="auto"
        The least and the greatest value of an entry of `F`. "auto" is the range of the known ones.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The values found for each training row.
    unreached_ : ndarray of bool
        The rows that no known value reaches, which get the mean of those. If the outputs have
        different gaps, it has a column for each.
    $problem_
    $features

    References
    ----------
    $zhu

    Examples
    --------
    >>> model = PropagationRegressor(n_neighbors=1).fit([[0], [1], [8], [9]], [2.5, None, None, 7])
    >>> model.predict([[2], [7]]).round(6)
    array([2.5, 7. ])
    """

    bounds: Any = "auto"

    @_weighted_if_fitted
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Build the graph, and give every row of `X` values from the known entries of `y`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            All the rows, or the graph if it is "precomputed".
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The values, with NaN or None where they are unknown; -1 is a value. A Series, DataFrame
            or dict is matched by name with the nodes of a precomputed graph.
        sample_weight : array-like of shape (n_samples,), optional
            A factor on each row's `label_loss`, which must then be given. A row of weight 0 stays
            in the graph, as if it had no value.

        Returns
        -------
        self
            The fitted regressor.
        """
        graph, nodes = self._fit_graph(X, y)
        if nodes is None and graph.nodes is not None and row_names(y) is not None:
            y = y.set_axis(graph.nodes) if len(y) == graph.n_nodes else y.to_numpy()
        self.problem_ = _weighted(self._make_problem(graph, _as_values(y)), sample_weight, nodes)
        self.solution_ = self.problem_.solve(self.solver)
        self.transduction_, self.unreached_ = self.solution_.values, self.solution_.unreached
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Average the `transduction_` of each row's training neighbours, by their weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The new rows or, if the graph is "precomputed", their weights to the training nodes.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The values. A row without neighbours gets the mean of the known ones.
        """
        check_is_fitted(self)
        mean = self.problem_.shares  # averaged apart from it, so that a constant stays one
        rest = self._neighborhood.average(self, X, per_entry(self.transduction_) - mean, 0.0)
        return (mean + rest).reshape(-1, *self.transduction_.shape[1:])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the R² of `predict` on the values that are known, as a mean over the outputs.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The rows to predict.
        y : array-like of shape (n_queries,) or (n_queries, n_outputs)
            Their true values. Those that are NaN are left out.
        sample_weight : array-like of shape (n_queries,), optional
            The weight of each row.

        Returns
        -------
        float
            1 for exact predictions, and 0 for those no better than the mean.
        """
        predicted, nodes = per_entry(self.predict(X)), X.nodes if isinstance(X, Graph) else None
        truth = per_entry(rows_of(_as_values(y)).for_nodes(len(predicted), nodes)[0])
        if truth.shape != predicted.shape:
            raise InputError(f"y has shape {truth.shape}, but the predictions {predicted.shape}.")
        weights = np.ones(len(truth)) if sample_weight is None else sample_weight
        weights = node_weights(weights, "sample_weight", ~np.isnan(truth).all(axis=1), nodes)
        scores = [
            r2_score(true[known], guessed[known], sample_weight=weights[known])
            for true, guessed, known in zip(truth.T, predicted.T, ~np.isnan(truth.T), strict=True)
        ]
        return float(np.mean(scores))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags


def _as_values(y: Any) -> Values:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    is_plain = isinstance(y, np.ndarray | pd.Series | pd.DataFrame) or sp.issparse(y)
    return Values(np.asarray(y) if hasattr(y, "__array__") and not is_plain else y)

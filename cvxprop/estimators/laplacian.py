"""Classifiers that smooth the labels over one graph."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import softmax

from cvxprop.estimators.base import parameters
from cvxprop.estimators.graph_classifier import GraphClassifier
from cvxprop.estimators.label_sets import LabelSets
from cvxprop.formulations.harmonic import Harmonic
from cvxprop.formulations.local_global import LocalGlobal
from cvxprop.formulations.poisson import Poisson
from cvxprop.formulations.propagation import EdgeLoss, LabelLoss, Propagation
from cvxprop.graphs.graph import Graph

_CERTAIN = 50.0


@parameters
class HarmonicClassifier(GraphClassifier):
    """Minimises `sum_e w_e ||F_i - F_j||^2` with the labels clamped; see `Harmonic`.

    >>> HarmonicClassifier(n_neighbors=1).fit([[0], [1], [8], [9]], [3, -1, -1, 7]).transduction_
    array([3, 3, 7, 7])
    """

    def _make_problem(self, graph: Graph, y: Any) -> Harmonic:
        return Harmonic(graph, y, unlabeled=None)


@parameters
class LocalGlobalClassifier(GraphClassifier):
    """Minimises the normalised energy plus `mu ||F - Y||^2`; see `LocalGlobal`.

    >>> model = LocalGlobalClassifier(n_neighbors=1).fit([[0], [1], [8], [9]], [3, -1, -1, 7])
    >>> model.predict([[2], [7]])
    array([3, 7])
    """

    alpha: float = 0.99

    def _make_problem(self, graph: Graph, y: Any) -> LocalGlobal:
        return LocalGlobal(graph, y, alpha=self.alpha, unlabeled=None)


@parameters
class PoissonClassifier(GraphClassifier):
    """Minimises the energy less the work of label sources that sum to zero; see `Poisson`.

    Its scores have either sign, so the probabilities are their softmax at unit spread.

    >>> PoissonClassifier(n_neighbors=2).fit([[0], [1], [8], [9]], [3, -1, -1, 7]).transduction_
    array([3, 3, 7, 7])
    """

    def _make_problem(self, graph: Graph, y: Any) -> Poisson:
        return Poisson(graph, y, unlabeled=None)

    def _propagate(self, graph: Graph, labels: LabelSets) -> tuple[np.ndarray, np.ndarray]:
        scores, unreached = super()._propagate(graph, labels)
        spread = self.solution_.x.std() or 1.0
        settled = scores - self.solution_.x  # the class of a component that has only one
        return softmax(self.solution_.x / spread + _CERTAIN * settled, axis=1), unreached


@parameters
class PropagationClassifier(GraphClassifier):
    """Minimises your own edge and label losses; see `Propagation`, whose `fit` is `fit_on` here.

    >>> model = PropagationClassifier(n_neighbors=2, edge_loss=cp.abs)
    >>> model.fit([[0], [1], [8], [9]], [3, -1, -1, 7]).transduction_
    array([3, 3, 7, 7])
    """

    edge_loss: EdgeLoss = cp.square
    label_loss: LabelLoss = None
    label_weight: float = 1.0
    normalized: bool = False
    fit_on: str = "labeled"
    bounds: tuple[float, float] | None = (0, 1)

    def _make_problem(self, graph: Graph, y: Any) -> Propagation:
        return Propagation(
            graph,
            y,
            edge_loss=self.edge_loss,
            label_loss=self.label_loss,
            label_weight=self.label_weight,
            normalized=self.normalized,
            fit=self.fit_on,
            bounds=self.bounds,
            unlabeled=None,
        )

"""Poisson learning: the labels are sources and sinks, and not clamped values."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.immutable import shares_arguments
from cvxprop.formulations.energy import quadratic_energy
from cvxprop.graphs.graph import mean_degree, structure_of
from cvxprop.labels.graph_problem import GraphProblem
from cvxprop.labels.values import Values
from cvxprop.numerics.blocks import row_batches
from cvxprop.support.checks import read_only
from cvxprop.support.labels import UNKNOWN, refuse_targets

ALIKE = 1e-12


class Poisson(GraphProblem):
    """Poisson learning, which suits very few labels.

    ::

        minimise  sum_e w_e ||F_i - F_j||^2 / 2 - sum_l (Y_i - mean_l Y) . F_i   subject to d'F = 0

    With very few labels the harmonic function is flat except for a spike at each, and one class
    takes nearly every node. Sources that sum to zero do not have that fault.

    The mean and the constraint are taken in each component. `x` and the scores are `F`, except
    that a component whose labels are all the same, where `F = 0`, scores that label.

    Parameters
    ----------
    graph : Graph, or anything that `Graph` accepts
        The nodes and their weights `w`.
    y : array_like, Series, dict or SoftLabels
        A label for each node, where None, NaN, "" and -1 mean unknown; or probabilities.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    graph, classes, labeled, targets, shares, unreached
        As for `GraphProblem`; `targets` is `Y`.

    References
    ----------
    Calder, Cook, Thorpe and Slepčev, "Poisson Learning: Graph Based Semi-Supervised Learning at
    Very Low Label Rates", 2020.

    Examples
    --------
    >>> cx.Poisson(path, ["a", None, None, None, "b"]).solve().scores[:, 1].round(2) + 0
    array([-1. , -0.5,  0. ,  0.5,  1. ])
    """

    @shares_arguments
    def __init__(self, graph: Any, y: Any, *, unlabeled: Any = UNKNOWN) -> None:
        refuse_targets(y, "Poisson", Values)
        super().__init__(graph, y, unlabeled=unlabeled)
        self.scale = self.variable_scale = 1 / mean_degree(self.graph)

    @cached_property
    def sources(self) -> np.ndarray:
        """On the labelled rows, `Y` minus the mean labelled row of their component."""
        return read_only(sources_of(self))

    def formulate(self) -> cp.Problem:
        """The statement."""
        F, degrees = cp.Variable(self.targets.shape, name="x"), self.graph.degrees
        energy = quadratic_energy(F, self.graph.laplacian())
        work = cp.sum(cp.multiply(self.sources, F))
        means = structure_of(self.graph).component_means(degrees + (degrees == 0))
        return cp.Problem(cp.Minimize(energy / 2 - work), [means @ F == 0])

    def scores(self, x: np.ndarray) -> np.ndarray:
        """`x`, plus the label of a component that has only one."""
        components, known = self.graph.components, self.labeled
        differing = row_sizes(sources_of(self), known) > ALIKE
        is_mixed = np.bincount(components[known], differing, len(self._label_means)) > 0
        levels = (self._label_means * ~is_mixed[:, None])[components]
        return np.add(x, levels, out=levels)

    @cached_property
    def _label_means(self) -> np.ndarray:
        return (structure_of(self.graph).component_means(self.labeled) @ self.targets).round(14)


def sources_of(problem: Poisson) -> np.ndarray:
    """Its `sources`, which are not kept: with many classes they are as large as the answer."""
    sources, rows = problem.targets.copy(), np.flatnonzero(problem.labeled)
    means, components = problem._label_means, problem.graph.components  # noqa: SLF001
    for part in row_batches(rows, sources):
        sources[part] -= means[components[part]]
    return sources


def row_sizes(matrix: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The largest magnitude in each of the chosen rows."""
    parts = row_batches(np.flatnonzero(chosen), matrix)
    return np.concatenate([np.abs(matrix[part]).max(axis=1) for part in parts])

"""The smallest cut of the graph into classes of given sizes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.immutable import shares_arguments
from cvxprop.core.problem import Problem
from cvxprop.core.solution import Solution
from cvxprop.core.solve.points import as_point
from cvxprop.formulations.energy import quadratic_energy
from cvxprop.graphs.graph import mean_degree
from cvxprop.labels.class_solution import ClassificationSolution, by_class
from cvxprop.labels.graph_problem import GraphProblem
from cvxprop.labels.values import Values
from cvxprop.support.checks import as_number, read_only
from cvxprop.support.errors import InputError
from cvxprop.support.labels import UNKNOWN, refuse_targets


class BalancedCut(GraphProblem):
    """A cut into classes of known sizes, which suits very few labels.

    With `m` the sizes::

        minimise    trace(F'LF) - s trace(F'DF)
        subject to  rows of F on the simplex,  F'1 = m,  F = Y on the labelled nodes

    `x` and the scores are `F`. The second term drives each row to one class, and is concave, so
    `solve` finds a local optimum: a point that solves its own `step`. That is what `verify` checks.
    `to_cvxpy` gives the convex problem at `s = 0`, from which the steps are made.

    Parameters
    ----------
    graph : Graph, or anything that `Graph` accepts
        The nodes and their weights.
    y : array_like, Series, dict or SoftLabels
        A label for each node, where None, NaN, "" and -1 mean unknown; or probabilities.
    class_sizes : array_like, dict or pair of them, optional
        How many nodes each class has, labelled ones included; or shares that add up to 1. The
        default is the labelled shares, which a few labels give only roughly. For limits, give a
        pair `(lower, upper)` of those, or a dict with a pair for each class.
    s : float
        The weight of the concave term, from 0 to below 1. It is raised to this in three stages.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    class_sizes : ndarray
        `m`, in the order of `classes`; or two rows, of its lower and upper limits.
    graph, classes, labeled, targets, shares, unreached
        As for `GraphProblem`; `targets` is `Y`.

    References
    ----------
    The problem is that of CutSSL, https://github.com/Mishne-Lab/CutSSL.

    Examples
    --------
    >>> problem = cx.BalancedCut(path, ["a", None, None, None, "b"], class_sizes={"a": 2, "b": 3})
    >>> problem.solve().labels.tolist(), cx.verify(problem).ok
    (['a', 'a', 'b', 'b', 'b'], True)
    """

    @shares_arguments
    def __init__(
        self,
        graph: Any,
        y: Any,
        *,
        class_sizes: Any = None,
        s: float = 0.2,
        unlabeled: Any = UNKNOWN,
    ) -> None:
        refuse_targets(y, "BalancedCut", Values)
        super().__init__(graph, y, unlabeled=unlabeled)
        self.s, self.scale = as_number(s, "s", 0, 1, closed="["), mean_degree(self.graph)
        self.class_sizes = read_only(self._read_sizes(class_sizes))

    def _read_sizes(self, given: Any) -> np.ndarray:
        n, labels = self.graph.n_nodes, self.targets.sum(axis=0)
        if (limits := _as_limits(given)) is not None:
            return self._read_limits(limits, labels)
        sizes = self.shares if given is None else by_class(given, "class_sizes", self.classes)
        if not np.isclose(sizes.sum(), [1, n], rtol=1e-6).any():
            raise InputError(
                f"class_sizes add up to {sizes.sum():g}. Give counts that add up to the {n:,} "
                "nodes, or shares that add up to 1."
            )
        sizes = sizes * (n / sizes.sum())
        if len(short := np.flatnonzero(sizes < labels * (1 - 1e-12))):
            c = short[0]
            raise InputError(
                f"class_sizes gives {self.classes.tolist()[c]!r} {sizes[c]:g} nodes, but it has "
                f"{labels[c]:g} labels. The sizes include the labelled nodes."
            )
        return sizes

    def _read_limits(self, limits: Any, labels: np.ndarray) -> np.ndarray:
        n = self.graph.n_nodes
        lower, upper = sizes = np.array(
            [by_class(each, "class_sizes", self.classes, may_be_zero=True) for each in limits]
        )
        sizes *= n if upper.max() <= 1 else 1
        if len(short := np.flatnonzero(upper < np.maximum(lower, labels) * (1 - 1e-12))):
            raise InputError(
                f"class_sizes lets {self.classes.tolist()[short[0]]!r} have at most "
                f"{upper[short[0]]:g} nodes, which is below its lower limit or its labels. Give "
                "(lower, upper), each by class."
            )
        if not np.maximum(lower, labels).sum() * (1 - 1e-12) <= n <= upper.sum() * (1 + 1e-12):
            raise InputError(
                f"class_sizes allows from {np.maximum(lower, labels).sum():g} to {upper.sum():g} "
                f"nodes in all, but there are {n:,}. Give (lower, upper), each by class."
            )
        return sizes

    def formulate(self) -> cp.Problem:
        """The statement without its concave term."""
        F, known = cp.Variable(self.targets.shape, name="x"), self.labeled
        on_the_simplex = [F >= 0, F <= 1, cp.sum(F, axis=1) == 1]
        sums, m = cp.sum(F, axis=0), self.class_sizes
        sizes = [sums == m] if m.ndim == 1 else [m[0] <= sums, sums <= m[1]]
        given = [*sizes, F[known] == self.targets[known]]
        energy = quadratic_energy(F, self.graph.laplacian())
        return cp.Problem(cp.Minimize(energy), [*on_the_simplex, *given])

    def make_solution(self, plain: Solution) -> ClassificationSolution:
        """Unreached nodes keep their rows of `F`, so that the classes keep their sizes."""
        return dataclasses.replace(super().make_solution(plain), scores=plain.x)

    def step(self, x: Any) -> "CutStep":
        """The convex problem in which the concave term is replaced by its tangent at a point.

        Parameters
        ----------
        x : array_like or Solution
            The point.

        Returns
        -------
        CutStep
            A `Problem`, with the extra terms of this one.
        """
        return CutStep(self, as_point(self, x, "x")).with_terms_of(self)


def _as_limits(given: Any) -> Any:
    """The lower and the upper sizes, if it has two for each class."""
    if isinstance(given, Mapping):
        is_pairs = given and all(np.shape(each) == (2,) for each in given.values())
        return (
            [{name: pair[end] for name, pair in given.items()} for end in (0, 1)]
            if is_pairs
            else None
        )
    is_pair = (
        isinstance(given, tuple | list | np.ndarray) and np.iterable(given) and len(given) == 2
    )
    return given if is_pair and all(map(np.iterable, given)) else None


class CutStep(Problem):
    """What `BalancedCut.step` returns. Under the constraints of the cut::

        minimise  trace(F'LF) - s trace(A'D(2F - A))

    Parameters
    ----------
    cut : BalancedCut
        The whole problem.
    anchor : ndarray
        `A`, where the tangent touches.
    """

    @shares_arguments
    def __init__(self, cut: BalancedCut, anchor: np.ndarray) -> None:
        self.cut, self.anchor, self.scale = cut, read_only(anchor), cut.scale

    def formulate(self) -> cp.Problem:
        """The statement."""
        convex, A = self.cut.formulate(), self.anchor
        pull = self.cut.s * self.cut.graph.degrees[:, None] * A
        tangent = 2 * cp.sum(cp.multiply(pull, convex.var_dict["x"])) - np.sum(pull * A)
        return cp.Problem(cp.Minimize(convex.objective.expr - tangent), convex.constraints)

"""Propagation with your own losses, and the minimum cut as its best-known case."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.core.graph_problem import GraphProblem
from cvxprop.core.solution import ClassificationSolution
from cvxprop.formulations.losses import checked_loss, is_one_sided, typical_size
from cvxprop.graphs.graph import mean_degree
from cvxprop.numerics.structure import inverse_roots
from cvxprop.support.checks import as_array, as_choice, as_number, read_only
from cvxprop.support.errors import DegenerateWarning, InputError
from cvxprop.support.labels import UNKNOWN

EdgeLoss = Callable[[cp.Expression], cp.Expression]
LabelLoss = Callable[[cp.Expression, np.ndarray], cp.Expression] | None


class _PresentScale:
    """The `scale` of a loss with Parameters, which follows their values until it is set."""

    def __get__(self, problem: Any, owner: type) -> float:
        return 1.0 if problem is None else problem._scale_for(problem._sample_edge_losses())  # noqa: SLF001


class Propagation(GraphProblem):
    """Label propagation with your own convex losses.

    ::

        minimise  sum_e w_e edge_loss(F_i - F_j) + label_weight sum_l label_loss(F_i, Y_i)

    over `F` within `bounds`. `x` and the scores are `F`, `n x k`. Rows that no label reaches are
    held at the labelled class shares.

    Parameters
    ----------
    graph : Graph, or anything that `Graph` accepts
        The nodes and their weights `w`.
    y : array_like, Series or dict
        A label for each node. None, NaN, "" and -1 mean unknown.
    edge_loss : callable
        From the `m x k` differences, for `i < j`, to a convex CVXPY expression with one value per
        entry or one per row.
    label_loss : callable, optional
        The same, from `(F, Y)`. Without it, the labels are clamped.
    label_weight : float
        The weight of the label loss.
    normalized : bool
        Whether the differences are those of `F_i / sqrt(d_i)`.
    fit : {"labeled", "all"}
        The nodes over which the label loss is summed.
    bounds : pair of float, or None
        The least and the largest value of `F`.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    graph, classes, labeled, targets, shares, unreached
        As for `GraphProblem`; `targets` is `Y`.

    Examples
    --------
    >>> problem = cx.Propagation(path, [0, -1, -1, 1, -1], edge_loss=lambda d: cp.huber(d, 0.1))
    >>> problem.solve().labels, cx.verify(problem).ok
    (array([0, 0, 1, 1, 1]), True)
    """

    scale = _PresentScale()  # type: ignore[assignment]
    _is_one_sided = False

    def __init__(
        self,
        graph: Any,
        y: Any,
        *,
        edge_loss: EdgeLoss = cp.square,
        label_loss: LabelLoss = None,
        label_weight: float = 1.0,
        normalized: bool = False,
        fit: str = "labeled",
        bounds: tuple[float, float] | None = (0, 1),
        unlabeled: Any = UNKNOWN,
    ) -> None:
        super().__init__(graph, y, unlabeled=unlabeled)
        self.edge_loss, self.label_loss = edge_loss, label_loss
        self.label_weight = as_number(label_weight, "label_weight")
        if normalized not in (True, False):
            raise InputError(f"normalized must be True or False, got {normalized!r}.")
        self.normalized, self.fit = bool(normalized), as_choice(fit, "fit", ("labeled", "all"))
        self.bounds = None if bounds is None else _read_bounds(bounds)
        if label_loss is None and self.fit == "all":
            raise InputError('fit="all" needs a label_loss; without one, the labels are clamped.')
        held = self.boundary_values[self.boundary]
        if self.bounds and held.size and not np.array_equal(held, held.clip(*self.bounds)):
            raise InputError(
                f"bounds={bounds} must contain the clamped labels, 0 and 1, and the class shares "
                "of unreached nodes. Widen it, or give a label_loss."
            )
        edge_losses = self._sample_edge_losses()
        if label_loss is not None:
            self._label_losses(cp.Variable((int(self.fitted.sum()), len(self.classes)), name="F"))
        self._is_one_sided = is_one_sided(edge_losses)
        if not edge_losses.parameters():
            self.scale = self._scale_for(edge_losses)

    @cached_property
    def boundary(self) -> np.ndarray:
        """A mask of the nodes that are held at their `boundary_values`."""
        return read_only(self.unreached | (self.labeled & (self.label_loss is None)))

    @cached_property
    def fitted(self) -> np.ndarray:
        """A mask of the nodes over which the label loss is summed."""
        return read_only(self.labeled | (self.fit == "all"))

    def formulate(self) -> cp.Problem:
        """The statement."""
        F, graph = cp.Variable(self.targets.shape, name="x"), self.graph
        total = cp.Constant(0.0)
        if graph.n_edges:
            B = graph.incidence
            B = sp.csr_array(B * inverse_roots(graph.degrees)) if self.normalized else B
            total += cp.sum(graph.edge_weights @ self._edge_losses(B @ F))
        if self.label_loss is not None:
            total += self.label_weight * cp.sum(self._label_losses(F[self.fitted]))
        constraints = [] if self.bounds is None else [self.bounds[0] <= F, self.bounds[1] >= F]
        if self.boundary.any():
            constraints.append(F[self.boundary] == self.boundary_values[self.boundary])
        return cp.Problem(cp.Minimize(total), constraints)

    def solution_warnings(self, solution: ClassificationSolution) -> list[Warning]:
        """Also says if the edge loss orders the nodes, which is hardly ever meant."""
        warnings = super().solution_warnings(solution)
        if not self._is_one_sided:
            return warnings
        message = (
            "Your edge_loss is defined for differences of one sign only, so CVXPY makes that sign "
            "a constraint on every edge. For a power of a difference, take cp.abs first."
        )
        others = [w for w in warnings if not isinstance(w, DegenerateWarning)]
        return [*others, DegenerateWarning(message)]

    def _sample_edge_losses(self) -> cp.Expression:
        return self._edge_losses(
            cp.Variable((self.graph.n_edges or 1, len(self.classes)), name="d")
        )

    def _scale_for(self, edge_losses: cp.Expression) -> float:
        return typical_size(edge_losses) * (1.0 if self.normalized else mean_degree(self.graph))

    def _edge_losses(self, differences: cp.Expression) -> cp.Expression:
        return checked_loss(self.edge_loss, "edge_loss", differences)

    def _label_losses(self, F: cp.Expression) -> cp.Expression:
        return checked_loss(self.label_loss, "label_loss", F, self.targets[self.fitted])


class MinCut(Propagation):
    """Each class's cheapest cut from the other classes.

    ::

        minimise  sum_e w_e |F_i - F_j|   subject to F = Y on the labelled nodes

    The optimum need not be unique. With more than two classes, a node may be on no class's side;
    its scores are then zero, it is `tied`, and its neighbours decide its label.

    Parameters
    ----------
    graph : Graph, or anything that `Graph` accepts
        The nodes and their weights `w`.
    y : array_like, Series or dict
        A label for each node. None, NaN, "" and -1 mean unknown.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    graph, classes, labeled, targets, shares, unreached
        As for `GraphProblem`; `targets` is `Y`.

    References
    ----------
    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007,
    section 2.2.2.

    Examples
    --------
    >>> W = np.diag([3.0, 1, 2], 1)
    >>> cx.MinCut(W + W.T, ["a", None, None, "b"]).solve().labels.tolist()
    ['a', 'a', 'b', 'b']
    """

    def __init__(self, graph: Any, y: Any, *, unlabeled: Any = UNKNOWN) -> None:
        super().__init__(graph, y, edge_loss=cp.abs, unlabeled=unlabeled)


def _read_bounds(bounds: Any) -> tuple[float, float]:
    ends = as_array(bounds, "bounds", 1, finite=False)
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise InputError(
            f"bounds must be None, or two finite numbers, low then high; got {bounds!r}."
        )
    return float(ends[0]), float(ends[1])

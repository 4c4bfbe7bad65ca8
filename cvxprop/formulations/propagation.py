"""Propagation with your own losses."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.fitted_atom import fitted_atoms
from cvxprop.compiler.refusal import show
from cvxprop.core.immutable import shares_arguments
from cvxprop.core.problem import Problem
from cvxprop.core.solve.points import as_point
from cvxprop.core.statement import statement_of
from cvxprop.formulations.losses import checked_loss, is_one_sided, span_warnings, typical_size
from cvxprop.formulations.majorant import majorant
from cvxprop.graphs.graph import mean_degree, structure_of
from cvxprop.labels.class_solution import ClassificationSolution
from cvxprop.labels.classification import targets_of
from cvxprop.labels.graph_problem import GraphProblem
from cvxprop.labels.targets import per_entry, per_node
from cvxprop.labels.values import node_weights
from cvxprop.numerics.structure import inverse_roots
from cvxprop.support.checks import as_array, as_choice, as_number, in_order_of, read_only
from cvxprop.support.display import brief
from cvxprop.support.errors import DegenerateWarning, InputError
from cvxprop.support.labels import UNKNOWN
from cvxprop.support.moved import moved_to

__getattr__ = moved_to("cvxprop.formulations.min_cut", "MinCut")

EdgeLoss = Callable[[cp.Expression], cp.Expression]
LabelLoss = Callable[[cp.Expression, np.ndarray], cp.Expression] | None


class _DefaultBounds(tuple[float, float]):
    """Bounds that were not asked for, and so give way to the range of `Values`."""


_UNLESS_VALUES = _DefaultBounds((0, 1))


class _WidenedBounds(tuple[float, float]):
    """Bounds of which the ends that `moved` were taken out to the clamped targets."""

    moved: tuple[bool, bool]


class _PresentScale:
    """The `scale` of a loss with Parameters, which follows their values until it is set."""

    def __get__(self, problem: Any, owner: type) -> float:
        return 1.0 if problem is None else problem._scale_for(problem._sample_edge_losses())  # noqa: SLF001


class Propagation(GraphProblem):
    """Label propagation with your own losses.

    ::

        minimise  sum_e w_e edge_loss(F_i - F_j) + sum_l label_weight_i label_loss(F_i, Y_i)

    over `F` within `bounds`. `x` and the scores are `F`, `n x k`. Rows that no label reaches are
    held at the labelled class shares, or at the mean of the known values.

    The losses must be convex, except for a `FittedLoss`. If one is not, `solve` takes
    convex-concave steps from the harmonic function to a local optimum: a point that solves its own
    `step`. That is what `verify` checks.

    Parameters
    ----------
    graph : Graph, or anything that `Graph` accepts
        The nodes and their weights `w`.
    y : array_like, Series, dict, SoftLabels or Values
        A label for each node, where None, NaN, "" and -1 mean unknown; or numbers in their place.
    edge_loss : callable
        From the `m x k` differences, for `i < j`, to a convex CVXPY expression with one value per
        entry or one per row; or a `FittedLoss`, which that expression may also hold.
    label_loss : callable, optional
        The same, from `(F, Y)`. Without it, the labels are clamped.
    label_weight : float, array_like, Series, dict or cvxpy.Parameter
        The weight of the label loss, or one for each node. A label of weight 0 is ignored.
    normalized : bool
        Whether the differences are those of `F_i / sqrt(d_i)`.
    fit : {"labeled", "all"}
        The nodes over which the label loss is summed. An unknown row of `Y` is zero for classes,
        and the mean of the known rows for `Values`.
    bounds : pair of float, "auto" or None
        The least and the largest value of `F`. Left out or "auto", it is 0 and 1, or for `Values`
        the range of the known ones.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    graph, classes, labeled, targets, shares, unreached
        As for `GraphProblem`; `targets` is `Y`.
    bounds : pair of float, or None
        The bounds that hold.
    label_weight : float, ndarray or cvxpy.Parameter
        The weight, or one for each node in order.

    Examples
    --------
    >>> problem = cx.Propagation(path, [0, -1, -1, 1, -1], edge_loss=lambda d: cp.huber(d, 0.1))
    >>> problem.solve().labels, cx.verify(problem).ok
    (array([0, 0, 1, 1, 1]), True)
    """

    scale = _PresentScale()  # type: ignore[assignment]
    _is_one_sided, _is_convex, _has_fitted_loss = False, True, False

    @shares_arguments
    def __init__(
        self,
        graph: Any,
        y: Any,
        *,
        edge_loss: EdgeLoss = cp.square,
        label_loss: LabelLoss = None,
        label_weight: Any = 1.0,
        normalized: bool = False,
        fit: str = "labeled",
        bounds: tuple[float, float] | str | None = _UNLESS_VALUES,
        unlabeled: Any = UNKNOWN,
    ) -> None:
        super().__init__(graph, y, unlabeled=unlabeled)
        self.edge_loss, self.label_loss = edge_loss, label_loss
        if normalized not in (True, False):
            raise InputError(f"normalized must be True or False, got {normalized!r}.")
        self.normalized, self.fit = bool(normalized), as_choice(fit, "fit", ("labeled", "all"))
        self.label_weight = self._read_weights(label_weight)
        self.bounds = _read_bounds(bounds, self.target_range if self.has_values else np.eye(2))
        if label_loss is None and self.fit == "all":
            raise InputError('fit="all" needs a label_loss; without one, the labels are clamped.')
        held = self.boundary_values[self.boundary]
        if self.bounds and held.size and not np.array_equal(held, held.clip(*self.bounds)):
            raise InputError(
                f"bounds={bounds} must contain the clamped labels and the rows of unreached nodes, "
                f"from {held.min():g} to {held.max():g}. Widen it, or give a label_loss."
            )
        edge_losses = self._sample_edge_losses()
        losses = [edge_losses]
        if label_loss is not None:
            Y = self.fitted_targets[rows := self._fitted_rows]
            losses.append(_label_losses(self, cp.Variable(Y.shape, name="F"), Y, rows))
        self._is_convex = all(loss.is_convex() for loss in losses)
        self._has_fitted_loss = any(list(fitted_atoms(loss)) for loss in losses)
        self._is_one_sided = is_one_sided(edge_losses)
        if not edge_losses.parameters():
            self.scale = self._scale_for(edge_losses)
        elif self.has_values:
            del self.scale

    @cached_property
    def unreached(self) -> np.ndarray:
        """A mask of the nodes in components that hold no label of positive weight."""
        return read_only(~structure_of(self.graph).connected_to(self._counted))

    @cached_property
    def boundary(self) -> np.ndarray:
        """A mask of the nodes that are held at their `boundary_values`."""
        return read_only(self.unreached | (self.labeled & (self.label_loss is None)))

    @cached_property
    def fitted(self) -> np.ndarray:
        """A mask of the nodes over which the label loss is summed."""
        return read_only(self.labeled | (self.fit == "all"))

    @cached_property
    def fitted_targets(self) -> np.ndarray:
        """The `Y` that the label loss sees: `targets`, with their mean for unknown values."""
        if not self.has_values or (self.fit == "labeled" and self.labeled.ndim == 1):
            return self.targets
        return read_only(np.where(per_entry(self.labeled), self.targets, self.shares))

    def formulate(self) -> cp.Problem:
        """The statement."""
        F, graph = cp.Variable(self.targets.shape, name="x"), self.graph
        B = graph.incidence
        B = sp.csr_array(B * inverse_roots(graph.degrees)) if self.normalized else B
        edges = (graph.edge_weights, B @ F) if graph.n_edges else None
        return stated_with(self, F, edges, self.fitted_targets, self.boundary_values, self.bounds)

    def step(self, x: Any) -> "PropagationStep":
        """The convex problem in which the losses' concave parts are replaced by their tangents.

        Parameters
        ----------
        x : array_like or Solution
            The point where they touch.

        Returns
        -------
        PropagationStep
            A `Problem`, with the extra terms of this one.
        """
        return PropagationStep(self, as_point(self, x, "x")).with_terms_of(self)

    def solution_warnings(self, solution: ClassificationSolution) -> list[Warning]:
        """Also says if a fitted loss is used beyond its span, or the edge loss orders the nodes."""
        warnings = super().solution_warnings(solution)
        if self._has_fitted_loss:
            warnings += span_warnings(statement_of(self), solution.x)
        if not self._is_one_sided:
            return warnings
        message = (
            "Your edge_loss is defined for differences of one sign only, so CVXPY makes that sign "
            "a constraint on every edge. For a power of a difference, take cp.abs first."
        )
        others = [w for w in warnings if not isinstance(w, DegenerateWarning)]
        return [*others, DegenerateWarning(message)]

    def _formula(self) -> str:
        difference = "F_i/sqrt(d_i) - F_j/sqrt(d_j)" if self.normalized else "F_i - F_j"
        objective, limits = f"sum_e w_e edge_loss({difference})", ["F = Y on the labelled nodes"]
        if self.label_loss is not None:
            rows, limits = "i" if self.fit == "all" else "(i labelled)", []
            objective += f" + sum_{rows} label_weight_i label_loss(F_i, Y_i)"
        limits += [f"{self.bounds[0]:g} <= F <= {self.bounds[1]:g}"] if self.bounds else []
        return f"minimise  {objective}" + f"\nsubject to  {',  '.join(limits)}" * bool(limits)

    def _loss_lines(self) -> list[str]:
        d, F, Y = (cp.Variable((2, len(self.classes)), name=name) for name in "dFY")
        lines = [f"edge_loss(d) = {show(self.edge_loss(d))}"]
        if self.label_loss is not None:
            lines.append(f"label_loss(F, Y) = {show(self.label_loss(F, Y))}")
        return lines

    @property
    def _counted(self) -> np.ndarray:
        return (self.labeled.T & self._has_weight).T

    @property
    def _fitted_rows(self) -> np.ndarray:
        return per_node(self.fitted) & self._has_weight

    @property
    def _has_weight(self) -> Any:
        return isinstance(weight := self.label_weight, cp.Expression) or np.asarray(weight) > 0

    def _read_weights(self, weights: Any) -> Any:
        if weights is None or np.isscalar(weights):
            return as_number(weights, "label_weight")
        if self.label_loss is None:
            raise InputError(
                "A weight for each label, or a Parameter, needs a label_loss, such as lambda F, Y: "
                "cp.square(F - Y). Without one, the labels are clamped."
            )
        if isinstance(weights, cp.Expression):
            if weights.variables() or weights.shape not in ((), (self.graph.n_nodes,)):
                raise InputError(
                    "label_weight must be one Parameter, or have an entry for each node."
                )
            return weights
        known = per_entry(self.labeled)
        needed = per_node(self.labeled) | (self.fit == "all")
        weights = in_order_of(targets_of(self).index, weights)
        weights = node_weights(weights, "label_weight", needed, self.graph.nodes)
        if not (weights @ known).all():
            raise InputError("label_weight is 0 on every labelled node.")
        return weights

    def _sample_edge_losses(self) -> cp.Expression:
        d = cp.Variable((self.graph.n_edges or 1, len(self.classes)), name="d")
        return checked_loss(self.edge_loss, "edge_loss", d)

    def _scale_for(self, edge_losses: cp.Expression) -> float:
        size = typical_size(edge_losses, self.variable_scale if self.has_values else 1.0)
        return size * (1.0 if self.normalized else mean_degree(self.graph))


def bounds_for(problem: Propagation, known: np.ndarray) -> Any:
    """The argument `bounds` that suits these targets, in place of its own."""
    asked = _asked_bounds(problem)
    if asked is None or problem.label_loss is not None or (_is_auto(asked) and problem.has_values):
        return asked
    assert problem.bounds is not None
    low, high = problem.bounds
    widened = _WidenedBounds((min(low, known.min()), max(high, known.max())))
    widened.moved = (widened[0] < low, widened[1] > high)
    return widened


def ends_at_targets(problem: Propagation) -> tuple[bool, bool]:
    """Whether the lower and the upper bound move with the least and the largest known target."""
    if isinstance(asked := _asked_bounds(problem), _WidenedBounds):
        return asked.moved
    return (_is_auto(asked) and problem.has_values,) * 2


def _asked_bounds(problem: Propagation) -> Any:
    return problem._arguments().arguments.get("bounds", _UNLESS_VALUES)  # noqa: SLF001  its own


def _is_auto(bounds: Any) -> bool:
    return isinstance(bounds, _DefaultBounds) or (isinstance(bounds, str) and bounds == "auto")


def stated_with(
    problem: Propagation,
    F: cp.Variable,
    edges: tuple[Any, Any] | None,
    fitted: Any,
    held: Any,
    bounds: Any,
) -> cp.Problem:
    """Its statement, given the edges' weights and differences, and targets to fit and to hold."""
    total, rows = cp.Constant(0.0), problem._fitted_rows  # noqa: SLF001  of this module
    if edges:
        total += cp.sum(edges[0] @ checked_loss(problem.edge_loss, "edge_loss", edges[1]))
    if problem.label_loss is not None:
        losses, weight = _label_losses(problem, F[rows], fitted[rows], rows), problem.label_weight
        if isinstance(weight, cp.Expression):
            if weight.value is not None:
                present_weights(problem)
            weight = weight if weight.is_nonneg() else cp.abs(weight)
        total += cp.sum(weight[rows] @ losses) if np.shape(weight) else weight * cp.sum(losses)
    constraints = [] if bounds is None else [bounds[0] <= F, bounds[1] >= F]
    if problem.boundary.any():
        constraints.append(F[problem.boundary] == held[problem.boundary])
    return cp.Problem(cp.Minimize(total), constraints)


def _label_losses(
    problem: Propagation, F: cp.Expression, Y: Any, rows: np.ndarray
) -> cp.Expression:
    if problem.fitted.ndim > 1:  # an unknown entry of a row is always right
        fitted = problem.fitted[rows] * 1.0
        F = cp.multiply(fitted, F) + cp.multiply(1 - fitted, Y)
    return checked_loss(problem.label_loss, "label_loss", F, Y)


def present_weights(problem: Propagation) -> np.ndarray:
    """The `label_weight`, or the value of a Parameter in its place."""
    if not isinstance(weight := problem.label_weight, cp.Expression):
        return np.asarray(weight)
    if weight.value is None or not np.all(weight.value > 0):
        raise InputError(f"label_weight needs a positive .value, but has {brief(weight.value)}.")
    return np.asarray(weight.value)


def is_convex(problem: Propagation) -> bool:
    """Whether its losses are."""
    return problem._is_convex  # noqa: SLF001  of this module


class PropagationStep(Problem):
    """What `Propagation.step` returns.

    Each fitted loss is a convex function plus a concave one, and the latter is replaced by its
    tangent. So the objective is nowhere below the whole problem's, and equals it at the anchor.

    Parameters
    ----------
    whole : Propagation
        The whole problem.
    anchor : ndarray
        Where the tangents touch.
    """

    @shares_arguments
    def __init__(self, whole: Propagation, anchor: np.ndarray) -> None:
        self.whole, self.anchor, self.scale = whole, read_only(anchor), whole.scale
        self.variable_scale, self.variable_offset = whole.variable_scale, whole.variable_offset

    def formulate(self) -> cp.Problem:
        """The statement."""
        stated = self.whole.formulate()
        with assigned({stated.var_dict["x"]: self.anchor}):
            return cp.Problem(cp.Minimize(majorant(stated.objective.expr)), stated.constraints)


def _read_bounds(bounds: Any, target_range: np.ndarray) -> tuple[float, float] | None:
    if bounds is None:
        return None
    if _is_auto(bounds):
        return float(target_range.min()), float(target_range.max())
    ends = as_array(bounds, "bounds", 1, finite=False)
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise InputError(
            f'bounds must be None, "auto", or two finite numbers, low then high; got {bounds!r}.'
        )
    return float(ends[0]), float(ends[1])

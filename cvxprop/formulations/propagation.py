"""Propagation with your own losses, and the minimum cut as its best-known case."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.core.generic import InfeasibleError, Outcome
from cvxprop.formulations.graph_problem import GraphProblem
from cvxprop.formulations.losses import checked_loss, typical_size
from cvxprop.support.checks import as_array, as_choice, as_number
from cvxprop.support.errors import InputError, SolveError
from cvxprop.support.labels import UNKNOWN

EdgeLoss = Callable[[cp.Expression], cp.Expression]
LabelLoss = Callable[[cp.Expression, np.ndarray], cp.Expression] | None


class Propagation(GraphProblem):
    """Minimise `sum_e w_e edge_loss(F_i - F_j) + label_weight * sum_l label_loss(F_i, Y_i)`.

    `edge_loss` gets the `m x k` differences, for `i < j`, and `label_loss` gets `(F, Y)`. Each
    returns a convex CVXPY expression with one value per entry or one per row. Without a label loss,
    the labels are clamped. `normalized` uses `F_i / sqrt(d_i)` in the differences, `fit="all"` sums
    the label loss over every node, and `bounds` is the box on `F`, or None. `x` is `F`.

    >>> problem = cx.Propagation(path, [0, -1, -1, 1, -1], edge_loss=lambda d: cp.huber(d, 0.1))
    >>> problem.solve().labels, cx.verify(problem).ok
    (array([0, 0, 1, 1, 1]), True)
    """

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
        pins = self._pins()[self._pinned]
        if self.bounds and pins.size and not np.array_equal(pins, pins.clip(*self.bounds)):
            raise InputError(
                f"bounds={bounds} must contain the clamped labels, 0 and 1, and the class shares "
                "of unreached nodes. Widen it, or give a label_loss."
            )
        edge_size = typical_size(*self._losses_of_variables()["edge_loss"])
        self.scale = edge_size * (1.0 if self.normalized else self._mean_degree)

    def formulate(self) -> cp.Problem:
        """The statement."""
        F = cp.Variable(self.targets.shape, name="x")
        constraints = [] if self.bounds is None else [self.bounds[0] <= F, self.bounds[1] >= F]
        if self._pinned.any():
            constraints.append(F[self._pinned] == self._pins()[self._pinned])
        return cp.Problem(cp.Minimize(self._total_loss(F)), constraints)

    def _total_loss(self, F: cp.Expression) -> cp.Expression:
        total = cp.Constant(0.0)
        if self.graph.n_edges:
            differences = (self.graph.incidence * self._node_scales).tocsr() @ F
            total += cp.sum(self.graph.edge_weights @ self._edge_losses(differences))
        if self.label_loss is not None:
            total += self.label_weight * cp.sum(self._label_losses(F[self._fitted]))
        return total

    def _edge_losses(self, differences: cp.Expression) -> cp.Expression:
        return checked_loss(self.edge_loss, "edge_loss", differences)

    def _label_losses(self, F: cp.Expression) -> cp.Expression:
        return checked_loss(self.label_loss, "label_loss", F, self.targets[self._fitted])

    def _losses_of_variables(self) -> dict[str, tuple[cp.Expression, cp.Variable]]:
        """Each loss as an expression of a variable of its own."""
        differences = cp.Variable((self.graph.n_edges or 1, len(self.classes)), name="d")
        losses = {"edge_loss": (self._edge_losses(differences), differences)}
        if self.label_loss is not None:
            F = cp.Variable((int(self._fitted.sum()), len(self.classes)), name="F")
            losses["label_loss"] = (self._label_losses(F), F)
        return losses

    @property
    def _pinned(self) -> np.ndarray:
        return self.unreached | (self.labeled & (self.label_loss is None))

    @property
    def _fitted(self) -> np.ndarray:
        return self.labeled | (self.fit == "all")

    @cached_property
    def _node_scales(self) -> np.ndarray:
        degrees = self.graph.degrees
        return np.where(self.normalized & (degrees > 0), degrees, 1.0) ** -0.5

    def _objective(self, x: np.ndarray) -> float:
        total = self._total_loss(cp.Constant(x))
        if total.variables():  # a loss with variables of its own
            return self._assess(x).objective
        with np.errstate(all="ignore"):
            value = float(total.value)
        if np.isfinite(value) or self.bounds is None or np.array_equal(x, x.clip(*self.bounds)):
            return np.inf if np.isnan(value) else value
        return self._objective(x.clip(*self.bounds))  # a solver's answer, a hair outside the box

    def _solve_generic(self, solver: str, options: Mapping[str, Any]) -> Outcome:
        try:
            return super()._solve_generic(solver, options)
        except SolveError as error:
            limited = [
                name for name, (loss, _) in self._losses_of_variables().items() if loss.domain
            ]
            if limited and not self._terms:
                raise SolveError(
                    f"{error} Your {' or '.join(limited)} may be infinite where the labels "
                    "force it to be evaluated. For a power of a difference, take cp.abs first."
                ) from None
            if not isinstance(error, InfeasibleError) and self.bounds is None:
                raise SolveError(f"{error} Check that your losses are bounded below.") from None
            raise

    def _shape(self) -> tuple[int, ...]:
        return self.targets.shape


class MinCut(Propagation):
    """Minimise `sum_e w_e |F_i - F_j|` with the labels clamped: each class's cheapest cut.

    The optimum need not be unique. With more than two classes, a node may be on no class's side;
    it is then reported as unreached.

    >>> W = np.diag([3.0, 1, 2], 1)
    >>> cx.MinCut(W + W.T, ["a", None, None, "b"]).solve().labels.tolist()
    ['a', 'a', 'b', 'b']
    """

    def __init__(self, graph: Any, y: Any, *, unlabeled: Any = UNKNOWN) -> None:
        super().__init__(graph, y, edge_loss=cp.abs, unlabeled=unlabeled)

    def _unreached_at(self, x: np.ndarray) -> np.ndarray:
        return self.unreached | (x.max(axis=1) < 1e-6)


def _read_bounds(bounds: Any) -> tuple[float, float]:
    ends = as_array(bounds, "bounds", 1, finite=False)
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise InputError(
            f"bounds must be None, or two finite numbers, low then high; got {bounds!r}."
        )
    return float(ends[0]), float(ends[1])

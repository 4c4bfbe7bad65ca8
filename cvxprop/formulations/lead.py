"""LEAD: learn from many graphs of unknown quality, and trust only what lands beyond the margin.

The graphs' predictions are the features of a semi-supervised SVM. A good graph separates the nodes
by a wide margin, and earns a large weight. Inside the margin, a supervised baseline decides.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from cvxpy.reductions.solvers.defines import MI_SOCP_SOLVERS

from cvxprop.core.assess import Assessment
from cvxprop.core.classification import ClassificationProblem
from cvxprop.core.generic import Outcome
from cvxprop.core.problem import Problem
from cvxprop.core.solution import Answer, ClassificationSolution
from cvxprop.formulations.lead_steps import (
    LabelStep,
    MarginLoss,
    SVMStep,
    alternate,
    margin_loss_values,
    margin_losses,
)
from cvxprop.formulations.local_global import LocalGlobal
from cvxprop.graphs.graph import Graph, as_graph
from cvxprop.support.checks import as_array, as_number, read_only, refuse_entries, row_names
from cvxprop.support.errors import FallbackWarning, InputError, warn
from cvxprop.support.labels import UNKNOWN, as_label_series, read_labels
from cvxprop.support.tasks import run_tasks

MARGIN = 1 - 1e-6  # strict, because with perfect graphs every point lies on the margin


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LEADSolution(ClassificationSolution):
    """Adds `w` as `graph_weights`, and `f` at every node as `decisions`.

    `assignment` has ±1 for each unlabelled node, before the fallback; `fallback` marks the nodes
    that took the baseline's label. `history` has the objective after each step.
    """

    graph_weights: np.ndarray
    graph_names: pd.Index
    bias: float
    decisions: np.ndarray
    assignment: np.ndarray
    fallback: np.ndarray
    history: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """A row per node, with its decision value and whether it fell back."""
        return super().to_frame().assign(decision=self.decisions, fallback=self.fallback)

    def _facts(self) -> dict[str, Any]:
        named = zip(self.graph_names, self.graph_weights, strict=True)
        weights = {f"weight of {name}": f"{weight:.3f}" for name, weight in named}
        fell = f"{self.fallback.sum():,} of {len(self.assignment):,} unlabelled"
        return super()._facts() | {"fell back": fell} | weights


class LEAD(ClassificationProblem[LEADSolution]):
    """Minimise `||w||^2 / 2 + c1 sum_l h(y_i f(u_i)) + c2 sum_u h(yhat_j f(u_j))`; two classes.

    `f(u) = w'u + b`, where the rows `u` of `predictions` hold each graph's vote for the later
    class, in [-1, 1]. The labels `yhat` are ±1, with a mean within `beta` of the labelled mean.
    `h` is the hinge, or `loss`, a convex function of the margins. `x` is `(w, b)`. `baseline` has
    a label for every node, or is None for no fallback.

    `solve()` alternates to a local optimum; `solve("SCIP")` finds the global one on small cases.

    >>> votes = [[1, 0.2], [0.9, -0.8], [-1, 0.1], [-0.9, 0.7]]
    >>> cx.LEAD(votes, ["b", None, "a", None], baseline=None).solve().labels.tolist()
    ['b', 'b', 'a', 'a']
    """

    _solution_class = LEADSolution

    def __init__(
        self,
        predictions: Any,
        y: Any,
        *,
        baseline: Any,
        c1: float = 1.0,
        c2: float = 0.01,
        beta: float = 0.02,
        loss: MarginLoss = None,
        unlabeled: Any = UNKNOWN,
    ) -> None:
        self.predictions = read_only(np.asfortranarray(as_array(predictions, "predictions", 2)))
        n, n_graphs = self.predictions.shape
        nodes = row_names(predictions)
        super().__init__(y, n_nodes=n, nodes=nodes, unlabeled=unlabeled)
        self._require_two_classes("LEADClassifier")
        self.c1, self.c2 = as_number(c1, "c1"), as_number(c2, "c2")
        self.beta, self.loss = as_number(beta, "beta", closed="["), loss
        self.signs = read_only(self.targets[:, 1] - self.targets[:, 0])
        self._graph_names = getattr(predictions, "columns", pd.RangeIndex(n_graphs))
        named = nodes if nodes is not None else row_names(y)
        self._baseline = None if baseline is None else self._read_baseline(baseline, named)
        if loss is not None:
            margin_losses(loss, cp.Variable(n))

        unknown, mean = int((~self.labeled).sum()), self.signs[self.labeled].mean()
        fewest = max(math.ceil(unknown * (1 + mean - self.beta) / 2 - 1e-9), 0)
        most = min(math.floor(unknown * (1 + mean + self.beta) / 2 + 1e-9), unknown)
        nearest = math.floor(unknown * (1 + mean) / 2 + 0.5)
        self.positives = (fewest, most) if fewest <= most else (nearest, nearest)

    def _read_baseline(self, baseline: Any, nodes: pd.Index | None) -> np.ndarray:
        labels = as_label_series(baseline, "baseline", len(self.labeled), nodes).astype(object)
        codes = pd.Index(self.classes, dtype=object).get_indexer(labels)
        if len(strangers := np.flatnonzero((codes < 0) & ~self.labeled)):
            raise InputError(
                f"baseline[{strangers[0]}] is {labels.iloc[strangers[0]]!r}, which is not one "
                f"of the classes {self.classes.tolist()}. Give a class for every unlabelled node."
            )
        return codes

    @classmethod
    def from_graphs(
        cls,
        graphs: Any,
        y: Any,
        *,
        baseline: Any,
        learner: Callable[..., ClassificationProblem] = LocalGlobal,
        n_jobs: int | None = None,
        unlabeled: Any = UNKNOWN,
        **arguments: Any,
    ) -> "LEAD":
        """From a list or dict of graphs, on each of which `learner(graph, y)` is solved.

        Other arguments are those of `LEAD`. The graphs run through joblib.
        """
        named = read_graphs(graphs)
        first = next(iter(named.values()))
        labels = read_labels(y, first.n_nodes, first.nodes, unlabeled)
        scores = learner_scores(named, labels.codes, learner, n_jobs)
        votes = pd.DataFrame(votes_for(scores, 1), index=labels.index, columns=list(named))
        return cls(votes, y, baseline=baseline, unlabeled=unlabeled, **arguments)

    def svm_step(self, assignment: Any) -> SVMStep:
        """The convex problem in `(w, b)`, given ±1 for each unlabelled node."""
        count = int((~self.labeled).sum())
        labels = as_array(assignment, "assignment", 1) if np.size(assignment) else np.zeros(0)
        refuse_entries(labels, np.abs(labels) != 1, "assignment", "Each entry must be -1 or 1.")
        if len(labels) != count:
            raise InputError(f"assignment has {len(labels)} entries for {count} unlabelled nodes.")
        return self._svm_step(labels, self.c2)

    def label_step(self, x: Any) -> LabelStep:
        """The linear program in the unlabelled nodes' labels, given `(w, b)`."""
        decisions = self._decisions(self._as_point(x, "x"))[~self.labeled]
        return LabelStep(decisions, *self.positives, self.c2, self.loss)

    def formulate(self) -> cp.Problem:
        """The whole problem, as a mixed-integer program with big-M constraints."""
        x = cp.Variable(self._shape(), name="x")
        f, unknown = self.predictions @ x[:-1] + x[-1], ~self.labeled
        # The signs go into the matrix: CVXPY 1.9 infers wrong bounds for cp.multiply(signs, f).
        signed = self.signs[:, None] * np.c_[self.predictions, np.ones(len(unknown))]
        known = margin_losses(self.loss, signed[self.labeled] @ x)
        objective = cp.sum_squares(x[:-1]) / 2 + self.c1 * cp.sum(known)
        if not unknown.any():
            return cp.Problem(cp.Minimize(objective))
        positive = cp.Variable(unknown.sum(), name="positive", boolean=True)
        losses, M = cp.Variable(unknown.sum(), name="losses", nonneg=True), self._big_m()
        constraints = [
            losses >= margin_losses(self.loss, f[unknown]) - cp.multiply(M, 1 - positive),
            losses >= margin_losses(self.loss, -f[unknown]) - cp.multiply(M, positive),
            cp.sum(positive) >= self.positives[0],
            cp.sum(positive) <= self.positives[1],
        ]
        return cp.Problem(cp.Minimize(objective + self.c2 * cp.sum(losses)), constraints)

    def _big_m(self) -> np.ndarray:
        """A bound on each unlabelled node's loss, at an optimum, under either label."""
        step = self._svm_step(
            self._assignment(np.append(np.ones(self._shape()[0] - 1), 0)), self.c2
        )
        ceiling = step._solve().objective  # of a feasible point
        if self.loss is None and not self._terms:
            # ||w||^2 / 2 is below the ceiling, and a bias that clears every margin gains nothing.
            reach = np.sqrt(2 * ceiling) * np.linalg.norm(self.predictions, axis=1)
            return 2 + reach.max() + reach[~self.labeled]
        # Otherwise, box in the points whose labelled part alone is below the ceiling.
        statement = self._svm_step(np.zeros(len(step.signs) - self.labeled.sum()), 0.0)._statement()
        below = [
            statement.problem.objective.expr <= ceiling + 0.01 * abs(ceiling) + 1e-6,
            *statement.problem.constraints,
        ]
        extents = [
            max(cp.Problem(cp.Maximize(sign * entry), below).solve("CLARABEL") for sign in (1, -1))
            for entry in statement.x
        ]
        reach = np.abs(self.predictions[~self.labeled]) @ extents[:-1] + extents[-1]
        M = np.maximum(*(margin_loss_values(self.loss, sign * reach) for sign in (1, -1)))
        grid = np.linspace(-reach.max(), reach.max(), 1001)
        if not np.isfinite(M).all() or margin_loss_values(self.loss, grid).min() < 0:
            raise InputError(
                "The mixed-integer statement needs a finite loss that is not negative."
            )
        return M

    def _decisions(self, x: np.ndarray) -> np.ndarray:
        return self.predictions @ x[:-1] + x[-1]

    def _first_assignment(self) -> np.ndarray:
        return np.where(self.predictions.mean(axis=1)[~self.labeled] > 0, 1.0, -1.0)

    def _assignment(self, x: np.ndarray) -> np.ndarray:
        return self.label_step(x)._sorted_optimum()

    def _svm_step(self, assignment: np.ndarray, cost: float) -> SVMStep:
        signs = self.signs.copy()
        signs[~self.labeled] = assignment
        step = SVMStep(self.predictions, signs, np.where(self.labeled, self.c1, cost), self.loss)
        vars(step)["_terms"] = self._terms
        return step

    def _assess(self, x: np.ndarray, magnitude: float = 0.0) -> Assessment:
        if not self._holds("_svm_step", despite_terms=True):
            return super()._assess(x, magnitude)
        return self._svm_step(self._assignment(x), self.c2)._assess(x, magnitude)

    def _objective(self, x: np.ndarray) -> float:
        return self._svm_step(self._assignment(x), self.c2)._objective(x)

    def _local_steps(self, x: np.ndarray) -> dict[str, tuple[Problem, np.ndarray]] | None:
        if not self._holds("_svm_step", despite_terms=True):
            return None
        labels = self._assignment(x)
        steps: dict[str, Any] = {"SVM step": (self._svm_step(labels, self.c2), x)}
        return steps | ({"label step": (self.label_step(x), labels)} if len(labels) else {})

    def _solve_generic(self, solver: str, options: Mapping[str, Any]) -> Outcome:
        if solver.upper() in MI_SOCP_SOLVERS or not self._holds("_svm_step", despite_terms=True):
            return super()._solve_generic(solver, options)
        outcomes = []

        def fit(step: SVMStep, _: Any) -> tuple[np.ndarray, float]:
            outcomes.append(step._solve_generic(solver, options))
            return outcomes[-1].x, outcomes[-1].value - outcomes[-1].gap

        local = alternate(
            self, fit, lambda step: step._round(step._solve_generic(solver, options).x)
        )
        last, info = outcomes[-1], {"history": local.history, "local": True}
        return Outcome(
            local.x, last.value, last.solver, last.accurate, 1, local.gap, last.duals, info
        )

    def _read_out(self, answer: Answer) -> dict[str, Any]:
        x, unknown = answer.x, ~self.labeled
        decisions, assignment = self._decisions(x), self._assignment(x)
        codes, fallback = self._codes.copy(), np.zeros(len(unknown), dtype=bool)
        codes[unknown] = assignment > 0
        if self._baseline is not None:
            fallback[unknown] = assignment * decisions[unknown] < MARGIN
            codes[fallback] = self._baseline[fallback]
        return super()._read_out(Answer(np.eye(2)[codes])) | {
            "graph_weights": x[:-1],
            "graph_names": self._graph_names,
            "bias": float(x[-1]),
            "decisions": decisions,
            "assignment": assignment.astype(int),
            "fallback": fallback,
            "history": answer.info.get(
                "history", pd.DataFrame(columns=["c2", "step", "objective"])
            ),
        }

    def _warn_about(self, solution: LEADSolution) -> None:
        if solution.fallback.any() and solution.fallback[~self.labeled].all():
            typical = np.median(np.abs(self.predictions[~self.labeled]))
            warn(
                "Every unlabelled point is inside the margin, so the answer is the baseline's. "
                "The predictions are too small or tell too little: their median size is "
                f"{typical:.2g}. They should fill [-1, 1], as scores[:, 1] - scores[:, 0] does.",
                FallbackWarning,
            )

    def _shape(self) -> tuple[int, ...]:
        return (self.predictions.shape[1] + 1,)

    def _facts(self) -> dict[str, Any]:
        return {"graphs": self.predictions.shape[1]} | super()._facts()


def read_graphs(graphs: Any) -> dict[Any, Graph]:
    """Graphs of the same nodes by name, from a dict, a list, or one graph."""
    if not isinstance(graphs, Mapping):
        graphs = dict(enumerate(graphs if isinstance(graphs, list | tuple) else [graphs]))
    if not graphs:
        raise InputError("graphs is empty. Give at least one graph.")
    named = {name: as_graph(graph) for name, graph in graphs.items()}
    first = next(iter(named.values()))
    for name, graph in named.items():
        if graph.n_nodes != first.n_nodes:
            raise InputError(f"Graph {name!r} has {graph.n_nodes} nodes, not {first.n_nodes}.")
        if not (graph.nodes is None or first.nodes is None or graph.nodes.equals(first.nodes)):
            raise InputError(f"Graph {name!r} must list the same nodes as the first, in its order.")
    return named


def learner_scores(
    graphs: Mapping[Any, Graph], codes: np.ndarray, learner: Callable[..., Any], n_jobs: int | None
) -> np.ndarray:
    """The learner's scores on each graph, as a `T x n x k` array."""
    if not callable(learner):
        raise InputError(f"learner must make a problem, as cvxprop.Harmonic does; got {learner!r}.")
    y = np.where(codes >= 0, codes, np.nan)
    tasks = [(learner, graph, y) for graph in graphs.values()]
    return np.stack(list(run_tasks(_scores_on, tasks, len(tasks), "graphs", n_jobs)))


def _scores_on(learner: Callable[..., Any], graph: Graph, y: np.ndarray) -> np.ndarray:
    return learner(graph, y)._solve().scores  # a poor graph is expected here, and earns no warning


def votes_for(scores: np.ndarray, column: int) -> np.ndarray:
    """Each graph's score for one class minus its scores for the rest, `n x T`."""
    return (2 * scores[:, :, column] - scores.sum(axis=2)).T

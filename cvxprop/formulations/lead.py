"""LEAD: learn from many graphs of unknown quality, and trust only what lands beyond the margin.

The graphs' predictions are the features of a semi-supervised SVM. A good graph separates the nodes
by a wide margin, and earns a large weight. Inside the margin, a supervised baseline decides.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

from cvxprop.core.immutable import shares_arguments
from cvxprop.core.solution import Solution
from cvxprop.core.solve.points import as_point
from cvxprop.formulations.big_m import big_m
from cvxprop.formulations.lead_steps import (
    LabelStep,
    MarginLoss,
    SVMStep,
    margin_losses,
    signed_rows,
)
from cvxprop.formulations.local_global import LocalGlobal
from cvxprop.formulations.votes import learner_scores, read_graphs, votes_for
from cvxprop.labels.class_solution import ClassificationSolution
from cvxprop.labels.classification import ClassificationProblem
from cvxprop.support.checks import as_array, as_number, read_only, refuse_entries, row_names
from cvxprop.support.errors import FallbackWarning, InputError
from cvxprop.support.labels import (
    UNKNOWN,
    as_label_series,
    read_labels,
    refuse_targets,
    require_two_classes,
)

MARGIN = 1 - 1e-6  # strict, because with perfect graphs every point lies on the margin


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LEADSolution(ClassificationSolution):
    """The solution of `LEAD`. Its scores are the final labels, one-hot.

    Attributes
    ----------
    graph_weights, graph_names
        `w`, and the graph that each of its entries weighs.
    bias : float
        `b`.
    decisions : ndarray
        `f` at every node.
    assignment : ndarray
        -1 or 1 for each unlabelled node, before the fallback.
    fallback : ndarray of bool
        The nodes that took the baseline's label.
    history : DataFrame
        The objective after each step.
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
    """Weigh many graphs by the margin of their votes, for two classes.

    With `f(u) = w'u + b` and `h` the hinge::

        minimise  ||w||^2 / 2 + c1 sum_l h(y_i f(u_i)) + c2 sum_u h(yhat_j f(u_j))

    over labels `yhat` of -1 and 1, whose mean is within `beta` of the labelled mean. `x` is
    `(w, b)`. The problem is not convex: `solve()` alternates `svm_step` and `label_step` to a local
    optimum, and `solve("SCIP")` finds the global one on small cases.

    Parameters
    ----------
    predictions : array_like or DataFrame
        The rows `u`: each graph's vote for the later class, in [-1, 1].
    y : array_like, Series or dict
        A label for each node. None, NaN, "" and -1 mean unknown.
    baseline : array_like or None
        A label for every node, which those inside the margin take. None means no fallback.
    c1, c2 : float
        The costs of the labelled and of the unlabelled nodes.
    beta : float
        How far the balance of the classes may be from the labelled one.
    loss : callable, optional
        A convex function of the margins, in place of the hinge.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    signs : ndarray
        The `y_i`: -1 or 1, and 0 without a label.
    positives : pair of int
        The fewest and the most unlabelled nodes that may be positive.
    classes, labeled, targets, shares
        As for `ClassificationProblem`.

    References
    ----------
    "Graph Quality Judgement: A Large Margin Expedition".

    Examples
    --------
    >>> votes = [[1, 0.2], [0.9, -0.8], [-1, 0.1], [-0.9, 0.7]]
    >>> cx.LEAD(votes, ["b", None, "a", None], baseline=None).solve().labels.tolist()
    ['b', 'b', 'a', 'a']
    """

    @shares_arguments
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
        refuse_targets(y, "LEAD")
        super().__init__(y, n_nodes=n, nodes=nodes, unlabeled=unlabeled)
        require_two_classes(self.classes, "LEAD")
        self.c1, self.c2 = as_number(c1, "c1"), as_number(c2, "c2")
        self.beta, self.loss = as_number(beta, "beta", closed="["), loss
        self.signs = read_only(self.targets[:, 1] - self.targets[:, 0])
        self._graph_names = getattr(predictions, "columns", pd.RangeIndex(n_graphs))
        named = nodes if nodes is not None else row_names(y)
        self._baseline = (
            None if baseline is None else read_baseline(baseline, self.classes, self.labeled, named)
        )
        if loss is not None:
            margin_losses(loss, cp.Variable(n))

        unknown, mean = int((~self.labeled).sum()), self.signs[self.labeled].mean()
        fewest = max(math.ceil(unknown * (1 + mean - self.beta) / 2 - 1e-9), 0)
        most = min(math.floor(unknown * (1 + mean + self.beta) / 2 + 1e-9), unknown)
        nearest = math.floor(unknown * (1 + mean) / 2 + 0.5)
        self.positives = (fewest, most) if fewest <= most else (nearest, nearest)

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
        """The problem for the votes of a learner on each of some graphs.

        Parameters
        ----------
        graphs : list or dict of graphs
            Graphs of the same nodes.
        y, baseline
            As for `LEAD`.
        learner : callable
            `learner(graph, y)` makes the problem to solve on each graph.
        n_jobs : int, optional
            Workers for the graphs, through joblib.
        unlabeled, **arguments
            The other arguments of `LEAD`.

        Returns
        -------
        LEAD
            With a column of predictions for each graph.
        """
        named = read_graphs(graphs)
        first = next(iter(named.values()))
        labels = read_labels(y, first.n_nodes, first.nodes, unlabeled)
        scores = learner_scores(named, labels.codes, learner, n_jobs)
        votes = pd.DataFrame(votes_for(scores, 1), index=labels.index, columns=list(named))
        return cls(votes, y, baseline=baseline, unlabeled=unlabeled, **arguments)

    def svm_step(self, assignment: Any, cost: float | None = None) -> SVMStep:
        """The convex problem in `(w, b)`, given the labels.

        Parameters
        ----------
        assignment : array_like
            -1 or 1 for each unlabelled node.
        cost : float, optional
            The cost of the unlabelled nodes, in place of `c2`.

        Returns
        -------
        SVMStep
            A `Problem`, with the extra terms of this one.
        """
        count = int((~self.labeled).sum())
        labels = as_array(assignment, "assignment", 1) if np.size(assignment) else np.zeros(0)
        refuse_entries(labels, np.abs(labels) != 1, "assignment", "Each entry must be -1 or 1.")
        if len(labels) != count:
            raise InputError(f"assignment has {len(labels)} entries for {count} unlabelled nodes.")
        signs = self.signs.copy()
        signs[~self.labeled] = labels
        cost = self.c2 if cost is None else as_number(cost, "cost", closed="[")
        costs = np.where(self.labeled, self.c1, cost)
        return SVMStep(self.predictions, signs, costs, self.loss).with_terms_of(self)

    def label_step(self, x: Any) -> LabelStep:
        """The linear program in the unlabelled nodes' labels, given `(w, b)`.

        Parameters
        ----------
        x : array_like or Solution
            `w`, followed by `b`.

        Returns
        -------
        LabelStep
            A `Problem`.
        """
        decisions = self._decisions(as_point(self, x, "x"))[~self.labeled]
        return LabelStep(decisions, *self.positives, self.c2, self.loss)

    def formulate(self) -> cp.Problem:
        """The whole problem, as a mixed-integer program. `M` turns off the loss of a label."""
        x = cp.Variable(self.predictions.shape[1] + 1, name="x")
        w, b, known, unknown = x[:-1], x[-1], self.labeled, ~self.labeled
        margins = signed_rows(self.predictions[known], self.signs[known]) @ x
        objective = cp.sum_squares(w) / 2 + self.c1 * cp.sum(margin_losses(self.loss, margins))
        if not unknown.any():
            return cp.Problem(cp.Minimize(objective))
        M = big_m(self._feasible_step(self.c2), self._feasible_step(0.0), unknown)
        f = self.predictions[unknown] @ w + b
        positive = cp.Variable(unknown.sum(), name="positive", boolean=True)
        losses = cp.Variable(unknown.sum(), name="losses", nonneg=True)
        constraints = [
            losses >= margin_losses(self.loss, f) - cp.multiply(M, 1 - positive),
            losses >= margin_losses(self.loss, -f) - cp.multiply(M, positive),
            cp.sum(positive) >= self.positives[0],
            cp.sum(positive) <= self.positives[1],
        ]
        return cp.Problem(cp.Minimize(objective + self.c2 * cp.sum(losses)), constraints)

    def make_solution(self, plain: Solution) -> LEADSolution:
        """Labels the nodes beyond the margin, and gives the others the baseline's label."""
        x, unknown = plain.x, ~self.labeled
        decisions, assignment = self._decisions(x), self.label_step(x).best_labels
        codes, fallback = (self.signs > 0).astype(int), np.zeros(len(unknown), dtype=bool)
        codes[unknown] = assignment > 0
        if self._baseline is not None:
            fallback[unknown] = assignment * decisions[unknown] < MARGIN
            codes[fallback] = self._baseline[fallback]
        labelled = super().make_solution(dataclasses.replace(plain, x=np.eye(2)[codes]))
        return LEADSolution(
            **vars(dataclasses.replace(labelled, x=x)),
            graph_weights=x[:-1],
            graph_names=self._graph_names,
            bias=float(x[-1]),
            decisions=decisions,
            assignment=assignment.astype(int),
            fallback=fallback,
            history=plain.info.get("history", pd.DataFrame(columns=["c2", "step", "objective"])),
        )

    def solution_warnings(self, solution: LEADSolution) -> list[Warning]:
        """One warning if no node is beyond the margin."""
        if not (solution.fallback.any() and solution.fallback[~self.labeled].all()):
            return []
        typical = np.median(np.abs(self.predictions[~self.labeled]))
        message = (
            "Every unlabelled point is inside the margin, so the answer is the baseline's. "
            "The predictions are too small or tell too little: their median size is "
            f"{typical:.2g}. They should fill [-1, 1], as scores[:, 1] - scores[:, 0] does."
        )
        return [FallbackWarning(message)]

    def _feasible_step(self, cost: float) -> SVMStep:
        """The SVM for the labels of an even vote, by no method that a subclass may override."""
        signs, unknown = self.signs.copy(), ~self.labeled
        votes = self.predictions[unknown].sum(axis=1)
        signs[unknown] = LabelStep(votes, *self.positives, self.c2, self.loss).best_labels
        costs = np.where(unknown, cost, self.c1)
        return SVMStep(self.predictions, signs, costs, self.loss).with_terms_of(self)

    def _decisions(self, x: np.ndarray) -> np.ndarray:
        return self.predictions @ x[:-1] + x[-1]


def read_baseline(
    baseline: Any, classes: np.ndarray, labeled: np.ndarray, nodes: pd.Index | None = None
) -> np.ndarray:
    """The position among the classes of the baseline's label for each node."""
    labels = as_label_series(baseline, "baseline", len(labeled), nodes).astype(object)
    codes = pd.Index(classes, dtype=object).get_indexer(labels)
    if len(strangers := np.flatnonzero((codes < 0) & ~labeled)):
        raise InputError(
            f"baseline[{strangers[0]}] is {labels.iloc[strangers[0]]!r}, which is not one "
            f"of the classes {classes.tolist()}. Give a class for every unlabelled node."
        )
    return codes

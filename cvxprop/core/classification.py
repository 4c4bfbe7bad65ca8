"""`ClassificationProblem`: a problem that labels nodes."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from typing_extensions import TypeVar

from cvxprop.core.meaning import degenerate_warnings, unreached_warnings
from cvxprop.core.problem import Problem
from cvxprop.core.solution import ClassificationSolution, Solution
from cvxprop.core.targets import ClassTargets
from cvxprop.support.checks import read_only
from cvxprop.support.labels import UNKNOWN, Labels, read_labels

C = TypeVar("C", bound=ClassificationSolution, default=ClassificationSolution)


class ClassificationProblem(Problem[C]):
    """A problem with partly known labels, whose solution has `labels`.

    `x` is read as the `n x k` scores unless `scores` is overridden. `GraphProblem` adds a graph.

    Parameters
    ----------
    y : array_like, Series or dict
        A label for each node. None, NaN, "" and -1 mean unknown.
    n_nodes : int, optional
        The number of nodes, if it is known apart from `y`.
    nodes : Index, optional
        The nodes' names, with which a Series or dict is aligned.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    classes : ndarray
        The classes, sorted.
    labeled : ndarray of bool
        Which nodes have a label.

    Examples
    --------
    >>> class Constant(cx.ClassificationProblem):
    ...     def formulate(self):
    ...         F = cp.Variable(self.targets.shape, name="x")
    ...         return cp.Problem(cp.Minimize(cp.sum_squares(F - self.shares[None, :])))
    >>> Constant(["a", "b", "b", None]).solve().labels.tolist()
    ['b', 'b', 'b', 'b']
    """

    def __init__(
        self,
        y: Any,
        *,
        n_nodes: int | None = None,
        nodes: pd.Index | None = None,
        unlabeled: Any = UNKNOWN,
    ) -> None:
        self._class_targets = ClassTargets(read_labels(y, n_nodes, nodes, unlabeled))
        self.classes, self.labeled = self._class_targets.labels.classes, self._class_targets.known

    @cached_property
    def targets(self) -> np.ndarray:
        """`Y`: one-hot on labelled rows, and zero on the others."""
        return self._class_targets.matrix

    @cached_property
    def shares(self) -> np.ndarray:
        """Each class's share of the labelled nodes."""
        return read_only(self.targets[self.labeled].mean(axis=0))

    @cached_property
    def unreached(self) -> np.ndarray:
        """A mask of the nodes that no label reaches."""
        return read_only(np.zeros(len(self.labeled), dtype=bool))

    @cached_property
    def boundary_values(self) -> np.ndarray:
        """The values at which to hold nodes: `Y`, with `shares` on the unreached rows."""
        if not self.unreached.any():
            return self.targets
        return read_only(np.where(self.unreached[:, None], self.shares, self.targets))

    def scores(self, x: np.ndarray) -> np.ndarray:
        """The `n x k` scores that a point stands for.

        Parameters
        ----------
        x : ndarray
            A value of the main variable.

        Returns
        -------
        ndarray
            A row for each node and a column for each class.
        """
        return x

    def unreached_at(self, x: np.ndarray) -> np.ndarray:
        """A mask of the nodes about which a point says nothing. Their scores become `shares`.

        Parameters
        ----------
        x : ndarray
            A value of the main variable.

        Returns
        -------
        ndarray of bool
            An entry for each node.
        """
        return self.unreached

    def make_solution(self, plain: Solution) -> C:
        """Adds the classes, the `scores` and the unreached nodes."""
        scores, unreached = self.scores(plain.x), self.unreached_at(plain.x)
        return self._class_targets.read_out(plain, scores, unreached, self.shares)  # type: ignore[return-value]

    def solution_warnings(self, solution: C) -> list[Warning]:
        """One warning about the unreached nodes, and one about ties or a single class."""
        return unreached_warnings(solution.unreached) + degenerate_warnings(solution, self.shares)

    def __setstate__(self, state: tuple[dict[str, Any], list[str]]) -> None:
        super().__setstate__(state)
        if "_class_targets" not in (attributes := vars(self)):  # pickled by version 0.1
            labels = Labels(self.classes, attributes["_codes"], attributes["_index"])
            attributes["_class_targets"] = ClassTargets(labels)

    def _facts(self) -> dict[str, Any]:
        return {
            "nodes": f"{len(self.labeled):,}, of which {self.labeled.sum():,} labelled",
            "classes": ", ".join(map(str, self.classes)),
            **super()._facts(),
        }

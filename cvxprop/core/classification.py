"""`ClassificationProblem`: a problem that labels nodes."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from typing_extensions import TypeVar

from cvxprop.core.problem import Problem
from cvxprop.core.solution import Answer, ClassificationSolution, Solution
from cvxprop.support.checks import read_only
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError, UnreachedWarning, warn
from cvxprop.support.labels import UNKNOWN, read_labels

C = TypeVar("C", bound=ClassificationSolution, default=ClassificationSolution)


class ClassificationProblem(Problem[C]):
    """A problem with partly known labels, whose solution has `labels`.

    It gives a statement `classes`, `labeled` (a mask), `targets` (`Y`, one-hot on labelled rows)
    and `shares` (the mean labelled row). `x` is read as the `n x k` scores unless `scores` is
    overridden. `GraphProblem` adds a graph.

    >>> class Constant(cx.ClassificationProblem):
    ...     def formulate(self):
    ...         F = cp.Variable(self.targets.shape, name="x")
    ...         return cp.Problem(cp.Minimize(cp.sum_squares(F - self.shares[None, :])))
    >>> Constant(["a", "b", "b", None]).solve().labels.tolist()
    ['b', 'b', 'b', 'b']
    """

    _solution_class: ClassVar[type[Solution]] = ClassificationSolution

    def __init__(
        self,
        y: Any,
        *,
        n_nodes: int | None = None,
        nodes: pd.Index | None = None,
        unlabeled: Any = UNKNOWN,
    ) -> None:
        labels = read_labels(y, n_nodes, nodes, unlabeled)
        self.classes = labels.classes
        self.labeled = read_only(labels.codes >= 0)
        self._codes = labels.codes
        self._index = labels.index

    @cached_property
    def targets(self) -> np.ndarray:
        """`Y`: one-hot on labelled rows, and zero on the others."""
        targets = np.zeros((len(self._codes), len(self.classes)))
        targets[self.labeled, self._codes[self.labeled]] = 1.0
        return read_only(targets)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each class's share of the labelled nodes."""
        return read_only(self.targets[self.labeled].mean(axis=0))

    @cached_property
    def unreached(self) -> np.ndarray:
        """The nodes that no label reaches."""
        return read_only(np.zeros(len(self._codes), dtype=bool))

    def scores(self, x: np.ndarray) -> np.ndarray:
        """The `n x k` scores that `x` stands for."""
        return x

    def _require_two_classes(self, estimator: str) -> None:
        if len(self.classes) != 2:
            raise InputError(
                f"{type(self).__name__} takes two classes, but y has {len(self.classes)}: "
                f"{brief(self.classes.tolist())}. {estimator} goes one against the rest."
            )

    def _unreached_at(self, x: np.ndarray) -> np.ndarray:
        return self.unreached

    def _read_out(self, answer: Answer) -> dict[str, Any]:
        scores = np.array(self.scores(answer.x), dtype=float)
        if scores.shape != self.targets.shape:
            raise InputError(
                f"The scores have shape {scores.shape}, not {self.targets.shape}. "
                "Override scores(x) to give a row per node and a column per class."
            )
        unreached = self._unreached_at(answer.x)
        scores[unreached] = self.shares
        return {
            "scores": scores,
            "classes": self.classes,
            "labeled": self.labeled,
            "unreached": unreached,
            "index": self._index,
            "_shares": self.shares,
        }

    def _warn_about(self, solution: C) -> None:
        warn_unreached(solution.unreached)

    def _facts(self) -> dict[str, Any]:
        return {
            "nodes": f"{len(self.labeled):,}, of which {self.labeled.sum():,} labelled",
            "classes": ", ".join(map(str, self.classes)),
            **super()._facts(),
        }


def warn_unreached(unreached: np.ndarray) -> None:
    """The one warning about nodes that no label reaches."""
    if unreached.any():
        warn(
            f"No label reaches {unreached.sum():,} of {len(unreached):,} nodes. They get the "
            "labelled class shares as scores, and are marked as unreached. Label one in each "
            "group, or use a graph with more neighbours.",
            UnreachedWarning,
        )

"""`ClassificationProblem`: a problem that labels nodes."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from typing_extensions import TypeVar

from cvxprop.core.immutable import shares_arguments
from cvxprop.core.problem import Problem
from cvxprop.core.solution import Solution
from cvxprop.labels.class_solution import ClassificationSolution
from cvxprop.labels.solution_warnings import (
    degenerate_warnings,
    unequal_columns_warnings,
    unreached_warnings,
)
from cvxprop.labels.targets import (
    ClassTargets,
    Targets,
    ValueTargets,
    per_entry,
    per_node,
    read_targets,
)
from cvxprop.support.checks import read_only
from cvxprop.support.labels import UNKNOWN, Labels

_FAR_LEVEL = 100.0  # times the range of the values: generic solvers then lose too many digits

C = TypeVar("C", bound=ClassificationSolution, default=ClassificationSolution)


class ClassificationProblem(Problem[C]):
    """A problem with partly known labels, whose solution has `labels`, or `values` for `Values`.

    `x` is read as the `n x k` scores unless `scores` is overridden. `GraphProblem` adds a graph.

    Parameters
    ----------
    y : array_like, Series, dict, SoftLabels or Values
        A label for each node, where None, NaN, "" and -1 mean unknown; or numbers in their place.
    n_nodes : int, optional
        The number of nodes, if it is known apart from `y`.
    nodes : Index, optional
        The nodes' names, with which a Series or dict is aligned.
    unlabeled : scalar, optional
        The mark of an unknown label, in place of -1. Pass None if -1 is a class.

    Attributes
    ----------
    classes : ndarray
        The classes, sorted; or the names of the columns of `SoftLabels` or `Values`.
    labeled : ndarray of bool
        Which nodes have a label. For `Values` whose columns have different gaps, it marks entries.

    Examples
    --------
    >>> class Constant(cx.ClassificationProblem):
    ...     def formulate(self):
    ...         F = cp.Variable(self.targets.shape, name="x")
    ...         return cp.Problem(cp.Minimize(cp.sum_squares(F - self.shares[None, :])))
    >>> Constant(["a", "b", "b", None]).solve().labels.tolist()
    ['b', 'b', 'b', 'b']
    """

    @shares_arguments
    def __init__(
        self,
        y: Any,
        *,
        n_nodes: int | None = None,
        nodes: pd.Index | None = None,
        unlabeled: Any = UNKNOWN,
    ) -> None:
        self._given: Targets = read_targets(y, n_nodes, nodes, unlabeled)
        self.classes, self.labeled = self._given.columns, self._given.known
        if self.has_values:
            low, high = float(self.target_range.min()), float(self.target_range.max())
            self.variable_scale = high - low or abs(high) or 1.0
            self.variable_offset = low if abs(low) > _FAR_LEVEL * self.variable_scale else 0.0
            self.scale = self.variable_scale**2

    @cached_property
    def has_values(self) -> bool:
        """Whether `y` is `Values`."""
        return isinstance(self._given, ValueTargets)

    @cached_property
    def targets(self) -> np.ndarray:
        """`Y`: one-hot rows, probabilities or values where they are known, and zero elsewhere."""
        return self._given.matrix

    @cached_property
    def target_range(self) -> np.ndarray:
        """Two rows: the least and the largest known value of each column; for classes, 0 and 1."""
        return read_only(self._given.range)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each column's mean where it is known: for a class, its share of the labelled nodes."""
        known = per_entry(self._counted)
        if not self.has_values:
            return read_only(sp.csr_array(known.T * 1.0).dot(self.targets)[0] / known.sum())
        rows = known.any(axis=1)
        low = np.min(self.targets[rows], axis=0, where=known[rows], initial=np.inf)
        return read_only(low + np.mean(self.targets[rows] - low, axis=0, where=known[rows]))

    @property
    def _axis_names(self) -> tuple[pd.Index, pd.Index]:
        """By which a table that is given as a point is put in order."""
        return self._given.index, pd.Index(self.classes, tupleize_cols=False)

    @property
    def _counted(self) -> np.ndarray:
        """The labels that have a say."""
        return self.labeled

    @cached_property
    def unreached(self) -> np.ndarray:
        """A mask of the nodes that no label reaches."""
        return read_only(np.zeros(self.labeled.shape, dtype=bool))

    @cached_property
    def boundary_values(self) -> np.ndarray:
        """The values at which to hold nodes: `Y`, with `shares` on the unreached rows."""
        if not self.unreached.any():
            return self.targets
        return read_only(np.where(per_entry(self.unreached), self.shares, self.targets))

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
        return self._given.read_out(plain, scores, unreached, self.shares)  # type: ignore[return-value]

    def solution_warnings(self, solution: C) -> list[Warning]:
        """One warning about the unreached nodes, and one about ties or a single class."""
        if self.has_values:
            spans = self.target_range[1] - self.target_range[0]
            unequal = unequal_columns_warnings(spans, solution.certificate)
            return unreached_warnings(solution.unreached, of_values=True) + unequal
        return unreached_warnings(solution.unreached) + degenerate_warnings(solution, self.shares)

    def __setstate__(self, state: tuple[dict[str, Any], list[str]]) -> None:
        super().__setstate__(state)
        if "_given" not in (attributes := vars(self)):  # pickled by version 0.1
            labels = Labels(self.classes, attributes["_codes"], attributes["_index"])
            attributes["_given"] = ClassTargets(labels)

    def _facts(self) -> dict[str, Any]:
        labelled = per_node(self.labeled).sum()
        return {
            "nodes": f"{len(self.labeled):,}, of which {labelled:,} labelled",
            "columns of values" if self.has_values else "classes": ", ".join(
                map(str, self.classes)
            ),
            **super()._facts(),
        }


def targets_of(problem: ClassificationProblem[Any]) -> Targets:
    """What the problem was given. As a member, it would be promised to users."""
    return problem._given  # noqa: SLF001  of this module

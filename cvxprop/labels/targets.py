"""What is known at the nodes, apart from any graph: its matrix, its range, and its read-out."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cvxprop.core.solution import Solution
from cvxprop.labels.class_solution import ClassificationSolution
from cvxprop.labels.value_solution import ValueSolution
from cvxprop.labels.values import SoftLabels, Values, rows_of
from cvxprop.support.checks import read_only
from cvxprop.support.errors import InputError
from cvxprop.support.labels import Labels, as_plain_array, is_given, read_labels
from cvxprop.support.memory import require_memory


@dataclass(frozen=True)
class ClassTargets:
    """One class at each of some nodes."""

    labels: Labels

    @property
    def columns(self) -> np.ndarray:
        """What each column of the matrix stands for."""
        return self.labels.classes

    @property
    def index(self) -> pd.Index:
        """The nodes' names."""
        return self.labels.index

    def without(self, rows: np.ndarray) -> Any:
        """A `y` that lacks the targets of these rows, and keeps every column."""
        codes = self.labels.codes.copy()
        codes[rows] = -1
        if type(self) is ClassTargets and np.isin(range(len(self.columns)), codes).all():
            return pd.Categorical.from_codes(codes, self.columns, ordered=True)
        return SoftLabels(np.where(codes[:, None] < 0, np.nan, self.matrix), self.columns)

    @cached_property
    def known(self) -> np.ndarray:
        """A mask of the nodes that have a target."""
        return read_only(self.labels.codes >= 0)

    @cached_property
    def matrix(self) -> np.ndarray:
        """`Y`: one-hot on the known rows, and zero on the others."""
        n, k = len(self.known), len(self.columns)
        require_memory(24 * n * k, f"{k:,} classes on {n:,} nodes", "Use fewer classes.")
        matrix = np.zeros((n, k))
        matrix[self.known, self.labels.codes[self.known]] = 1.0
        return read_only(matrix)

    @property
    def range(self) -> np.ndarray:
        """The least and the largest target of each column."""
        return np.repeat([[0.0], [1.0]], len(self.columns), axis=1)

    def read_out(
        self, plain: Solution, scores: np.ndarray, unreached: np.ndarray, default: np.ndarray
    ) -> ClassificationSolution:
        """The solution with these scores, and with `default` as those of the unreached nodes."""
        return ClassificationSolution(
            **_with_scores(self, plain, scores, unreached, default),
            classes=self.columns,
            index=self.index,
            _shares=default,
        )


@dataclass(frozen=True)
class SoftTargets(ClassTargets):
    """The `probabilities` of the classes at some nodes, whose labels are the likeliest."""

    probabilities: np.ndarray

    @property
    def range(self) -> np.ndarray:
        """0 and 1, unless a layer has given it targets beyond them."""
        ends = np.vstack([super().range, self.matrix[self.known]])
        return np.array([ends.min(axis=0), ends.max(axis=0)])

    @cached_property
    def matrix(self) -> np.ndarray:
        """`Y`: the probabilities on the known rows, and zero on the others."""
        return read_only(np.where(self.known[:, None], self.probabilities, 0.0))


@dataclass(frozen=True)
class ValueTargets:
    """Real `values` in the user's own shape, with NaN where they are unknown."""

    values: np.ndarray
    index: pd.Index
    names: pd.Index | None

    @cached_property
    def columns(self) -> np.ndarray:
        """The name of each column of the matrix."""
        names = range(self.matrix.shape[1]) if self.names is None else self.names
        return read_only(pd.Index(names).to_numpy(copy=True))

    @cached_property
    def known(self) -> np.ndarray:
        """A mask of the nodes that have values; or of the entries, if the columns' gaps differ."""
        known = ~np.isnan(self._table)
        return read_only(known[:, 0].copy() if (known == known[:, :1]).all() else known)

    @cached_property
    def matrix(self) -> np.ndarray:
        """`Y`: the known values, and zero elsewhere."""
        matrix = np.zeros(self._table.shape)
        matrix[self.known] = self._table[self.known]
        return read_only(matrix)

    @cached_property
    def range(self) -> np.ndarray:
        """The least and the largest target of each column."""
        rows = self._table[self.known] if self.known.ndim == 1 else self._table
        return np.array([np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)])

    def read_out(
        self, plain: Solution, scores: np.ndarray, unreached: np.ndarray, default: np.ndarray
    ) -> ValueSolution:
        """The solution with these values, and with `default` as those of the unreached nodes."""
        return ValueSolution(
            **_with_scores(self, plain, scores, unreached, default),
            index=self.index,
            _names=self.names,
            _shape=self.values.shape,
        )

    def without(self, rows: np.ndarray) -> Values:
        """A `y` that lacks the targets of these rows."""
        values = self.values.copy()
        values[rows] = np.nan
        return Values(values)

    @property
    def _table(self) -> np.ndarray:
        return self.values.reshape(len(self.values), -1)


Targets = ClassTargets | ValueTargets


def read_targets(y: Any, n_nodes: int | None, nodes: pd.Index | None, unlabeled: Any) -> Targets:
    """The targets that a user's `y` stands for."""
    if isinstance(y, SoftTargets):
        return y
    if not isinstance(y, Values | SoftLabels):
        return ClassTargets(read_labels(y, n_nodes, nodes, unlabeled))
    if is_given(unlabeled):
        raise InputError(f"unlabeled= is for classes. In {type(y).__name__}, NaN means unknown.")
    rows = rows_of(y)
    array, index = rows.for_nodes(n_nodes, nodes)
    if isinstance(y, Values):
        return ValueTargets(array, index, rows.columns)
    codes = np.where(np.isnan(array[:, 0]), -1, array.argmax(axis=1))
    classes = as_plain_array(rows.columns)
    return SoftTargets(Labels(read_only(classes), read_only(codes), index), array)


def per_entry(mask: np.ndarray) -> np.ndarray:
    """An array by node or by entry, as one that broadcasts to the matrix."""
    return mask.reshape(len(mask), -1)


def per_node(mask: np.ndarray) -> np.ndarray:
    """A mask by node or by entry, as one of the nodes that have any such entry."""
    return mask if mask.ndim == 1 else np.asarray(mask.any(axis=1))


def _with_scores(
    targets: Targets, plain: Solution, scores: Any, unreached: np.ndarray, default: np.ndarray
) -> dict[str, Any]:
    scores, shape = (
        np.require(scores, float, ("E", "O", "W")),
        (len(targets.known), len(targets.columns)),
    )
    scores = scores.copy() if scores is plain.x else scores
    if scores.shape == shape[:1] and shape[1] == 1:
        scores = scores[:, None]
    if scores.shape != shape:
        raise InputError(
            f"The scores have shape {scores.shape}, not {shape}. "
            "Override scores(x) to give a row per node and a column per class."
        )
    if unreached.any():
        np.copyto(scores, default, where=per_entry(unreached))
    masks = {"labeled": targets.known, "unreached": unreached}
    return vars(dataclasses.replace(plain, scores=scores)) | masks

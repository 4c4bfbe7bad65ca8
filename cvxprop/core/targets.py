"""What is known at the nodes, apart from any graph: its matrix, its default, and its read-out."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxprop.core.solution import ClassificationSolution, Solution
from cvxprop.support.checks import read_only
from cvxprop.support.errors import InputError
from cvxprop.support.labels import Labels


@dataclass(frozen=True)
class ClassTargets:
    """One class at each of some nodes."""

    labels: Labels

    @cached_property
    def known(self) -> np.ndarray:
        """A mask of the nodes that have a target."""
        return read_only(self.labels.codes >= 0)

    @cached_property
    def matrix(self) -> np.ndarray:
        """`Y`: one-hot on the known rows, and zero on the others."""
        matrix = np.zeros((len(self.known), len(self.labels.classes)))
        matrix[self.known, self.labels.codes[self.known]] = 1.0
        return read_only(matrix)

    def read_out(
        self, plain: Solution, scores: np.ndarray, unreached: np.ndarray, default: np.ndarray
    ) -> ClassificationSolution:
        """The solution with these scores, and with `default` as those of the unreached nodes."""
        scores, shape = np.array(scores, dtype=float), (len(self.known), len(self.labels.classes))
        if scores.shape != shape:
            raise InputError(
                f"The scores have shape {scores.shape}, not {shape}. "
                "Override scores(x) to give a row per node and a column per class."
            )
        scores[unreached] = default
        return ClassificationSolution(
            **vars(dataclasses.replace(plain, scores=scores)),
            classes=self.labels.classes,
            labeled=self.known,
            unreached=unreached,
            index=self.labels.index,
            _shares=default,
        )

"""What a solve returns when the targets are classes."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from cvxprop.core.solution import Solution
from cvxprop.labels.ties import accuracy_of, best_classes
from cvxprop.numerics.blocks import row_batches
from cvxprop.support.checks import as_array, as_choice, check_nonnegative
from cvxprop.support.errors import InputError


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassificationSolution(Solution):
    """A solution whose `scores` have a row per node and a column per class.

    Attributes
    ----------
    classes : ndarray
        The classes, in the order of the columns.
    labeled, unreached : ndarray of bool
        Which nodes had a label, and which no label reaches.
    index : Index
        The nodes' names.
    """

    classes: np.ndarray
    labeled: np.ndarray
    unreached: np.ndarray
    index: pd.Index
    _shares: np.ndarray
    _votes: np.ndarray | None = None
    _untied: np.ndarray | None = None  # the scores, once they are known to have no tie

    @property
    def tied(self) -> np.ndarray:
        """A mask of the nodes whose best scores are equal, to within the solver's noise.

        Their neighbours decide their labels. Unreached nodes do not count as tied.
        """
        if self._untied is self.scores:
            return np.zeros(len(self.scores), dtype=bool)
        return np.einsum("ij->i", tied_classes(self))

    @property
    def labels(self) -> np.ndarray:
        """The best class of each node, as the user's own values."""
        return self.classes[best_codes(self)]

    def to_frame(self) -> pd.DataFrame:
        """A row per node: its label, whether it is unreached, and each class's score."""
        scores = {f"score_{name}": self.scores[:, c] for c, name in enumerate(self.classes)}
        columns = {"label": self.labels, "unreached": self.unreached, **scores}
        return pd.DataFrame(columns, index=self.index)

    def with_class_prior(self, class_prior: Any = "labeled") -> Self:
        """Class mass normalisation: scale each class's mass on the unlabelled nodes to its prior.

        Only the read-out changes: `x` stays, and so do labelled and unreached nodes. Rows are
        not scaled back to sum to 1.

        Parameters
        ----------
        class_prior : {"labeled", "uniform"}, array_like or dict
            The labelled shares, equal shares, or a number for each class.

        Returns
        -------
        ClassificationSolution
            With other scores.

        Examples
        --------
        >>> solution = cx.Harmonic(path, ["a", None, None, None, "b"]).solve()
        >>> solution.with_class_prior({"a": 0.1, "b": 0.9}).labels.tolist()
        ['a', 'b', 'b', 'b', 'b']
        """
        if self.scores.min() < 0:
            raise InputError("Class mass normalisation needs scores that are not negative.")
        prior = read_prior(class_prior, self.classes, self._shares)
        free = ~self.labeled & ~self.unreached
        return dataclasses.replace(self, scores=normalize_mass(self.scores, free, prior))

    def _facts(self) -> dict[str, Any]:
        counts = np.bincount(best_codes(self), minlength=len(self.classes))
        shown = ", ".join(f"{name}: {n}" for name, n in zip(self.classes, counts, strict=True))
        facts = {"labels": shown, "unreached": int(self.unreached.sum())}
        return super()._facts() | facts | ({"tied": tied} if (tied := self.tied.sum()) else {})


def tied_classes(solution: ClassificationSolution) -> np.ndarray:
    """A mask of the equal best scores of the tied nodes."""
    bound = solution.certificate
    accuracy = accuracy_of(bound, bound.kind, bound.unit)
    return best_classes(solution.scores, ~solution.unreached, accuracy)


def best_codes(solution: ClassificationSolution) -> np.ndarray:
    """The column of each node's label."""
    codes, votes = solution.scores.argmax(axis=1), solution._votes  # noqa: SLF001  of this module
    if votes is None:
        return codes
    best = tied_classes(solution)
    for part in row_batches(np.flatnonzero(np.einsum("ij->i", best)), best):
        codes[part] = np.where(best[part], votes[part].astype(float), -1.0).argmax(axis=1)
    return codes


def read_prior(class_prior: Any, classes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """One probability per class, from any form of `class_prior`."""
    if isinstance(class_prior, str):
        named = as_choice(class_prior, "class_prior", ("labeled", "uniform"))
        class_prior = shares if named == "labeled" else np.ones(len(classes))
    prior = by_class(class_prior, "class_prior", classes)
    return prior / prior.sum()


def by_class(
    numbers: Any, name: str, classes: np.ndarray, *, may_be_zero: bool = False
) -> np.ndarray:
    """A number for each class, given in their order or by name. None is negative."""
    if isinstance(numbers, Mapping | pd.Series):
        if set(numbers.keys()) != set(classes.tolist()):
            raise InputError(f"{name} must name exactly the classes {classes.tolist()}.")
        numbers = [numbers[label] for label in classes.tolist()]
    numbers = as_array(numbers, name, 1)
    check_nonnegative(numbers, name)
    if len(numbers) != len(classes) or not (may_be_zero or numbers.any()):
        raise InputError(f"{name} must have {len(classes)} entries, not all of them zero.")
    return numbers


def normalize_mass(scores: np.ndarray, rows: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Scale each column so that its mean over `rows` is its prior."""
    mass = scores[rows].sum(axis=0)
    scaled = scores.copy()
    scaled[rows] = scores[rows] / np.where(mass > 0, mass, 1.0) * prior * rows.sum()
    return scaled

"""The labels that a classifier is fitted on, in one form for classes and for label matrices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cvxprop.support.checks import Matrix


@dataclass(frozen=True)
class LabelSets:
    """`members[i, c]` is 1 if row `i` has `classes[c]`, and 0 if not or if that is not `observed`.

    A class is a set of one.
    """

    classes: np.ndarray
    members: np.ndarray
    observed: np.ndarray

    @cached_property
    def known(self) -> np.ndarray:
        """Which rows have any observed cell."""
        return self.observed.sum(axis=1) > 0

    @property
    def shares(self) -> np.ndarray:
        """The share of the rows that have each class, among those where it is observed."""
        return self.members.sum(axis=0) / self.observed.sum(axis=0)

    @cached_property
    def codes(self) -> np.ndarray:
        """For sets of one: each row's position in `classes`, or -1."""
        return np.where(self.known, self.members.argmax(axis=1), -1)

    def as_categorical(self) -> pd.Categorical:
        """For sets of one: a `y` that a problem reads the same with `unlabeled=None`."""
        return pd.Categorical.from_codes(self.codes, self.classes, ordered=True)


def observed_means(weights: Matrix, members: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Each label's mean over its observed cells, by each row of weights or else evenly."""
    totals = weights @ (observed * 1.0)
    usual = np.tile(members.sum(axis=0) / observed.sum(axis=0), (len(totals), 1))
    return np.divide(weights @ members, totals, out=usual, where=totals > 0)

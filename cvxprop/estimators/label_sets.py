"""The labels that a classifier is fitted on, in one form for classes and for label matrices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class LabelSets:
    """`members[i, c]` is 1 if row `i` is `known` to have `classes[c]`. A class is a set of one."""

    classes: np.ndarray
    members: np.ndarray
    known: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """The share of the labelled rows that have each class."""
        return self.members[self.known].mean(axis=0)

    @cached_property
    def codes(self) -> np.ndarray:
        """For sets of one: each row's position in `classes`, or -1."""
        return np.where(self.known, self.members.argmax(axis=1), -1)

    def as_categorical(self) -> pd.Categorical:
        """For sets of one: a `y` that a problem reads the same with `unlabeled=None`."""
        return pd.Categorical.from_codes(self.codes, self.classes, ordered=True)

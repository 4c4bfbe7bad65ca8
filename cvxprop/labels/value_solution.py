"""What a solve returns when the targets are real values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cvxprop.core.solution import Solution


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ValueSolution(Solution):
    """A solution whose `scores` are values, with a row per node.

    Attributes
    ----------
    labeled, unreached : ndarray of bool
        Which nodes had values, and which no known value reaches. If the columns had different
        gaps, these have a column for each.
    index : Index
        The nodes' names.
    """

    labeled: np.ndarray
    unreached: np.ndarray
    index: pd.Index
    _names: pd.Index | None
    _shape: tuple[int, ...]

    @property
    def values(self) -> np.ndarray:
        """The value at each node, in the shape that `Values` was given."""
        return self.scores.reshape(self._shape)

    def to_frame(self) -> pd.DataFrame:
        """A row per node: its values under their own names, and whether it is unreached."""
        names, (n, k) = self._names, self.scores.shape
        if names is None:
            names = ["value"] if len(self._shape) == 1 else [f"value_{c}" for c in range(k)]
        unreached = pd.Series(self.unreached.reshape(n, -1).any(axis=1), name="unreached")
        frame = pd.concat([pd.DataFrame(self.scores, columns=names), unreached], axis=1)
        return frame.set_axis(self.index)

    def _facts(self) -> dict[str, Any]:
        spread = f"{self.scores.min():.6g} to {self.scores.max():.6g}"
        return super()._facts() | {"values": spread, "unreached": int(self.unreached.sum())}

"""What every solver in this package returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Result:
    """A point, a proven bound, and whatever the solver reports of its work.

    A linear solver's `bound` is on the error of each entry. A minimiser's is on its gap: how far
    the objective at `x` can be above the minimum.
    """

    x: np.ndarray
    bound: float
    info: Mapping[str, Any] = field(default_factory=dict)

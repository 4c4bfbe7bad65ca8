"""What the solvers ask of a problem. `Problem` calls them, so they cannot import it."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar

import cvxpy as cp
import numpy as np

from cvxprop.core.solution import Certificate, Solution

S_co = TypeVar("S_co", bound=Solution, covariant=True)


class ProblemLike(Protocol[S_co]):
    """The members that a subclass of `Problem` may define, which that class documents."""

    scale: float
    variable_scale: float
    variable_offset: float
    extra_terms: tuple[Any, ...]

    def formulate(self) -> cp.Problem:
        """The statement."""

    def auxiliaries(self, x: np.ndarray) -> Mapping[str, Any]:
        """The best values of the other variables."""

    def certify(self, x: np.ndarray) -> Certificate | None:
        """A bound on the error or the gap of a point."""

    def make_solution(self, plain: Solution) -> S_co:
        """The read-out."""

"""What a solve reports, as it goes and at its end."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cvxprop.numerics.forms.certificate.convergence import ConvergenceInfo
from cvxprop.numerics.forms.model.iterate import Duals
from cvxprop.numerics.forms.model.reordering import Reordering


class Progress(NamedTuple):
    """One check: the best objective so far, a lower bound on the minimum, and the violation.

    `clock` is the reading of `perf_counter`. The bound is minus infinity while none is proved.
    """

    iteration: int
    clock: float
    objective: float
    bound: float
    violation: float


@dataclass(frozen=True, kw_only=True)
class Optimum:
    """The `best` point for a tolerance, and why the `method` that ran last stopped.

    `status` is "optimal", "inaccurate", "iteration_limit", "time_limit" or "stopped". The `duals`
    are in the solver's own order, and good only for starting it again.
    """

    best: ConvergenceInfo
    tol: float
    status: str
    method: str
    iterations: int
    history: tuple[Progress, ...]
    bound_duals: np.ndarray
    duals: Duals
    reordering: Reordering | None = None

    @property
    def x(self) -> np.ndarray:
        """The point."""
        return self.best.X

    def term_duals(self) -> list[np.ndarray]:
        """The duals of the terms and the constraints, in the Form's own order."""
        duals = self.duals.terms
        return self.reordering.restored_duals(duals) if self.reordering else duals

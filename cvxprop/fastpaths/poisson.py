"""Poisson learning by one Laplacian solve."""

import numpy as np

from cvxprop.core.registry import fast_path
from cvxprop.core.solution import Answer
from cvxprop.formulations.poisson import Poisson


@fast_path(Poisson)
def laplacian(
    problem: Poisson, tol: float, warm_start: np.ndarray | None = None, method: str = "auto"
) -> Answer:
    """Solve `L F = sources`."""
    return problem._solve_system(tol, warm_start, method)

"""The harmonic function by one Laplacian solve."""

import numpy as np

from cvxprop.core.registry import fast_path
from cvxprop.core.solution import Answer, Certificate
from cvxprop.formulations.harmonic import Harmonic


@fast_path(Harmonic)
def laplacian(
    problem: Harmonic, tol: float, warm_start: np.ndarray | None = None, method: str = "auto"
) -> Answer:
    """Solve `L_uu F_u = W_ul Y_l`."""
    result = problem._system().solve(tol, warm_start, method)
    # The exact scores lie in [0, 1], so clipping only helps, and no error exceeds 1.
    return Answer(result.x.clip(0, 1), Certificate(min(result.bound, 1.0)), result.info)

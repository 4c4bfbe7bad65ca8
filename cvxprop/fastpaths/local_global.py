"""Local and global consistency by one Laplacian solve."""

import numpy as np

from cvxprop.core.registry import fast_path
from cvxprop.core.solution import Answer, Certificate
from cvxprop.formulations.local_global import LocalGlobal


@fast_path(LocalGlobal)
def laplacian(
    problem: LocalGlobal, tol: float, warm_start: np.ndarray | None = None, method: str = "auto"
) -> Answer:
    """Solve `(I - alpha S) F = (1 - alpha) Y`, to a relative accuracy in every row."""
    system = problem._system()
    start = None if warm_start is None else warm_start / problem._root_degrees
    result = system.solve(tol / (1 + tol), start, method)
    F, bound = problem._from_system(result)
    if result.bound <= tol < bound:  # a hub's row of F can sum to more than 1
        result = system.solve(0.9 * tol * result.bound / bound, result.x, method)
        F, bound = problem._from_system(result)
    return Answer(F, Certificate(bound), result.info)

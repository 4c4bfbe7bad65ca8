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
    roots = problem._root_degrees
    start = None if warm_start is None else warm_start / roots
    # No row of F sums to more than 1, or than its sqrt(d) over the least of a labelled node.
    largest_sum = min(roots.max() / roots[problem.labeled].min(), np.sqrt(problem.labeled.sum()))
    result = problem._system().solve(tol / (1 + tol) / max(largest_sum, 1.0), start, method)
    F, bound = problem._from_system(result)
    return Answer(F, Certificate(bound), result.info)

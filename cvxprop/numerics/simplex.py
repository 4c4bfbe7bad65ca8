"""A linear program's optimal vertex, which interior points can miss if it is far away."""

import numpy as np
from scipy.optimize import linprog

from cvxprop.numerics.conic import ConicProgram


def optimal_vertex(
    program: ConicProgram, equalities: int, seconds: float
) -> tuple[np.ndarray, np.ndarray, int] | None:
    """HiGHS's point, duals and number of steps, if it finds them in time."""
    A, b, split = program.A, program.b, equalities
    if not (program.is_linear_program and np.isfinite(np.r_[A.data, b, program.q]).all()):
        return None
    limits = {"time_limit": seconds}
    found = linprog(
        program.q, A[split:], b[split:], A[:split], b[:split], (None, None), options=limits
    )
    if not found.success:
        return None
    return found.x, -np.r_[found.eqlin.marginals, found.ineqlin.marginals.clip(max=0)], found.nit

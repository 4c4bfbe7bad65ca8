"""A b-matching by the simplex method."""

import numpy as np
from scipy.optimize import linprog

from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.b_matching import BMatching
from cvxprop.support.errors import SolveError

shortcut(BMatching, "shape")(lambda problem: problem.lengths.shape)
shortcut(BMatching, "objective")(lambda problem, x: problem.lengths @ x)


@fast_path(BMatching)
def simplex(problem: BMatching) -> Answer:
    """A vertex, which is half-integral. Any prices of the nodes give a lower bound."""
    lengths, A, b = problem.lengths, problem.incidence, problem.b
    degrees = np.full(A.shape[0], b)
    found = linprog(
        lengths / problem.scale,
        A_eq=A,
        b_eq=degrees,
        bounds=(0, 1),
        method="highs-ds",
        options={"presolve": False},
    )
    if not found.success:
        raise SolveError(f"HiGHS failed: {found.message}")
    x, prices = np.round(2 * found.x) / 2, found.eqlin.marginals * problem.scale
    costs, value = lengths - prices @ A, lengths @ x
    gap = costs @ x - costs.clip(max=0).sum() if np.array_equal(A @ x, degrees) else np.inf
    return Answer(x, Certificate(gap + 1e-14 * value, "gap", gap_unit(value, problem.scale)))

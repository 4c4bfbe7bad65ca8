"""The harmonic function by one Laplacian solve."""

import numpy as np

from cvxprop.core.solution import Answer, Certificate
from cvxprop.fastpaths.laplacian import bound_by_refining, shape_of_targets, solve_for_targets
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.harmonic import Harmonic
from cvxprop.numerics.energy import edge_energy

shortcut(Harmonic, "shape")(shape_of_targets)


@fast_path(Harmonic)
def laplacian(
    problem: Harmonic,
    tol: float,
    warm_start: np.ndarray | None = None,
    method: str = "auto",
    n_jobs: int | None = None,
) -> Answer:
    """Solve `L_uu F_u = W_ul Y_l`."""
    held = (problem.labeled | problem.unreached, np.zeros(problem.labeled.shape))
    anchors = problem.boundary_values if problem.has_values else problem.targets
    return solve_for_targets(problem, held, anchors, tol, warm_start, method, n_jobs)


@shortcut(Harmonic, "objective")
def objective(problem: Harmonic, x: np.ndarray) -> float:
    """The energy."""
    return edge_energy(problem.graph.weights, x)


@shortcut(Harmonic, "certificate")
def certificate(problem: Harmonic, x: np.ndarray) -> Certificate:
    """A bound on the largest error in `x`."""
    return bound_by_refining(laplacian, problem, x)[1]

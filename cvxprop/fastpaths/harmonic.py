"""The harmonic function by one Laplacian solve."""

import numpy as np

from cvxprop.core.registry import fast_path, shortcut
from cvxprop.core.solution import Answer, Certificate
from cvxprop.fastpaths.laplacian import bound_by_refining, shape_of_targets
from cvxprop.formulations.harmonic import Harmonic
from cvxprop.graphs.graph import structure_of
from cvxprop.numerics.energy import edge_energy
from cvxprop.numerics.laplacian import DirichletProblem

shortcut(Harmonic, "shape")(shape_of_targets)


@fast_path(Harmonic)
def laplacian(
    problem: Harmonic, tol: float, warm_start: np.ndarray | None = None, method: str = "auto"
) -> Answer:
    """Solve `L_uu F_u = W_ul Y_l`."""
    energy = DirichletProblem(structure_of(problem.graph), problem.labeled | problem.unreached)
    result = energy.minimize(tol, problem.boundary_values, start=warm_start, method=method)
    # The exact scores lie in [0, 1], so clipping only helps, and no error exceeds 1.
    return Answer(result.x.clip(0, 1), Certificate(min(result.bound, 1.0)), result.info)


@shortcut(Harmonic, "objective")
def objective(problem: Harmonic, x: np.ndarray) -> float:
    """The energy."""
    return edge_energy(problem.graph.weights, x)


@shortcut(Harmonic, "certificate")
def certificate(problem: Harmonic, x: np.ndarray) -> Certificate:
    """A bound on the largest error in `x`."""
    return bound_by_refining(laplacian, problem, x)[1]

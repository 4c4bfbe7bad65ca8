"""Poisson learning by one Laplacian solve."""

import numpy as np

from cvxprop.core.solution import Answer, Certificate
from cvxprop.fastpaths.laplacian import bound_by_refining, shape_of_targets
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.poisson import Poisson, row_sizes, sources_of
from cvxprop.graphs.graph import structure_of
from cvxprop.numerics.energy import edge_energy
from cvxprop.numerics.laplacian import DirichletProblem

shortcut(Poisson, "shape")(shape_of_targets)


@fast_path(Poisson)
def laplacian(
    problem: Poisson,
    tol: float,
    warm_start: np.ndarray | None = None,
    method: str = "auto",
    n_jobs: int | None = None,
) -> Answer:
    """Solve `L F = sources`. The tolerance is relative to the largest entry."""
    degrees, sources = problem.graph.degrees, sources_of(problem)
    rows = problem.labeled & (degrees > 0)
    # |L F| <= 2 d max|F|, so the largest entry is at least this.
    least = (row_sizes(sources, rows) / degrees[rows]).max(initial=0.0) / 2 or problem.scale
    energy = DirichletProblem(structure_of(problem.graph), problem.unreached)
    result = energy.minimize(tol * least, None, sources, warm_start, method, n_jobs=n_jobs)
    unit = max(result.x.max(), -result.x.min(), least)
    return Answer(result.x, Certificate(result.bound, unit=unit), result.info)


@shortcut(Poisson, "objective")
def objective(problem: Poisson, x: np.ndarray) -> float:
    """Half the energy, less the sources' work."""
    work = np.einsum("ij,ij", sources_of(problem), x)
    return edge_energy(problem.graph.weights, x) / 2 - work


@shortcut(Poisson, "certificate")
def certificate(problem: Poisson, x: np.ndarray) -> Certificate:
    """A bound on the largest error in `x`."""
    return bound_by_refining(laplacian, problem, x)[1]

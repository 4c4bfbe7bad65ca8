"""Local and global consistency by one Laplacian solve."""

import numpy as np

from cvxprop.core.registry import fast_path, shortcut
from cvxprop.core.solution import Answer, Certificate
from cvxprop.fastpaths.laplacian import bound_by_refining, shape_of_targets
from cvxprop.formulations.local_global import LocalGlobal
from cvxprop.graphs.graph import structure_of
from cvxprop.numerics.energy import edge_energy
from cvxprop.numerics.laplacian import DirichletProblem
from cvxprop.numerics.result import Result
from cvxprop.numerics.structure import inverse_roots

shortcut(LocalGlobal, "shape")(shape_of_targets)


@fast_path(LocalGlobal)
def laplacian(
    problem: LocalGlobal, tol: float, warm_start: np.ndarray | None = None, method: str = "auto"
) -> Answer:
    """Solve `(I - alpha S) F = (1 - alpha) Y`, to a relative accuracy in every row."""
    structure = structure_of(problem.graph)
    scales = inverse_roots(structure.degrees)
    energy = DirichletProblem(structure, problem.unreached, problem.mu, scales)
    result = energy.minimize(tol / (1 + tol), problem.targets, None, warm_start, method, True)
    if result.bound <= tol < (bound := _bound(result)):  # a hub's row can sum to more than 1
        tighter = 0.9 * tol * result.bound / bound
        result = energy.minimize(tighter, problem.targets, None, result.x, method, True)
    return Answer(result.x.clip(0), Certificate(_bound(result)), result.info)


def _bound(result: Result) -> float:
    """The bound on `F` and on its scores that one relative to each row's sum gives."""
    on_scores = result.bound / (1 - result.bound) if result.bound < 1 else np.inf
    return on_scores * max(1.0, np.einsum("ij->i", result.x).max())


@shortcut(LocalGlobal, "objective")
def objective(problem: LocalGlobal, x: np.ndarray) -> float:
    """The normalised energy, and the misfit."""
    graph, misfit = problem.graph, x - problem.targets
    smoothness = edge_energy(graph.weights, x * inverse_roots(graph.degrees)[:, None])
    return smoothness + problem.mu * np.einsum("ij,ij", misfit, misfit)


@shortcut(LocalGlobal, "certificate")
def certificate(problem: LocalGlobal, x: np.ndarray) -> Certificate:
    """A bound on the largest error in `x` and in its scores."""
    refined, bound = bound_by_refining(laplacian, problem, x)
    in_scores = np.abs(problem.scores(x) - problem.scores(refined))[~problem.unreached_at(refined)]
    return Certificate(bound + max(in_scores.max() - np.abs(x - refined).max(), 0.0))

"""Local and global consistency by one Laplacian solve."""

import numpy as np
from sklearn.utils import gen_batches

from cvxprop.core.solution import Answer, Certificate
from cvxprop.fastpaths.laplacian import bound_by_refining, columns_alike, shape_of_targets
from cvxprop.fastpaths.registration import fast_path, shortcut
from cvxprop.formulations.local_global import LocalGlobal
from cvxprop.graphs.graph import Graph, structure_of
from cvxprop.labels.targets import per_entry
from cvxprop.numerics.blocks import WIDEST
from cvxprop.numerics.energy import edge_energy
from cvxprop.numerics.laplacian import DirichletProblem
from cvxprop.numerics.result import Result
from cvxprop.numerics.structure import inverse_roots

shortcut(LocalGlobal, "shape")(shape_of_targets)


@fast_path(LocalGlobal)
def laplacian(
    problem: LocalGlobal,
    tol: float,
    warm_start: np.ndarray | None = None,
    method: str = "auto",
    n_jobs: int | None = None,
) -> Answer:
    """Solve `(I - alpha S) F = (1 - alpha) Y`, to a relative accuracy in every row."""
    if problem.has_values:
        return _with_reach(problem, tol, method, n_jobs)
    energy = spreading_energy(problem.graph, problem.mu, problem.unreached)
    result = energy.minimize(
        tol / (1 + tol), problem.targets, None, warm_start, method, True, n_jobs
    )
    if result.bound <= tol < (bound := _bound(result)):  # a hub's row can sum to more than 1
        tighter = 0.9 * tol * result.bound / bound
        result = energy.minimize(tighter, problem.targets, None, result.x, method, True, n_jobs)
    certificate = Certificate(_bound(result))
    return Answer(result.x.clip(0, out=result.x), certificate, result.info)


def spreading_energy(graph: Graph, mu: float, unreached: np.ndarray) -> DirichletProblem:
    """The statement's objective, for any targets that are zero on the `unreached` nodes."""
    return DirichletProblem(structure_of(graph), unreached, mu, inverse_roots(graph.degrees))


def _with_reach(problem: LocalGlobal, tol: float, method: str, n_jobs: int | None) -> Answer:
    """Solve for values put between 0 and 1, and for the reach as one more column."""
    known, (low, high) = per_entry(problem.labeled), problem.target_range
    spans, unit = high - low, float(np.abs(problem.target_range).max()) or 1.0
    divisors = np.where(spans > 0, spans, 1.0)
    anchors = (problem.targets - low) / divisors * known
    x, reach, bound = np.empty(anchors.shape), np.empty(known.shape), 0.0
    for columns, first in columns_alike(problem.labeled):
        energy = spreading_energy(problem.graph, problem.mu, per_entry(problem.unreached)[:, first])
        block = np.column_stack([anchors[:, columns], known[:, first]])
        width = block.shape[1]  # a row's sum is at most this many times its reach
        finer = tol / (1 + tol) / width / 2
        result = energy.minimize(finer, block, None, None, method, True, n_jobs)
        if (largest := result.x[:, -1].max()) > 1 and finer / largest < result.bound <= finer:
            result = energy.minimize(finer / largest, block, None, result.x, method, True, n_jobs)
        masses = result.x[:, -1:].clip(0)
        x[:, columns] = spans[columns] * result.x[:, :-1].clip(0, masses) + low[columns] * masses
        reach[:, columns], relative = masses, width * result.bound
        bound = max(bound, relative / (1 - relative) * max(largest, 1) if relative < 1 else np.inf)
    certificate = Certificate(bound * max(spans.max(), unit), unit=unit)
    return Answer(x, certificate, {**result.info, "reach": reach})


def _bound(result: Result) -> float:
    """The bound on `F` and on its scores that one relative to each row's sum gives."""
    on_scores = result.bound / (1 - result.bound) if result.bound < 1 else np.inf
    return on_scores * max(1.0, np.einsum("ij->i", result.x).max())


@shortcut(LocalGlobal, "objective")
def objective(problem: LocalGlobal, x: np.ndarray) -> float:
    """The normalised energy, and the misfit."""
    roots, total = inverse_roots(problem.graph.degrees)[:, None], 0.0
    for part in gen_batches(x.shape[1], WIDEST):
        misfit = x[:, part] - problem.targets[:, part]
        total += edge_energy(problem.graph.weights, x[:, part] * roots)
        total += problem.mu * np.einsum("ij,ij", misfit, misfit)
    return total


@shortcut(LocalGlobal, "certificate")
def certificate(problem: LocalGlobal, x: np.ndarray) -> Certificate:
    """A bound on the largest error in `x` and in its scores."""
    refined, bound = bound_by_refining(laplacian, problem, x)
    in_scores = np.abs(problem.scores(x) - problem.scores(refined))[~problem.unreached_at(refined)]
    beyond = max(in_scores.max() - np.abs(x - refined).max(), 0.0)
    return Certificate(bound + beyond, unit=bound.unit)

"""The quadratic methods are linear in the labels: `F = G Y`, with a column of `G` for each label.

A row of `G` is one solve, and is that node's influence. The rows of the labelled nodes give every
prediction with one label left out.
"""

from collections.abc import Callable

import numpy as np

from cvxprop.core.statement import one_reading
from cvxprop.fastpaths.local_global import spreading_energy
from cvxprop.fastpaths.propagation import plain_pull
from cvxprop.fastpaths.registration import shortcut
from cvxprop.formulations.harmonic import Harmonic
from cvxprop.formulations.local_global import LocalGlobal
from cvxprop.formulations.poisson import ALIKE, Poisson
from cvxprop.formulations.propagation import Propagation
from cvxprop.graphs.graph import structure_of
from cvxprop.labels.graph_problem import GraphProblem
from cvxprop.numerics.laplacian import DirichletProblem
from cvxprop.numerics.laplacian.goals import UNDERFLOW
from cvxprop.numerics.result import Result
from cvxprop.numerics.structure import weighted_means
from cvxprop.support.tasks import progress

TOL = 1e-8
_COLUMNS = 47  # with the solver's own, they fill three of its blocks
_SURE = 100.0  # times its error bound, which is itself far above the error


def _among_labels(
    labeled: np.ndarray, solve: Callable[[np.ndarray], Result], read: Callable[..., np.ndarray]
) -> tuple[np.ndarray, float]:
    """What is `read` from the solve for each label alone, with 0 for its own; and their error."""
    rows, blocks, bound = np.flatnonzero(labeled), [], 0.0
    for start in progress(range(0, len(rows), _COLUMNS), "labels"):
        result = solve(_units(len(labeled), rows[start : start + _COLUMNS]))
        blocks.append(read(result.x))
        if result.info["method"] != "direct":  # which gets tiny entries right too
            bound = max(bound, result.bound)
    block = np.hstack(blocks)
    np.fill_diagonal(block, 0.0)
    return block, bound


def _units(n: int, rows: np.ndarray | list[int]) -> np.ndarray:
    units = np.zeros((n, len(rows)))
    units[rows, np.arange(len(rows))] = 1.0
    return units


def _has_company(problem: GraphProblem, counted: np.ndarray) -> np.ndarray:
    """For each label, whether its component holds another that counts."""
    components, labeled = problem.graph.components, problem.labeled
    return (np.bincount(components, counted)[components] - counted)[labeled] > 0


def _or_shares(
    problem: GraphProblem, scores: np.ndarray, is_reached: np.ndarray, counted: np.ndarray
) -> np.ndarray:
    """A node that the other labels do not reach gets their mean."""
    counted = counted[problem.labeled, None]
    Y, others = problem.targets[problem.labeled] * counted, counted.sum() - counted
    shares = (Y.sum(axis=0) - Y) / np.where(others > 0, others, np.nan)
    return np.where(is_reached[:, None], scores, shares)


def _means(problem: GraphProblem, block: np.ndarray) -> np.ndarray:
    return weighted_means(block, problem.targets[problem.labeled], 0.0)


def _averaging(problem: Harmonic | Propagation) -> tuple[DirichletProblem, np.ndarray] | None:
    """The energy and its pull, if each score is a weighted mean of the labels."""
    boundary, pull = problem.labeled | problem.unreached, np.zeros(len(problem.labeled))
    if isinstance(problem, Propagation):
        with one_reading(problem):
            found = None if problem.normalized or problem.fit == "all" else plain_pull(problem)
        if found is None:
            return None
        boundary, pull = problem.boundary, found
    return DirichletProblem(structure_of(problem.graph), boundary, pull), pull


@shortcut(Harmonic, "held_out")
@shortcut(Propagation, "held_out")
def harmonic_held_out(problem: Harmonic | Propagation, tol: float = TOL) -> np.ndarray | None:
    """Without its label, a node is a mean of the others', by the Schur complement on them."""
    if (found := _averaging(problem)) is None:
        return None
    (energy, pull), labeled = found, problem.labeled
    steps = problem.graph.weights[labeled] / problem.graph.degrees[labeled, None].clip(UNDERFLOW)
    block, bound = _among_labels(labeled, lambda E: energy.minimize(tol, E), steps.__matmul__)
    counted = pull > 0 if pull.any() else labeled
    is_reached = _has_company(problem, counted)
    scores = _or_shares(problem, _means(problem, block.clip(0)), is_reached, counted)
    scores[is_reached & (block.sum(axis=1) <= _SURE * bound)] = np.nan
    return scores


@shortcut(Harmonic, "influence")
@shortcut(Propagation, "influence")
def harmonic_influence(problem: Harmonic | Propagation, node: int) -> np.ndarray | None:
    """The chance that a walk from the node ends at each label."""
    if (found := _averaging(problem)) is None:
        return None
    (energy, pull), graph, labeled = found, problem.graph, problem.labeled
    source = _units(graph.n_nodes, [node])
    if (labeled[node] and not pull.any()) or not graph.degrees[node]:
        return source[labeled, 0]
    largest_diagonal = (graph.degrees + pull)[labeled].max()
    visits = energy.minimize(TOL / largest_diagonal, sources=source).x[:, 0].clip(0)
    return (pull * visits if pull.any() else graph.weights @ visits)[labeled]


def spreading_among(energy: DirichletProblem, labeled: np.ndarray, tol: float) -> np.ndarray:
    """How much of each label local-global consistency brings to each other labelled node."""
    block, bound = _among_labels(labeled, lambda E: energy.minimize(tol, E), lambda F: F[labeled])
    rows = np.flatnonzero(labeled)
    for faint in np.flatnonzero(block.sum(axis=1) < _SURE * bound):  # `G` is symmetric
        alone = energy.minimize(1e-6, _units(len(labeled), [rows[faint]]), relative=True)
        block[faint] = np.where(rows == rows[faint], 0.0, alone.x[rows, 0])
    return block.clip(0)


@shortcut(LocalGlobal, "held_out")
def local_global_held_out(problem: LocalGlobal, tol: float = TOL) -> np.ndarray:
    """A label adds to `F` and changes nothing else, so its own part is simply dropped."""
    energy = spreading_energy(problem.graph, problem.mu, problem.unreached)
    block = spreading_among(energy, problem.labeled, tol / 100)
    return _or_shares(
        problem, _means(problem, block), block.sum(axis=1) >= UNDERFLOW, problem.labeled
    )


@shortcut(LocalGlobal, "ranks")
def local_global_ranks(problem: LocalGlobal) -> np.ndarray:
    """Full conformal prediction: were a node labelled, it would add to its own class's labels."""
    energy, rows = (
        spreading_energy(problem.graph, problem.mu, problem.unreached),
        np.flatnonzero(problem.labeled),
    )
    F, codes = (
        energy.minimize(TOL, problem.targets, relative=True).x,
        problem.targets.argmax(axis=1),
    )
    ranks = np.zeros(F.shape, int)
    for start in progress(range(0, len(rows), _COLUMNS), "labels"):
        block = rows[start : start + _COLUMNS]
        responses = energy.minimize(TOL / 100, _units(len(F), block)).x
        for row, response in zip(block, responses.T, strict=True):
            own, share = codes[row], problem.targets[row, codes[row]]
            score = F[row, own] - share * response[row] - _SURE * TOL * F[row, own]  # ties count
            is_below = score <= F
            is_below[:, own] = score + response <= F[:, own]
            ranks += is_below
    return ranks


@shortcut(LocalGlobal, "influence")
def local_global_influence(problem: LocalGlobal, node: int) -> np.ndarray:
    """`G` is symmetric, so a node's row is what a label on that node would spread."""
    source = _units(problem.graph.n_nodes, [node])
    apart = ~structure_of(problem.graph).connected_to(source[:, 0])
    energy = spreading_energy(problem.graph, problem.mu, apart)
    amounts = energy.minimize(TOL, source, relative=True).x[problem.labeled, 0].clip(0)
    return amounts / amounts.sum() if amounts.sum() >= UNDERFLOW else 0 * amounts


def _poisson_solver(problem: Poisson, tol: float) -> Callable[[np.ndarray], Result]:
    """For sources that are first balanced on the labelled nodes of their component."""
    structure, labeled = structure_of(problem.graph), problem.labeled
    energy, rows = DirichletProblem(structure, problem.unreached), np.flatnonzero(labeled)
    components = structure.components
    counts = np.bincount(components, labeled)[components[rows], None]
    sums = structure.component_means(np.ones(len(labeled)))[components[rows]].sign()

    def solve(sources: np.ndarray) -> Result:
        sources[rows] -= sums @ sources / counts
        return energy.minimize(tol * problem.scale, sources=sources)

    return solve


@shortcut(Poisson, "held_out")
def poisson_held_out(problem: Poisson, tol: float = TOL) -> np.ndarray:
    """The other labels' sources, centred on their own mean."""
    labeled, Y = problem.labeled, problem.targets[problem.labeled]
    components = problem.graph.components[labeled]
    others = (components[:, None] == components) & ~np.eye(len(Y), dtype=bool)
    block = others * _among_labels(labeled, _poisson_solver(problem, tol), lambda F: F[labeled])[0]
    shares = others / others.sum(axis=1, keepdims=True).clip(1)
    means = shares @ Y
    is_alike = (shares @ Y**2 - means**2).max(axis=1, keepdims=True) <= ALIKE
    scores = np.where(is_alike, means, block @ Y - block.sum(axis=1, keepdims=True) * means)
    return _or_shares(problem, scores, others.any(axis=1), labeled)


@shortcut(Poisson, "influence")
def poisson_influence(problem: Poisson, node: int) -> np.ndarray:
    """It has either sign, and sums to zero, unless the component's labels are all the same."""
    graph, labeled = problem.graph, problem.labeled
    is_near = (graph.components == graph.components[node])[:, None]
    together = is_near[labeled, 0]
    if np.abs(problem.sources[labeled][together]).max() <= ALIKE:
        return together / together.sum()
    degrees = graph.degrees[:, None] * is_near
    source = _units(graph.n_nodes, [node]) - degrees / degrees.sum()
    energy = DirichletProblem(structure_of(graph), problem.unreached)
    amounts = energy.minimize(TOL * problem.scale, sources=source).x[labeled, 0]
    return together * (amounts - amounts[together].mean())

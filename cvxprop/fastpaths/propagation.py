"""Fast paths derived from the user's losses alone, and the exact one for the minimum cut."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxprop.core.generic import InfeasibleError, Outcome
from cvxprop.core.registry import fast_path, shortcut
from cvxprop.core.solution import Answer, Certificate, gap_unit
from cvxprop.core.solving import solve_as_stated
from cvxprop.fastpaths.laplacian import shape_of_targets
from cvxprop.formulations.losses import EntryLoss, read_loss
from cvxprop.formulations.propagation import MinCut, Propagation
from cvxprop.graphs.graph import structure_of
from cvxprop.numerics.cuts import minimum_cut
from cvxprop.numerics.laplacian import DirichletProblem
from cvxprop.numerics.primal_dual import Block, Nodes, Table, interleave, minimize, tabulate
from cvxprop.numerics.primal_dual.tables import is_finite_inside
from cvxprop.numerics.structure import inverse_roots
from cvxprop.support.checks import as_count
from cvxprop.support.errors import SolveError
from cvxprop.support.memory import require_memory

_TABLE_SHARE = 0.1  # of the tolerance, which the tables' resolution may use up

shortcut(Propagation, "shape")(shape_of_targets)


def _losses(problem: Propagation) -> dict[str, EntryLoss | float | str]:
    return {name: read_loss(*pair) for name, pair in problem.losses_of_variables().items()}


def _quadratic_pull(problem: Propagation) -> float | str:
    """The weight of `(F - Y)^2` relative to `d^2`, or why the losses are not of that form."""
    curvatures = {}
    for name, loss in _losses(problem).items():
        if not (isinstance(loss, EntryLoss) and loss.is_quadratic):
            return f"{name} is not quadratic"
        squares, linear = np.moveaxis(loss.parabolas()[loss.kinds], -1, 0)
        centre = problem.targets[problem.fitted] if name == "label_loss" else 0.0
        curvatures[name] = curvature = squares.flat[0]
        misfit = max(
            np.abs(squares - curvature).max(), np.abs(linear + 2 * curvature * centre).max()
        )
        if not misfit < 1e-12 * curvature:
            return f"{name} is not a multiple of the plain squared difference"
    return problem.label_weight * curvatures.get("label_loss", 0.0) / curvatures["edge_loss"]


def _needs_plain_squares(problem: Propagation) -> str | None:
    if isinstance(reason := _quadratic_pull(problem), str):
        return reason
    if problem.bounds and (problem.normalized or problem.bounds[0] > 0 or problem.bounds[1] < 1):
        return "the bounds may bind"
    return None


@fast_path(Propagation, applies=_needs_plain_squares)
def laplacian(
    problem: Propagation, tol: float, warm_start: np.ndarray | None = None, method: str = "auto"
) -> Answer:
    """With squared losses, the optimum is one Laplacian solve."""
    pull = float(_quadratic_pull(problem)) * problem.fitted
    energy = DirichletProblem(structure_of(problem.graph), problem.boundary, pull, _scales(problem))
    result = energy.minimize(tol, problem.boundary_values, start=warm_start, method=method)
    F = result.x if problem.bounds is None else result.x.clip(*problem.bounds)
    return Answer(F, Certificate(result.bound), result.info)


def _scales(problem: Propagation) -> np.ndarray:
    return inverse_roots(problem.graph.degrees * problem.normalized)


def _largest_difference(problem: Propagation) -> float:
    assert problem.bounds is not None
    scales = _scales(problem)[problem.graph.degrees > 0]
    return float(np.ptp(np.outer(problem.bounds, [scales.min(), scales.max()])))


def _needs_tables(problem: Propagation) -> str | None:
    losses = _losses(problem)
    for name, loss in losses.items():
        if isinstance(loss, str):
            return f"{name} {loss}"
    if problem.bounds is None:
        return "it needs bounds, which keep the duality gap finite"
    if not problem.graph.n_edges:
        return "the graph has no edges"
    edge, label, reach = losses["edge_loss"], losses.get("label_loss"), _largest_difference(problem)
    if isinstance(edge, EntryLoss):
        if len(edge.kinds) > 1:
            return "edge_loss has constants that differ between edges; put weights in the graph"
        if not all(is_finite_inside(f, -reach, reach, ends=True) for f in edge.functions):
            return f"edge_loss is infinite on part of its range, from {-reach:g} to {reach:g}"
    if isinstance(label, float):
        return "label_loss is not elementwise"
    functions = label.functions if isinstance(label, EntryLoss) else []
    if not all(is_finite_inside(f, *problem.bounds, ends=False) for f in functions):
        return "label_loss is infinite on part of the bounds"
    return None


@fast_path(Propagation, applies=_needs_tables, tol=1e-4)
def primal_dual(
    problem: Propagation, tol: float, warm_start: np.ndarray | None = None, max_iter: int = 50_000
) -> Answer:
    """Any elementwise losses, or the row norm, to a duality gap of `tol`."""
    assert problem.bounds is not None
    graph, (n, k) = problem.graph, problem.targets.shape
    require_memory(
        40 * k * (graph.n_edges + 2 * n), "The primal-dual solver", "Use fewer neighbours."
    )
    scales, floor = _scales(problem)[:, None], gap_unit(0.0, problem.scale)
    blocks, constant = _blocks(problem, _TABLE_SHARE * tol, floor)
    start = np.where(problem.labeled[:, None], problem.targets, problem.shares)
    start = start if warm_start is None else warm_start
    found = minimize(blocks, start * scales, 0.999 * tol, floor, as_count(max_iter, "max_iter"))
    F = np.where(
        problem.boundary[:, None], problem.boundary_values, (found.x / scales).clip(*problem.bounds)
    )  # type: ignore[misc]
    value = problem.objective(F)
    gap = value - found.info["lower"] - constant + 1e-12 * abs(value)
    return Answer(
        F,
        Certificate(gap, "gap", gap_unit(value, problem.scale)),
        {"iterations": found.info["iterations"]},
        objective=value,
    )


def _blocks(problem: Propagation, relative: float, floor: float) -> tuple[list[Block], float]:
    """The independent parts of the problem, and the label loss of the pinned rows."""
    assert problem.bounds is not None
    graph, losses, k = problem.graph, _losses(problem), len(problem.classes)
    scales, pinned, pins = _scales(problem), problem.boundary, problem.boundary_values
    low, high = (np.where(pinned[:, None], pins, end) * scales[:, None] for end in problem.bounds)

    kinds, tables, constant = np.full(pins.shape, -1), [], 0.0
    if isinstance(label := losses.get("label_loss"), EntryLoss):
        kinds[problem.fitted] = label.kinds
        least = relative * floor / (problem.label_weight * problem.fitted.sum() * k)
        for kind, function in enumerate(label.functions):
            tables.append(tabulate(function, *problem.bounds, relative, least))
            constant += (
                problem.label_weight * function(pins[pinned[:, None] & (kinds == kind)]).sum()
            )
        kinds[pinned] = -1

    edges, weights = interleave(graph.edges, graph.edge_weights)

    def block(edge_loss: Table | float, columns: slice) -> Block:
        box = low[:, columns], high[:, columns]
        nodes = Nodes(*box, kinds[:, columns], tables, scales, problem.label_weight)
        return Block(edges, weights, graph.degrees, edge_loss, nodes)

    if not isinstance(edge := losses["edge_loss"], EntryLoss):
        return [block(float(edge), slice(None))], constant
    reach, least = _largest_difference(problem), relative * floor / (graph.edge_weights.sum() * k)
    edge_tables = [
        tabulate(function, -reach, reach, relative, least) for function in edge.functions
    ]
    by_column = np.broadcast_to(edge.kinds[0], k)
    return [block(edge_tables[kind], slice(c, c + 1)) for c, kind in enumerate(by_column)], constant


@fast_path(MinCut)
def max_flow(problem: MinCut) -> Answer:
    """One maximum flow per class. The flows' values certify the cuts."""
    F, gap, two = problem.boundary_values.copy(), 0.0, len(problem.classes) == 2
    reached, graph = ~problem.unreached, problem.graph
    for column in [1] if two else range(F.shape[1]):
        sources = problem.targets[:, column] == 1
        cut = minimum_cut(graph.weights, sources, problem.labeled & ~sources)
        F[reached, column], gap = cut.x[reached], gap + cut.bound
    if two:  # one cut serves both columns, and leaves no node on neither side
        F[reached, 0], gap = 1 - F[reached, 1], 2 * gap
    value = float(np.sum(graph.edge_weights @ np.abs(graph.incidence @ F)))
    return Answer(F, Certificate(gap, "gap", gap_unit(value, problem.scale)), objective=value)


@shortcut(Propagation, "generic")
def with_hints(problem: Propagation, solver: str, options: Mapping[str, Any]) -> Outcome:
    """The generic solve, with the likely cause of a failure in the user's own terms."""
    try:
        return solve_as_stated(problem, solver, options)
    except SolveError as error:
        limited = [name for name, (loss, _) in problem.losses_of_variables().items() if loss.domain]
        if limited and not problem.extra_terms:
            raise SolveError(
                f"{error} Your {' or '.join(limited)} may be infinite where the labels "
                "force it to be evaluated. For a power of a difference, take cp.abs first."
            ) from None
        if not isinstance(error, InfeasibleError) and problem.bounds is None:
            raise SolveError(f"{error} Check that your losses are bounded below.") from None
        raise

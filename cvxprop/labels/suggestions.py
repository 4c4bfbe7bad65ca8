"""Which nodes to label next."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from cvxprop.core.solve.solving import solve
from cvxprop.graphs.graph import Graph, structure_of
from cvxprop.labels.classification import targets_of
from cvxprop.labels.graph_problem import GraphProblem
from cvxprop.labels.targets import per_entry, per_node
from cvxprop.numerics.laplacian import DirichletProblem
from cvxprop.support.checks import as_count
from cvxprop.support.errors import InputError


def suggest(problem: Any, n: int = 1) -> np.ndarray:
    """Choose the unlabelled nodes whose labels would help most.

    Each component that no label reaches comes first, the largest before the others. Then come the
    nodes with the smallest margin between their two best scores, kept apart on the graph. For
    `Values`, they are those from which random walks meet the most varied values.

    Parameters
    ----------
    problem : GraphProblem or fitted estimator
        A problem, which is solved once; or a graph classifier or regressor, for its training rows.
    n : int, default=1
        The number of nodes. If fewer are unlabelled, all of those are returned.

    Returns
    -------
    ndarray
        The nodes' names, or their positions if they have none, with the most useful first.

    Examples
    --------
    >>> cx.suggest(cx.Harmonic(path, ["a", None, None, None, "b"]))
    array([2])
    """
    count = as_count(n, "n")
    if hasattr(problem, "_suggest"):
        return problem._suggest(count)  # noqa: SLF001  an estimator's side of this function
    if not isinstance(problem, GraphProblem):
        raise InputError(
            "problem must be a graph problem, such as Harmonic(graph, y), or a fitted estimator."
        )
    if problem.has_values:
        margins, unreached = -_variances(problem), per_node(problem.unreached)
    else:
        margins, unreached = margins_of((solution := solve(problem)).scores), solution.unreached
    complete = ~per_node(~problem.labeled)
    chosen = next_to_label(problem.graph, margins, complete, unreached, count)
    return targets_of(problem).index[chosen].to_numpy()


def margins_of(scores: np.ndarray) -> np.ndarray:
    """Each row's best score less its second."""
    best = np.partition(scores, -2, axis=1)
    return best[:, -1] - best[:, -2]


def _variances(problem: GraphProblem) -> np.ndarray:
    """Of the first known value that a walk from each node meets, in units of the column's range."""
    (low, high), total = problem.target_range, np.zeros(len(problem.targets))
    scaled = (problem.targets - low) / np.where(high > low, high - low, 1.0)
    for values, known in zip(
        scaled.T, np.broadcast_to(per_entry(problem.labeled), scaled.shape).T, strict=True
    ):
        held = known | ~structure_of(problem.graph).connected_to(known)
        walk = DirichletProblem(structure_of(problem.graph), held)
        means, squares = walk.minimize(1e-6, np.c_[values, values**2] * known[:, None]).x.T
        total += squares - means**2
    return total


def next_to_label(
    graph: Graph, margins: np.ndarray, labeled: np.ndarray, unreached: np.ndarray, count: int
) -> np.ndarray:
    """The positions that `suggest` chooses, given how sure any method is of each node."""
    structure, count = structure_of(graph), min(count, int(np.sum(~labeled)))
    hubs = structure.hubs[np.argsort(-np.bincount(structure.components), kind="stable")]
    chosen = hubs[unreached[hubs] & ~labeled[hubs]][:count].tolist()
    margins = np.where(unreached, min(margins.min(), 0.0), margins)
    is_chosen = np.isin(np.arange(len(margins)), chosen)
    is_free, crowding = ~labeled & ~is_chosen, structure.connected_to(is_chosen).astype(int)
    # Each choice crowds its share of the graph. A batch that is large beside the labels crowds
    # more, since their margins say little, and would send it all to a few classes.
    reach = int(len(margins) * (1 / max(count, 1) + 1 / max(labeled.sum(), 1)))
    ranked = np.argsort(margins, kind="stable")
    while len(chosen) < count:
        candidates = ranked[is_free[ranked]]
        chosen.append(node := candidates[crowding[candidates].argmin()])
        is_free[node] = False
        crowding[breadth_first_order(graph.weights, node, return_predecessors=False)[:reach]] += 1
    return np.array(chosen, dtype=int)

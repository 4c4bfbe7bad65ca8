"""Which nodes to label next."""

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from cvxprop.core.solve.solving import solve
from cvxprop.graphs.graph import Graph, structure_of
from cvxprop.labels.graph_problem import GraphProblem
from cvxprop.support.checks import as_count
from cvxprop.support.errors import InputError


def suggest(problem: GraphProblem, n: int = 1) -> np.ndarray:
    """Choose the unlabelled nodes whose labels would help most.

    Each component that no label reaches comes first, the largest before the others. Then come the
    nodes with the smallest margin between their two best scores, kept apart on the graph.

    Parameters
    ----------
    problem : GraphProblem
        A problem with classes or `SoftLabels`. It is solved once.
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
    if not isinstance(problem, GraphProblem) or problem.has_values:
        raise InputError(
            "problem must be a graph problem with classes, such as Harmonic(graph, y)."
        )
    count, solution = as_count(n, "n"), solve(problem)
    chosen = next_to_label(
        problem.graph, solution.scores, problem.labeled, solution.unreached, count
    )
    return solution.index[chosen].to_numpy()


def next_to_label(
    graph: Graph, scores: np.ndarray, labeled: np.ndarray, unreached: np.ndarray, count: int
) -> np.ndarray:
    """The positions that `suggest` chooses, given any method's scores."""
    structure, count = structure_of(graph), min(count, int(np.sum(~labeled)))
    hubs = structure.hubs[np.argsort(-np.bincount(structure.components), kind="stable")]
    chosen = hubs[unreached[hubs] & ~labeled[hubs]][:count].tolist()
    best = np.partition(scores, -2, axis=1)
    margins = np.where(unreached, 0.0, best[:, -1] - best[:, -2])
    is_chosen = np.isin(np.arange(len(scores)), chosen)
    is_free, crowding = ~labeled & ~is_chosen, structure.connected_to(is_chosen).astype(int)
    # Each choice crowds its share of the graph. A batch that is large beside the labels crowds
    # more, since their margins say little, and would send it all to a few classes.
    reach = int(len(scores) * (1 / max(count, 1) + 1 / labeled.sum()))
    ranked = np.argsort(margins, kind="stable")
    while len(chosen) < count:
        candidates = ranked[is_free[ranked]]
        chosen.append(node := candidates[crowding[candidates].argmin()])
        is_free[node] = False
        crowding[breadth_first_order(graph.weights, node, return_predecessors=False)[:reach]] += 1
    return np.array(chosen, dtype=int)

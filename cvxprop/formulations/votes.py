"""Many graphs of the same nodes, and what a learner makes of each."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cvxprop.core.solve.solving import solve
from cvxprop.graphs.graph import Graph, as_graph
from cvxprop.support.errors import InputError
from cvxprop.support.tasks import run_tasks


def read_graphs(graphs: Any) -> dict[Any, Graph]:
    """Graphs of the same nodes by name, from a dict, a list, or one graph."""
    if not isinstance(graphs, Mapping):
        graphs = dict(enumerate(graphs if isinstance(graphs, list | tuple) else [graphs]))
    if not graphs:
        raise InputError("graphs is empty. Give at least one graph.")
    named = {name: as_graph(graph) for name, graph in graphs.items()}
    first = next(iter(named.values()))
    for name, graph in named.items():
        if graph.n_nodes != first.n_nodes:
            raise InputError(f"Graph {name!r} has {graph.n_nodes} nodes, not {first.n_nodes}.")
        if not (graph.nodes is None or first.nodes is None or graph.nodes.equals(first.nodes)):
            raise InputError(f"Graph {name!r} must list the same nodes as the first, in its order.")
    return named


def learner_scores(
    graphs: Mapping[Any, Graph], codes: np.ndarray, learner: Callable[..., Any], n_jobs: int | None
) -> np.ndarray:
    """The learner's scores on each graph, as a `T x n x k` array."""
    if not callable(learner):
        raise InputError(f"learner must make a problem, as cvxprop.Harmonic does; got {learner!r}.")
    y = np.where(codes >= 0, codes, np.nan)
    tasks = [(learner, graph, y) for graph in graphs.values()]
    return np.stack(list(run_tasks(_scores_on, tasks, len(tasks), "graphs", n_jobs)))


def _scores_on(learner: Callable[..., Any], graph: Graph, y: np.ndarray) -> np.ndarray:
    return solve(learner(graph, y)).scores  # a poor graph is expected here, and earns no warning


def votes_for(scores: np.ndarray, column: int) -> np.ndarray:
    """Each graph's score for one class minus its scores for the rest, `n x T`."""
    return (2 * scores[:, :, column] - scores.sum(axis=2)).T

"""Undirected graphs from directed links and similarities."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from cvxprop.graphs.adjacency import read_adjacency
from cvxprop.graphs.builders import share_and_mirror
from cvxprop.graphs.graph import Graph
from cvxprop.numerics.selection import strongest
from cvxprop.numerics.stationary import stationary_distribution
from cvxprop.numerics.structure import divide_rows, entry_rows, with_values
from cvxprop.support.checks import as_count, as_number
from cvxprop.support.errors import InputError


def walk_graph(A: Any, *, teleport: float = 0.01) -> Graph:
    """Turn directed links into the undirected graph of a random walk along them.

    The weights are `(Pi P + P' Pi) / 2`. `P` is `A` with its rows scaled to sum to 1, and the
    diagonal matrix `Pi` holds the stationary distribution of the walk.

    Parameters
    ----------
    A : matrix, DataFrame, NetworkX graph or Links
        The directed weights, from row to column. Duplicate arcs add up, and self-loops are dropped.
    teleport : float, default=0.01
        The chance that the walk jumps to any node, as it always does from a node without out-links.
        With 0, `A` must be strongly connected.

    Returns
    -------
    Graph
        The undirected graph, with the nodes' names if `A` has them.

    References
    ----------
    Zhou, Huang and Schölkopf, "Learning from Labeled and Unlabeled Data on a Directed Graph", 2005.

    Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University, 2007.
    See section 5.1.

    Examples
    --------
    >>> cx.walk_graph([[0, 1, 0], [0, 0, 1], [1, 0, 0]], teleport=0).edge_weights.round(4)
    array([0.1667, 0.1667, 0.1667])
    """
    teleport = as_number(teleport, "teleport", 0, 1, closed="[]")
    links, nodes = read_adjacency(A, "A")
    if teleport == 0 and (count := connected_components(links, connection="strong")[0]) > 1:
        raise InputError(
            f"teleport=0 needs a strongly connected graph, and A has {count:,} strong components. "
            "Use a teleport above 0."
        )
    P = divide_rows(links, links.sum(axis=1))
    flow = with_values(P, P.data * np.take(stationary_distribution(P, teleport), entry_rows(P)))
    return Graph((flow + flow.T) / 2, nodes=nodes)


def similarity_graph(S: Any, k: int = 20) -> Graph:
    """Make the Spectral Graph Transducer's graph from any matrix of similarities.

    Each row keeps its `k` largest similarities, scaled to sum to 1, and the transpose is added.

    Parameters
    ----------
    S : array-like or sparse matrix of shape (n_nodes, n_nodes)
        The similarities, which need not be symmetric. The diagonal is ignored, and entries of 0 or
        less make no link.
    k : int, default=20
        The number of similarities that each row keeps.

    Returns
    -------
    Graph
        The undirected graph, with the nodes' names if `S` has them.

    References
    ----------
    Thorsten Joachims, "Transductive Learning via Spectral Graph Partitioning", 2003.

    Examples
    --------
    >>> cx.similarity_graph([[1, 0.9, 0.1], [0.9, 1, 0.2], [0.1, 0.2, 1]], k=1).edge_weights
    array([2., 1.])
    """
    similarities, nodes = read_adjacency(S, "S", signed=True)
    return share_and_mirror(strongest(similarities, as_count(k, "k")), nodes)

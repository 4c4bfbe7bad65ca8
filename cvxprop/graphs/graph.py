"""`Graph`: symmetric, non-negative weights, and what is derived from them."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.graphs.adjacency import read_adjacency, require_symmetric
from cvxprop.graphs.edge_lists import read_edge_list
from cvxprop.numerics.structure import Structure, entry_rows, normalize_symmetrically, with_values
from cvxprop.support.checks import as_array, read_only, refuse_entries
from cvxprop.support.display import Displayed
from cvxprop.support.errors import InputError

T = TypeVar("T")


class Graph(Displayed):
    """An immutable undirected graph.

    It caches its components, ordering and eigenpairs, so make it once and use it for many problems.

    Parameters
    ----------
    W : array_like, sparse matrix, DataFrame or NetworkX graph
        Symmetric weights that are not negative. Self-loops are dropped.
    nodes : sequence, optional
        The nodes' names. The default is those of `W`, if it has any.

    Examples
    --------
    >>> graph = cx.Graph([[0, 2, 0], [2, 0, 1], [0, 1, 0]], nodes=["a", "b", "c"])
    >>> graph.degrees
    array([2., 3., 1.])
    """

    _structure: Structure
    _nodes: pd.Index | None
    _cache: dict[Hashable, Any]

    def __init__(self, W: Any, *, nodes: Any = None) -> None:
        if isinstance(W, Graph):
            vars(self).update(vars(W))
        else:
            matrix, names = read_adjacency(W, "W")
            remedy = "For directed links use walk_graph(W), or symmetrise with W + W.T."
            structure = Structure(read_only(require_symmetric(matrix, "W", remedy)))
            vars(self).update(_structure=structure, _nodes=names, _cache={})
        if nodes is not None:
            names = nodes if isinstance(nodes, pd.Index) else pd.Index(nodes, tupleize_cols=False)
            if len(names) != self.n_nodes:
                raise InputError(f"nodes has {len(names)} names for {self.n_nodes} nodes.")
            vars(self)["_nodes"] = names

    @classmethod
    def from_edges(cls, edges: Any, weights: Any = None, *, nodes: Any = None) -> "Graph":
        """Make a graph from a list of its edges.

        An edge that is listed both ways counts once, at its larger weight. One that is repeated in
        the same direction adds up. Self-loops are dropped.

        Parameters
        ----------
        edges : DataFrame, pairs of shape (m, 2), or an edge_index of shape (2, m)
            A DataFrame has two columns of nodes, and perhaps one of weights. Outside a DataFrame,
            whole numbers are the nodes' positions.
        weights : array_like of shape (m,) or str, optional
            The weights, or their column's name. The default is a column "weight", or else 1.
        nodes : int or sequence, optional
            The number of nodes, or all their names in the order wanted. Give it if a node may have
            no edge. Beside names that are text, whole numbers in `edges` are positions. By default,
            names are in order of appearance, or sorted if they are numbers.

        Returns
        -------
        Graph
            The graph.

        Examples
        --------
        >>> edges = pd.DataFrame({"from": ["a", "b"], "to": ["b", "c"], "calls": [2, 1]})
        >>> cx.Graph.from_edges(edges, "calls").degrees
        array([2., 3., 1.])
        >>> cx.Graph.from_edges(np.array([[0, 1, 1, 2], [1, 0, 2, 1]]), nodes=4).degrees
        array([1., 2., 1., 0.])
        """
        matrix, names = read_edge_list(edges, weights, nodes)
        return cls(matrix, nodes=names)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Graph is immutable; make a new one.")

    def __getstate__(self) -> dict[str, Any]:
        return {"W": self.weights, "nodes": self._nodes, "cache": self._cache}

    def __setstate__(self, state: dict[str, Any]) -> None:
        structure = Structure(read_only(state["W"]))
        vars(self).update(_structure=structure, _nodes=state["nodes"], _cache=state["cache"])

    @property
    def weights(self) -> sp.csr_array:
        """`W`, as a read-only CSR array."""
        return with_values(self._structure.weights, self._structure.weights.data)

    @property
    def nodes(self) -> pd.Index | None:
        """The nodes' names, if they have any."""
        return self._nodes

    @property
    def n_nodes(self) -> int:
        """The number of nodes."""
        return self._structure.size

    @property
    def n_edges(self) -> int:
        """The number of edges, each counted once."""
        return int(self._structure.weights.nnz // 2)

    @property
    def degrees(self) -> np.ndarray:
        """`d = W 1`."""
        return read_only(self._structure.degrees)

    @property
    def components(self) -> np.ndarray:
        """Each node's connected component, numbered from 0."""
        return read_only(self._structure.components)

    @cached_property
    def edges(self) -> np.ndarray:
        """The `m x 2` pairs `i < j`, in the order of `edge_weights` and `incidence`."""
        weights = self._structure.weights
        rows = entry_rows(weights)
        upper = rows < weights.indices
        return read_only(np.column_stack([rows[upper], weights.indices[upper]]))

    @cached_property
    def edge_weights(self) -> np.ndarray:
        """The weight of each edge."""
        weights = self._structure.weights
        return read_only(weights.data[entry_rows(weights) < weights.indices])

    @property
    def incidence(self) -> sp.csr_array:
        """The unweighted `m x n` matrix `B` for which `B @ F` holds `F_i - F_j` for each edge."""
        m, ends = self.n_edges, self.edges.flatten()
        parts = (np.tile([1.0, -1.0], m), ends, np.arange(0, 2 * m + 1, 2, dtype=ends.dtype))
        return sp.csr_array(parts, shape=(m, self.n_nodes))

    def with_weights(self, w: Any) -> "Graph":
        """The same nodes and edges, with other weights.

        Parameters
        ----------
        w : array_like of shape (n_edges,)
            A positive weight for each edge, in the order of `edges`.

        Returns
        -------
        Graph
            A new graph.

        Examples
        --------
        >>> cx.Graph(path).with_weights([1, 2, 3, 4]).degrees
        array([1., 3., 5., 7., 4.])
        """
        w = as_array(w, "w") if self.n_edges or np.size(w) else np.zeros(0)
        if w.shape != (self.n_edges,):
            raise InputError(f"w has shape {w.shape}, but the graph has {self.n_edges:,} edges.")
        refuse_entries(
            w, w <= 0, "w", "An edge needs a positive weight: add a floor, such as 1e-9."
        )
        return Graph(with_values(self.weights, w[self._edge_of_entry]), nodes=self._nodes)

    @cached_property
    def _edge_of_entry(self) -> np.ndarray:
        numbers = sp.csr_array((np.arange(1, self.n_edges + 1), self.edges.T), self.weights.shape)
        return (numbers + numbers.T).data - 1

    def laplacian(self, *, normalized: bool = False) -> sp.csr_array:
        """`L = D - W`.

        Parameters
        ----------
        normalized : bool
            Whether to give `I - S` instead, with a zero row for each isolated node.

        Returns
        -------
        scipy.sparse.csr_array
            A new `n x n` array.
        """
        if normalized:
            return sp.csr_array(sp.diags_array(np.sign(self.degrees)) - self.normalized())
        return sp.csr_array(sp.diags_array(self.degrees) - self.weights)

    def normalized(self) -> sp.csr_array:
        """`S = D^-1/2 W D^-1/2`.

        Returns
        -------
        scipy.sparse.csr_array
            A new `n x n` array.
        """
        return normalize_symmetrically(self.weights).copy()

    def _facts(self) -> dict[str, Any]:
        return {
            "nodes": f"{self.n_nodes:,}",
            "edges": f"{self.n_edges:,}",
            "components": f"{self.components.max() + 1:,}",
            "mean degree": float(self.degrees.mean()),
        }

    def __str__(self) -> str:
        return f"Graph of {self.n_nodes:,} nodes and {self.n_edges:,} edges"


def as_graph(graph: Any) -> Graph:
    """The graph itself, or one made from whatever `Graph` accepts."""
    return graph if isinstance(graph, Graph) else Graph(graph)


def structure_of(graph: Graph) -> Structure:
    """What the solvers know of the graph. As a member, it would be promised to users."""
    return vars(graph)["_structure"]


def cached_on(graph: Graph, key: Hashable, compute: Callable[[], T]) -> T:
    """A result that depends on the weights alone, kept with the graph."""
    cache = vars(graph)["_cache"]
    if key not in cache:
        cache[key] = compute()
    return cache[key]


def mean_degree(graph: Graph) -> float:
    """The scale of the weights: the mean degree, or 1 if there are no edges."""
    return float(graph.degrees.mean()) or 1.0

"""Networks from files that declare their nodes: GML, GraphML and Matrix Market."""

import re
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

from cvxprop.io.edges import read_edges
from cvxprop.io.links import Links, node_names
from cvxprop.io.source import MAX_MEGABYTES, PathLike, checked_path, lines_of, read_text, reading
from cvxprop.support.errors import InputError
from cvxprop.support.memory import require_memory

WITH_ATTRIBUTES = (".gml", ".graphml")
DECLARED = (*WITH_ATTRIBUTES, ".mtx")
_NOT_FINITE = re.compile(r'("[^"]*")|\b(NaN|Inf)\b')
_BARE_EXPONENT = re.compile(r'("[^"]*")|(?<=\s)([+-]?[0-9]+)(?=[eE][+-]?[0-9]+\b)')


def read_network(
    path: PathLike,
    *,
    directed: bool | None = None,
    encoding: str | None = None,
    max_megabytes: float = MAX_MEGABYTES,
) -> Links:
    """Read a network from GML, GraphML, Matrix Market or an edge list.

    Parameters
    ----------
    path : str or Path
        The file. The suffixes `.gml`, `.graphml` and `.mtx` name the first three formats, and any
        other file is read as by `read_edges`.
    directed : bool, optional
        Whether the links have a direction. By default the file decides: a matrix is directed unless
        it is symmetric, and an edge list is not. A link that goes both ways and loses its direction
        counts once, at its larger weight.
    encoding : str, optional
        The text's encoding, as for `read_table`. GraphML declares its own.
    max_megabytes : float, default=200.0
        The size above which the file is refused with a `TooLargeError`.

    Returns
    -------
    Links
        The weights, and the nodes' ids. Those of a matrix count from 1, as in its file.

    Examples
    --------
    >>> lines = ["%%MatrixMarket matrix coordinate real symmetric", "3 3 1", "2 1 0.5"]
    >>> _ = (folder / "links.mtx").write_text("\\n".join(lines))
    >>> cx.Graph(read_network(folder / "links.mtx")).degrees
    array([0.5, 0.5, 0. ])
    """
    file = checked_path(path, max_megabytes)
    if file.suffix.lower() not in DECLARED:
        return read_edges(
            file, directed=bool(directed), encoding=encoding, max_megabytes=max_megabytes
        )
    links = read_declared(file, encoding)[0]
    if directed is None:
        return links
    weights = links.weights
    return Links(weights if directed else weights.maximum(weights.T), links.nodes, directed)


def read_gml(
    path: PathLike, *, encoding: str | None = None, max_megabytes: float = MAX_MEGABYTES
) -> tuple[Links, pd.DataFrame]:
    """Read a network and its nodes' attributes from a GML file.

    A link's weight is its `weight`, or its `value` if no link has a `weight`, or else 1. Repeated
    links add up.

    Parameters
    ----------
    path : str or Path
        The file.
    encoding : str, optional
        The text's encoding, as for `read_table`.
    max_megabytes : float, default=200.0
        The size above which the file is refused with a `TooLargeError`.

    Returns
    -------
    links : Links
        The network, whose nodes are named by their ids.
    attributes : DataFrame
        A row of attributes for each node, indexed by its id.

    Examples
    --------
    >>> text = 'graph [ node [ id 1 kind "x" ] node [ id 2 ] edge [ source 1 target 2 ] ]'
    >>> _ = (folder / "pair.gml").write_text(text)
    >>> links, attributes = read_gml(folder / "pair.gml")
    >>> cx.Graph(links).n_edges, attributes.loc[1, "kind"]
    (1, 'x')
    """
    return _gml(checked_path(path, max_megabytes), encoding)


def read_declared(file: Path, encoding: str | None) -> tuple[Links, pd.DataFrame]:
    """The links and the nodes' attributes, from a file with one of the `DECLARED` suffixes."""
    readers = {".gml": _gml, ".graphml": _graphml, ".mtx": _matrix_market}
    return readers[file.suffix.lower()](file, encoding)


def _gml(file: Path, encoding: str | None) -> tuple[Links, pd.DataFrame]:
    import networkx

    with reading(file, "GML"):
        # NetworkX reads igraph's 1e-05 as the number 1 and an attribute e, and refuses its NaN.
        text = read_text(file, encoding)[0]
        text = _BARE_EXPONENT.sub(lambda found: found[1] or f"{found[2]}.0", text)
        text = _NOT_FINITE.sub(lambda found: found[1] or found[2].upper(), text)
        if not re.search(r"\bmultigraph\s+1", text):  # real files repeat links without saying so
            text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
        graph = networkx.parse_gml(lines_of(text), label="id")
        return _from_networkx(file, graph, pd.Index(list(graph)))


def _graphml(file: Path, _: str | None) -> tuple[Links, pd.DataFrame]:
    import networkx

    with reading(file, "GraphML"):
        graph = networkx.read_graphml(file, force_multigraph=True)
        return _from_networkx(file, graph, node_names(list(graph)))


def _from_networkx(file: Path, graph: Any, nodes: pd.Index) -> tuple[Links, pd.DataFrame]:
    edges = [graph.graph.get("edge_default", {}) | data for *_, data in graph.edges(data=True)]
    name = next((n for n in ("weight", "Weight") if any(n in data for data in edges)), "value")
    places = {node: position for position, node in enumerate(graph)}
    ends = np.reshape([places[end] for pair in graph.edges() for end in pair], (-1, 2)).astype(int)
    values = np.array([data.get(name, 1) for data in edges], dtype=float)
    weights = sp.csr_array((values, ends.T), shape=(len(nodes),) * 2)
    if not graph.is_directed():
        weights = weights + weights.T - sp.diags_array(weights.diagonal())
    rows = [graph.graph.get("node_default", {}) | data for _, data in graph.nodes(data=True)]
    nodes = nodes.rename("id")
    return _checked(file, weights, nodes, graph.is_directed()), pd.DataFrame(rows, nodes)


def _matrix_market(file: Path, encoding: str | None) -> tuple[Links, pd.DataFrame]:
    with reading(file, "Matrix Market"):
        data = "\n".join([*lines_of(read_text(file, encoding)[0]), ""]).encode()
        rows, columns, entries, _, field, _ = scipy.io.mminfo(BytesIO(data))
        if rows != columns or field == "complex":
            raise InputError(
                f"{file} is {rows} x {columns} and {field}. A network is square and real."
            )
        require_memory(50 * (rows + entries), f"The matrix in {file}", "Check its size line.")
        weights = sp.csr_array(scipy.io.mmread(BytesIO(data)), dtype=float)
    nodes = pd.RangeIndex(1, rows + 1)
    return _checked(file, weights, nodes, (weights != weights.T).nnz > 0), pd.DataFrame(index=nodes)


def _checked(file: Path, weights: sp.csr_array, nodes: pd.Index, directed: bool) -> Links:
    arcs = weights.tocoo()
    if len(bad := np.flatnonzero(~np.isfinite(arcs.data))):
        ends = nodes[[arcs.row[bad[0]], arcs.col[bad[0]]]].tolist()
        raise InputError(f"{file}: the link {ends} weighs {arcs.data[bad[0]]}. Correct it.")
    return Links(weights, nodes, directed)

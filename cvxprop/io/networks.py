"""Networks from files that declare their nodes: GML, GraphML, GEXF and matrices."""

import re
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.io.edge_list import Column, EdgeOptions
from cvxprop.io.edges import read_edges
from cvxprop.io.links import Links, node_names
from cvxprop.io.matrices import read_matrix_market, read_npz
from cvxprop.io.source import (
    MAX_MEGABYTES,
    PathLike,
    checked_path,
    lines_of,
    read_bytes,
    read_text,
    reading,
    suffix_of,
)
from cvxprop.support.errors import InputError

WITH_ATTRIBUTES, MATRICES = (".gml", ".graphml", ".gexf"), (".mtx", ".npz")
DECLARED = (*WITH_ATTRIBUTES, *MATRICES)
_NOT_FINITE = re.compile(r'("[^"]*")|\b(NaN|Inf)\b')
_BARE_EXPONENT = re.compile(r'("[^"]*")|(?<=\s)([+-]?[0-9]+)(?=[eE][+-]?[0-9]+\b)')


def read_network(
    path: PathLike,
    *,
    directed: bool | None = None,
    source: Column = None,
    target: Column = None,
    weight: Column = None,
    encoding: str | None = None,
    decimal: str | None = None,
    max_megabytes: float = MAX_MEGABYTES,
) -> Links:
    """Read a network from GML, GraphML, GEXF, Matrix Market, SciPy's npz or an edge list.

    Parameters
    ----------
    path : str or Path
        The file, which may be packed as `.gz`. The suffixes `.gml`, `.graphml`, `.gexf`, `.mtx` and
        `.npz` name those formats, and any other file is read as by `read_edges`.
    directed : bool, optional
        Whether the links have a direction. By default the file decides: a matrix is directed unless
        it is symmetric, and an edge list is not. A link that goes both ways and loses its direction
        counts once, at its larger weight.
    source, target, weight : str or int, optional
        An edge list's columns, as for `read_edges`.
    encoding : str, optional
        The text's encoding, as for `read_table`. GraphML declares its own.
    decimal : {".", ","}, optional
        The decimal mark of an edge list's weights. By default it is found out.
    max_megabytes : float, default=200.0
        The size above which the file is refused with a `TooLargeError`.

    Returns
    -------
    Links
        The weights, and the nodes' ids. Those of Matrix Market count from 1, and of npz from 0.

    Examples
    --------
    >>> lines = ["%%MatrixMarket matrix coordinate real symmetric", "3 3 1", "2 1 0.5"]
    >>> _ = (folder / "links.mtx").write_text("\\n".join(lines))
    >>> cx.Graph(read_network(folder / "links.mtx")).degrees
    array([0.5, 0.5, 0. ])
    """
    options = EdgeOptions(source, target, weight, encoding, decimal, max_megabytes)
    if suffix_of(Path(path)) not in DECLARED:
        return read_edges(path, directed=bool(directed), **vars(options))
    links = read_declared(path, options)[0]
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


def read_declared(path: PathLike, options: EdgeOptions) -> tuple[Links, pd.DataFrame]:
    """The links and the nodes' attributes, from a file with one of the `DECLARED` suffixes."""
    file, encoding = checked_path(path, options.max_megabytes), options.encoding
    if options.columns:
        raise InputError(
            f"--weight and the other columns are for edge lists, and {file.name} declares its own."
        )
    if (suffix := suffix_of(file)) in WITH_ATTRIBUTES:
        return _gml(file, encoding) if suffix == ".gml" else _xml(file, suffix == ".gexf")
    first = int(suffix == ".mtx")
    weights = read_matrix_market(file, encoding) if first else read_npz(file, options.max_megabytes)
    nodes = pd.RangeIndex(first, first + weights.shape[0])
    return _checked(file, weights, nodes, (weights != weights.T).nnz > 0), pd.DataFrame(index=nodes)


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


def _xml(file: Path, is_gexf: bool) -> tuple[Links, pd.DataFrame]:
    import networkx

    with reading(file, "GEXF" if is_gexf else "GraphML"):
        root = ElementTree.fromstring(data := read_bytes(file))
        if is_gexf:
            graph = networkx.read_gexf(BytesIO(data))
        else:
            graph = networkx.read_graphml(BytesIO(data), force_multigraph=True)
        if lost := {node.get("id") for node in root.iterfind(".//{*}node")} - {None, *graph}:
            raise InputError(
                f"{file} has a second graph, or one inside a node, with the node {lost.pop()!r}. "
                "Save it as one flat graph."
            )
        for key in root.iterfind("{*}key"):  # NetworkX skips a default that is for all
            if key.get("for", "all") == "all" and (default := key.findtext("{*}default")):
                graph.graph.setdefault("edge_default", {}).setdefault(key.get("attr.name"), default)
        return _from_networkx(file, graph, node_names(list(graph)))


def _from_networkx(file: Path, graph: Any, nodes: pd.Index) -> tuple[Links, pd.DataFrame]:
    import networkx

    default, edges = graph.graph.get("edge_default", {}), [d for *_, d in graph.edges(data=True)]
    name = next((n for n in ("weight", "Weight") if any(n in default | d for d in edges)), "value")
    for data in edges:
        data[name] = float((default | data).get(name, 1))
    weights = (
        networkx.to_scipy_sparse_array(graph, dtype=float, weight=name)
        if graph
        else sp.csr_array((0, 0))
    )
    rows = [graph.graph.get("node_default", {}) | data for _, data in graph.nodes(data=True)]
    nodes = nodes.rename("id")
    return _checked(file, weights, nodes, graph.is_directed()), pd.DataFrame(rows, nodes)


def _checked(file: Path, weights: sp.csr_array, nodes: pd.Index, directed: bool) -> Links:
    arcs = weights.tocoo()
    if len(bad := np.flatnonzero(~np.isfinite(arcs.data))):
        ends = nodes[[arcs.row[bad[0]], arcs.col[bad[0]]]].tolist()
        raise InputError(f"{file}: the link {ends} weighs {arcs.data[bad[0]]}. Correct it.")
    return Links(weights, nodes, directed)

"""The graph on a table's rows that a network file gives."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from cvxprop.graphs.directed import walk_graph
from cvxprop.graphs.graph import Graph
from cvxprop.io.cells import clean_text
from cvxprop.io.edge_list import EdgeOptions
from cvxprop.io.edges import edge_matrix, edge_table
from cvxprop.io.networks import DECLARED, MATRICES, read_declared
from cvxprop.io.source import suffix_of
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError


def read_graph(path: str, ids: pd.Series, options: Namespace) -> tuple[Graph, pd.Index, str]:
    """The graph; its nodes that the table lacks, which follow the rows; and an account of it."""
    file, rows = Path(path), pd.Index(ids.map(clean_text), object)
    encoding = options.edges_encoding if options.edges else options.encoding
    weight = False if options.weight == "none" else options.weight
    ends, used = (options.edges_source, options.edges_target), ""
    asked = EdgeOptions(*ends, weight, encoding, options.decimal, options.max_megabytes)
    if options.first_node and suffix_of(file) not in MATRICES:
        raise InputError(f"--first-node is for a matrix, and {file.name} names its nodes.")
    if suffix_of(file) in DECLARED:
        links, attributes = read_declared(file, asked)
        nodes = links.nodes
        if suffix_of(file) in MATRICES:
            nodes = _numbered(nodes, rows, options.first_node, file.name)
        names = _names_of(nodes, attributes, rows) if options.edges else rows
        arcs, directed = links.weights.tocoo(), links.directed or options.directed
        edges = pd.DataFrame({"from": names[arcs.row], "to": names[arcs.col], "weight": arcs.data})
    else:
        edges, layout = edge_table(file, set(rows), asked)
        used = f", with {layout}"
        names = pd.Index(pd.unique(edges[["from", "to"]].values.ravel()), object)
        directed = options.directed
    strangers = names[~names.isin(rows)]
    if len(strangers) == len(names):
        raise InputError(
            f"No node of {file}, such as {brief(list(names[:3]))}, is in the column {ids.name!r}. "
            "--id names the table's column that holds them."
        )
    weights = edge_matrix(edges, rows.append(strangers), directed, path)
    graph = walk_graph(weights) if directed else Graph(weights)
    return graph, strangers, f"{file.name}: {len(names):,} nodes and {graph.n_edges:,} edges{used}."


def _numbered(nodes: pd.Index, rows: pd.Index, first: str | None, name: str) -> pd.Index:
    """A matrix's nodes, as the table counts them."""
    if first is not None:
        return pd.RangeIndex(int(first), int(first) + len(nodes))
    if len(nodes) and (beyond := "0" if nodes[0] else str(len(nodes))) in rows:
        raise InputError(
            f"{name} counts its nodes from {nodes[0]}, but the table has the id {beyond}. Pass "
            "--first-node 0 or 1, to say what the table calls the matrix's first row."
        )
    return nodes


def _names_of(ids: pd.Index, attributes: pd.DataFrame, rows: pd.Index) -> pd.Index:
    """What names most rows. A label wins a tie, since NetworkX writes mere positions as the ids."""
    named = [attributes[name] for name in ("label", "name") if name in attributes]
    choices = (pd.Index(each.map(clean_text), object) for each in (*named, ids))
    return max(choices, key=lambda each: each.is_unique * each.isin(rows).sum())

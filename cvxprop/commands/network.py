"""The graph on a table's rows that a network file gives."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from cvxprop.graphs.directed import walk_graph
from cvxprop.graphs.graph import Graph
from cvxprop.io.cells import clean_text
from cvxprop.io.edges import edge_matrix, edge_table
from cvxprop.io.networks import DECLARED, read_declared
from cvxprop.io.source import checked_path
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError


def read_graph(path: str, ids: pd.Series, options: Namespace) -> tuple[Graph, list[str]]:
    """The graph, in which the nodes that the table lacks follow its rows; and a note of those."""
    file, rows = checked_path(path, options.max_megabytes), pd.Index(ids.map(clean_text), object)
    encoding = options.edges_encoding if options.edges else options.encoding
    if file.suffix.lower() in DECLARED:
        if options.weight:
            raise InputError(f"--weight is for edge lists, and {file.name} declares its weights.")
        links, attributes = read_declared(file, encoding)
        names = _names_of(links.nodes, attributes, rows) if options.edges else rows
        arcs, directed = links.weights.tocoo(), links.directed or options.directed
        edges = pd.DataFrame({"from": names[arcs.row], "to": names[arcs.col], "weight": arcs.data})
    else:
        weight = False if options.weight == "none" else options.weight
        edges = edge_table(file, set(rows), weight, encoding, options.decimal)
        names = pd.Index(pd.unique(edges[["from", "to"]].values.ravel()), object)
        directed = options.directed
    strangers = names[~names.isin(rows)]
    if len(strangers) == len(names):
        raise InputError(
            f"No node of {file}, such as {brief(list(names[:3]))}, is in the column {ids.name!r}. "
            "--id names the table's column that holds them."
        )
    weights = edge_matrix(edges, rows.append(strangers), directed, path)
    note = (
        f"{len(strangers):,} node(s) of {Path(path).name} are not in the table, such as "
        f"{brief(list(strangers[:3]))}. They join the graph unlabelled."
    )
    return walk_graph(weights) if directed else Graph(weights), [note] * bool(len(strangers))


def _names_of(ids: pd.Index, attributes: pd.DataFrame, rows: pd.Index) -> pd.Index:
    """What names most rows. A label wins a tie, since NetworkX writes mere positions as the ids."""
    named = [attributes[name] for name in ("label", "name") if name in attributes]
    choices = (pd.Index(each.map(clean_text), object) for each in (*named, ids))
    return max(choices, key=lambda each: each.is_unique * each.isin(rows).sum())

"""The graph on a table's rows that a network file gives."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cvxprop.graphs.directed import walk_graph
from cvxprop.graphs.graph import Graph
from cvxprop.io.cells import clean_text
from cvxprop.io.edge_list import EdgeOptions
from cvxprop.io.edges import edge_matrix, edge_table
from cvxprop.io.links import node_names
from cvxprop.io.networks import DECLARED, MATRICES, read_declared
from cvxprop.io.source import suffix_of
from cvxprop.io.tables import Sheet
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError


def join_network(
    path: str, sheet: Sheet, column: str, is_labeled: np.ndarray, options: Namespace
) -> tuple[Graph, Sheet, list[str]]:
    """The graph on the rows and then the other nodes, the sheet to write, and an account.

    A sheet with nothing to fill in gets the other nodes as rows.
    """
    file, rows = Path(path), pd.Index(sheet.cells_of(column).map(clean_text), object)
    edges, names, directed, columns = _read(file, rows, options)
    strangers = names[~names.isin(rows)]
    if len(strangers) == len(names):
        raise InputError(
            f"No node of {file}, such as {brief(list(names[:3]))}, is in the column {column!r}. "
            "--id names the table's column that holds them."
        )
    weights = edge_matrix(edges, rows.append(strangers), directed, path)
    graph = walk_graph(weights) if directed else Graph(weights)
    notes = [f"{file.name}: {len(names):,} nodes and {graph.n_edges:,} edges{columns}."]
    if len(idle := rows[is_labeled & (graph.degrees[: len(rows)] == 0)]):
        notes.append(
            f"{len(idle):,} labelled row(s) are in no edge, so they label nothing, such as "
            f"{brief(list(idle[:3]))}."
        )
    if len(strangers):
        fate = "written below its rows" if is_labeled.all() else "not written"
        notes.append(
            f"{len(strangers):,} node(s) of {file.name} are not in the table, such as "
            f"{brief(list(strangers[:3]))}. They join the graph unlabelled, and are {fate}."
        )
        sheet = _with_rows(sheet, column, strangers) if is_labeled.all() else sheet
    return graph, sheet, notes


def _read(
    file: Path, rows: pd.Index, options: Namespace
) -> tuple[pd.DataFrame, pd.Index, bool, str]:
    """The edges, the nodes, whether it is directed, and which columns were used."""
    encoding = options.edges_encoding if options.edges else options.encoding
    weight = False if options.weight == "none" else options.weight
    ends, is_matrix = (options.edges_source, options.edges_target), suffix_of(file) in MATRICES
    asked = EdgeOptions(*ends, weight, encoding, options.decimal, options.max_megabytes)
    if options.first_node and not is_matrix:
        raise InputError(f"--first-node is for a matrix, and {file.name} names its nodes.")
    if suffix_of(file) not in DECLARED:
        edges, columns = edge_table(file, set(rows), asked)
        names = pd.Index(pd.unique(edges[["from", "to"]].values.ravel()), object)
        return edges, names, options.directed, f", with {columns}"
    links, attributes = read_declared(file, asked)
    nodes, arcs = links.nodes, links.weights.tocoo()
    if is_matrix:
        nodes = _numbered(nodes, rows, options.first_node, file.name)
    names = _names_of(nodes, attributes, rows) if options.edges else rows
    edges = pd.DataFrame({"from": names[arcs.row], "to": names[arcs.col], "weight": arcs.data})
    return edges, names, links.directed or options.directed, ""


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


def _with_rows(sheet: Sheet, ids: str, names: pd.Index) -> Sheet:
    n, position = len(sheet.cells), sheet.values.columns.get_loc(ids)
    lines = sheet.cells.index.append(pd.RangeIndex(len(names)) + sheet.cells.index[-1] + 1)
    cells = sheet.cells.astype(object).reindex(lines)
    is_text = isinstance(cells.iloc[0, position], str)
    cells.iloc[n:, position] = list(names if is_text else node_names(names))
    values = sheet.values.reindex(range(len(lines))).astype({ids: object})
    return replace(sheet, cells=cells.where(cells.notna(), None), values=values)

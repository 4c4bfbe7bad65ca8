"""Networks from edge lists."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd
import scipy.sparse as sp

from cvxprop.io.cells import clean_text
from cvxprop.io.edge_columns import choose_columns
from cvxprop.io.edge_ends import read_ends
from cvxprop.io.edge_list import Column, EdgeOptions
from cvxprop.io.edge_rows import open_edge_list
from cvxprop.io.edge_shapes import refuse_other_shapes
from cvxprop.io.edge_weights import read_weights
from cvxprop.io.links import Links, node_names
from cvxprop.io.source import MAX_MEGABYTES, PathLike, checked_path
from cvxprop.support.errors import InputError


def read_edges(
    path: PathLike,
    *,
    directed: bool = False,
    nodes: Sequence[Any] | None = None,
    source: Column = None,
    target: Column = None,
    weight: Column = None,
    encoding: str | None = None,
    decimal: str | None = None,
    max_megabytes: float = MAX_MEGABYTES,
) -> Links:
    """Read a network from an edge list.

    Each line holds two nodes and perhaps a weight, which is otherwise 1. The separator and a header
    are found out, and lines that start with `#` or `%` are comments. Repeated lines add up. In
    KONECT's bipartite files, each side has its own nodes, named `left:1`, `right:1` and so on.

    Parameters
    ----------
    path : str or Path
        Text, which may be packed as `.gz`; or a workbook of one sheet, or Parquet.
    directed : bool, default=False
        Whether a link goes from its first node to its second only. If not, a link that is listed
        both ways counts once, at its larger weight.
    nodes : sequence, optional
        All the nodes, in the order wanted; an edge to any other is an error. By default they are
        those of the file, in order of appearance.
    source, target : str or int, optional
        The columns of the two nodes, by their names or their numbers from 1. By default they are
        those that a header names so, or else the first two. Where others may be meant, it stops.
    weight : str, int or False, optional
        The column of weights, by its name or its number from 1, or False for none. By default it is
        the one that a header calls a weight, or else the third, unless that is headed as a time or
        an id. Under any other heading, the third is taken with a warning, unless there are more
        columns of numbers.
    encoding : str, optional
        The text's encoding, as for `read_table`.
    decimal : {".", ","}, optional
        The decimal mark of the weights. By default it is found out.
    max_megabytes : float, default=200.0
        The size above which the file is refused with a `TooLargeError`.

    Returns
    -------
    Links
        The weights and the nodes' names.

    Examples
    --------
    >>> _ = (folder / "links.txt").write_text("a b\\nb c\\n")
    >>> cx.Graph(read_edges(folder / "links.txt")).degrees
    array([1., 2., 1.])
    """
    known = [] if nodes is None else [clean_text(node) for node in nodes]
    options = EdgeOptions(source, target, weight, encoding, decimal, max_megabytes)
    table = edge_table(path, set(known), options)[0]
    names = pd.Index(pd.unique(table[["from", "to"]].values.ravel()) if nodes is None else known)
    weights = edge_matrix(table, names, directed, str(path))
    return Links(weights, node_names(names) if nodes is None else pd.Index(nodes), directed)


def edge_matrix(table: pd.DataFrame, names: pd.Index, directed: bool, place: str) -> sp.csr_array:
    """The weights among these nodes, from an `edge_table`."""
    if names.has_duplicates:
        twice = names[names.duplicated()][0]
        raise InputError(f"The node {twice!r} is listed twice; ids must differ.")
    ends = table[["from", "to"]].to_numpy(dtype=object).ravel()
    if (positions := names.get_indexer(ends)).min(initial=0) < 0:
        line, stranger = table.index[positions.argmin() // 2], ends[positions.argmin()]
        raise InputError(f"{place}, line {line}: {stranger!r} is not one of the nodes.")
    weights = sp.csr_array((table["weight"], positions.reshape(-1, 2).T), (len(names),) * 2)
    return weights if directed else weights.maximum(weights.T)


def edge_table(
    path: PathLike, known: Collection[str], options: EdgeOptions
) -> tuple[pd.DataFrame, str]:
    """The columns `from`, `to` and `weight`, by line; and which of the file's those are."""
    edges = open_edge_list(checked_path(path, options.max_megabytes), known, options)
    konect = re.match(r"\s*%\s*(a?sym|bip)\b", edges.text)  # it says what it is
    if not (options.columns or konect):
        refuse_other_shapes(edges)
    columns, weight = choose_columns(edges, options)
    table = read_ends(edges, columns, known).set_axis(["from", "to"], axis=1)
    if konect and konect[1] == "bip":
        table = table.radd(["left:", "right:"])
    account = f"nodes in the columns {' and '.join(map(edges.name, columns))}; "
    if weight is None or not edges.cells(weight).any():
        return table.assign(weight=1.0), f"{account}no weights"
    weights = read_weights(edges, weight, options)
    return table.assign(weight=weights), f"{account}weights in {edges.name(weight)}"

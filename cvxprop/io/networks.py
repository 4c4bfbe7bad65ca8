"""Networks from edge lists and GML files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.io.cells import clean_text, looks_numeric, typed_columns
from cvxprop.io.delimited import Rows, split_rows
from cvxprop.io.source import MAX_MEGABYTES, PathLike, checked_path, read_text, reading
from cvxprop.support.errors import InputError

_COMMENT = re.compile(r"^[ \t]*[#%].*", re.MULTILINE)
_ROLES = [
    re.compile(rf"({names})[ _]?(node)?[ _]?(id)?", re.IGNORECASE)
    for names in (
        "source|from|src|node[ _]?1|id[ _]?1",
        "target|to|dst|node[ _]?2|id[ _]?2",
        "weight|value|count|w",
    )
]


@dataclass(frozen=True)
class Links:
    """A network as it was read from a file.

    Pass it to `Graph`, or to `walk_graph` if it is directed.

    Parameters
    ----------
    weights : csr_array of shape (n_nodes, n_nodes)
        The weight of each link, from its row to its column.
    nodes : Index
        The nodes' names, in the order of the rows.
    directed : bool
        Whether the links have a direction. If they do not, `weights` is symmetric.

    Examples
    --------
    >>> _ = (folder / "cites.txt").write_text("a b 2\\nb c 1\\n")
    >>> links = read_edges(folder / "cites.txt", directed=True)
    >>> links.nodes.tolist(), links.weights.toarray()[0].tolist()
    (['a', 'b', 'c'], [0.0, 2.0, 0.0])
    >>> cx.walk_graph(links).n_edges
    2
    """

    weights: sp.csr_array
    nodes: pd.Index
    directed: bool


def read_edges(
    path: PathLike,
    *,
    directed: bool = False,
    nodes: Sequence[Any] | None = None,
    decimal: str | None = None,
    max_megabytes: float = MAX_MEGABYTES,
) -> Links:
    """Read a network from an edge list.

    Each line holds two nodes and perhaps a weight, which is otherwise 1. The separator and a header
    are found out, and lines that start with `#` or `%` are comments. Repeated lines add up.

    Parameters
    ----------
    path : str or Path
        The text file.
    directed : bool, default=False
        Whether a link goes from its first node to its second only. If not, a link that is listed
        both ways counts once, at its larger weight.
    nodes : sequence, optional
        All the nodes, in the order wanted; an edge to any other is an error. By default they are
        those of the file, in order of appearance.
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
    file = checked_path(path, max_megabytes)
    with reading(file, "an edge list"):
        text = _COMMENT.sub("", re.sub(r"\r\n?", "\n", read_text(file)[0]))
        rows, separator = split_rows(file, re.sub(r"(?m)^ +", "", text), None)
    rows = _without_heading([(line, [*map(clean_text, cells), ""]) for line, cells in rows], nodes)
    if not rows:
        raise InputError(f"{file} has no edges.")
    for line, cells in rows:
        if len(cells) < 3 or not all(cells[:2]):
            raise InputError(f"{file}, line {line}: an edge needs two nodes.")
    table = pd.DataFrame(
        [cells[:3] for _, cells in rows], [line for line, _ in rows], ["from", "to", "weight"]
    )
    ends = table[["from", "to"]].to_numpy(dtype=object).ravel()
    names = pd.Index(pd.unique(ends) if nodes is None else [clean_text(node) for node in nodes])
    positions = positions_among(names, ends, lambda at: f"{file}, line {table.index[at // 2]}")
    weights = sp.csr_array(
        (_weights(file, table, separator, decimal), positions.reshape(-1, 2).T), (len(names),) * 2
    )
    if nodes is not None:
        names = pd.Index(nodes)
    elif names.str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all():
        names = names.astype(np.int64)
    return Links(weights if directed else weights.maximum(weights.T), names, directed)


def positions_among(names: pd.Index, wanted: Any, place: Any) -> np.ndarray:
    """Where each wanted name stands; `place(position)` says where a stranger was found."""
    if names.has_duplicates:
        raise InputError(
            f"The node {names[names.duplicated()][0]!r} is listed twice; ids must differ."
        )
    positions = names.get_indexer(wanted)
    if (positions < 0).any():
        at = int(positions.argmin())
        raise InputError(
            f"{place(at)}: {wanted[at]!r} is not one of the nodes. "
            "In the command, --id names the table's column that holds them."
        )
    return positions


def _without_heading(rows: Rows, nodes: Sequence[Any] | None) -> Rows:
    """The rows below a title and a header, with their cells as from, to and weight."""
    known = set() if nodes is None else set(map(clean_text, nodes))
    if len(rows) > 1 and not rows[0][1][1] and not looks_numeric(rows[0][1][0]):
        rows = rows[1:]
    if not rows or known >= set((top := rows[0][1])[:2]):
        return rows
    roles = [
        next((c for c, cell in enumerate(top) if role.fullmatch(cell)), None) for role in _ROLES
    ]
    if None not in roles[:2]:
        if roles == [0, 1, None]:  # a third column under any other name may be a weight, or not
            roles[2] = 2 if all(looks_numeric(_cell(cells, 2)) for _, cells in rows[1:20]) else None
        return [(line, [_cell(cells, c) for c in roles]) for line, cells in rows[1:]]
    # Otherwise a header is words that name no node, and stand over numbers or beside known nodes.
    below = [cells for _, cells in rows[1:]]
    elsewhere = known or {end for cells in below for end in cells[:2]}
    words = not any(looks_numeric(cell) or cell in elsewhere for cell in top[:3])
    over_numbers = any(
        cell and below and all(looks_numeric(_cell(cells, c)) for cells in below[:20])
        for c, cell in enumerate(top[:3])
    )
    return rows[1:] if words and (known or over_numbers) else rows


def _cell(cells: list[str], position: int | None) -> str:
    return cells[position] if position is not None and position < len(cells) else ""


def _weights(file: Path, table: pd.DataFrame, separator: str, decimal: str | None) -> np.ndarray:
    column = typed_columns(file, table[["weight"]], separator, decimal, {""})[0]["weight"]
    if column.dtype == object:
        bad = [cell is not None and not looks_numeric(cell) for cell in column]
    else:
        bad = (np.isinf(column) | (column < 0)).tolist()
    if any(bad) or column.dtype == object:
        line, cell = next(iter(table["weight"][bad if any(bad) else slice(None)].items()))
        raise InputError(
            f"{file}, line {line}: the weight {cell!r} must be a number, and not negative."
        )
    return column.fillna(1.0).to_numpy(dtype=float)


def read_gml(path: PathLike, *, max_megabytes: float = MAX_MEGABYTES) -> tuple[Links, pd.DataFrame]:
    """Read a network and its nodes' attributes from a GML file.

    A link's weight is its `weight`, or its `value` if no link has a `weight`, or else 1. Repeated
    links add up.

    Parameters
    ----------
    path : str or Path
        The file.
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
    import networkx

    file = checked_path(path, max_megabytes)
    with reading(file, "GML"):
        text = read_text(file)[0]
        if not re.search(r"\bmultigraph\s+1", text):  # real files repeat links without saying so
            text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
        graph = networkx.parse_gml(text.splitlines(), label="id")
        weighted = any("weight" in data for *_, data in graph.edges(data=True))
        weights = networkx.to_scipy_sparse_array(
            graph, weight="weight" if weighted else "value", dtype=float
        )
        nodes = pd.Index(list(graph), name="id")
        attributes = pd.DataFrame([data for _, data in graph.nodes(data=True)], nodes)
    return Links(weights, nodes, graph.is_directed()), attributes

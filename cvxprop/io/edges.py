"""Networks from edge lists."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.io.cells import clean_text, looks_numeric, typed_columns
from cvxprop.io.delimited import Rows, split_rows
from cvxprop.io.edge_columns import (
    WEIGHT,
    Column,
    cell_at,
    end_columns,
    split_header,
    weight_column,
)
from cvxprop.io.links import Links, node_names
from cvxprop.io.source import MAX_MEGABYTES, PathLike, checked_path, lines_of, read_text, reading
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError, warn

_COMMENT = re.compile(r"^[ \t]*[#%](.*)", re.MULTILINE)
_OTHER_FORMAT = re.compile(r"\s*(%%MatrixMarket|<\?xml|<graphml|\*vertices)", re.IGNORECASE)
_ATTRIBUTES = re.compile(r"(?m)(?<=[ \t,;])\{(?:'.*)?\}[ \t]*$")  # as NetworkX writes them
_UNIX_TIMES = (6e8, 4e9)  # seconds, from 1989 to 2096


def read_edges(
    path: PathLike,
    *,
    directed: bool = False,
    nodes: Sequence[Any] | None = None,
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
        The text file.
    directed : bool, default=False
        Whether a link goes from its first node to its second only. If not, a link that is listed
        both ways counts once, at its larger weight.
    nodes : sequence, optional
        All the nodes, in the order wanted; an edge to any other is an error. By default they are
        those of the file, in order of appearance.
    weight : str, int or False, optional
        The column of weights, by its name or its number from 1, or False for none. By default it is
        the one that a header calls a weight, or else the third, unless that is headed as a time or
        an id. Under any other heading, the third is taken with a warning.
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
    file = checked_path(path, max_megabytes)
    known = [] if nodes is None else [clean_text(node) for node in nodes]
    table = edge_table(file, set(known), weight, encoding, decimal)
    names = pd.Index(pd.unique(table[["from", "to"]].values.ravel()) if nodes is None else known)
    weights = edge_matrix(table, names, directed, str(file))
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
    file: Path, known: Collection[str], weight: Column, encoding: str | None, decimal: str | None
) -> pd.DataFrame:
    """The columns `from`, `to` and `weight`, by line. Names that are `known` are no header."""
    text = "\n".join(lines_of(read_text(file, encoding)[0]))
    if other := _OTHER_FORMAT.match(text):
        raise InputError(
            f"{file} starts with {other[1]}, so it is no edge list. Matrix Market and GraphML are "
            "read by read_network and --edges, if the name ends in .mtx or .graphml."
        )
    with reading(file, "an edge list"):
        rows, separator = _split(file, _ATTRIBUTES.sub(_weight_among, _COMMENT.sub("", text)))
    header, rows = split_header(rows, _COMMENT.findall(text), known)
    if not rows:
        raise InputError(f"{file} has no edges.")
    if _ATTRIBUTES.search(text):
        header = header or ["from", "to", "weight"]
    if len(header) == len(rows[0][1]) - 1 and re.search(r'(?m)^"1"', text):
        header = ["", *header]  # R numbers the rows, and gives that column no name
    if separator == "," and (lost := re.search(r"\n[^#%\n].*\n([#%]\w+,.*)", f"\n{text}")):
        warn(f"{file}: lines such as {brief(lost[1])} were taken as comments. Quote such a name.")
    table = _ends(file, rows, end_columns(header), known)
    if re.match(r"\s*%\s*bip\b", text):
        table = table.radd(["left:", "right:"])
    column = weight_column(file, header, rows, weight)
    if column is not None and column < len(header):  # then a row that ends early has it blank
        rows = [(line, cells + [""] * column) for line, cells in rows]
    weights = _weights(file, rows, column, separator, decimal)
    times = weights / (1000 if weights.min() > _UNIX_TIMES[1] else 1)
    is_guessed = weight is None and not WEIGHT.fullmatch(cell_at(header, column))
    if is_guessed and _UNIX_TIMES[0] < times.min() and times.max() < _UNIX_TIMES[1]:
        raise InputError(
            f"{file}, line {rows[0][0]}: {weights[0]:.0f} looks like a time, and not a weight. "
            "Pass --weight none if it is, or else --weight 3 (weight=False or 3 in Python)."
        )
    return table.assign(weight=weights)


def _weight_among(attributes: re.Match[str]) -> str:
    found = re.search(r"'[Ww]eight': (?:np\.\w+\()?([^,)}]+)", attributes[0])
    return found[1] if found else "1"


def _split(file: Path, text: str) -> tuple[Rows, str]:
    """Spaces separate as tabs do, unless they may be inside the names of the nodes."""
    text = re.sub(r"(?m)^ +", "", text)
    rows, separator = split_rows(file, text, None)
    if "\t" in text and " " in text and not re.search('[,;|"]', text):
        words = [" ".join(cells).split() for _, cells in rows]
        is_even = separator == "\t" and len({len(cells) for _, cells in rows}) == 1
        if len(set(map(len, words))) == 1 and all(map(looks_numeric, words[-1][2:])):
            firsts, seconds = ({cell_at(cells, c) for cells in words} for c in (0, 1))
            if not is_even or firsts & seconds or all(map(str.isdecimal, firsts | seconds)):
                rows = [(line, cells) for (line, _), cells in zip(rows, words, strict=True)]
    return [(line, list(map(clean_text, cells))) for line, cells in rows], separator


def _ends(file: Path, rows: Rows, columns: tuple[int, int], known: Collection[str]) -> pd.DataFrame:
    ends = [[cell_at(cells, column) for column in columns] for _, cells in rows]
    table = pd.DataFrame(ends, [line for line, _ in rows], ["from", "to"], dtype=object)
    if len(lacking := table.index[(table == "").any(axis=1)]):
        raise InputError(f"{file}, line {lacking[0]}: an edge needs two nodes.")
    names = pd.unique(table.values.ravel())
    whole = {name: name[:-2] for name in names if name.endswith(".0") and name not in known}
    if whole and all(re.fullmatch(r"-?[0-9]+(\.0)?", name) for name in names):
        return table.map(lambda name: whole.get(name, name)).astype(object)  # ids saved as floats
    return table


def _weights(
    file: Path, rows: Rows, column: int | None, separator: str, decimal: str | None
) -> np.ndarray:
    cells = pd.Series({line: cell_at(cells, column) for line, cells in rows}, dtype=object)
    if column is None or (is_blank := (cells == "").to_numpy()).all():
        return np.ones(len(rows))
    weights = typed_columns(file, cells.to_frame("weight"), separator, decimal, {""})[0]["weight"]
    if weights.dtype == object:
        bad = ~cells.map(looks_numeric).to_numpy(dtype=bool)
    else:
        has_cell = np.array([column < len(cells) for _, cells in rows])
        bad = (np.isinf(weights) | (weights < 0)).to_numpy() | (is_blank & has_cell)
    if bad.any() or weights.dtype == object:
        line = cells.index[bad.argmax()]
        raise InputError(
            f"{file}, line {line}: the weight {cells[line]!r} must be a number, and not negative. "
            "Correct it, or pass --weight none (weight=False in Python)."
        )
    if is_blank.any():
        line = cells.index[is_blank][0]
        warn(f"{file}: {is_blank.sum():,} line(s) lack a weight and count as 1, from line {line}.")
    return weights.fillna(1.0).to_numpy(dtype=float)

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
from cvxprop.io.links import Links, node_names
from cvxprop.io.source import MAX_MEGABYTES, PathLike, checked_path, lines_of, read_text, reading
from cvxprop.support.errors import InputError, warn

_COMMENT = re.compile(r"^[ \t]*[#%](.*)", re.MULTILINE)
_OTHER_FORMAT = re.compile(r"\s*(%%MatrixMarket|<\?xml|<graphml|\*vertices)", re.IGNORECASE)
_ATTRIBUTES = re.compile(
    r"(?<=[ \t,;])\{(?:'.*)?\}[ \t]*$", re.MULTILINE
)  # as NetworkX writes them
_SOURCE, _TARGET, _WEIGHT = (
    re.compile(rf"({names})[ _]?(node)?[ _]?(id)?", re.IGNORECASE)
    for names in (
        "source|from|src|node[ _]?1|id[ _]?1",
        "target|to|dst|node[ _]?2|id[ _]?2",
        "weight|value|count|w",
    )
)
_TIME = re.compile(r"(unix.?)?(t|ts|time|time.?stamp|date.*|year|epoch|.*_(at|time|date))", re.I)
_UNIX_TIMES = (6e8, 4e9)  # seconds, from 1989 to 2096

Column = str | int | None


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
        the one that a header calls a weight, or else the third, unless that is headed as a time.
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
    if len(rows) > 1 and not _cell(rows[0][1], 1) and not looks_numeric(rows[0][1][0]):
        rows = rows[1:]  # a title
    if rows and _is_header(rows, known):
        header, rows = rows[0][1], rows[1:]
    elif rows:  # SNAP names the columns in its last comment
        above = _COMMENT.findall("\n".join(text.split("\n", rows[0][0])[: rows[0][0] - 1]))
        header = above[-1].replace(",", " ").split() if above else []
        header = ["", "", *header[2:]] if len(header) == len(rows[0][1]) else []
    if not rows:
        raise InputError(f"{file} has no edges.")
    ends = _named(header, _SOURCE), _named(header, _TARGET)
    ends = (0, 1) if None in ends else ends
    table = pd.DataFrame(
        [[_cell(cells, end) for end in ends] for _, cells in rows],
        [line for line, _ in rows],
        ["from", "to"],
        dtype=object,
    )
    if len(lacking := table.index[(table == "").any(axis=1)]):
        raise InputError(f"{file}, line {lacking[0]}: an edge needs two nodes.")
    if re.match(r"%\s*bip\b", text):
        table = table.radd(["left:", "right:"])
    column = _weight_column(file, header, ends, rows, weight)
    if column is not None and column < len(header):  # then a row that ends early has it blank
        rows = [(line, cells + [""] * column) for line, cells in rows]
    weights = _weights(file, rows, column, separator, decimal)
    times = weights / (1000 if weights.min() > _UNIX_TIMES[1] else 1)
    is_guessed = weight is None and _named(header, _WEIGHT) is None
    if is_guessed and _UNIX_TIMES[0] < times.min() and times.max() < _UNIX_TIMES[1]:
        raise InputError(
            f"{file}, line {rows[0][0]}: {weights[0]:.0f} looks like a time, and not a weight. "
            "Pass --weight none if it is, or else --weight 3 (weight=False or 3 in Python)."
        )
    return table.assign(weight=weights)


def _weight_among(attributes: re.Match[str]) -> str:
    found = re.search(r"'weight': (?:np\.\w+\()?([^,)}]+)", attributes[0])
    return found[1] if found else "1"


def _split(file: Path, text: str) -> tuple[Rows, str]:
    """Spaces separate too, unless tabs split every line alike and leave names that are no pairs."""
    text = re.sub(r"(?m)^ +", "", text)
    rows, separator = split_rows(file, text, None)
    if "\t" in text and " " in text and '"' not in text and not re.search("[,;|]", text):
        words = [(line, " ".join(cells).split()) for line, cells in rows]
        is_even = separator == "\t" and len({len(cells) for _, cells in rows}) == 1
        has_weights = all(len(cells) == 2 and "." in cells[1] for _, cells in rows)
        numeric = all(looks_numeric(word) for _, cells in words[:20] for word in cells[2:])
        are_ids = all(word.isdecimal() for _, cells in words[:20] for word in cells[:2])
        if len({len(cells) for _, cells in words}) == 1 and numeric:
            rows = words if not is_even or are_ids or has_weights else rows
    return [(line, list(map(clean_text, cells))) for line, cells in rows], separator


def _is_header(rows: Rows, known: Collection[str]) -> bool:
    top, below = rows[0][1], [cells for _, cells in rows[1:]]
    if all(cell in known for cell in top[:2]):
        return False
    if None not in (_named(top, _SOURCE), _named(top, _TARGET)):
        return True
    # Otherwise it is words that name no node, and stand over numbers or above known nodes.
    elsewhere = {end for cells in below for end in cells[:2]}
    if any(looks_numeric(cell) or cell in elsewhere or cell in known for cell in top[:3]):
        return False
    return bool(known and all(end in known for end in elsewhere)) or any(
        cell and below and all(looks_numeric(_cell(cells, c)) for cells in below[:20])
        for c, cell in enumerate(top[:3])
    )


def _named(header: list[str], role: re.Pattern[str]) -> int | None:
    return next((c for c, cell in enumerate(header) if role.fullmatch(cell)), None)


def _cell(cells: list[str], position: int | None) -> str:
    return cells[position] if position is not None and position < len(cells) else ""


def _weight_column(file: Path, header: list[str], ends: Any, rows: Rows, weight: Column) -> Any:
    if weight is False:
        return None
    if weight is not None:
        columns = {str(c + 1): c for c in range(len(rows[0][1]))}
        if str(weight) not in (columns := columns | {name: c for c, name in enumerate(header)}):
            raise InputError(f"{file} has no column {weight!r} to take the weights from.")
        return columns[str(weight)]
    if (named := _named(header, _WEIGHT)) is not None and named not in ends:
        return named
    if ends != (0, 1) or _TIME.fullmatch(_cell(header, 2)):
        return None
    is_other = _named(header, _SOURCE) == 0 and not any(
        looks_numeric(_cell(c, 2)) for _, c in rows[:20]
    )
    return None if is_other else 2


def _weights(
    file: Path, rows: Rows, column: int | None, separator: str, decimal: str | None
) -> np.ndarray:
    cells = pd.Series({line: _cell(cells, column) for line, cells in rows}, dtype=object)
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

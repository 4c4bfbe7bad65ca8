"""Which columns of an edge list hold the two nodes and the weight."""

import re
from collections.abc import Collection
from pathlib import Path

from cvxprop.io.cells import looks_numeric
from cvxprop.io.delimited import Rows
from cvxprop.support.errors import InputError, warn

_SOURCE, _TARGET = (
    re.compile(rf"({names})[ _]?(node)?[ _]?(id)?", re.IGNORECASE)
    for names in (
        "source|from|src|sender|(node|id|v)[ _]?1|u|i",
        "target|to|dst|receiver|recipient|(node|id|v)[ _]?2|v|j",
    )
)
WEIGHT = re.compile(r"(edge.?)?(weights?|value|count|strength|w)", re.IGNORECASE)
_TIME = re.compile(
    r"|t|(unix)?ts|.*time.*|date.*|day|month|year|epoch|created|.*_(at|date)", re.IGNORECASE
)
_NO_WEIGHT = re.compile(rf"{_TIME.pattern}|(.*[ _])?(id|key|index|layer|type)", re.IGNORECASE)

Column = str | int | None


def cell_at(cells: list[str], position: int | None) -> str:
    """A cell, or a blank if the row ends before it."""
    return cells[position] if position is not None and position < len(cells) else ""


def split_header(rows: Rows, comments: list[str], known: Collection[str]) -> tuple[list[str], Rows]:
    """The names of the columns, from a first row or a comment, and the rows of edges."""
    if len(rows) > 1 and not cell_at(rows[0][1], 1) and not looks_numeric(rows[0][1][0]):
        rows = rows[1:]  # a title
    if rows and _is_header(rows, known):
        return rows[0][1], rows[1:]
    for comment in comments if rows else ():
        names = comment.rpartition(":")[2].replace(",", " ").split()
        if len(names) == len(rows[0][1]) and _named_ends(names):
            return names, rows
    return [], rows


def end_columns(header: list[str]) -> tuple[int, int]:
    """Those that the header names, or else the first two after any times and row numbers."""
    first = next(
        (c for c, name in enumerate(header[:-2]) if not _TIME.fullmatch(name)),
        max(len(header) - 2, 0),
    )
    return _named_ends(header) or (first, first + 1)


def weight_column(file: Path, header: list[str], rows: Rows, weight: Column) -> int | None:
    """The one that is asked for or named, or else the one after the nodes if it may be one."""
    if weight is False:
        return None
    if weight is not None:
        columns = {str(c + 1): c for c in range(len(rows[0][1]))}
        if str(weight) not in (columns := columns | {name: c for c, name in enumerate(header)}):
            raise InputError(f"{file} has no column {weight!r} to take the weights from.")
        return columns[str(weight)]
    ends = end_columns(header)
    if (named := _named(header, WEIGHT)) is not None and named not in ends:
        return named
    if not (name := cell_at(header, after := max(ends) + 1)):
        return after
    if _NO_WEIGHT.fullmatch(name) or not any(
        looks_numeric(cell_at(c, after)) for _, c in rows[:20]
    ):
        return None
    warn(
        f"{file}: took the column {name!r} as the weights. To choose, pass --weight with its name, "
        "or --weight none (weight= in Python)."
    )
    return after


def _is_header(rows: Rows, known: Collection[str]) -> bool:
    top, below = rows[0][1], [cells for _, cells in rows[1:]]
    elsewhere = {end for cells in below for end in cells[:2]}
    if all(cell in known for cell in top[:2]):
        return False
    if ends := _named_ends(top):
        return not any(len(top[end]) < 3 and top[end] in elsewhere for end in ends)
    # Otherwise it is words that name no node, and stand over numbers or above known nodes.
    if any(looks_numeric(cell) or cell in elsewhere or cell in known for cell in top[:3]):
        return False
    return bool(known and all(end in known for end in elsewhere)) or any(
        cell and below and all(looks_numeric(cell_at(cells, c)) for cells in below[:20])
        for c, cell in enumerate(top[:3])
    )


def _named_ends(header: list[str]) -> tuple[int, int] | None:
    source, target = _named(header, _SOURCE), _named(header, _TARGET)
    return None if source is None or target is None else (source, target)


def _named(header: list[str], role: re.Pattern[str]) -> int | None:
    return next((c for c, cell in enumerate(header) if role.fullmatch(cell)), None)

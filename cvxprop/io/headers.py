"""Where a table starts, and whether its first row names the columns."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from cvxprop.io.cells import GAPS, as_number, clean_text, looks_numeric
from cvxprop.io.delimited import Rows
from cvxprop.support.errors import InputError, warn

HEADER_WITHIN = 50  # rows


def same_name(cell: object, name: str) -> bool:
    """Whether a cell spells a column's name, but for case and spaces."""
    return clean_text(cell).casefold() == clean_text(name).casefold()


def with_row_names(rows: Rows, separator: str, is_quoted: bool) -> Rows:
    """The rows, with a blank heading for the column of row names that R's `write.table` adds."""
    if len(rows) < 2 or len(top := rows[0][1]) < 2:
        return rows
    names = [cells[0] for _, cells in rows[1:] if len(cells) == len(top) + 1]
    is_counted = separator != "," and names == [str(n + 1) for n in range(len(names))]
    # Otherwise the extra cell may come from a decimal comma, or a space in a name.
    if len(set(names)) == len(rows) - 1 and (is_quoted or is_counted or separator == "\t"):
        is_full = all(map(clean_text, top)) and any(cells[-1] for _, cells in rows[1:])
        return [(rows[0][0], ["", *top]), *rows[1:]] if is_full else rows
    return rows


def first_table_row(file: Path, rows: Rows, wanted: str | None) -> int:
    """The position of the first row below any titles, which fill at most half of the columns."""
    top = [cells for _, cells in rows[:HEADER_WITHIN]]
    filled = [sum(bool(str(cell).strip()) for cell in cells) for cells in top]
    full = [position for position, count in enumerate(filled) if count > max(filled) / 2]
    if wanted and not looks_numeric(wanted):
        for position in [*full, *(p for p in range(full[0]) if len(top[p]) >= max(filled))]:
            if any(same_name(cell, wanted) for cell in top[position]):
                return position
    # Half a row that touches the table may be a row with gaps.
    first = start = full[0]
    while first and 2 * filled[first - 1] == max(filled) <= len(top[first - 1]):
        if rows[first - 1][0] != rows[first][0] - 1:
            break
        first -= 1
    if first == start:
        return start
    below = [(cell, c) for c, cell in enumerate(top[start]) if clean_text(cell)]
    if not clean_text(top[first][0]) or any(
        looks_numeric(cell) or any(cells[c : c + 1] == [cell] for _, cells in rows[start + 1 :])
        for cell, c in below
    ):
        return first
    if not any(looks_numeric(cell) for cells in top[start + 1 :] for cell in cells):
        warn(
            f"{file}: took the rows above line {rows[start][0]} for a title. If not, add a header."
        )
    return start


def is_header(file: Path, top: list[Any], body: Rows) -> bool:
    """A first row is data if it has numbers wherever the rows below do, or if its words recur."""
    numeric = [
        looks_numeric(cell) or clean_text(cell) in GAPS - {""}
        for position, cell in enumerate(top)
        if any(position < len(cells) and looks_numeric(cells[position]) for _, cells in body[:20])
    ]
    if numeric:
        steps = np.diff([n for c in top if (n := as_number(clean_text(c), ".")) is not None])
        if all(numeric) and len(steps) and np.ptp(steps) == 0 < steps[0]:
            warn(
                f"{file}: the first row is read as data. If it names the columns, pass "
                "--header (header=True in Python)."
            )
        return not all(numeric)
    recurs = [
        "://" in str(cell) or any(cells[c : c + 1] == [cell] and cells != top for _, cells in body)
        for c, cell in enumerate(top)
        if clean_text(cell)
    ]
    if any(recurs) and not all(recurs):
        doubt = (
            f"{file}: cells of the first row recur below it, so it may be no header. Pass "
            "--no-header or --header (header=False or True in Python)."
        )
        if sum(recurs) > len(recurs) / 2:
            raise InputError(doubt)
        warn(doubt)
    return not all(recurs)


def check_second_row(file: Path, body: Rows) -> None:
    """Object to a rule below the header, or to a second header above the numbers."""
    (line, second), below = body[0], [cells for _, cells in body[1:20]]
    if re.fullmatch(r"[\s:|+]*-{3}[-\s:|+]*", "".join(map(str, second))):
        raise InputError(
            f"{file}, line {line}: this table is drawn for the screen. Export it as CSV."
        )
    words = [
        not looks_numeric(cell) and clean_text(cell) not in GAPS
        for c, cell in enumerate(second)
        if len(below) > 1 and all(c < len(cells) and looks_numeric(cells[c]) for cells in below)
    ]
    if len(words) > 1 and all(words):
        warn(f"{file}, line {line}: words above numbers are read as data. Keep one row of names.")

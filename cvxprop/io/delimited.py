"""Split delimited text into rows of cells."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

from cvxprop.io.source import lines_of
from cvxprop.support.errors import InputError, warn

Rows = list[tuple[int, list]]  # each row's line number, and its cells

_SEPARATORS = ("\t", ";", "|", ",", "::", " ")  # on a tie the first wins: commas may be decimal
_SAMPLE_ROWS = 200


def split_rows(file: Path, text: str, separator: str | None) -> tuple[Rows, str]:
    """The rows that are not empty, and the separator that was given or found."""
    if fenced := re.fullmatch(r"(?s)\s*```\w*([\r\n].*[\r\n])```\s*", text):  # from Markdown
        text = fenced[1]
    if hint := re.match(r"sep=(.)[;,\t]*(?=[\r\n])", text):  # Excel's own way to say it
        separator, text = separator or hint[1], text[hint.end() :]
    separator = "\t" if separator in ("tab", r"\t") else separator or _guess_separator(text)
    if len(separator) != 1 and separator != "::":
        raise InputError(f"The separator must be one character, or tab; got {separator!r}.")
    try:
        rows = _read(text, separator, strict=True)
    except csv.Error as error:
        if separator == "\t":  # tab-separated files often do not quote at all
            return _read_unquoted(text, separator), separator
        if "expected after" not in str(error):
            raise InputError(f"{file}: a quote is never closed ({error}).") from None
        rows = _read(text, separator)  # it may be only a space after a closing quote
        if line := _swallowing_line(rows, text, separator):
            raise InputError(f"{file}, line {line}: a quote is not closed. Remove it.") from None
    if line := _swallowing_line(rows, text, separator):
        if separator == "\t":
            return _read_unquoted(text, separator), separator
        warn(f"{file}, line {line}: a quoted cell takes in what looks like the next row.")
    return rows, separator


def cell_at(cells: list[str], position: int | None) -> str:
    """A cell, or a blank if the row ends before it."""
    return cells[position] if position is not None and position < len(cells) else ""


def used(cells: list) -> int:
    """The number of cells, without the blank ones at the end."""
    count = len(cells)
    while count and not str(cells[count - 1]).strip():
        count -= 1
    return count


def _swallowing_line(rows: Rows, text: str, separator: str) -> int | None:
    """Where quotes enclose a separator, between lines that are whole rows without them."""
    if '"' not in text:
        return None
    lines, width = lines_of(text), max((len(cells) for _, cells in rows[:50]), default=0)
    for last, cells in rows:
        if separator in (joined := "".join(cells)):
            first = last - len(lines_of(joined)) + 1
            ends = [lines[line - 1].lstrip().count(separator) + 1 for line in (first, last)]
            if ends == [width, width] and (first < last or separator == "\t"):
                return first
    return None


def _read(text: str, separator: str, limit: int | None = None, strict: bool = False) -> Rows:
    if separator == "::":
        return _read_unquoted(text, separator)[:limit]
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        strict=strict,
        skipinitialspace=separator == " " or f'{separator} "' in text,
    )
    rows = ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
    usual = csv.field_size_limit(max(len(text), csv.field_size_limit()))
    try:
        return list(islice(rows, limit))
    finally:
        csv.field_size_limit(usual)


def _read_unquoted(text: str, separator: str) -> Rows:
    lines = enumerate(lines_of(text), start=1)
    return [(number, line.split(separator)) for number, line in lines if line.strip()]


def _guess_separator(text: str) -> str:
    """The separator that gives most rows the same number of cells, if that is more than one."""

    def agreement(separator: str) -> float:
        try:
            widths = [len(cells) for _, cells in _read(text[:1_000_000], separator, _SAMPLE_ROWS)]
        except csv.Error:
            return 0.0
        if not widths:
            return 0.0
        width, count = Counter(widths).most_common(1)[0]
        split = sum(found > 1 for found in widths)  # short rows still count for something
        return (width > 1) * (count + split) / len(widths) * (0.4 if separator == " " else 1.0)

    scores = {separator: agreement(separator) for separator in _SEPARATORS}
    best = max(scores, key=lambda separator: scores[separator])
    return best if scores[best] else ","

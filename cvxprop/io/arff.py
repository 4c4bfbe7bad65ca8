"""ARFF files, dense or sparse, split into cells as Weka does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cvxprop.io.cells import whole_if_possible
from cvxprop.io.source import lines_of, read_text
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError
from cvxprop.support.memory import require_memory
from cvxprop.support.moved import moved_to

__getattr__ = moved_to("cvxprop.io.multilabel", "read_multilabel")

_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}'"]|[^\s,{}]+"""
    r"|(?<=,)(?=\s*(?:,|$))|^(?=\s*,)"  # a blank cell
)
_NEEDS_TOKENS = re.compile(r"""[\s{}'"%]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")

Kind = type | list[str]  # float, str, or the values of a nominal attribute


@dataclass(frozen=True)
class Arff:
    """A file's `relation` and `table`. Nominal columns are categorical, in their declared order."""

    relation: str
    table: pd.DataFrame
    is_sparse: bool


def read_arff(file: Path, encoding: str | None) -> Arff:
    """Read the file. A nominal attribute of one or two whole numbers becomes those numbers."""
    lines = enumerate(lines_of(read_text(file, encoding)[0]), start=1)
    relation, kinds = _read_header(file, lines)
    numbers: list[int] = []
    rows: list[int] = []
    places: list[int] = []
    cells: list[str] = []
    is_sparse = str not in kinds.values()
    for number, line in lines:
        if tokens := _tokens(line.strip()):
            columns, values = _read_row(tokens, len(kinds), f"{file}, line {number}")
            is_sparse &= tokens[0] == "{"
            rows += [len(numbers)] * len(values)
            numbers.append(number)
            places += columns
            cells += values
    require_memory(32 * len(numbers) * len(kinds), f"The table in {file}", "Use fewer rows.")
    order = np.argsort(places, kind="stable")
    by_column = np.split(order, np.searchsorted(np.take(places, order), range(1, len(kinds))))
    all_rows, all_cells, table = np.array(rows, dtype=int), np.array(cells, dtype=object), {}
    for (name, kind), entries in zip(kinds.items(), by_column, strict=True):
        codes, distinct = pd.factorize(all_cells[entries])
        # What a sparse row leaves out is 0, or the first of the values.
        found = [None if kind is str else 0]
        for cell in distinct:
            try:
                found.append(_read_cell(cell, kind))
            except ValueError:
                line_number = numbers[all_rows[entries[np.argmax(codes == len(found) - 1)]]]
                wanted = brief(kind) if isinstance(kind, list) else "a number"
                raise InputError(
                    f"{file}, line {line_number}: {name!r} is {brief(cell)}, but is declared as "
                    f"{wanted}."
                ) from None
        picks = np.zeros(len(numbers), dtype=int)
        picks[all_rows[entries]] = codes + 1
        table[name] = _column(np.array(found, dtype=object if kind is str else float)[picks], kind)
    return Arff(relation, pd.DataFrame(table), is_sparse)


def _tokens(line: str) -> list[str]:
    if line and not _NEEDS_TOKENS.search(line):
        return line.split(",")
    tokens = _TOKEN.findall(line)
    return [*takewhile(lambda token: token[:1] != "%", tokens)] if "%" in line else tokens


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"":
        return token
    return re.sub(r"\\(u[0-9a-fA-F]{4}|[0-7]{3}|.)", _unescaped, token[1:-1])


def _unescaped(found: re.Match[str]) -> str:
    if len(code := found[1]) == 1:
        return _ESCAPES.get(code, code)
    return chr(int(code[1:], 16) if code[0] == "u" else int(code, 8))


def _read_header(file: Path, lines: Iterator[tuple[int, str]]) -> tuple[str, dict[str, Kind]]:
    relation, kinds = "", dict[str, Kind]()
    for number, line in lines:
        word, name, kind, *values = [*_tokens(line.strip()), "", "", ""]
        word, name, kind = word.lower(), _unquoted(name), _unquoted(kind).lower()
        values = [_unquoted(value) for value in values if value]
        if word == "@data" and kinds:
            return relation, kinds
        if word == "@relation":
            relation = line
        elif word == "@attribute" and name in kinds:
            raise InputError(f"{file}, line {number}: {name!r} is declared twice.")
        elif word == "@attribute" and kind == "{" and values[1:][-1:] == ["}"]:
            kinds[name] = list(dict.fromkeys(values[:-1]))
        elif word == "@attribute" and re.match(r"(numeric|real|integer|string|date)\b", kind):
            kinds[name] = str if kind in ("string", "date") else float
        elif word:
            raise InputError(f"{file}, line {number}: {brief(line)} cannot be read as ARFF.")
    raise InputError(f"{file} has no @data line, so it is not ARFF.")


def _read_row(tokens: list[str], width: int, place: str) -> tuple[Any, list[str]]:
    """The columns that a row fills, and its cells."""
    is_sparse = tokens[0] == "{" and tokens[-1] == "}"
    inner = tokens[1:-1] if is_sparse else tokens
    if not {"{", "}", "'", '"'}.isdisjoint(inner):
        raise InputError(f"{place}: a quote or a brace is not closed, or the row has a weight.")
    if not is_sparse:
        if len(tokens) != width:
            raise InputError(f"{place}: {len(tokens)} cells for {width} attributes.")
        return range(width), tokens
    columns = [int(index) if index.isdecimal() else width for index in inner[::2]]
    if 2 * len(set(columns)) != len(inner) or max(columns, default=0) >= width:
        raise InputError(
            f"{place}: a sparse row needs pairs of a new index below {width} and a value."
        )
    return columns, inner[1::2]


def _read_cell(cell: str, kind: Kind) -> Any:
    if cell in ("?", ""):
        return None
    return kind.index(_unquoted(cell)) if isinstance(kind, list) else kind(_unquoted(cell))


def _column(stored: np.ndarray, kind: Kind) -> Any:
    if not isinstance(kind, list):
        return stored if kind is str else whole_if_possible(stored)
    codes = np.nan_to_num(stored, nan=-1).astype(int)
    if not all(map(_WHOLE.fullmatch, kind)):
        return pd.Categorical.from_codes(codes, pd.Index(kind, dtype=object))
    if len(kind) > 2:
        return pd.Categorical.from_codes(codes, list(map(int, kind)))
    return whole_if_possible(np.array([*kind, np.nan], dtype=float)[codes])

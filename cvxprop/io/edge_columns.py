"""Which columns of an edge list hold the two nodes and the weight."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from cvxprop.io.cells import looks_numeric
from cvxprop.io.delimited import Rows
from cvxprop.support.display import brief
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
_KEY = re.compile(r"(.*[ _])?(id|key|index|layer|type)", re.IGNORECASE)
_PAIRED = re.compile(r"(.+)[1aA]\n\1[2bB]")  # person1 and person2
_AMOUNT = re.compile(
    r"rating|score|similarity|affinity|amount|capacity|freq(uency)?", re.IGNORECASE
)
_NUMBER_HEADING = re.compile(f"{WEIGHT.pattern}|{_TIME.pattern}|{_AMOUNT.pattern}", re.IGNORECASE)
_SAMPLE_ROWS = 20
_CLEAR, _MANY = 0.25, 10  # a share of two columns' names, and a number of them
NAME_THE_ENDS = (
    "name the nodes' columns with --edges-source and --edges-target (source= and target= in Python)"
)

Column = str | int | None


@dataclass(frozen=True)
class Columns:
    """The columns that the user named, or numbered from 1. A weight of False means none."""

    source: Column = None
    target: Column = None
    weight: Column = None

    def __post_init__(self) -> None:
        if (self.source is None) != (self.target is None):
            raise InputError(f"One column of nodes is not enough: {NAME_THE_ENDS}.")


def cell_at(cells: list[str], position: int | None) -> str:
    """A cell, or a blank if the row ends before it."""
    return cells[position] if position is not None and position < len(cells) else ""


def split_header(
    rows: Rows, comments: list[str], known: Collection[str], asked: Columns
) -> tuple[list[str], Rows]:
    """The names of the columns, from a first row or a comment, and the rows of edges."""
    titles = next((r for r, (_, cells) in enumerate(rows) if cell_at(cells, 1)), 0)
    if titles and not looks_numeric(rows[0][1][0]):
        rows = rows[titles if titles == 1 or _is_header(rows[titles:], known) else 0 :]
    if not rows:
        return [], rows
    names = {c for c in vars(asked).values() if isinstance(c, str) and not c.isdecimal()}
    if (names and names <= set(rows[0][1])) or _is_header(rows, known):
        return rows[0][1], rows[1:]
    if _is_numbered_by_pandas(rows, known):
        return ([] if rows[0][1][0] else ["", "from", "to"]), rows[1:]
    for comment in comments:
        words = comment.rpartition(":")[2].replace(",", " ").split()
        for header in ([cell.strip() for cell in re.split("[\t,]", comment)], words):
            is_named = _named_ends(header) or (names and names <= set(header))
            if len(header) == len(rows[0][1]) and (
                is_named or (comment.count("\t") > 3 and len(header) > 4)
            ):
                return header, rows
    return [], rows


class Layout:
    """The `ends` and the `weight` of an edge list, as positions. A doubt is an error."""

    def __init__(self, file: Path, header: list[str], rows: Rows, asked: Columns) -> None:
        self._file, self._header, self._rows = file, header, rows
        self._width = max(len(header), len(rows[0][1]))
        is_chosen = asked.weight is not None and asked.weight is not False
        chosen = self._position(asked.weight) if is_chosen else None
        self.ends: tuple[int, int] = (
            (self._position(asked.source), self._position(asked.target))
            if asked.source is not None
            else _named_ends(header) or self._unnamed_ends(chosen)
        )
        if len({*self.ends, chosen}) < 3:
            raise InputError(f"{file}: the two nodes and the weight each need their own column.")
        self.weight = self._weight() if asked.weight is None else chosen

    def __str__(self) -> str:
        first, second = map(self._name, self.ends)
        has_weights = any(cell_at(cells, self.weight) for _, cells in self._rows)
        weights = f"weights in {self._name(self.weight)}" if has_weights else "no weights"
        return f"nodes in the columns {first} and {second}; {weights}"

    def _name(self, column: int | None) -> str:
        name = cell_at(self._header, column)
        return repr(name) if name else str((column or 0) + 1)

    def _question(self, doubt: str) -> InputError:
        listed = ", ".join(map(self._name, range(self._width)))
        return InputError(f"{self._file} has the columns {brief(listed, 400)}. {doubt}.")

    def _position(self, asked: Column) -> int:
        numbers = {str(c + 1): c for c in range(self._width)}
        if self._header.count(str(asked)) > 1:
            raise self._question(f"Two are called {asked!r}, so give its number")
        found = (numbers | {name: c for c, name in enumerate(self._header)}).get(str(asked))
        if found is None:
            raise self._question(f"It has no column {asked!r}; their numbers start at 1")
        return found

    def _values(self, column: int) -> set[str]:
        return {cell_at(cells, column) for _, cells in self._rows} - {""}

    def _has_numbers(self, column: int) -> bool:
        return any(looks_numeric(cell_at(c, column)) for _, c in self._rows[:_SAMPLE_ROWS])

    def _is_explained(self, column: int) -> bool:
        name = cell_at(self._header, column)
        return bool(name) and any(role.fullmatch(name) for role in (_TIME, _KEY, WEIGHT))

    def _unnamed_ends(self, weight: int | None) -> tuple[int, int]:
        """The first two after any times, unless the header or the cells speak for others."""
        header = self._header
        first = next(
            (c for c, name in enumerate(header[:-2]) if not _TIME.fullmatch(name)),
            max(len(header) - 2, 0),
        )
        keys = [bool(_KEY.fullmatch(cell_at(header, first + c))) for c in range(3)]
        is_row_id = cell_at(header, first).lower() in ("id", "#id")
        if "weight" in map(str.lower, header[first : first + 2]):
            raise self._question(f"An edge needs two nodes beside its weight, so {NAME_THE_ENDS}")
        if self._is_pair(first) or (keys == [True, True, False] and not is_row_id):
            return first, first + 1
        if keys[0] and self._is_pair(first + 1):
            return first + 1, first + 2
        values = [self._values(c) for c in range(self._width)]
        is_numbered = is_row_id and len(values[first]) == len(self._rows) > 1
        is_doubtful = is_numbered and (all(keys) or values[first].isdisjoint(values[first + 1]))
        for later in range(first + 2, self._width):
            name = cell_at(header, later)
            if later == weight or (name and _NUMBER_HEADING.fullmatch(name)):
                continue
            if is_doubtful or self._is_pair(later - 1) or self._holds_nodes(values, first, later):
                raise self._question(f"The first two may not be the nodes, so {NAME_THE_ENDS}")
        return first, first + 1

    def _is_pair(self, column: int) -> bool:
        return bool(_PAIRED.fullmatch("\n".join(self._header[column : column + 2])))

    def _holds_nodes(self, values: list[set[str]], first: int, later: int) -> bool:
        """Whether a later column shares more names with another than the first two do."""
        shared, rival = (_overlap(*values[c : c + 2]) for c in (first, later - 1))
        may_be_a_relation = not (shared or self._has_numbers(first + 1))
        if may_be_a_relation and _overlap(values[first], values[later]) > _CLEAR:
            return True
        if not self._has_numbers(later):
            return rival > shared and len(values[later]) > 1
        # Small whole weights are also the names of some nodes, so numbers need more evidence.
        least = 3 if later == first + 2 and not shared else _MANY
        is_varied = min(map(len, values[later - 1 : later + 1])) >= least
        return is_varied and len(values[first]) == len(self._rows) and rival > shared + _CLEAR

    def _weight(self) -> int | None:
        """The column that is headed as one, or else the only one of numbers that is left."""
        if (named := _named(self._header, WEIGHT)) is not None and named not in self.ends:
            return named
        after = max(self.ends) + 1
        others = [c for c in range(after, self._width) if not self._is_explained(c)]
        left = [c for c in others if self._has_numbers(c)]
        if _AMOUNT.fullmatch(cell_at(self._header, after)):
            left = left[:1]
        if len(left) > (1 if self._header else 2):  # KONECT's fourth is a time
            raise self._question(
                "Name the one with the weights by --weight, or pass --weight none (weight= or "
                "weight=False in Python)"
            )
        if not (name := cell_at(self._header, after)):
            return after
        if left == [after]:
            warn(
                f"{self._file}: took the column {name!r} as the weights. To choose, pass --weight "
                "with its name, or --weight none (weight= in Python)."
            )
            return after
        if left := left or [c for c in others if cell_at(self._rows[0][1], c)[:1].isdecimal()]:
            warn(f"{self._file}: the column {self._name(left[0])} is not used; --weight names it.")
        return None


def _overlap(first: set[str], second: set[str]) -> float:
    return len(first & second) / max(len(first | second), 1)


def _is_header(rows: Rows, known: Collection[str]) -> bool:
    top, below = rows[0][1], [cells for _, cells in rows[1:]]
    elsewhere = {end for cells in below for end in cells[:2]}
    if all(cell in known for cell in top[:2]):
        return False
    if ends := _named_ends(top):
        return not any(len(top[end]) < 3 and top[end] in elsewhere for end in ends)
    if pair := _PAIRED.fullmatch("\n".join(top[:2])):  # unless the nodes are named like that
        is_like_nodes = any(end.startswith(pair[1]) for end in elsewhere)
        if below and not (is_like_nodes or _PAIRED.fullmatch("\n".join(below[0][:2]))):
            return True
    # Otherwise it is words that name no node, and stand over numbers or above known nodes.
    if any(looks_numeric(cell) or cell in elsewhere or cell in known for cell in top[:3]):
        return False
    if any(re.fullmatch(r"(?i)(.+_)?id|name", cell) for cell in top[:2]):
        return True
    return bool(known and all(end in known for end in elsewhere)) or any(
        cell and below and all(looks_numeric(cell_at(cells, c)) for cells in below[:_SAMPLE_ROWS])
        for c, cell in enumerate(top)
    )


def _is_numbered_by_pandas(rows: Rows, known: Collection[str]) -> bool:
    top = rows[0][1]
    numbers = top if top[0] else top[1:]
    if len(rows) < 2 or len(numbers) < 2 or numbers != list(map(str, range(len(numbers)))):
        return False
    ends = (end for _, cells in rows[1:] for end in cells[:2])
    return not top[0] or ("0" not in known and not any(map(looks_numeric, ends)))


def _named_ends(header: list[str]) -> tuple[int, int] | None:
    source, target = _named(header, _SOURCE), _named(header, _TARGET)
    return None if source is None or target is None else (source, target)


def _named(header: list[str], role: re.Pattern[str]) -> int | None:
    return next((c for c, cell in enumerate(header) if role.fullmatch(cell)), None)

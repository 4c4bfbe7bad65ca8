"""An edge list as it was saved, and the options for reading it."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cvxprop.io.delimited import Rows, cell_at
from cvxprop.io.source import MAX_MEGABYTES
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError

NAME_THE_ENDS = (
    "name the nodes' columns with --edges-source and --edges-target (source= and target= in Python)"
)
SAMPLE_ROWS = 20
Column = str | int | None


@dataclass(frozen=True)
class EdgeOptions:
    """Columns are named, or numbered from 1. A weight of False means none."""

    source: Column = None
    target: Column = None
    weight: Column = None
    encoding: str | None = None
    decimal: str | None = None
    max_megabytes: float = MAX_MEGABYTES

    def __post_init__(self) -> None:
        if (self.source is None) != (self.target is None):
            raise InputError(f"One column of nodes is not enough: {NAME_THE_ENDS}.")

    @property
    def columns(self) -> list[Column]:
        """Those that the user gave."""
        return [c for c in (self.source, self.target, self.weight) if c is not None]


@dataclass(frozen=True)
class EdgeList:
    """The `header`, which may be empty, the `rows` below it, and the whole `text`, if any."""

    file: Path
    header: list[str]
    rows: Rows
    separator: str = ","
    text: str = ""

    def __post_init__(self) -> None:
        if not self.rows:
            raise InputError(f"{self.file} has no edges.")

    @property
    def width(self) -> int:
        """The number of columns."""
        return max(len(self.header), len(self.rows[0][1]))

    @property
    def has_row_numbers(self) -> bool:
        """Whether the first column counts the rows, from 0 or 1."""
        start = int(self.rows[0][1][0] != "0")
        return all(cells[0] == str(n) for n, (_, cells) in enumerate(self.rows, start))

    def cells(self, column: int | None) -> pd.Series:
        """A column, by line."""
        lines = [line for line, _ in self.rows]
        return pd.Series([cell_at(cells, column) for _, cells in self.rows], lines, object)

    def sample(self, column: int) -> list[str]:
        """The top of a column."""
        return [cell_at(cells, column) for _, cells in self.rows[:SAMPLE_ROWS]]

    def heading(self, column: int | None) -> str:
        """A column's name, or a blank."""
        return cell_at(self.header, column)

    def name(self, column: int) -> str:
        """What a message calls a column."""
        return repr(self.heading(column) or column + 1)

    def position(self, asked: Column) -> int:
        """Of a column that the user gave."""
        if self.header.count(str(asked)) > 1:
            raise self.question(f"Two are called {asked!r}, so give its number")
        names = [*self.header, *(str(c + 1) for c in range(self.width))]
        if str(asked) not in names:
            raise self.question(f"It has no column {asked!r}; their numbers start at 1")
        return self.header.index(str(asked)) if str(asked) in self.header else int(str(asked)) - 1

    def question(self, doubt: str) -> InputError:
        """An error that lists the columns."""
        listed = ", ".join(map(self.name, range(self.width)))
        return InputError(f"{self.file} has the columns {brief(listed, 400)}. {doubt}.")

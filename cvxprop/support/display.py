"""Text and HTML displays. Everything that passes through here is escaped."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any


def brief(value: Any, width: int = 70) -> str:
    """One short, printable line about any value."""
    if isinstance(value, float):
        text = f"{value:.6g}"
    elif isinstance(getattr(value, "shape", None), tuple) and value.shape:
        text = f"array of shape {value.shape}"
    else:
        text = getattr(value, "__name__", str(value)) if callable(value) else str(value)
    return shorten(text, width)


def shorten(text: str, width: int) -> str:
    """The text on one line of at most `width`, with no terminal control characters."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(text.split()))
    return text if len(text) <= width else text[: width - 3] + "..."


class Table:
    """A title, findings, rows, notes and code that show well in a terminal and in Jupyter."""

    def __init__(
        self,
        title: str,
        rows: Sequence[Sequence[Any]],
        header: Sequence[str] = (),
        notes: Sequence[str] = (),
        *,
        findings: Sequence[str] = (),
        code: str = "",
    ) -> None:
        self._title = shorten(title, 400)
        self._header = list(header)
        self._rows = [[brief(cell, 200) for cell in row] for row in rows]
        self._notes = [shorten(note, 600) for note in notes]
        self._findings, self._code = [shorten(finding, 600) for finding in findings], code

    def __repr__(self) -> str:
        rows = [self._header, *self._rows] if self._header and self._rows else self._rows
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        code = [f"  {line}" for line in self._code.splitlines()]
        return "\n  ".join([self._title, *self._findings, *lines, *self._notes, *code])

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            parts = (f'<{tag} style="text-align:left">{_html(cell)}</{tag}>' for cell in cells)
            return f"<tr>{''.join(parts)}</tr>" if cells else ""

        body = row(self._header, "th") + "".join(row(cells, "td") for cells in self._rows)
        findings, notes = (
            "".join(f"<p>{_html(line)}</p>" for line in lines)
            for lines in (self._findings, self._notes)
        )
        code = f"<pre>{escape(self._code)}</pre>" * bool(self._code)
        return f"<div><b>{_html(self._title)}</b>{findings}<table>{body}</table>{notes}{code}</div>"


def _html(text: str) -> str:
    # Jupyter typesets what stands between two dollar signs of one element.
    return escape(text).replace("$", "<span>$</span>")


class Displayed:
    """Gives a class both displays from its `_facts`, or from a `_table` of its own."""

    def _facts(self) -> Mapping[str, Any]:
        return {}

    def _table(self) -> Table:
        return Table(type(self).__name__, list(self._facts().items()))

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

"""Text and HTML displays. Everything that passes through here is escaped."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from cvxprop.support.formulas import typeset

# White on these is legible, and they stand out from light and dark pages alike.
_VERDICTS = {"pass": ("✓", "#1a7f37"), "fail": ("✗", "#cf222e"), "inconclusive": ("?", "#9a6700")}
_FORMULA = "font:120%/1.7 'STIX Two Text','Cambria Math',serif;white-space:pre-wrap;margin:.4em 0"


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
    """A title, findings, rows, notes and code that show well in a terminal and in Jupyter.

    HTML also shows the `formula` and its `terms`, and marks the `verdict` and its column.
    """

    _verdict = _formula = _terms = ""  # for the tables that version 0.1.0 pickled

    def __init__(
        self,
        title: str,
        rows: Sequence[Sequence[Any]],
        header: Sequence[str] = (),
        notes: Sequence[str] = (),
        *,
        findings: Sequence[str] = (),
        code: str = "",
        verdict: str = "",
        formula: str = "",
        terms: Sequence[str] = (),
    ) -> None:
        self._title = shorten(title, 400)
        self._header, self._verdict = list(header), verdict
        self._formula, self._terms = formula, "\n".join(terms)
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
            parts = list(map(_html, cells))
            if self._verdict and tag == "td":
                place = self._header.index("verdict")
                parts[place] = _badge(cells[place])
            style = "text-align:left" + ";white-space:nowrap" * bool(self._verdict and tag == "td")
            inner = "".join(f'<{tag} style="{style}">{part}</{tag}>' for part in parts)
            return f"<tr>{inner}</tr>" if cells else ""

        body = row(self._header, "th") + "".join(row(cells, "td") for cells in self._rows)
        findings, notes = (
            "".join(f'<p style="margin:.4em 0">{_html(line)}</p>' for line in lines)
            for lines in (self._findings, self._notes)
        )
        title, style = f"<b>{_html(self._title)}</b>", ""
        if self._verdict:
            title = f"{_badge(self._verdict)} {title}"
            style = f"border-left:4px solid {_VERDICTS[self._verdict][1]};padding:.2em .8em"
        formula = f'<div style="{_FORMULA}">{typeset(self._formula)}</div>' * bool(self._formula)
        formula += f'<pre style="white-space:pre-wrap">{escape(self._terms)}</pre>' * bool(
            self._terms
        )
        table = f"<table>{body}</table>" * bool(self._rows)
        code = f"<pre>{escape(self._code)}</pre>" * bool(self._code)
        return f'<div style="{style}">{title}{formula}{findings}{table}{notes}{code}</div>'


def _badge(verdict: str) -> str:
    mark, color = _VERDICTS[verdict]
    style = f"background:{color};color:#fff;font-weight:bold;padding:.1em .5em;border-radius:.3em"
    return f'<span style="{style}">{mark} {verdict}</span>'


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

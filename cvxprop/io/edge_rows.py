"""The header and the rows of an edge list, from text, a workbook or Parquet."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from cvxprop.io.cells import clean_text, looks_numeric
from cvxprop.io.delimited import Rows, cell_at, split_rows
from cvxprop.io.edge_header import split_header
from cvxprop.io.edge_list import NAME_THE_ENDS, EdgeList, EdgeOptions
from cvxprop.io.parquet import PARQUET, read_parquet
from cvxprop.io.source import lines_of, read_text, reading, suffix_of
from cvxprop.io.workbooks import WORKBOOKS, read_worksheets
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError, warn

_ATTRIBUTES = re.compile(r"(?m)(?<=[ \t,;])\{(?:'.*)?\}[ \t]*$")  # as NetworkX writes them
_COMMENT = re.compile(r"(?m)^[ \t]*[#%](.*)")
_OTHER_FORMATS = {
    "Matrix Market, which read_network reads from a .mtx file": r"\A\s*%%MatrixMarket",
    "XML, which read_network reads from a .graphml or .gexf file": r"\A\s*<(\?xml|graphml|gexf)",
    "in Pajek's format. Save it as GraphML or as an edge list": r"^\s*\*vertices\b",
}


def open_edge_list(file: Path, known: Collection[str], options: EdgeOptions) -> EdgeList:
    """All its cells as text. Names that are `known` are nodes, and so no header."""
    if (suffix := suffix_of(file)) in PARQUET:
        frame = read_parquet(file, options.max_megabytes).astype(object)
        rows = _as_text(list(enumerate(frame.values.tolist(), start=1)))
        return EdgeList(file, list(map(clean_text, frame)), rows)
    if suffix in WORKBOOKS:
        sheets = [rows for rows in read_worksheets(file, options.max_megabytes).values() if rows]
        if len(sheets) != 1:
            raise InputError(f"{file} has {len(sheets)} sheets. Save that of the edges alone.")
        rows = _as_text(sheets[0])
        margin = min(next((c for c, cell in enumerate(cells) if cell), 0) for _, cells in rows)
        rows = [(line, cells[margin:]) for line, cells in rows]
        return EdgeList(file, *split_header(rows, [], known, options.columns))
    if suffix == ".sif":
        raise InputError(f"{file} is Cytoscape's SIF, and no edge list. Save its edges as CSV.")
    return _from_text(file, known, options)


def _from_text(file: Path, known: Collection[str], options: EdgeOptions) -> EdgeList:
    text = "\n".join(lines_of(read_text(file, options.encoding)[0]))
    for kind, pattern in _OTHER_FORMATS.items():
        if re.search(f"(?im){pattern}", text):
            raise InputError(f"{file} is no edge list. It is {kind}.")
    with reading(file, "an edge list"):
        rows, separator = _split(file, _ATTRIBUTES.sub(_weight_among, _COMMENT.sub("", text)))
    if separator == "," and (lost := re.search(r"\n[^#%\n].*\n([#%]\w+,.*)", f"\n{text}")):
        warn(f"{file}: lines such as {brief(lost[1])} were taken as comments. Quote such a name.")
    header, rows = split_header(rows, _COMMENT.findall(text), known, options.columns)
    if _ATTRIBUTES.search(text):
        header = header or ["from", "to", "weight"]
    if header and rows and len(header) == len(rows[0][1]) - 1:  # R gives row numbers no heading
        is_counted = all(cells[0] == str(n) for n, (_, cells) in enumerate(rows, start=1))
        may_be_weighted = len(header) == 2 and looks_numeric(rows[0][1][2])
        if (is_counted and not may_be_weighted) or re.search(r'(?m)^"\d+"', text):
            header = ["", *header]
        elif not str(options.source).isdecimal():
            warn(
                f"{file}: the header lacks a name. If rows are numbered, {NAME_THE_ENDS}, by "
                "their numbers."
            )
    return EdgeList(file, header, rows, separator, text)


def _as_text(rows: Rows) -> Rows:
    return [
        (line, ["" if c is None or c is pd.NA else clean_text(c) for c in r]) for line, r in rows
    ]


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

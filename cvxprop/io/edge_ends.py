"""The two nodes of each line of an edge list, and the names that may be no node."""

import re
from collections.abc import Collection

import pandas as pd

from cvxprop.io.cells import GAPS, TOTAL
from cvxprop.io.edge_list import NAME_THE_ENDS, EdgeList
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError, warn
from cvxprop.support.labels import loose_name

_NO_NODE = re.compile(r"(?i)none|nil|\(\w+\)|[-–.]+|#[\w/]+[!?]|\d[.,]\d+e\+\d+")
_LIST_MARK = re.compile(r" ?[;,|] ?")


def read_ends(edges: EdgeList, columns: tuple[int, int], known: Collection[str]) -> pd.DataFrame:
    """The two columns of nodes, by line. A name that is `known` is never in doubt."""
    file, table = edges.file, pd.concat(map(edges.cells, columns), axis=1)
    if (is_lacking := (table == "").any(axis=1)).any():
        line, cells = edges.rows[is_lacking.argmax()]
        raise InputError(
            f"{file}, line {line}: an edge needs two nodes, and this has {brief(cells)}. Fill it "
            "in, or remove the lines that are no edges."
        )
    names = [name for name in pd.unique(table.values.ravel()) if name not in known]

    def place(name: str) -> str:
        return f"{file}, line {table.index[(table == name).any(axis=1)][0]}: {name!r}"

    if gap := next((name for name in names if name in GAPS), None):
        raise InputError(
            f"{place(gap)} may be a missing node. Remove such lines, or list it among the nodes "
            "(nodes= in Python, or the table)."
        )
    if not (edges.header or known) and _may_start_with_a_header(table):
        warn(
            f"{file}, line {table.index[0]}: read as an edge. If it is a count, remove it. If it "
            f"is a header, {NAME_THE_ENDS}."
        )
    headings = list(map(edges.heading, columns))
    is_repeated = (table == headings).all(axis=1).any()
    for name, doubt in _doubts(names, known, headings if is_repeated else []):
        warn(f"{place(name)} is read as a node of its own, but {doubt}. If so, correct the file.")
    whole = {name: name[:-2] for name in names if name.endswith(".0")}
    if whole and all(re.fullmatch(r"-?[0-9]+(\.0)?", end) for end in set(table.values.flat)):
        return table.map(lambda name: whole.get(name, name)).astype(object)  # ids saved as floats
    return table


def _doubts(names: list[str], known: Collection[str], headings: list[str]) -> list[tuple[str, str]]:
    """The first name that each doubt applies to."""
    nodes, found = {*names, *known}, dict[str, tuple[str, str]]()
    first = {loose_name(name).rstrip("."): name for name in (*reversed(names), *known)}
    for name in names:
        if name in headings:
            found.setdefault("header", (name, "the line may repeat the header"))
        elif _NO_NODE.fullmatch(name) or TOTAL.fullmatch(name):
            found.setdefault(
                "none", (name, "may be a gap, a total or a number that a spreadsheet changed")
            )
        elif (twin := first[loose_name(name).rstrip(".")]) != name:
            found.setdefault("twin", (name, f"may be {twin!r}"))
        elif len(parts := _LIST_MARK.split(name)) > 1 and nodes.issuperset(parts):
            found.setdefault("list", (name, "may list several, which need a line each"))
    return list(found.values())


def _may_start_with_a_header(ends: pd.DataFrame) -> bool:
    """The first line names nodes that no other does, though most recur; or it counts the edges."""
    top, below = ends.iloc[0].tolist(), pd.Series(ends.to_numpy()[1:].ravel())
    if len(below) < 6:
        return False
    counts = [str(below.nunique()), str(len(ends) - 1)]
    return top == counts or (not below.isin(top).any() and below.duplicated().mean() > 0.3)

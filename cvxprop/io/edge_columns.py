"""Which columns of an edge list hold the two nodes and the weight. A doubt is an error."""

import re

from cvxprop.io.cells import looks_numeric
from cvxprop.io.edge_header import (
    AMOUNT,
    KEY,
    TIME,
    WEIGHT,
    named,
    named_ends,
    pair_stem,
)
from cvxprop.io.edge_list import NAME_THE_ENDS, EdgeList, EdgeOptions
from cvxprop.support.errors import InputError, warn

_ROW_ID = re.compile(r"(?i)#?((edge|link|row)[ _]?)?id")
_FRACTION = re.compile(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*([eE][+-]?[0-9]+)?")
_CLEAR = 0.25  # of two columns' names
_FEW, _MANY = 3, 10  # names


def choose_columns(edges: EdgeList, asked: EdgeOptions) -> tuple[tuple[int, int], int | None]:
    """The positions of the two nodes, and of the weight."""
    is_chosen = asked.weight is not None and asked.weight is not False
    weight = edges.position(asked.weight) if is_chosen else None
    if asked.source is None:
        ends = _ends(edges, weight)
    else:
        ends = edges.position(asked.source), edges.position(asked.target)
    if len({*ends, weight}) < 3:
        raise InputError(f"{edges.file}: the two nodes and the weight each need their own column.")
    return ends, _weight(edges, ends) if asked.weight is None else weight


def _ends(edges: EdgeList, weight: int | None) -> tuple[int, int]:
    """Those that a whole header names, or else the first two after any times."""
    header, ends = edges.header, named_ends(edges.header)
    if ends and (len(header) == edges.width or ends != (0, 1)):
        return ends
    leading = [c for c, name in enumerate(header[:-2]) if name and not TIME.fullmatch(name)]
    first = min(leading, default=max(len(header) - 2, 0))
    if KEY.fullmatch(edges.heading(first)) and pair_stem(header[first + 1 :]):
        first += 1
    if "weight" in map(str.lower, header[first : first + 2]):
        raise edges.question(f"An edge needs two nodes beside its weight, so {NAME_THE_ENDS}")
    others = [c for c in range(first + 2, edges.width) if c != weight and _may_be_names(edges, c)]
    if others and not pair_stem(header[first:]):
        if any(_is_rival(edges, first, later) for later in others):
            raise edges.question(f"The first two may not be the nodes, so {NAME_THE_ENDS}")
        if header or (edges.has_row_numbers and len(edges.rows) > _FEW):
            taken = f"{edges.name(first)} and {edges.name(first + 1)}"
            warn(f"{edges.file}: took the columns {taken} as the nodes. If not, {NAME_THE_ENDS}.")
    return first, first + 1


def _may_be_names(edges: EdgeList, column: int) -> bool:
    is_measure = any(role.fullmatch(edges.heading(column)) for role in (WEIGHT, AMOUNT, TIME))
    return not (is_measure or any(map(_FRACTION.fullmatch, edges.sample(column))))


def _is_rival(edges: EdgeList, first: int, later: int) -> bool:
    """Whether a later column shares more names with another than the first two do."""
    one, two, before, last = (
        set(edges.cells(c)) - {""} for c in (first, first + 1, later - 1, later)
    )
    shared, rival = _overlap(one, two), _overlap(before, last)
    may_be_row_ids = len(one) == len(edges.rows) > 1
    is_unheaded = 0 < len(edges.header) < edges.width and edges.has_row_numbers
    if is_unheaded or (may_be_row_ids and _ROW_ID.fullmatch(edges.heading(first))):
        return shared < rival + _CLEAR or edges.heading(later).lower().endswith("id")
    if not (shared or _has_numbers(edges, first + 1)) and _overlap(one, last) > _CLEAR:
        return True  # the second is a kind of link
    if not _has_numbers(edges, later):
        return rival > shared and len(last) > 1
    # Small whole weights are also the names of some nodes, so numbers need more evidence.
    least = _FEW if later == first + 2 and not shared else _MANY
    is_varied = min(len(before), len(last)) >= least
    return may_be_row_ids and is_varied and rival > shared + _CLEAR


def _weight(edges: EdgeList, ends: tuple[int, int]) -> int | None:
    """The column that is headed as one, or else the only one of numbers that is left."""
    if (weight := named(edges.header, WEIGHT)) is not None and weight not in ends:
        return weight
    after = max(ends) + 1
    others = [
        c
        for c in range(after, edges.width)
        if not any(role.fullmatch(edges.heading(c)) for role in (TIME, KEY, WEIGHT))
    ]
    left = [c for c in others if _has_numbers(edges, c)]
    if AMOUNT.fullmatch(edges.heading(after)):
        left = left[:1]
    if len(left) > (1 if edges.header else 2):  # KONECT's fourth is a time
        raise edges.question(
            "Name the one with the weights by --weight, or pass --weight none (weight= or "
            "weight=False in Python)"
        )
    if not edges.heading(after):
        return after
    if left == [after]:
        warn(
            f"{edges.file}: took the column {edges.name(after)} as the weights. To choose, pass "
            "--weight with its name, or --weight none (weight= in Python)."
        )
        return after
    if left := left or [c for c in others if edges.sample(c)[0][:1].isdecimal()]:
        warn(f"{edges.file}: the column {edges.name(left[0])} is not used; --weight names it.")
    return None


def _has_numbers(edges: EdgeList, column: int) -> bool:
    return any(map(looks_numeric, edges.sample(column)))


def _overlap(first: set[str], second: set[str]) -> float:
    return len(first & second) / max(len(first | second), 1)

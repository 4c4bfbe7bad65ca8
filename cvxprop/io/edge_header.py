"""An edge list's header, and what its names say of the columns."""

import re
from collections.abc import Collection

from cvxprop.io.cells import looks_numeric
from cvxprop.io.delimited import Rows, cell_at
from cvxprop.io.edge_list import SAMPLE_ROWS

_SOURCE, _TARGET = (
    re.compile(rf"(?i)({names})[ _]?(node)?[ _]?(id)?")
    for names in (
        "source|from|src|sender|(node|id|v)[ _]?1|u|i",
        "target|to|dst|receiver|recipient|(node|id|v)[ _]?2|v|j",
    )
)
WEIGHT = re.compile(r"(?i)(edge.?)?(weights?|value|count|strength|w)")
AMOUNT = re.compile(r"(?i)rating|score|similarity|affinity|amount|capacity|freq(uency)?")
TIME = re.compile(r"(?i)t|(unix)?ts|.*time.*|date.*|day|month|year|epoch|created|.*_(at|date)")
KEY = re.compile(r"(?i)(.*[ _#])?(id|key|index|layer|type)")


def named(header: list[str], role: re.Pattern[str]) -> int | None:
    """The first column with such a name."""
    return next((c for c, cell in enumerate(header) if role.fullmatch(cell)), None)


def named_ends(header: list[str]) -> tuple[int, int] | None:
    """The columns with names such as `source` and `target`."""
    source, target = named(header, _SOURCE), named(header, _TARGET)
    return None if source is None or target is None else (source, target)


def pair_stem(cells: list[str]) -> str:
    """`person`, if the first two cells are `person1` and `person2`; or a blank."""
    found = re.fullmatch(r"(.+)[1aA]\n\1[2bB]", "\n".join(cells[:2]))
    return found[1] if found else ""


def split_header(
    rows: Rows, comments: list[str], known: Collection[str], asked: Collection[object]
) -> tuple[list[str], Rows]:
    """The header and the rows of edges. `known` names are nodes, and `asked` ones are columns."""
    titles = next((r for r, (_, cells) in enumerate(rows) if cell_at(cells, 1)), 0)
    if titles and not looks_numeric(rows[0][1][0]):
        rows = rows[titles if titles == 1 or _is_header(rows[titles:], known) else 0 :]
    if not rows:
        return [], rows
    top, names = rows[0][1], {c for c in asked if isinstance(c, str) and not c.isdecimal()}
    if (names and names <= set(top)) or _is_header(rows, known):
        return top, rows[1:]
    if _is_numbered_by_pandas(rows, known):
        return ([] if top[0] else ["", "from", "to"]), rows[1:]
    for comment in comments:
        words = comment.rpartition(":")[2].replace(",", " ").split()
        for header in ([cell.strip() for cell in re.split("[\t,]", comment)], words):
            is_named = named_ends(header) or (names and names <= set(header))
            if len(header) == len(top) and (is_named or comment.count("\t") > 3 < len(top) - 1):
                return header, rows
    return [], rows


def _is_header(rows: Rows, known: Collection[str]) -> bool:
    top, below = rows[0][1], [cells for _, cells in rows[1:]]
    elsewhere = {end for cells in below for end in cells[:2]}
    if all(cell in known for cell in top[:2]):
        return False
    if ends := named_ends(top):
        return not any(len(top[end]) < 3 and top[end] in elsewhere for end in ends)
    # Otherwise it is words that name no node, and are unlike what stands below them.
    if any(looks_numeric(cell) or cell in elsewhere or cell in known for cell in top[:3]):
        return False
    sample, stem = below[:SAMPLE_ROWS], pair_stem(top)
    return (
        any(re.fullmatch(r"(?i)(.+_)?id|name", cell) for cell in top[:2])
        or bool(known and all(end in known for end in elsewhere))
        or bool(below and not (pair_stem(below[0]) or any(e.startswith(stem) for e in elsewhere)))
        or any(
            cell and sample and all(looks_numeric(cell_at(cells, c)) for cells in sample)
            for c, cell in enumerate(top)
        )
    )


def _is_numbered_by_pandas(rows: Rows, known: Collection[str]) -> bool:
    top = rows[0][1]
    numbers = top if top[0] else top[1:]
    if len(rows) < 2 or len(numbers) < 2 or numbers != list(map(str, range(len(numbers)))):
        return False
    ends = (end for _, cells in rows[1:] for end in cells[:2])
    return not top[0] or ("0" not in known and not any(map(looks_numeric, ends)))

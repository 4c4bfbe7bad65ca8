"""A table's columns: which one a flag names, which `label` added, and what was done to each."""

import difflib
import re
from collections import defaultdict
from itertools import takewhile

import pandas as pd

from cvxprop.io.headers import same_name
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError

_ADDED = ("predicted", "confidence", "unreached", "doubted", "margin", "label_next", "plausible")
_LISTED_ONE_BY_ONE = 40


def added_earlier(table: pd.DataFrame, numeric: bool) -> list[str]:
    """The columns that `label` added. Those of one run have the same number after their names."""
    names, found = list(table), list[str]()
    for position, name in enumerate(names):
        number = re.fullmatch(r"predicted(_\d+|)", name)
        if number and f"unreached{number[1]}" in names:
            added = [base + number[1] for base in _ADDED]
            if numeric or names[position + 1 : position + 2] == [added[2]]:
                found += [name, added[2]]  # --numeric adds no others, so those are the user's
            else:
                found += added[: 6 if added[5] in names else 3]
                found += takewhile(added.__contains__, names[position:])
    return [name for name in found if name in names]


def named_column(table: pd.DataFrame, wanted: str, flag: str) -> str:
    """The column that a flag names, but for case and spaces."""
    matches = [wanted] if wanted in table else [name for name in table if same_name(name, wanted)]
    if len(matches) == 1 and not (flag == "--target" and f"{matches[0]} (2)" in table):
        return matches[0]
    if matches:
        raise InputError(f"{flag} {wanted!r} matches more than one column. Rename one.")
    close = difflib.get_close_matches(wanted, list(table), 1)
    raise InputError(
        f"{flag}: there is no column {wanted!r}."
        + (f" Did you mean {close[0]!r}?" if close else "")
        + f" The columns are {brief(', '.join(table), 400)}."
    )


def treatments(table: pd.DataFrame, account: dict[str, str]) -> list[tuple[str, str]]:
    """A row for each column, or for each group of a wide table's that were treated alike."""
    rows = [(name, account.get(name, "not used")) for name in table]
    if len(rows) <= _LISTED_ONE_BY_ONE:
        return rows
    alike = defaultdict(list)
    for name, treatment in rows:
        alike[treatment].append(name)
    return [
        (f"{brief(', '.join(names), 50)} ({len(names)})", what) for what, names in alike.items()
    ]

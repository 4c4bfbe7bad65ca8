"""The weight of each line of an edge list."""

import re

import numpy as np

from cvxprop.io.cells import looks_numeric, typed_columns
from cvxprop.io.edge_header import WEIGHT
from cvxprop.io.edge_list import EdgeList, EdgeOptions
from cvxprop.support.errors import InputError, warn

_UNIX_TIMES = (6e8, 4e9)  # seconds, from 1989 to 2096
_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}")


def read_weights(edges: EdgeList, column: int, options: EdgeOptions) -> np.ndarray:
    """The numbers in a column. A line that ends before it weighs 1, unless it has a heading."""
    file, cells = edges.file, edges.cells(column)
    is_blank = (cells == "").to_numpy()
    table = typed_columns(file, cells.to_frame("weight"), edges.separator, options.decimal, {""})[0]
    if (weights := table["weight"]).dtype == object:
        bad = ~cells.map(looks_numeric).to_numpy(dtype=bool)
    else:
        has_cell = np.array([column < max(len(row), len(edges.header)) for _, row in edges.rows])
        bad = (np.isinf(weights) | (weights < 0)).to_numpy() | (is_blank & has_cell)
    if bad.any() or weights.dtype == object:
        line = cells.index[bad.argmax()]
        raise InputError(
            f"{file}, line {line}: the weight {cells[line]!r} must be a number, and not negative. "
            "Correct it, or pass --weight none (weight=False in Python)."
        )
    if is_blank.any():
        line = cells.index[is_blank][0]
        warn(f"{file}: {is_blank.sum():,} line(s) lack a weight and count as 1, from line {line}.")
    numbers = weights.fillna(1.0).to_numpy(dtype=float)
    is_guessed = options.weight is None and not WEIGHT.fullmatch(edges.heading(column))
    if is_guessed and _are_times(numbers):
        raise InputError(
            f"{file}, line {cells.index[0]}: {numbers[0]:.0f} looks like a time, and not a weight. "
            f"Pass --weight none if it is, or else --weight {column + 1} (weight=False or "
            f"{column + 1} in Python)."
        )
    return numbers


def _are_times(numbers: np.ndarray) -> bool:
    low, high = _UNIX_TIMES
    return any(
        low * unit < numbers.min() and numbers.max() < high * unit for unit in (1, 1e3, 1e6, 1e9)
    ) or all(_DATE.fullmatch(f"{number:.15g}") for number in numbers)

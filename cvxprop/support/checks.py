"""Checks on arguments. `as_array` and `as_matrix` copy, so that no input is shared or changed."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.support.errors import InputError, warn
from cvxprop.support.memory import require_memory

Matrix: TypeAlias = np.ndarray | sp.csr_array
T = TypeVar("T")


def read_only(array: T) -> T:
    """Lock a dense or CSR array against writing, and return it."""
    if isinstance(array, sp.csr_array):
        for part in (array.data, array.indices, array.indptr):
            part.flags.writeable = False
    elif isinstance(array, np.ndarray):
        array.flags.writeable = False
    return array


def as_array(value: Any, name: str, ndim: int | None = None, *, finite: bool = True) -> np.ndarray:
    """A dense, non-empty float64 copy."""
    if sp.issparse(value):
        require_memory(8 * math.prod(value.shape), f"A dense copy of {name}", "Pass fewer rows.")
        value = value.toarray()
    try:
        if isinstance(value, pd.DataFrame | pd.Series):
            value = value.to_numpy(na_value=np.nan) if value.isna().any(axis=None) else value.values
        if value is None or np.iscomplexobj(value):
            raise TypeError(f"got {'None' if value is None else 'complex numbers'}")
        array = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}.") from None
    if isinstance(value, np.ma.MaskedArray):
        array[np.ma.getmaskarray(value)] = np.nan
    _check_shape(array.shape, name, ndim)
    if finite:
        check_finite(array, name)
    return array


def as_matrix(value: Any, name: str) -> Matrix:
    """A finite float64 copy in two dimensions: canonical CSR if it came sparse, else dense."""
    if not sp.issparse(value):
        return as_array(value, name, 2)
    _check_shape(value.shape, name, 2)
    if value.dtype.kind == "c":
        raise InputError(f"{name} must hold real numbers, not complex ones.")
    # Convert first: duplicate entries of a small integer type would overflow when summed.
    matrix = sp.csr_array(value if value.dtype == np.float64 else value.astype(float), copy=True)
    matrix.sum_duplicates()
    check_finite(matrix, name)
    if not matrix.data.all():
        matrix.eliminate_zeros()
    return with_short_indices(matrix)


def with_short_indices(matrix: sp.csr_array) -> sp.csr_array:
    """The same matrix, whose indices now take 32 bits if they fit."""
    if max(matrix.nnz, *matrix.shape) < 2**31:
        matrix.indices = matrix.indices.astype(np.int32, copy=False)
        matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    return matrix


def _check_shape(shape: tuple[int, ...], name: str, ndim: int | None) -> None:
    if ndim is not None and len(shape) != ndim:
        raise InputError(f"{name} must have {ndim} dimension(s), but its shape is {shape}.")
    if 0 in shape:
        raise InputError(f"{name} is empty: its shape is {shape}.")


def count_nonzero(matrix: Any) -> int:
    """Of a dense or a sparse matrix."""
    return int(matrix.nnz if sp.issparse(matrix) else np.count_nonzero(matrix))


def dense(value: Any) -> np.ndarray:
    """Any value, even a sparse one, as an array."""
    return np.asarray(value.toarray() if sp.issparse(value) else value)


def stored_values(matrix: Matrix) -> np.ndarray:
    """All entries of a dense array, or the stored ones of a sparse one."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def refuse_entries(matrix: Matrix, bad: np.ndarray, name: str, remedy: str) -> None:
    """Raise about the first entry that `bad`, a mask over `stored_values`, marks."""
    if not bad.any():
        return
    first = int(bad.argmax())
    if isinstance(matrix, np.ndarray):
        place = tuple(np.unravel_index(first, matrix.shape))
    else:
        place = (np.searchsorted(matrix.indptr, first, side="right") - 1, matrix.indices[first])
    value = stored_values(matrix).flat[first]
    shown = "NaN" if np.isnan(value) else f"{value:g}"
    raise InputError(f"{name}[{', '.join(map(str, place))}] is {shown}. {remedy}")


def check_finite(matrix: Matrix, name: str) -> None:
    """Refuse NaN and infinity."""
    bad = ~np.isfinite(stored_values(matrix))
    refuse_entries(matrix, bad, name, "Values must be finite: drop or impute it.")


def check_nonnegative(matrix: Matrix, name: str, remedy: str = "Clip them at 0.") -> None:
    """Refuse negative entries."""
    refuse_entries(
        matrix, stored_values(matrix) < 0, name, f"Negative values are not allowed. {remedy}"
    )


def as_number(
    value: Any, name: str, low: float = 0.0, high: float = math.inf, *, closed: str = ""
) -> float:
    """A finite number between `low` and `high`; `closed` holds "[" or "]" to allow an end."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        at_end = (number == low and "[" in closed) or (number == high and "]" in closed)
        if low < number < high or at_end:
            return number
    interval = f"{'[' if '[' in closed else '('}{low:g}, {high:g}{']' if ']' in closed else ')'}"
    raise InputError(f"{name} must be a number in {interval}, got {value!r}.")


def as_count(value: Any, name: str, minimum: int = 1) -> int:
    """A whole number of at least `minimum`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum:
        return int(value)
    raise InputError(f"{name} must be a whole number of at least {minimum}, got {value!r}.")


def as_choice(value: Any, name: str, choices: Collection[str]) -> str:
    """One of some strings."""
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def as_pairs(pairs: Any, table: str, n: int) -> np.ndarray:
    """Preferences, as two columns of row numbers of a table."""
    rows = as_array(pairs, "pairs", 2)
    if rows.shape[1] != 2:
        raise InputError(f"pairs must have two columns, but its shape is {rows.shape}.")
    stray = (rows < 0) | (rows >= n) | (rows != rows.round())
    refuse_entries(rows, stray, "pairs", f"Give row numbers of {table}, from 0 to {n - 1}.")
    same = (rows[:, :1] == rows[:, 1:]).repeat(2, axis=1)
    refuse_entries(rows, same, "pairs", "A row cannot be preferred to itself.")
    return rows.astype(np.intp)


def _is_reordering(first: pd.Index | None, second: pd.Index | None) -> bool:
    if first is None or second is None or len(first) != len(second) or first.equals(second):
        return False
    return first.is_unique and second.is_unique and bool(first.isin(second).all())


def in_order_of(names: pd.Index | None, values: Any) -> Any:
    """A Series of the same names, put in their order; anything else as it is."""
    return values.loc[names] if _is_reordering(names, row_names(values)) else values


def warn_if_reordered(X: Any, y: Any, name: str = "y") -> None:
    """Estimators match rows by position, as in scikit-learn, which is then surely a mistake."""
    if _is_reordering(row_names(X), row_names(y)):
        warn(f"X and {name} name the same rows in different orders, and are matched by position.")


def row_names(table: Any) -> pd.Index | None:
    """The index of a DataFrame or Series, and None for anything else."""
    return table.index if isinstance(table, pd.DataFrame | pd.Series) else None

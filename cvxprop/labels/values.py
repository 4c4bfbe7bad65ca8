"""Targets that are numbers, and not classes: real values, soft labels, and a weight for each."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cvxprop.support.checks import as_array, check_nonnegative, read_only, refuse_entries, row_names
from cvxprop.support.display import Displayed, brief
from cvxprop.support.errors import InputError
from cvxprop.support.labels import NumericTargets, positions_by_name

_ROUNDED_SUM = 1e-4


class Rows:
    """A number, or a row of them, for each of some nodes. It may know their names."""

    def __init__(self, table: Any, name: str) -> None:
        self._name, self._is_partial = name, isinstance(table, Mapping)
        table = _as_table(table, name)
        self.array, self.index = read_only(as_array(table, name, finite=False)), row_names(table)
        if self.array.ndim not in (1, 2):
            raise InputError(
                f"{name} must hold a number or a row of numbers for each node, but its shape is "
                f"{self.array.shape}."
            )
        self.columns = table.columns if isinstance(table, pd.DataFrame) else None
        if isinstance(table, pd.Series) and table.name is not None:
            self.columns = pd.Index([table.name])
        remedy = "Values must be finite, or NaN where they are unknown."
        refuse_entries(self.array, np.isinf(self.array), name, remedy)

    def with_only(self, shown: np.ndarray) -> Any:
        """A table like the one that was given, with NaN in the rows that are not shown."""
        array = np.where(shown, self.array.T, np.nan).T
        if self.index is None:
            return array
        if array.ndim > 1:
            return pd.DataFrame(array, self.index, self.columns)
        return pd.Series(array, self.index, name=None if self.columns is None else self.columns[0])

    def for_nodes(self, n_nodes: int | None, nodes: pd.Index | None) -> tuple[np.ndarray, pd.Index]:
        """The rows in the nodes' order, with NaN for those left out; and the nodes' names."""
        array, name = self.array, self._name
        if self._is_partial and nodes is None and n_nodes is not None:
            nodes = pd.RangeIndex(n_nodes)
        if self.index is not None and nodes is not None and not self.index.equals(nodes):
            gap = np.full((1, *array.shape[1:]), np.nan)
            array = np.concatenate([array, gap])[positions_by_name(self.index, nodes, name)]
        if n_nodes is not None and len(array) != n_nodes:
            raise InputError(f"{name} has {len(array)} rows, but there are {n_nodes} nodes.")
        names = (nodes, self.index, pd.RangeIndex(len(array)))
        return array, next(index for index in names if index is not None)


def _as_table(given: Any, name: str) -> Any:
    """A dict as pandas would hold it, and any mark of a gap as NaN. Dates are no numbers."""
    if isinstance(given, Mapping):
        known = {node: row for node, row in given.items() if row is not None and row is not pd.NA}
        first = next(iter(known.values()), None)
        if isinstance(first, pd.Series | Mapping):
            return pd.DataFrame(list(map(dict, known.values())), list(known))
        rows = as_array(list(known.values()), name, finite=False)
        return (pd.Series if rows.ndim == 1 else pd.DataFrame)(rows, list(known))
    if isinstance(given, list | tuple):
        return [np.nan if item is pd.NA else item for item in given]
    dtypes = given.dtypes if isinstance(given, pd.DataFrame) else [getattr(given, "dtype", None)]
    if any(getattr(dtype, "kind", "f") in "mM" for dtype in dtypes):
        raise InputError(f"{name} holds dates or durations. Convert them to numbers, such as days.")
    return given


class Values(NumericTargets, Displayed):
    """Real targets, to give as `y`. The solution then has `values`, in the shape given here.

    `Harmonic`, `LocalGlobal`, `Propagation` and your own `GraphProblem` take them, with the values
    in the place of `Y`. If the columns have different gaps, the masks `labeled` and `unreached`
    have an entry for each value, and not for each node.

    Parameters
    ----------
    v : array_like, Series, DataFrame or dict
        `n` or `n x k` numbers, with NaN or None where they are unknown; -1 is a number like any
        other. Named rows are aligned with the nodes' names, and may leave nodes out.

    Examples
    --------
    >>> cx.Harmonic(path, cx.Values([2.5, None, None, None, 10.5])).solve().values.round(6)
    array([ 2.5,  4.5,  6.5,  8.5, 10.5])
    """

    def __init__(self, v: Any) -> None:
        self._rows = rows = rows_of(v) if isinstance(v, Values) else Rows(v, "v")
        if (empty := np.atleast_1d(np.isnan(rows.array).all(axis=0))).any():
            column = empty.argmax() if rows.columns is None else rows.columns[empty.argmax()]
            where = f" in the column {brief(column)}" * (len(empty) > 1)
            raise InputError(f"v has no known value{where}: all are NaN.")

    def _facts(self) -> dict[str, Any]:
        array = self._rows.array
        return {
            "known": f"{np.count_nonzero(~np.isnan(array)):,} of {array.size:,}",
            "range": f"{np.nanmin(array):g} to {np.nanmax(array):g}",
        }


class SoftLabels(NumericTargets, Displayed):
    """Probabilities of the classes, to give as `y`. They take the place of the one-hot rows of `Y`.

    `Harmonic`, `LocalGlobal`, `Poisson`, `Propagation`, `BalancedCut` and your own `GraphProblem`
    take them.

    Parameters
    ----------
    P : array_like, DataFrame or dict
        `n x k`. A row sums to 1, or is all NaN where it is unknown. Named rows are aligned with the
        nodes' names, and may leave nodes out.
    classes : sequence, optional
        The class of each column. The default is a DataFrame's columns, or else 0, 1, 2 and so on.

    Examples
    --------
    >>> P = cx.SoftLabels({0: [0.9, 0.1], 4: [0.3, 0.7]}, classes=["fir", "oak"])
    >>> cx.Harmonic(path, P).solve().labels.tolist()
    ['fir', 'fir', 'fir', 'oak', 'oak']
    """

    def __init__(self, P: Any, classes: Any = None) -> None:
        self._rows = rows = Rows(P, "P")
        if rows.array.ndim != 2 or rows.array.shape[1] < 2:
            raise InputError(
                f"P must have a column for each of at least two classes, but its shape is "
                f"{rows.array.shape}. For the chance p of one class, pass np.c_[1 - p, p]."
            )
        rows.array = read_only(_as_probabilities(rows.array))
        own = pd.RangeIndex(rows.array.shape[1]) if rows.columns is None else rows.columns
        names = own if classes is None else pd.Index(list(classes), tupleize_cols=False)
        if len(names) != len(own) or names.has_duplicates or names.isna().any():
            raise InputError(
                f"The classes must be {len(own)} different names, one for each column of P; got "
                f"{brief(names.tolist())}."
            )
        if not isinstance(own, pd.RangeIndex) and set(own) == set(names):  # in another order
            rows.array = read_only(rows.array[:, own.get_indexer(names)])
        rows.columns = names

    def _facts(self) -> dict[str, Any]:
        known = ~np.isnan(self._rows.array[:, 0])
        return {
            "known": f"{known.sum():,} of {len(known):,} rows",
            "classes": ", ".join(map(str, self._rows.columns)),  # type: ignore[arg-type]
        }


def rows_of(targets: Values | SoftLabels) -> Rows:
    """What they hold. As a member, it would be promised to users."""
    return targets._rows  # noqa: SLF001  of this module


def _as_probabilities(P: np.ndarray) -> np.ndarray:
    gaps = np.isnan(P)
    known = ~gaps.all(axis=1)
    if not known.any():
        raise InputError("P has no known row: all are NaN.")
    refuse_entries(P, gaps & known[:, None], "P", "A row is all NaN, or all probabilities.")
    refuse_entries(P, P < 0, "P", "A probability cannot be negative. Mark an unknown row with NaN.")
    sums = np.einsum("ij->i", P)
    if len(wrong := np.flatnonzero(np.abs(sums - 1) > _ROUNDED_SUM)):
        raise InputError(
            f"Row {wrong[0]} of P sums to {sums[wrong[0]]:g}, and not to 1. Divide each row by its "
            "sum, and mark an unknown row with NaN. For other numbers, use Values."
        )
    return P / sums[:, None]


def node_weights(
    weights: Any, name: str, needed: np.ndarray, nodes: pd.Index | None = None
) -> np.ndarray:
    """A weight for each node. It may be missing where it is not `needed`, and is then 0."""
    rows = Rows(weights, name)
    if rows.array.ndim != 1:
        raise InputError(f"{name} must hold one number per node; its shape is {rows.array.shape}.")
    check_nonnegative(rows.array, name, "To ignore a label, give it the weight 0.")
    array = rows.for_nodes(len(needed), nodes)[0]
    refuse_entries(
        array, np.isnan(array) & needed, name, "Each node that is fitted needs a weight."
    )
    return read_only(np.nan_to_num(array))

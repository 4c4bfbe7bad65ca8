"""A matrix of weights from a list of edges that is in memory."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.support.checks import as_array, as_count, refuse_entries
from cvxprop.support.display import brief
from cvxprop.support.errors import InputError
from cvxprop.support.memory import require_memory


def read_edge_list(edges: Any, weights: Any, nodes: Any) -> tuple[sp.csr_array, pd.Index | None]:
    """The symmetric weights and the nodes' names, for `Graph.from_edges`."""
    if is_frame := isinstance(edges, pd.DataFrame):
        pairs, weights = _of_frame(edges, weights)
    else:
        pairs = _of_array(edges)
    if (missing := pd.isna(pairs).any(axis=1)).any():
        raise InputError(f"Edge {missing.argmax()} lacks a node. Drop it.")
    values = np.ones(len(pairs)) if weights is None else as_array(weights, "weights", ndim=1)
    if len(values) != len(pairs):
        raise InputError(f"weights has {len(values):,} numbers for {len(pairs):,} edges.")
    refuse_entries(values, values < 0, "weights", "Weights must not be negative.")
    ends, size, names = _positions(pd.Index(pairs.ravel()).infer_objects(), nodes, is_frame)
    require_memory(
        50 * size, f"A graph of {size:,} nodes", "If those are ids, list them as nodes=."
    )
    arcs = sp.csr_array((values, ends.reshape(-1, 2).T), (size, size))
    return arcs.maximum(arcs.T), names


def _of_frame(frame: pd.DataFrame, weights: Any) -> tuple[np.ndarray, Any]:
    if weights is None and frame.shape[1] == 3 and "weight" in frame:
        weights = "weight"
    if isinstance(weights, pd.Series) and not weights.index.equals(frame.index):
        raise InputError("weights must have the index of edges. Or pass weights.to_numpy().")
    if weights is not None and np.ndim(weights) == 0:
        if weights not in frame:
            raise InputError(f"edges has no column {weights!r}. It has {brief(list(frame))}.")
        frame, weights = frame.drop(columns=weights), frame[weights]
    if frame.shape[1] != 2:
        raise InputError(
            f"edges needs two columns of nodes, and has {brief(list(frame), 200)}. Select them, as "
            "in edges[['from', 'to']], and name any column of weights with weights=."
        )
    # Beside floats, long ids would be rounded.
    return frame.to_numpy(dtype=None if frame.dtypes.nunique() == 1 else object), weights


def _of_array(edges: Any) -> np.ndarray:
    is_array = hasattr(edges, "shape")
    if not is_array and not np.iterable(edges):
        raise InputError(f"edges must be pairs of nodes, not {type(edges).__name__}.")
    listed = edges if is_array else list(edges)
    pairs = np.asarray(listed) if is_array else pd.DataFrame(listed, dtype=object).to_numpy()
    if not pairs.size:
        return np.empty((0, 2), dtype=int)
    # In a list of tuples each is an edge, however many there are.
    are_tuples = isinstance(edges, list) and isinstance(edges[0], tuple)
    if pairs.ndim != 2 or 2 not in pairs.shape[are_tuples:]:
        raise InputError(
            f"edges must be m x 2 or 2 x m, not {pairs.shape}. Give weights as weights=."
        )
    if pairs.shape == (2, 2) and not are_tuples and pairs[0, 1] != pairs[1, 0]:
        raise InputError(
            "A 2 x 2 array may hold its edges in rows or in columns. Pass a list of two tuples."
        )
    return pairs if pairs.shape[1] == 2 else pairs.T


def _positions(
    ends: pd.Index, nodes: Any, are_names: bool
) -> tuple[np.ndarray, int, pd.Index | None]:
    if ends.dtype.kind == "f":
        if (is_fraction := ends % 1 != 0).any():
            raise InputError(f"{ends[is_fraction][0]} is no node. Give weights as weights=.")
        ends = ends.astype(np.int64)
    is_whole, size, names = ends.dtype.kind in "iu", None, None
    if isinstance(nodes, Integral):
        size = as_count(nodes, "nodes")
    elif nodes is not None:
        names = nodes if isinstance(nodes, pd.Index) else pd.Index(nodes, tupleize_cols=False)
        if names.has_duplicates:
            raise InputError(f"The node {names[names.duplicated()][0]!r} is listed twice.")
    elif is_whole and not are_names:
        size = int(ends.to_numpy().max(initial=-1)) + 1
    else:
        names = ends.unique().sort_values() if is_whole else ends.unique()
    by_position = names is None or (is_whole and names.inferred_type == "string")
    size = len(names) if names is not None else size or 0
    found = (pd.RangeIndex(size) if by_position else pd.Index(names)).get_indexer(ends)
    if (found < 0).any():
        raise InputError(f"{ends[found < 0].tolist()[0]!r} is not one of the {size:,} nodes.")
    return found, size, names

"""Read a square matrix of weights from whatever holds it."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.numerics.structure import entry_rows, with_values
from cvxprop.support.checks import as_matrix, check_nonnegative
from cvxprop.support.errors import InputError
from cvxprop.support.memory import require_memory


def read_adjacency(
    W: Any, name: str, *, loops: bool = False, signed: bool = False
) -> tuple[sp.csr_array, pd.Index | None]:
    """A checked CSR copy of the weights, and the nodes' names if they have any.

    The diagonal is dropped unless `loops`, and negative entries are refused unless `signed`.
    """
    nodes = None
    if hasattr(W, "weights") and hasattr(W, "nodes"):
        W, nodes = W.weights, W.nodes
    elif hasattr(W, "adj") and hasattr(W, "is_directed"):
        W, nodes = _from_networkx(W, name)
    elif isinstance(W, pd.DataFrame):
        W, nodes = _in_row_order(W, name), W.index
        _require_square(W.shape, name)  # before its text is blamed
    matrix = as_matrix(W, name)
    _require_square(matrix.shape, name)
    if isinstance(matrix, np.ndarray):
        require_memory(32 * int(np.count_nonzero(matrix)), f"Storing {name}", "Use knn_graph.")
        matrix = sp.csr_array(matrix)
    if not loops and matrix.diagonal().any():
        matrix.data[entry_rows(matrix) == matrix.indices] = 0.0
        matrix.eliminate_zeros()
    if not signed:
        check_nonnegative(matrix, name, "Clip the weights at 0, or use a kernel that is positive.")
    with np.errstate(over="ignore"):
        if not np.isfinite(4 * matrix.data.sum()):
            raise InputError(f"The weights of {name} overflow when summed. Scale them down.")
    return matrix, nodes


def _require_square(shape: tuple[int, ...], name: str) -> None:
    if shape[0] != shape[1]:
        raise InputError(
            f"{name} must be a square matrix of weights, but its shape is {shape}. For a list of "
            "edges use Graph.from_edges, and to build a graph from features, use knn_graph."
        )


def require_symmetric(matrix: sp.csr_array, name: str, remedy: str) -> sp.csr_array:
    """The matrix, with any asymmetry that is only rounding averaged away."""
    if _is_symmetric(matrix):
        return matrix
    transposed = matrix.T.tocsr()
    mean = (matrix + transposed) / 2
    single = np.array_equal(matrix.data, matrix.data.clip(max=1e38).astype(np.float32))
    rounding = 1e-5 if single else 1e-10
    degrees = mean.sum(axis=1)
    # A similarity near zero carries the rounding of the larger ones that cancelled in it.
    noise = 1e-4 * np.minimum(degrees[entry_rows(mean)], degrees[mean.indices])
    excess = abs(matrix - transposed) - with_values(mean, rounding * (mean.data + noise))
    if (bad := excess.data > 0).any():
        i, j = entry_rows(excess)[bad.argmax()], excess.indices[bad.argmax()]
        raise InputError(
            f"{name} is not symmetric: {name}[{i}, {j}] is {matrix[i, j]:g} but "
            f"{name}[{j}, {i}] is {matrix[j, i]:g}. {remedy}"
        )
    mean.eliminate_zeros()
    return mean


def _is_symmetric(matrix: sp.csr_array) -> bool:
    """By products of the weights' bits modulo 2**64, which are exact and need no transpose."""
    bits = matrix.data.view(np.uint64)
    hashed = with_values(matrix, bits ^ (bits >> np.uint64(32)))
    probe = np.random.default_rng(0).integers(2**64, size=matrix.shape[0], dtype=np.uint64) | 1
    return np.array_equal(hashed @ probe, hashed.T @ probe)


def _from_networkx(graph: Any, name: str) -> tuple[sp.csr_array, pd.Index]:
    import networkx  # whoever has such a graph has the package

    try:
        matrix = networkx.to_scipy_sparse_array(graph, dtype=float)
    except (networkx.NetworkXError, TypeError, ValueError) as error:
        raise InputError(f"{name} needs nodes, and weights that are numbers: {error}") from None
    return matrix, pd.Index(list(graph), tupleize_cols=False)


def _in_row_order(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    rows, columns = frame.index, frame.columns
    if len(rows) != len(columns) or rows.equals(columns):
        return frame
    if rows.is_unique and set(rows) == set(columns):
        return frame.reindex(columns=rows)
    if columns.equals(pd.RangeIndex(len(columns))):
        return frame
    if rows.is_unique and set(rows.astype(str)) == set(columns):  # as read_csv gives numbered nodes
        return frame.reindex(columns=rows.astype(str))
    raise InputError(
        f"The rows and columns of {name} must name the same nodes. "
        f"To match them by position, pass {name}.to_numpy(). For a list of edges, use "
        "Graph.from_edges."
    )

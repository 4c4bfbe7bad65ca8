"""What a generic solve would cost, guessed from its statement before any of it is spent."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.numerics.structure import Structure
from cvxprop.support.memory import require_memory

_MATRIX_ATOMS = (cp.lambda_max, cp.sigma_max, cp.normNuc, cp.log_det)
_BYTES_PER_FACTOR_ENTRY = 32
_ALWAYS_FITS = 1000  # entries of the largest sparse matrix


def require_generic_memory(problem: cp.Problem, solver: str) -> None:
    """Refuse a statement on which the solver would run out of memory."""
    nodes = list(_nodes(problem))
    require_semidefinite_memory([o for node in nodes if (o := _semidefinite_order(node))], solver)
    matrices = [n.value for n in nodes if isinstance(n, cp.Constant) and sp.issparse(n.value)]
    matrix = max(matrices, key=lambda matrix: matrix.nnz, default=None)
    if matrix is None or matrix.nnz < _ALWAYS_FITS or (graph := _graph_of(matrix)) is None:
        return
    columns = max(max(variable.size for variable in problem.variables()) / graph.size, 1.0)
    # Each row of an incidence matrix becomes variables and cones, as a Laplacian's do not.
    per_entry = 100 if matrix.shape[0] == matrix.shape[1] else 500
    require_memory(
        columns * (_BYTES_PER_FACTOR_ENTRY * graph.factor_entries + per_entry * matrix.nnz),
        f"A generic solve on {graph.size:,} nodes",
        "Use a fast path (see explain()), or a smaller graph.",
    )


def require_semidefinite_memory(orders: list[int], solver: str) -> None:
    """Refuse semidefinite cones of these orders if the solver would run out of memory."""
    entries = [order * (order + 1) // 2 for order in orders]
    # An interior-point method factors a dense block per cone; SCS only projects.
    needed = sum(1000 * size if solver == "SCS" else 56 * size**2 for size in entries)
    if orders:
        work = f"{solver} on a {max(orders)} x {max(orders)} semidefinite constraint"
        require_memory(
            needed, work, 'Use a fast path, or form="compact" where the problem has one.'
        )


def _graph_of(matrix: sp.sparray) -> Structure | None:
    """Which entries of the variable the matrix couples, if it is an operator on a graph."""
    pattern = sp.csr_array(matrix != 0, dtype=np.float32)
    if pattern.shape[0] == pattern.shape[1]:
        return Structure(sp.csr_array(pattern + pattern.T))
    return (
        Structure(sp.csr_array(pattern.T @ pattern)) if np.diff(pattern.indptr).max() <= 2 else None
    )


def _nodes(problem: cp.Problem) -> Iterator[Any]:
    seen: set[int] = set()
    pending: list[Any] = [problem.objective, *problem.constraints]
    while pending:
        node = pending.pop()
        if id(node) not in seen:
            seen.add(id(node))
            pending.extend(node.args)
            yield node


def _semidefinite_order(node: Any) -> int:
    if isinstance(node, cp.Variable) and (node.attributes["PSD"] or node.attributes["NSD"]):
        return int(node.shape[-1])
    if isinstance(node, cp.constraints.PSD | cp.lambda_max):
        return int(node.args[0].shape[-1])
    return sum(node.args[0].shape) if isinstance(node, _MATRIX_ATOMS) else 0

"""The units in which a program's numbers are closest to 1."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

_OBJECTIVE_SAY = 0.03  # tiny weights are common there, and mean little
_SMALL, _TINY, _ROUNDING = 0.1, 1e-3, 1e-13
_LEAST_SAY = 1e-2  # a tiny coefficient may be all that tells a unit
_ORDINARY = 2.0  # decades within which a unit is left at 1


def natural_decades(
    P: sp.sparray,
    q: np.ndarray,
    A: sp.sparray,
    b: np.ndarray,
    groups: np.ndarray,
    blocks: np.ndarray,
) -> np.ndarray:
    """The logarithm of each unknown's unit, for the objective `v'Pv / 2 + q'v` and rows `A v - b`.

    Rows in one of the `groups` share a scale, as the objective does in one of the unknowns'
    `blocks`. This is Curtis and Reid's least squares on the logarithms of the coefficients, which,
    unlike Ruiz's scaling, a change of units hardly alters.
    """
    n = len(q)
    objective = n + groups.max(initial=-1) + 1 + blocks
    A, P = A.tocoo(), P.tocoo()
    roots = np.sqrt(np.abs(P.diagonal()))
    (in_b,), (in_q,) = b.nonzero(), q.nonzero()
    equations: list[tuple[Any, np.ndarray, list[np.ndarray]]] = [
        (_say(A.data, _least_of_largest(A)).clip(_LEAST_SAY), A.data, [A.col, n + groups[A.row]]),
        (np.where(is_rounding(A, b), _LEAST_SAY**2, 1.0)[in_b], b[in_b], [n + groups[in_b]]),
        (
            _OBJECTIVE_SAY * _say(P.data, roots[P.row] * roots[P.col]),
            P.data,
            [P.row, P.col, objective[P.row]],
        ),
        (_OBJECTIVE_SAY, q[in_q], [in_q, objective[in_q]]),
        (1e-3 * _OBJECTIVE_SAY, np.ones(n), [np.arange(n)]),  # where nothing decides
    ]
    parts, size = [], objective.max() + 1
    for _, values, unknowns in equations:
        rows = np.tile(np.arange(len(values)), len(unknowns))
        entries = (np.ones(len(rows)), (rows, np.concatenate(unknowns)))
        parts.append(sp.csr_array(entries, shape=(len(values), size)))
    matrix = sp.vstack(parts, format="csr")
    says = np.concatenate([np.resize(say, len(values)) for say, values, _ in equations])
    logs = -np.log10(np.abs(np.concatenate([values for _, values, _ in equations])))
    found = _fitted(matrix, logs, says)
    # Coefficients that stay small in any units, as a time step does, bend the ends of a chain.
    decades = (matrix @ found - logs)[: A.nnz].clip(-100, 100)
    scaled = sp.coo_array((10**decades, (A.row, A.col)), shape=A.shape)
    shares = scaled.data / _least_of_largest(scaled)
    if unless_ordinary(found[:n]).any() and (shares < _SMALL).any():
        says[: A.nnz] = np.minimum(says[: A.nnz], (shares / _SMALL).clip(_LEAST_SAY))
        found = _fitted(matrix, logs, says)
    return found[:n]


def _fitted(matrix: sp.csr_array, logs: np.ndarray, says: np.ndarray) -> np.ndarray:
    matrix = sp.csr_array(matrix * says[:, None])
    lengths = np.sqrt(matrix.power(2).sum(axis=0)).clip(1e-12)
    return lsqr(matrix / lengths, says * logs, atol=1e-9, btol=1e-9, iter_lim=300)[0] / lengths


def _say(entries: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Less for entries that are tiny beside these sizes, as in a kernel's tail."""
    return np.sqrt(np.abs(entries) / np.maximum(_TINY * sizes, np.abs(entries)))


def is_rounding(A: sp.coo_array, b: np.ndarray) -> np.ndarray:
    """A mask of the constants that may be what rounding leaves of a 0, as in `A @ x0`."""
    sizes = np.abs(b) / largest_in(A.row, np.abs(A.data), len(b))
    return sizes < _ROUNDING * min(sizes.max(initial=0.0), 1.0)


def _least_of_largest(matrix: sp.coo_array) -> np.ndarray:
    """For each entry, the largest in its row or that in its column, whichever is less."""
    sizes, axes = np.abs(matrix.data), (matrix.row, matrix.col)
    return np.minimum(*(largest_in(groups, sizes)[groups] for groups in axes))


def largest_in(groups: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    """The largest value in each group, or 1 where that is 0."""
    largest = np.zeros(max(count, groups.max(initial=-1) + 1))
    np.maximum.at(largest, groups, values)
    return np.where(largest > 0, largest, 1.0)


def unless_ordinary(decades: np.ndarray) -> np.ndarray:
    """The decades, with 0 for those that are too few to matter."""
    return np.where(np.abs(decades) < _ORDINARY, 0.0, decades)

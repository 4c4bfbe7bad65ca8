"""The stationary distribution of a walk on a directed graph."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import gmres, spsolve

from cvxprop.numerics.structure import Structure
from cvxprop.support.memory import require_memory

_DIRECT = 500


def stationary_distribution(P: sp.csr_array, teleport: float) -> np.ndarray:
    """Of the walk that follows `P`, but jumps anywhere with chance `teleport` or from a dead end.

    It solves a linear system, so a periodic walk is no trouble. For `teleport=0`, the graph must be
    strongly connected.
    """
    n = P.shape[0]
    system = sp.csr_array(sp.eye_array(n) - (1 - teleport) * P.T)
    if teleport:  # the jumps land evenly, so they only set the scale
        visits = _solve(system, np.ones(n))
    else:
        visits = np.append(1.0, _solve(system[1:, 1:], P[[0]].toarray()[0, 1:]) if n > 1 else [])
    return visits.clip(0) / visits.clip(0).sum()


def _solve(system: sp.csr_array, b: np.ndarray) -> np.ndarray:
    if len(b) > _DIRECT:
        x, _ = gmres(system, b, rtol=1e-13, restart=40, maxiter=60)
        if np.all(np.abs(system @ x - b) <= 1e-9 * x):
            return x
        entries = Structure(sp.csr_array(abs(system) + abs(system.T))).factor_entries
        require_memory(40 * entries, "This walk's stationary distribution", "Raise teleport.")
    return np.atleast_1d(spsolve(sp.csc_array(system), b))

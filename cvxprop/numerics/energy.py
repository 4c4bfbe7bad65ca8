"""The quadratic energy of values on a graph."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.utils import gen_batches

from cvxprop.numerics.blocks import WIDEST
from cvxprop.numerics.laplacian.system import SMALL
from cvxprop.numerics.structure import entry_rows
from cvxprop.numerics.threads import ThreadPool, split_rows
from cvxprop.support.checks import read_only

_CHUNK = 2**16
_TRUSTED_CANCELLATION = 1e-4


def edge_energy(weights: sp.csr_array, x: np.ndarray) -> float:
    """`sum_e w_e ||x_i - x_j||^2`, each edge once."""
    if len(x) > SMALL:
        from cvxprop.numerics.compiled import unsigned  # imports Numba
        from cvxprop.numerics.laplacian import kernels
        from cvxprop.numerics.laplacian.iterative import column_blocks

        pattern = map(unsigned, (weights.indptr, weights.indices))
        graph = (*pattern, read_only(weights.data.view()))
        x = np.require(x, requirements=["C", "W"])
        with ThreadPool() as pool:
            run = partial(pool.run, kernels.energy, split_rows(weights.indptr), graph, x)
            blocks = column_blocks(x.shape[1])
            return float(sum(sum(run(first, (0,) * width)) for first, width in blocks))
    if x.shape[1] > WIDEST:
        return sum(edge_energy(weights, x[:, part]) for part in gen_batches(x.shape[1], WIDEST))
    centred = x - np.einsum("ij->j", x) / len(x)
    own = np.einsum("i,ij,ij", weights @ np.ones(len(x)), centred, centred)
    energy = own - np.einsum("ij,ij", centred, weights @ centred)
    if energy > _TRUSTED_CANCELLATION * own:
        return float(energy)
    # Too many digits cancelled, so take the slower way, through the differences.
    rows, total = entry_rows(weights), 0.0
    for start in range(0, weights.nnz, _CHUNK):
        part = slice(start, start + _CHUNK)
        differences = x.take(rows[part], axis=0) - x.take(weights.indices[part], axis=0)
        total += np.einsum("i,ij,ij", weights.data[part], differences, differences)
    return float(total / 2)

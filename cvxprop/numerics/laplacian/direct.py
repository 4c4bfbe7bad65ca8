"""Direct solves: sparse LU, and an elimination that no spread of weights can upset."""

import numpy as np
import scipy.sparse as sp

from cvxprop.numerics.laplacian.goals import Assessment
from cvxprop.numerics.laplacian.walk import Walk
from cvxprop.numerics.structure import divide_rows, entry_rows, symmetric_lu
from cvxprop.support.memory import require_memory

_DENSE_SHARE = 0.05
_ALWAYS_DENSE = 200
_TINY = float(np.finfo(float).tiny)


def is_dense(matrix: sp.csr_array) -> bool:
    """Whether dense arithmetic would beat sparse."""
    return bool(matrix.nnz > _DENSE_SHARE * matrix.shape[0] ** 2)


class SparseLU:
    """Corrects by a factorisation, which any number of solves can share."""

    name = "direct"
    iterations = 0

    def __init__(self, walk: Walk) -> None:
        self._free = ~walk.fixed
        steps, _ = walk.free_part()
        try:
            self._factor = symmetric_lu(sp.eye_array(steps.shape[0]) - steps)
        except RuntimeError:  # singular in float64, behind links too weak to add to a degree
            self._factor = None

    def correct(self, x: np.ndarray, assessment: Assessment) -> bool:
        """Add `A^-1 residual` to `x`, and say whether that worked."""
        if self._factor is None:
            return False
        x += self.solve(assessment.residual)
        return True

    def solve(self, residual: np.ndarray) -> np.ndarray:
        """`A^-1 residual`, or the residual itself if there is no factor."""
        x = np.where(self._free[:, None], residual, 0.0)
        if self._factor is not None:
            x[self._free] = self._factor.solve(residual[self._free])
        return x


def eliminate(walk: Walk, b: np.ndarray) -> np.ndarray:
    """Solve `A x = b` by censoring the walk, which never subtracts.

    LU finds each pivot as 1 minus the chance of coming back, and loses a link of 1e-17 entirely.
    Here it is the sum of the chances of going elsewhere (the idea of Grassmann, Taksar and
    Heyman), so for `b >= 0` every entry of `x` has a small relative error.
    """
    free = ~walk.fixed
    x = np.where(walk.fixed[:, None], b, 0.0)
    x[free] = _eliminate_sparse(*walk.free_part(), (b + walk.steps @ x)[free])
    return x


def _eliminate_sparse(steps: sp.csr_array, leak: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Remove nodes of low degree, no two of them neighbours, until what is left is dense."""
    generator = np.random.default_rng(0)
    rounds = []
    while len(leak) > _ALWAYS_DENSE and not is_dense(steps):
        rank = np.diff(steps.indptr) + generator.random(len(leak))
        rows, columns = entry_rows(steps), steps.indices
        kept = np.zeros(len(leak), dtype=bool)
        kept[np.where(rank[rows] > rank[columns], rows, columns)] = True
        out, from_kept = steps[~kept][:, kept], steps[kept]
        into = from_kept[:, ~kept]
        rounds.append((kept, out, b[~kept]))
        steps = sp.csr_array(from_kept[:, kept] + into @ out)
        steps.data[entry_rows(steps) == steps.indices] = 0.0
        steps.eliminate_zeros()
        leak, b = leak[kept] + into @ leak[~kept], b[kept] + into @ b[~kept]
        pivots = (leak + steps.sum(axis=1)).clip(_TINY)
        steps, leak, b = divide_rows(steps, pivots), leak / pivots, b / pivots[:, None]
    require_memory(32 * len(leak) ** 2, "A direct solve", 'Use method="multigrid".')
    x = _eliminate_dense(steps.toarray(), leak, b) if len(leak) else b
    for kept, out, removed in reversed(rounds):
        x, rest = np.empty((len(kept), x.shape[1])), x
        x[kept], x[~kept] = rest, removed + out @ rest
    return x


def _eliminate_dense(steps: np.ndarray, leak: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Remove the first half, then solve the second. The diagonal of `steps` is never read."""
    if len(leak) == 1:
        return b / max(leak[0], _TINY)
    half = len(leak) // 2
    rest = len(leak) - half
    out, into = steps[:half, half:], steps[half:, :half]
    # Where a walk from the first half comes out, how often it leaks first, and what it gathers.
    exits = _eliminate_dense(
        steps[:half, :half], leak[:half] + out.sum(axis=1), np.c_[out, leak[:half], b[:half]]
    )
    through = into @ exits
    second = _eliminate_dense(
        steps[half:, half:] + through[:, :rest],
        leak[half:] + through[:, rest],
        b[half:] + through[:, rest + 1 :],
    )
    return np.vstack([exits[:, rest + 1 :] + exits[:, :rest] @ second, second])

"""A rough inverse of a Laplacian, to precondition other solvers."""

from collections.abc import Callable

import numpy as np

from cvxprop.numerics.laplacian.direct import SparseLU
from cvxprop.numerics.laplacian.goals import Review, column_sizes
from cvxprop.numerics.laplacian.solver import SMALL, Corrector
from cvxprop.numerics.laplacian.walk import Walk
from cvxprop.numerics.structure import Structure
from cvxprop.numerics.threads import Team

_WIDTH = 4
_GAIN = 1e-3


def rough_inverse(
    structure: Structure, ground: np.ndarray, team: Team
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from up to four columns `B` to about `(L + diag(ground))^-1 B`."""
    walk = Walk.of(structure.weights, ground, np.zeros(structure.size, dtype=bool))
    diagonal = (structure.degrees + ground)[:, None]
    corrector: Corrector
    if structure.size <= SMALL:
        corrector = SparseLU(walk)
    else:
        from cvxprop.numerics.laplacian.iterative import Iterative  # imports Numba

        corrector = Iterative(walk, team, "multigrid", may_deepen=False)

    def apply(B: np.ndarray) -> np.ndarray:
        x, residual = np.zeros((2, structure.size, _WIDTH))
        residual[:, : B.shape[1]] = B / diagonal
        sizes = column_sizes(residual)
        worked = corrector.correct(x, Review(np.inf, residual, sizes, _GAIN * sizes))
        return (x if worked else residual)[:, : B.shape[1]]

    return apply

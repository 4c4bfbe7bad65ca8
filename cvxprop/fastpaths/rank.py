"""Rank propagation in closed form, for both l1 and l2.

With `M` the weighted mean of the `S_i`, the cross terms cancel:

    sum_i w_i (S - S_i)'(S - S_i) = (S - M)'(S - M) + V.

The first term is positive semidefinite and is zero at `S = M`, which is feasible. So `M` minimises
both the trace (l1) and the largest eigenvalue (l2).
"""

import numpy as np

from cvxprop.core.registry import fast_path
from cvxprop.formulations.rank import RankPropagation


def _needs_l1_or_l2(problem: RankPropagation) -> str | None:
    return None if problem._has_closed_form else 'only "l1" and "l2" have a closed form'


@fast_path(RankPropagation, applies=_needs_l1_or_l2)
def mean(problem: RankPropagation) -> np.ndarray:
    """The weighted mean of the examples' transition matrices."""
    return problem._moments[0]

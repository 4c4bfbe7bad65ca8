"""Minimum cuts with real capacities. Small graphs use SciPy's flow, and wait for no compiler."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from cvxprop.numerics.laplacian.system import SMALL
from cvxprop.numerics.result import Result
from cvxprop.numerics.structure import entry_rows, with_values

_CAPACITY = 2**29  # no flow exceeds it, so an arc and its reverse together fit in 32 bits
_MOST_ROUNDS = 80


def minimum_cuts(weights: sp.csr_array, groups: list[np.ndarray], held: np.ndarray) -> list[Result]:
    """Each group's side of its minimum cut from the other `held` nodes, as a mask.

    The bound is the cut's excess over a flow.
    """
    if len(held) <= SMALL:
        return [_by_integer_flows(weights, group, held & ~group) for group in groups]
    from cvxprop.numerics.flows import cut_columns  # imports Numba

    once = (rows := entry_rows(weights)) < weights.indices
    ends, capacities = np.column_stack([rows[once], weights.indices[once]]), weights.data[once]
    sources = np.column_stack(groups)
    sides, _, flows = cut_columns(ends, (capacities, capacities), sources, held[:, None] & ~sources)
    cuts = capacities @ (sides[ends[:, 0]] != sides[ends[:, 1]])
    return list(map(Result, sides.T, (cuts - flows).clip(0) + 1e-12 * cuts))


def _by_integer_flows(weights: sp.csr_array, sources: np.ndarray, sinks: np.ndarray) -> Result:
    """Each round scales the capacities that are left, rounds them down, and pushes what fits.

    The part of the cut that is still unfilled sets the next round's scale.
    """
    merged = np.where(sources, 0, np.where(sinks, 1, np.arange(len(sources)) + 2)).astype(np.int32)
    rows, columns, size = merged[entry_rows(weights)], merged[weights.indices], len(sources) + 2
    between = rows != columns
    left = sp.csr_array((weights.data[between], (rows[between], columns[between])), (size, size))
    side, flow = np.arange(size) == 0, 0.0
    unfilled = _across(left, side)
    for _ in range(_MOST_ROUNDS):
        if unfilled <= 1e-13 * flow or unfilled < 1e-290:
            break
        unit = 2.0 ** np.frexp(unfilled)[1] / _CAPACITY  # a power of two, so scaling is exact
        capacities = with_values(
            left, (left.data.clip(0, _CAPACITY * unit) / unit).astype(np.int32)
        )
        result = maximum_flow(capacities, 0, 1)
        flow += unit * result.flow_value
        left = sp.csr_array(left - unit * result.flow)
        found = np.zeros(size, dtype=bool)
        found[breadth_first_order((capacities - result.flow) > 0, 0, return_predecessors=False)] = (
            True
        )
        side = min(side, found, key=lambda candidate: _across(left, candidate))
        unfilled = _across(left, side)
    cut = _across(weights, side[merged])
    return Result(side[merged], max(cut - flow, 0.0) + 1e-14 * cut)


def _across(capacities: sp.csr_array, side: np.ndarray) -> float:
    return float(capacities.data[side[entry_rows(capacities)] & ~side[capacities.indices]].sum())

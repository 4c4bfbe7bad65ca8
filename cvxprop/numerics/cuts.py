"""Minimum cuts with real capacities. Small graphs use SciPy's flow, and wait for no compiler."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from cvxprop.numerics.laplacian.system import SMALL
from cvxprop.numerics.result import Result
from cvxprop.numerics.structure import entry_rows, with_values
from cvxprop.numerics.threads import ThreadPool

_CAPACITY = 2**29  # no flow exceeds it, so an arc and its reverse together fit in 32 bits
_MOST_ROUNDS = 80


def minimum_cuts(weights: sp.csr_array, held: np.ndarray, groups: np.ndarray) -> Result:
    """For each column of `groups`, its side of its minimum cut from the other `held` nodes.

    The info has the cuts' total "value", and its "gap" above that of the flows.
    """
    cuts = _cuts(weights, list(groups.T == 1), held)
    gap, value = np.sum([(cut.bound, cut.info["value"]) for cut in cuts], axis=0)
    return Result(
        np.array([cut.x for cut in cuts]).T.astype(float), gap, {"gap": gap, "value": value}
    )


def _cuts(weights: sp.csr_array, groups: list[np.ndarray], held: np.ndarray) -> list[Result]:
    if len(held) <= SMALL:
        return [_by_integer_flows(weights, group, held & ~group) for group in groups]
    from cvxprop.numerics.flows.network import Network  # imports Numba

    network = Network.of_weights(weights)

    def cut(group: np.ndarray) -> Result:
        side, _, flow = network.cut(group, held & ~group)
        value = network.capacity_out_of(side)
        return Result(side, max(value - flow, 0.0) + 1e-12 * value, {"value": value})

    with ThreadPool() as pool:
        return pool.run(cut, [(group,) for group in groups])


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
    return Result(side[merged], max(cut - flow, 0.0) + 1e-14 * cut, {"value": cut})


def _across(capacities: sp.csr_array, side: np.ndarray) -> float:
    return float(capacities.data[side[entry_rows(capacities)] & ~side[capacities.indices]].sum())

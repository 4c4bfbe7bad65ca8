"""Coarse graphs for multigrid: merge strongly linked nodes, and add up their links."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from numpy import ndarray

from cvxprop.numerics.compilation import kernel
from cvxprop.numerics.structure import Structure
from cvxprop.support.checks import read_only

_STRONG = 0.7  # a link is strong from this share of its node's strongest
_SMALL_GROUP = 6
_LARGEST_GROUP = 32


def unsigned(indices: ndarray) -> ndarray:
    """Indices as uint32, which spares Numba its test for negative ones."""
    view = indices.view(np.uint32) if indices.dtype == np.int32 else indices.astype(np.uint32)
    view.flags.writeable = False  # one type for all callers, so one compilation
    return view


class Coarsening:
    """Each node's group (one past the last, for none), each group's members, and their graph.

    It depends on the weights alone, so it serves any labels.
    """

    def __init__(self, weights: sp.csr_array) -> None:
        links = (
            unsigned(weights.indptr),
            unsigned(weights.indices),
            read_only(weights.data.view()),
        )
        self.group_of, count = _group(*links)
        self.starts, self.members = _list_members(self.group_of, count)
        indptr, indices, values = _merge(*links, self.group_of, self.starts, self.members)
        self.weights = sp.csr_array((values.copy(), indices.copy(), indptr), shape=(count, count))

    @cached_property
    def coarser(self) -> "Coarsening":
        """The same for the graph of the groups."""
        return Coarsening(self.weights)


_coarsenings: WeakKeyDictionary[Structure, Coarsening] = WeakKeyDictionary()


def coarsening_of(structure: Structure) -> Coarsening:
    """The hierarchy of its `reordered` weights, which all solves on the graph share."""
    if structure not in _coarsenings:
        _coarsenings[structure] = Coarsening(structure.reordered[1])
    return _coarsenings[structure]


@kernel
def _group(indptr: ndarray, indices: ndarray, weights: ndarray) -> tuple[ndarray, int]:
    """A free node gathers its free strong neighbours; with too few, it joins its strongest."""
    n = len(indptr) - 1
    group_of = np.full(n, n, np.uint32)
    free = indptr[1:] > indptr[:-1]
    count = 0
    for i in range(n):
        if not free[i]:
            continue
        strongest, partner = 0.0, i
        for entry in range(indptr[i], indptr[i + 1]):
            if weights[entry] > strongest:
                strongest, partner = weights[entry], indices[entry]
        size = 1
        for entry in range(indptr[i], indptr[i + 1]):
            size += free[indices[entry]] and weights[entry] >= _STRONG * strongest
        free[i] = False
        if size < _SMALL_GROUP and not free[partner]:
            group_of[i] = group_of[partner]
            continue
        group_of[i], room = count, _LARGEST_GROUP - 1
        for entry in range(indptr[i], indptr[i + 1]):
            j = indices[entry]
            if room and free[j] and weights[entry] >= _STRONG * strongest:
                group_of[j], free[j] = count, False
                room -= 1
        count += 1
    for i in range(n):
        group_of[i] = min(group_of[i], count)
    return group_of, count


@kernel
def _list_members(group_of: ndarray, count: int) -> tuple[ndarray, ndarray]:
    """A counting sort of the nodes by group."""
    starts = np.zeros(count + 3, np.uint32)
    for group in group_of:
        starts[group + 2] += 1
    for group in range(count + 2):
        starts[group + 1] += starts[group]
    members = np.empty(len(group_of), np.uint32)
    for i, group in enumerate(group_of):
        members[starts[group + 1]] = i
        starts[group + 1] += 1
    return starts[: count + 1], members[: starts[count]]


@kernel
def _merge(
    indptr: ndarray,
    indices: ndarray,
    weights: ndarray,
    group_of: ndarray,
    starts: ndarray,
    members: ndarray,
) -> tuple[ndarray, ndarray, ndarray]:
    """The CSR weights between groups."""
    count = len(starts) - 1
    new_indptr = np.zeros(count + 1, np.int32)
    new_indices = np.empty(len(indices) + 1, np.int32)
    values = np.empty(len(indices))
    sums = np.zeros(count + 1)
    seen_by = np.full(count + 1, -1, np.int32)
    used = np.uint64(0)
    for group in range(count):
        seen_by[group] = seen_by[count] = group
        for position in range(starts[group], starts[group + 1]):
            i = members[position]
            for entry in range(indptr[i], indptr[i + 1]):
                other = group_of[indices[entry]]
                sums[other] += weights[entry]
                new_indices[used] = other  # kept only if new; a branch here would mispredict
                used += np.uint64(seen_by[other] != group)
                seen_by[other] = group
        for entry in range(np.uint64(new_indptr[group]), used):
            other = np.uint32(new_indices[entry])
            values[entry], sums[other] = sums[other], 0.0
        sums[group] = sums[count] = 0.0
        new_indptr[group + 1] = used
    return new_indptr, new_indices[:used], values[:used]

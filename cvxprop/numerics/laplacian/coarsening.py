"""Coarse graphs for multigrid: merge strongly linked nodes, and add up their links."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy import ndarray

from cvxprop.numerics.compiled import kernel
from cvxprop.numerics.laplacian.walk import Walk

_STRONG = 0.1  # a link is strong from this share of its node's strongest
_SMALL_GROUP = 8
_LARGEST_GROUP = 32
_WELL_GROUNDED = 0.6  # from this leak, smoothing alone settles a node
_LEAST_GROUND = 1e-7  # of an aggregate's mass; float32 cannot resolve less


@dataclass(frozen=True)
class Aggregates:
    """Each node's group (one past the last, for none), each group's members, and their weights."""

    group_of: ndarray
    starts: ndarray
    members: ndarray
    shares: ndarray


def unsigned(indices: ndarray) -> ndarray:
    """Indices as uint32, which spares Numba its test for negative ones."""
    view = indices.view(np.uint32) if indices.dtype == np.int32 else indices.astype(np.uint32)
    view.flags.writeable = False  # one type for all callers, so one compilation
    return view


def coarsen(walk: Walk) -> tuple[Aggregates, Walk]:
    """The aggregates of a walk, and the walk between them."""
    links = (unsigned(walk.steps.indptr), unsigned(walk.steps.indices), walk.steps.data)
    group_of, count = _group(*links, walk.leak >= _WELL_GROUNDED)
    starts, members = _list_members(group_of, count)
    mass = walk.mass.clip(np.finfo(float).tiny)
    indptr, indices, values, ground = _merge(*links, walk.leak, mass, group_of, starts, members)

    weights = sp.csr_array((values, indices, indptr), shape=(count, count))
    degrees = weights @ np.ones(count)
    floor = _LEAST_GROUND * np.bincount(group_of, mass, count + 1)[:count]
    ground = np.maximum(ground, floor - degrees)
    shares = mass[members] / (degrees + ground)[group_of[members]]
    aggregates = Aggregates(group_of, starts, members, shares.astype(np.float32))
    return aggregates, Walk.of(weights, ground, np.zeros(count, dtype=bool))


@kernel
def _group(
    indptr: ndarray, indices: ndarray, steps: ndarray, left_out: ndarray
) -> tuple[ndarray, int]:
    """A free node gathers its free strong neighbours; with too few, it joins its strongest."""
    n = len(left_out)
    group_of = np.full(n, n, np.uint32)
    free = ~left_out
    count = 0
    for i in range(n):
        if not free[i]:
            continue
        strongest, partner = 0.0, i
        for entry in range(indptr[i], indptr[i + 1]):
            if steps[entry] > strongest and not left_out[indices[entry]]:
                strongest, partner = steps[entry], indices[entry]
        size = 1
        for entry in range(indptr[i], indptr[i + 1]):
            size += free[indices[entry]] and steps[entry] >= _STRONG * strongest
        free[i] = False
        if size < _SMALL_GROUP and not free[partner]:
            group_of[i] = group_of[partner]
            continue
        group_of[i], room = count, _LARGEST_GROUP - 1
        for entry in range(indptr[i], indptr[i + 1]):
            j = indices[entry]
            if room and free[j] and steps[entry] >= _STRONG * strongest:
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
    steps: ndarray,
    leak: ndarray,
    mass: ndarray,
    group_of: ndarray,
    starts: ndarray,
    members: ndarray,
) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """The CSR weights between groups, and each group's ground: its leaks and links to no group."""
    count = len(starts) - 1
    new_indptr = np.zeros(count + 1, np.int32)
    new_indices = np.empty(len(indices) + 1, np.int32)
    values = np.empty(len(indices))
    ground = np.zeros(count)
    sums = np.zeros(count + 1)
    seen_by = np.full(count + 1, -1, np.int32)
    used = 0
    for group in range(count):
        seen_by[group] = seen_by[count] = group
        for position in range(starts[group], starts[group + 1]):
            i = members[position]
            sums[count] += mass[i] * leak[i]
            for entry in range(indptr[i], indptr[i + 1]):
                other = group_of[indices[entry]]
                sums[other] += mass[i] * steps[entry]
                new_indices[used] = other  # kept only if new; a branch here would mispredict
                used += seen_by[other] != group
                seen_by[other] = group
        for entry in range(new_indptr[group], used):
            values[entry], sums[new_indices[entry]] = sums[new_indices[entry]], 0.0
        ground[group] = sums[count]
        sums[group] = sums[count] = 0.0
        new_indptr[group + 1] = used
    return new_indptr, new_indices[:used], values[:used], ground

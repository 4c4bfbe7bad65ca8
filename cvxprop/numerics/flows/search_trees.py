"""Augmenting paths from two search trees that are kept and mended.

It is the method of Boykov and Kolmogorov, "An Experimental Comparison of Min-Cut/Max-Flow
Algorithms for Energy Minimization in Vision". `trees` is 1 in the sources' tree, -1 in the sinks',
and 0 elsewhere. A node's parent is the head of one of its arcs.
"""

import numpy as np
from numpy import ndarray

from cvxprop.numerics.compilation import kernel
from cvxprop.numerics.flows.push_relabel import DUST, Arrays

_ROOT, _ORPHAN = -1, -2  # in place of the arc to a parent
_FAR = 2**30


@kernel
def augment(
    graph: Arrays, room: ndarray, trees: ndarray, scratch: ndarray, most_work: int
) -> tuple[float, bool]:
    """Give the value of the flow that is found, and whether it is the largest."""
    indptr, heads, twins = graph
    parents, following, orphans = scratch[0], scratch[3], scratch[4]
    depths, stamps, n = scratch[1], scratch[2], len(trees)
    # The active nodes are a queue from `following[n]`, in which the last one is followed by n.
    last, value, work, time = n, 0.0, 0, 0
    for i in range(n):
        parents[i] = following[i] = -1
    following[n] = n
    for i in range(n):
        if trees[i]:
            following[last], following[i], last = i, n, i
    while following[n] != n and work < most_work:
        i, bridge = following[n], -1
        tree = trees[i]
        for arc in range(indptr[i], indptr[i + 1] if tree else indptr[i]):
            j = heads[arc]
            if trees[j] == tree and (stamps[j] > stamps[i] or depths[j] <= depths[i] + 1):
                continue
            forward = arc if tree > 0 else twins[arc]
            if room[forward] > 0:
                if trees[j] == -tree:
                    bridge = int(np.int64(forward))
                    break
                parents[j], stamps[j], depths[j] = twins[arc], stamps[i], depths[i] + 1
                if not trees[j] and following[j] < 0:
                    following[last], following[j], last = j, n, j
                trees[j] = tree
        work += indptr[i + 1] - indptr[i]
        if bridge < 0:
            following[n], following[i], last = following[i], -1, n if last == i else last
            continue

        amount, count, time = room[bridge], 0, time + 1
        for is_pushing in (False, True):
            for end in (heads[twins[bridge]], heads[bridge]):
                j = end
                while parents[j] >= 0:
                    up = parents[j]
                    along = twins[up] if trees[j] > 0 else up
                    if not is_pushing:
                        amount = room[along] if room[along] < amount else amount
                    elif _is_filled(room, along, twins[along], amount):
                        parents[j], orphans[count], count = _ORPHAN, j, count + 1
                    j, work = heads[up], work + 1
        _is_filled(room, bridge, twins[bridge], amount)
        value += amount
        last, effort = _adopt(graph, room, trees, scratch, count, last, time)
        work += effort
    return value, following[n] == n


@kernel
def _is_filled(room: ndarray, arc: int, twin: int, amount: float) -> bool:
    """Push along an arc."""
    left = room[arc] - amount
    room[twin] += amount
    room[arc] = left if left > DUST * amount else 0.0
    return room[arc] == 0


@kernel
def _adopt(
    graph: Arrays, room: ndarray, trees: ndarray, scratch: ndarray, count: int, last: int, time: int
) -> tuple[int, int]:
    """Give each orphan the parent nearest to a root, or free it. Return `last`, and the work."""
    indptr, heads, twins = graph
    parents, following, orphans = scratch[0], scratch[3], scratch[4]
    depths, stamps, n, work = scratch[1], scratch[2], len(trees), 0
    done = 0
    while done < count:
        i, least, done = orphans[done], _FAR, done + 1
        tree, parent = trees[i], _ORPHAN
        for arc in range(indptr[i], indptr[i + 1]):
            if trees[heads[arc]] != tree or not room[twins[arc] if tree > 0 else arc] > 0:
                continue
            j, depth = heads[arc], 0
            while stamps[j] != time and parents[j] >= 0:
                j, depth = heads[parents[j]], depth + 1
            work += depth
            if parents[j] == _ORPHAN:
                continue
            depth += depths[j]
            if depth < least:
                parent, least = int(np.int64(arc)), depth
            j = heads[arc]
            while stamps[j] != time and parents[j] >= 0:  # later searches stop on this path
                stamps[j], depths[j], j, depth = time, depth, heads[parents[j]], depth - 1
        work += indptr[i + 1] - indptr[i]
        if parent >= 0:
            parents[i], stamps[i], depths[i] = parent, time, least + 1
            continue
        trees[i] = 0
        for arc in range(indptr[i], indptr[i + 1]):
            j = heads[arc]
            if trees[j] == tree:
                if following[j] < 0 and room[twins[arc] if tree > 0 else arc] > 0:
                    following[last], following[j], last = j, n, j
                if parents[j] == twins[arc]:
                    parents[j], orphans[count], count = _ORPHAN, j, count + 1
    return last, work

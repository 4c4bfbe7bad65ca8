"""Candidate neighbours from one float32 product of the points with themselves.

The product is never stored. A tile of 4 x 16 squared distances is summed in registers and compared
with the worst candidate of each of its rows and columns, and nearly every tile ends there. Each
pair of points is met once, and serves both.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from cvxprop.numerics.compilation import helper, kernel
from cvxprop.numerics.compiled import aligned_zeros, any_greater, load, store
from cvxprop.numerics.threads import ThreadPool
from cvxprop.support.tasks import progress

_PANEL = 16
_LANES = (0,) * _PANEL
_BLOCK = 1024


def candidates(points: ndarray, count: int, queries: ndarray | None) -> tuple[ndarray, ndarray]:
    """Each query's `count` candidates, and a distance that all other points are sure to exceed.

    Without queries, those of each point among the others.
    """
    features, centre = points.shape[1], points.mean(axis=0)
    # Queries come first, in blocks of their own.
    sets = [points] if queries is None else [queries, points]
    n, skipped = len(sets[0]), 0 if queries is None else -(-len(queries) // _BLOCK) * _BLOCK
    unit = max(
        max(np.abs(end(part, axis=0) - centre).max() for part in sets for end in (np.min, np.max)),
        np.finfo(float).tiny,
    )
    padded = -(-(skipped + len(points)) // _PANEL) * _PANEL
    rows, is_real = aligned_zeros(padded, features), np.zeros(padded, dtype=bool)
    for first, part in zip((0, skipped), sets, strict=False):
        is_real[first : first + len(part)] = True
        for start in range(0, len(part), _BLOCK):
            block = (part[start : start + _BLOCK] - centre) / unit
            rows[first + start :][: len(block)] = block
    panels = aligned_zeros(padded // _PANEL * features, _PANEL)
    panels.reshape(-1, features, _PANEL)[:] = rows.reshape(-1, _PANEL, features).transpose(0, 2, 1)
    norms = np.einsum("ij,ij->i", rows, rows, dtype=float)

    # A pair's score is minus half its squared distance: its product plus both offsets.
    offsets = (-norms / 2).astype(np.float32)
    offsets[~is_real] = -np.inf
    worst = np.full(padded, -np.inf, np.float32)
    worst[n:] = np.inf
    lists = (np.full((padded, count), -np.inf, np.float32), np.full((padded, count), -1, np.int32))
    blocks = -(-padded // _BLOCK)
    with ThreadPool() as pool:
        # No block that keeps lists is in two pairs of a turn, so threads share no list.
        for turn in progress(range(skipped // _BLOCK, blocks), "neighbours"):
            if queries is None:
                pairs = [(a, b) for a in range(blocks) if a <= (b := (turn - a) % blocks)]
            else:
                pairs = [(a, turn) for a in range(skipped // _BLOCK)]
            pool.run(_compare_blocks, pairs, rows, panels, offsets[None], worst[None], lists)

    # A point nearer than the worst candidate has a norm within that distance of this one's.
    squared = -2 * worst[:n].astype(float)
    reach = np.sqrt(norms[:n]) + np.sqrt(np.abs(squared))
    rounding = 2 * (features + 8) * np.finfo(np.float32).eps * reach**2 + 1e-36
    found = lists[1][:n].astype(np.intp)
    return np.where(found < 0, -1, found - skipped), np.sqrt((squared - rounding).clip(0)) * unit


@kernel(allocates=True)
def _compare_blocks(
    first: int,
    second: int,
    rows: ndarray,
    panels: ndarray,
    offsets: ndarray,
    worst: ndarray,
    lists: tuple[ndarray, ndarray],
) -> None:
    padded, features = rows.shape
    tile = np.empty((1, _PANEL), np.float32)
    for j in range(second * _BLOCK, min((second + 1) * _BLOCK, padded), _PANEL):
        panel = j // _PANEL * features
        base = load(offsets, 0, _LANES, j)
        for signed in range(first * _BLOCK, min((first + 1) * _BLOCK, j + _PANEL), 4):
            i0, i1, i2, i3 = _four_from(signed)
            a, b = base + offsets[0, i0], base + offsets[0, i1]
            c, d = base + offsets[0, i2], base + offsets[0, i3]
            for feature in range(features):
                column = load(panels, panel + feature, _LANES, 0)
                a, b = a + rows[i0, feature] * column, b + rows[i1, feature] * column
                c, d = c + rows[i2, feature] * column, d + rows[i3, feature] * column
            bar = load(worst, 0, _LANES, j)
            for row, scores in enumerate((a, b, c, d)):
                if any_greater(scores, min(bar, worst[0, signed + row])):
                    store(tile, 0, scores, 0)
                    _offer_row(signed + row, j, tile, worst, lists)


@helper
def _four_from(i: int) -> tuple[Any, Any, Any, Any]:
    return np.uint64(i), np.uint64(i + 1), np.uint64(i + 2), np.uint64(i + 3)


@helper
def _offer_row(i: int, j: int, tile: ndarray, worst: ndarray, lists: Any) -> None:
    for lane in range(max(0, i + 1 - j), _PANEL):
        score = tile[0, lane]
        if score > worst[0, i]:
            worst[0, i] = _insert(lists, i, j + lane, score)
        if score > worst[0, j + lane]:
            worst[0, j + lane] = _insert(lists, j + lane, i, score)


@helper
def _insert(lists: Any, owner: int, other: int, score: float) -> float:
    """Put `other` into the owner's sorted list, and return the list's new worst score."""
    scores, indices = lists
    place = scores.shape[1] - 1
    while place > 0 and scores[owner, place - 1] < score:
        scores[owner, place] = scores[owner, place - 1]
        indices[owner, place] = indices[owner, place - 1]
        place -= 1
    scores[owner, place], indices[owner, place] = score, other
    return scores[owner, scores.shape[1] - 1]

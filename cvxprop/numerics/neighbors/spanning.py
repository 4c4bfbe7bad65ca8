"""Exact minimum spanning trees of points, by Borůvka's method on their nearest neighbours.

Each component takes its shortest edge out. The shortest that is listed will do if no member's
*reach*, within which all its edges are listed, is shorter. The other members are searched anew.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from cvxprop.numerics.neighbors.search import nearest
from cvxprop.support.checks import Matrix

_LISTED, _LISTED_PER_TREE = 12, 4


class SpanningTrees:
    """Trees that share no edge. `edges` is the symmetric 0/1 matrix of those grown so far."""

    def __init__(self, points: Matrix, metric: str, trees: int) -> None:
        self._points, self._metric, n = points, metric, points.shape[0]
        k = min(_LISTED + _LISTED_PER_TREE * trees, n - 1)
        distances, indices = nearest(points, k, metric)
        self._listed = (np.repeat(np.arange(n), k), indices.ravel(), distances.ravel())
        self._reach = distances[:, -1] if k < n - 1 else np.full(n, np.inf)
        self.edges = sp.csr_array((n, n))
        self._searched: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def grow(self) -> None:
        """Add the minimum spanning tree of the edges that are left, or their forest."""
        n, reach = len(self._reach), self._reach.copy()
        labels, count, taken = np.arange(n), n, []
        unused = np.flatnonzero(self.edges[self._listed[0], self._listed[1]] == 0)
        first, second, lengths = (part[unused] for part in self._listed)
        while count > 1:
            crossing = labels[first] != labels[second]
            first, second, lengths = first[crossing], second[crossing], lengths[crossing]
            shortest, chosen = np.full(count, np.inf), np.full(count, -1)
            for end in (first, second):
                np.minimum.at(shortest, labels[end], lengths)
            for end in (first, second):
                best = np.flatnonzero(lengths == shortest[labels[end]])
                chosen[labels[end[best]]] = best
            unsure = reach < shortest[labels]
            doubts = np.bincount(labels, unsure, count)
            if len(sure := np.unique(chosen[(doubts == 0) & (chosen >= 0)])):
                ends = np.sort([labels[first[sure]], labels[second[sure]]], axis=0)
                once = np.unique(ends[0] * count + ends[1], return_index=True)[1]
                # Edges of equal length may close a cycle. The entries say which edges are kept.
                links = sp.csr_array(
                    (sure[once] + 1.0, ends[:, once].astype(np.int32)), (count, count)
                )
                forest = minimum_spanning_tree(links)
                kept = forest.data.astype(np.intp) - 1
                taken.append([first[kept], second[kept]])
                count, merged = connected_components(forest, directed=False)
                labels = merged[labels].astype(np.intp)
            elif doubts.any():
                if np.count_nonzero(doubts) > 1:  # the others' edges will join the largest
                    unsure &= labels != doubts.argmax()
                reach[unsure], found = self._nearest_outside(labels, np.flatnonzero(unsure))
                rows = np.flatnonzero(unsure)[found >= 0]
                first, second = np.r_[first, rows], np.r_[second, found[found >= 0]]
                lengths = np.r_[lengths, reach[rows]]
            else:
                break
        if taken:
            tree = sp.csr_array((np.ones(n - count), np.hstack(taken)), shape=(n, n))
            self.edges = self.edges + tree + tree.T

    def _nearest_outside(self, labels: np.ndarray, asked: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each one's shortest unused edge to another component: its length, and its other end."""
        # Later trees meet the same components, and an edge stays the shortest until it is used.
        unknown = np.full(len(labels), np.inf), np.full(len(labels), -1)
        lengths, ends = self._searched.setdefault(labels.tobytes(), unknown)
        anew = asked[(ends[asked] < 0) | (self.edges[asked, ends[asked].clip(0)] > 0)]
        lengths[anew], ends[anew] = np.inf, -1
        used = self.edges.tocoo()
        barred = np.bincount(used.row, labels[used.row] != labels[used.col], len(labels))

        def search(rows: np.ndarray, among: np.ndarray) -> None:
            k = min(int(barred[rows].max()) + 1, len(among))
            points, queries = self._points[among], self._points[rows]
            distances, indices = nearest(points, k, self._metric, queries, part_of=len(labels))
            others = among[indices]
            distances[self.edges[rows.repeat(k), others.ravel()].reshape(-1, k) > 0] = np.inf
            best = (np.arange(len(rows)), distances.argmin(axis=1))
            closer = distances[best] < lengths[rows]
            lengths[rows[closer]], ends[rows[closer]] = (
                distances[best][closer],
                others[best][closer],
            )

        # Halve the components again and again, and search each half from the other.
        pending = [(anew, np.arange(len(labels)))]
        while pending:
            rows, among = pending.pop()
            if len(rows) and len(present := np.unique(labels[among])) > 1:
                middle = present[len(present) // 2]
                for side in (np.less, np.greater_equal):
                    own, near = rows[side(labels[rows], middle)], side(labels[among], middle)
                    if len(own):
                        search(own, among[~near])
                        pending.append((own, among[near]))
        return lengths[asked], ends[asked]

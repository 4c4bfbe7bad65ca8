"""Exact nearest neighbours.

A quick search proposes candidates, their distances are recomputed in float64, and a row whose
candidates might have missed a neighbour is searched again with care.
"""

from cvxprop.numerics.neighbors.search import METRICS, nearest, pair_distances, unit_rows

__all__ = ["METRICS", "nearest", "pair_distances", "unit_rows"]

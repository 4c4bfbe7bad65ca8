"""Read tables, networks and ratings as people save them, and write tables safely."""

from cvxprop.io.arff import read_multilabel
from cvxprop.io.networks import Links, read_edges, read_gml
from cvxprop.io.svmlight import read_svmlight
from cvxprop.io.tables import read_ratings, read_table
from cvxprop.io.writing import write_table

__all__ = [
    "Links",
    "read_edges",
    "read_gml",
    "read_multilabel",
    "read_ratings",
    "read_svmlight",
    "read_table",
    "write_table",
]

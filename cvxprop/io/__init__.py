"""Read tables, networks and ratings as people save them, and write tables safely."""

from cvxprop.io.edges import read_edges
from cvxprop.io.links import Links
from cvxprop.io.multilabel import read_multilabel
from cvxprop.io.networks import read_gml, read_network
from cvxprop.io.ratings import read_ratings
from cvxprop.io.svmlight import read_svmlight
from cvxprop.io.tables import read_table
from cvxprop.io.writing import write_table

__all__ = [
    "Links",
    "read_edges",
    "read_gml",
    "read_multilabel",
    "read_network",
    "read_ratings",
    "read_svmlight",
    "read_table",
    "write_table",
]

"""Maximum flows with real capacities. Importing this package imports Numba.

`search_trees` are fastest where paths are short. If they take too long, `push_relabel` goes on
from their flow.
"""

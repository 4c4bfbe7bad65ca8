"""A problem restated, so that CVXPY changes nothing in it on the way to a solver."""

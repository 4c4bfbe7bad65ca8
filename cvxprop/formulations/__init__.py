"""One file per method: its checked inputs, its CVXPY statement and its read-out."""

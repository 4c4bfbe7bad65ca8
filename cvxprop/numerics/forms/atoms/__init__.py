"""The convex functions and sets that a Form is made of, one to a file.

Solvers and certificates know them only as an `Atom` or a `ConvexSet`.
"""

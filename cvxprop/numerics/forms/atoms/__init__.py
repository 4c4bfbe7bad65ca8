"""The convex functions and sets that a Form is made of, one to a file."""

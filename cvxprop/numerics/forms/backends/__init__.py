"""The same steps in NumPy and in Numba."""

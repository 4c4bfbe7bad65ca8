"""One file per method: its registered solvers, thin over `numerics`. Importing registers them."""

from cvxprop.fastpaths import harmonic, local_global

__all__ = ["harmonic", "local_global"]

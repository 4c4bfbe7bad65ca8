"""Minimise any convex, elementwise loss on a graph, knowing only how to evaluate it.

- `tables`: the loss as a piecewise-linear function, with a rigorous lower bound beside it.
- `block`: the problem for some columns, its duality gap, and its steps in plain NumPy.
- `kernels`: the same steps, compiled, for large graphs.
- `solver`: the restarts, the step ratio, and when to stop.

The tables only steer the iteration. The gap uses bounds on the true loss, so it holds whatever
their resolution.
"""

from cvxprop.numerics.primal_dual.block import Block, Nodes, interleave
from cvxprop.numerics.primal_dual.solver import minimize
from cvxprop.numerics.primal_dual.tables import Table, tabulate

__all__ = ["Block", "Nodes", "Table", "interleave", "minimize", "tabulate"]

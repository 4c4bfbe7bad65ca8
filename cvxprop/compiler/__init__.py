"""Read a CVXPY problem into a `numerics.forms.Form`, or say which term cannot be read.

Read the files in this order:

- `affine`: the variables as one matrix `X`, and affine expressions as `A X R` wherever they can be.
- `rules`: one table from CVXPY's atoms to ours, which `objective` walks the tree with.
- `constraints`: bounds, linear constraints and norm balls, and their duals. `level_sets` writes
  convex ones in those terms, or as `epigraphs`.
- `passes`: from those parts to the Form.
- `compiled`: all of that, and the check of the Form against CVXPY's own values.
- `vectorising`: before all that, the terms of a Python loop as one expression of arrays.
- `lifting`: new variables for the parts that would make a map dense, or a loss unreadable.
- `relaxation`: a statement that bounds sums of losses, as one with a multiplier on each.

A term that is not understood is refused, and never approximated.
"""

from cvxprop.compiler.compiled import Compiled
from cvxprop.compiler.lifting import compile_problem
from cvxprop.compiler.objective import summands_of
from cvxprop.compiler.refusal import UnreadableError
from cvxprop.compiler.relaxation import Relaxation, read_problem

__all__ = [
    "Compiled",
    "Relaxation",
    "UnreadableError",
    "compile_problem",
    "read_problem",
    "summands_of",
]

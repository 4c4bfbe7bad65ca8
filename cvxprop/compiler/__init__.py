"""Read a CVXPY problem into a `numerics.forms.Form`, or say which term cannot be read.

Read the files in this order:

- `layout`: the variables, as one matrix `X` with a column per class.
- `operand`, `linear`: affine expressions, as `A X R` wherever they have that form.
- `piecewise`, `entrywise`: elementwise expressions, as functions of one number.
- `objective`: the objective, as a sum of weighted losses.
- `entries`, `constraints`: bounds, simplices, other linear constraints, and their duals.
- `merging`, `quadratics`, `assembly`: from those parts to the Form.
- `compiled`: all of that, and the check of the Form against CVXPY's own values.

A term that is not understood is refused, and never approximated.
"""

from cvxprop.compiler.compiled import Compiled
from cvxprop.compiler.objective import summands_of
from cvxprop.compiler.refusal import UnreadableError

__all__ = ["Compiled", "UnreadableError", "summands_of"]

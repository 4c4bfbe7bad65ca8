"""Minimise a Form, and prove how close the answer is.

What a Form is made of:

- `form`, `affine`: its terms, and the affine maps that they are of.
- `losses`, `curves`: their losses. `tables` brackets one that has no exact curve, and `tabulation`
  keeps the tables of a solve fine enough.

The certificate, which alone decides that we are done:

- `duality`: from a point and duals to a `review` with a gap, in float64 and plain NumPy.
- `yardstick`: what that gap is relative to.
- `enclosure`, `energy`, `repair`: three ways to a finite gap where the variables have no bounds.
- `rays`: the signs that there is no solution.

The methods. A mistake in one costs time, but cannot give a wrong answer a good bound:

- `solver`: the choice among them, and when to ask for a certificate.
- `quadratic`: one Laplacian solve. `min_cuts`: one maximum flow for each column.
- `primal_dual`: the restarts of the `iterates`, which begin at the `starts` with the `step_sizes`.
  Its `steps` are in NumPy for small Forms. Large ones are put in order by `locality`, and take
  `compiled_steps` on the `kernels`.
- `multipliers`: for large Forms of that `suitability`, rounds of `descent` on smooth `envelopes`,
  in a Laplacian `metric` and along the `row_sums`. If it stalls, `primal_dual` goes on.
- `projection`: the primal-dual method on the constraints alone, to meet them closely.
"""

from cvxprop.numerics.forms.certificate.convergence import Duals
from cvxprop.numerics.forms.driver import Optimum, minimize
from cvxprop.numerics.forms.methods.starts import first_point
from cvxprop.numerics.forms.model.form import Form

__all__ = ["Duals", "Form", "Optimum", "first_point", "minimize"]

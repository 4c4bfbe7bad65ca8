"""Solve `(L + diag(ground)) X = B` for many columns at once, and prove how close the answer is.

Read the files in this order:

- `walk`: the system with each row divided by its diagonal. Every other file sees only this form.
- `goals`: from a float64 residual to a bound on the error. Only this decides that we are done.
- `refinement`: the loop "residual, bound, correct".
- `system`: the set-up, and the choice of what does the correcting:
    - `direct`: sparse LU, for small graphs and as a last resort;
    - `iterative`: the conjugate gradients of `krylov`, on the vectorised loops of `kernels`. They
      run alone, with the cycle of `multigrid` on the coarse graphs of `coarsening`, or with the
      approximate factor of `cholesky`.
- `dirichlet`: from the quadratic energy that a method states to that system.

A corrector may be as rough as it likes. A mistake in one costs time, but cannot give a wrong
answer a good bound.
"""

from cvxprop.numerics.laplacian.dirichlet import DirichletProblem
from cvxprop.numerics.laplacian.system import LaplacianSystem

__all__ = ["DirichletProblem", "LaplacianSystem"]

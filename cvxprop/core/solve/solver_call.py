"""The three steps of CVXPY's `solve`, taken apart to expose the solver's own data and duals."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import cvxpy as cp
import numpy as np

from cvxprop.support.errors import InfeasibleError, SolveError, UnboundedError

_TOLERANCES = {
    "CLARABEL": ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
    "OSQP": ("eps_abs", "eps_rel"),
    "SCS": ("eps_abs", "eps_rel"),
}
_CVXPY_OPTIONS = ("canon_backend", "ignore_dpp", "enforce_dpp")


def tolerances(solver: str, tol: float) -> dict[str, Any]:
    """The settings that ask a solver for this accuracy."""
    return dict.fromkeys(_TOLERANCES[solver], tol)


class SolverCall:
    """A problem as the `data` that a solver takes."""

    def __init__(self, problem: cp.Problem, solver: str, settings: Mapping[str, Any]) -> None:
        self._problem, self._solver, own = problem, solver, dict(settings)
        self._verbose = own.pop("verbose", False)
        for_cvxpy = {name: own.pop(name) for name in _CVXPY_OPTIONS if name in own}
        self._settings = own
        # CVXPY's bound inference multiplies 0 by infinity.
        with self._refusals(), np.errstate(invalid="ignore"):
            self.data, self._chain, self._inverse = problem.get_problem_data(
                solver, solver_opts=own, **for_cvxpy
            )

    def run(self, data: Mapping[str, Any] | None = None, **settings: Any) -> Any:
        """The solver's own result, with some of the data or the settings replaced."""
        with self._refusals():
            return self._chain.solve_via_data(
                self._problem,
                self.data | dict(data or {}),
                verbose=self._verbose,
                solver_opts=self._settings | settings,
            )

    def read(self, raw: Any) -> Any:
        """CVXPY's solution for such a result, unless the problem is infeasible or unbounded."""
        solution, solver = self._chain.invert(raw, self._inverse), self._solver
        if solution.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE):
            raise InfeasibleError(
                f"{solver} found the problem infeasible: its constraints conflict."
            )
        if solution.status in cp.settings.INF_OR_UNB:
            raise UnboundedError(f"{solver} found the problem {solution.status.replace('_', ' ')}.")
        return solution

    def unpack(self, raw: Any) -> float:
        """Give the variables and the duals their values, and return the solver's optimal value."""
        solution = self.read(raw)
        if solution.status not in cp.settings.SOLUTION_PRESENT:
            raise SolveError(f"{self._solver} failed ({solution.status}). Try another solver.")
        with np.errstate(all="ignore"):  # an answer may be a hair outside an atom's domain
            self._problem.unpack(solution)
        return float(solution.opt_val)

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except (
            cp.SolverError,
            cp.DCPError,
            cp.error.ParameterError,
            TypeError,
            ValueError,
        ) as error:
            raise SolveError(f"{self._solver} cannot solve this problem: {error}") from error

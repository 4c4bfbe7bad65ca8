"""The three steps of CVXPY's `solve`, taken apart to expose the solver's own data and duals."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise

from cvxprop.compiler.compiled import assigned
from cvxprop.compiler.nodes import nodes_of
from cvxprop.core.restatement.exact_atoms import may_be_relaxed, with_exact_atoms
from cvxprop.core.restatement.quadratic_forms import cancels_its_argument, only_seems_convex
from cvxprop.core.restatement.vacuous_rows import with_empty_rows, without_vacuous_rows
from cvxprop.numerics.conic import ConicProgram
from cvxprop.support.errors import InfeasibleError, NoOptimumError, SolveError, UnboundedError

_TOLERANCES = {
    "CLARABEL": ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
    "OSQP": ("eps_abs", "eps_rel"),
    "SCS": ("eps_abs", "eps_rel"),
}
_TIME_LIMITS = {
    "CLARABEL": "time_limit",
    "GUROBI": "TimeLimit",
    "HIGHS": "time_limit",
    "OSQP": "time_limit",
    "SCIP": "limits/time",
    "SCS": "time_limit_secs",
}
_REFUSALS = (
    cp.SolverError | cp.DCPError | cp.error.ParameterError | TypeError | ValueError | AssertionError
)
_MODEST, _MODEST_IN_CONES = 100.0, 4.0
_LONG_PRODUCT = 200
CVXPY_OPTIONS = ("canon_backend", "ignore_dpp", "enforce_dpp")


def tolerances(solver: str, tol: float) -> dict[str, Any]:
    """The settings that ask a solver for this accuracy."""
    return dict.fromkeys(_TOLERANCES[solver], tol)


def can_keep_time(solver: str) -> bool:
    """Whether the solver, or any that "generic" stands for, has a time limit."""
    return solver == "generic" or solver.upper() in _TIME_LIMITS


def is_discrete(problem: cp.Problem) -> bool:
    """CVXPY's own test misses a `FiniteSet`."""
    has_set = any(isinstance(constraint, cp.FiniteSet) for constraint in problem.constraints)
    return has_set or problem.is_mixed_integer()


def _with_modest_rows(data: dict[str, Any]) -> dict[str, Any]:
    """HiGHS's tolerance is absolute, so the rounding in a row of millions would cut points off."""
    data = dict(data)
    for rows, limits in (("A", "b"), ("F", "G")):
        if rows in data and (matrix := data[rows]).nnz:
            sizes = abs(matrix).max(axis=1).toarray().ravel()
            factors = 2.0 ** -np.floor(np.log2((sizes / _MODEST).clip(1)))
            data[rows] = sp.csc_array(sp.diags_array(factors) @ matrix)
            data[limits] = factors * data[limits]
    return data


def _with_modest_cones(data: dict[str, Any]) -> dict[str, Any]:
    """SCIP squares a cone's rows, so it cuts points off where they are in the thousands."""
    dims, A = data["dims"], sp.csr_array(data["A"])
    # A continuous variable may be tiny, so only a large constant shows that its terms are large.
    reach = np.abs(data["b"]).clip(max=abs(A).max(axis=1).toarray().ravel())
    whole = abs(A[:, [*data[cp.settings.BOOL_IDX], *data[cp.settings.INT_IDX]]])
    sizes, factors = np.maximum(reach, whole.sum(axis=1)), np.ones(A.shape[0])
    starts = dims.zero + dims.nonneg + np.cumsum([0, *dims.soc])
    for rows in map(slice, starts[:-1], starts[1:]):
        factors[rows] = 2.0 ** -np.floor(np.log2(max(sizes[rows].max() / _MODEST_IN_CONES, 1)))
    return data | {"A": sp.csc_array(sp.diags_array(factors) @ A), "b": factors * data["b"]}


def _is_long_dense_product(node: Any) -> bool:
    """As `F @ C` on many nodes, for which CVXPY's default backend takes their square in memory."""
    if isinstance(node, Elementwise):  # it broadcasts by a product with ones
        return any(_LONG_PRODUCT < a.size < node.size and not a.is_constant() for a in node.args)
    if type(node) is not MulExpression or node.ndim != 2 or node.is_constant():
        return False
    left, right = node.args
    factor, length = (left, node.shape[1]) if left.is_constant() else (right, node.shape[0])
    return length > _LONG_PRODUCT and not sp.issparse(factor.value)


class SolverCall:
    """A problem as the `data` that a solver takes.

    Two settings are our own: a "deadline", and "starts_tight", which asks at once for all digits.
    """

    def __init__(self, problem: cp.Problem, solver: str, settings: Mapping[str, Any]) -> None:
        self.problem, self.solver, own = problem, solver, dict(settings)
        self._verbose, self._deadline = own.pop("verbose", False), own.pop("deadline", None)
        self.starts_tight = own.pop("starts_tight", False)
        for_cvxpy = {name: own.pop(name) for name in CVXPY_OPTIONS if name in own}
        if any(map(_is_long_dense_product, nodes_of(problem))):
            for_cvxpy.setdefault("canon_backend", "SCIPY")
        self._settings = own
        # CVXPY's bound inference multiplies 0 by infinity, and it trips over old values.
        unset = dict.fromkeys(v for v in problem.variables() if not v.attributes["sparsity"])
        with self._refusals(), np.errstate(invalid="ignore"), assigned(unset):
            exact = with_exact_atoms(problem, solver)
            self.data, self._chain, self._inverse = exact.get_problem_data(
                solver, solver_opts=own, **for_cvxpy
            )
            if is_discrete(problem) and not self._chain.solver.MIP_CAPABLE:  # CVXPY would relax it
                raise cp.SolverError("a FiniteSet needs a solver for integers, such as HIGHS.")
        if is_discrete(problem) and solver == "HIGHS":
            self.data = _with_modest_rows(self.data)
        if is_discrete(problem) and solver == "SCIP" and self.data["dims"].soc:
            self.data = _with_modest_cones(self.data)

    @property
    def is_regularised(self) -> bool:
        """HiGHS adds a ridge to a quadratic program, and reports on that one."""
        return self.solver == "HIGHS" and "P" in self.data and self.data["P"].count_nonzero() > 0

    @property
    def seconds_left(self) -> float:
        """Above 0, which some solvers take for no limit."""
        return math.inf if self._deadline is None else max(self._deadline - perf_counter(), 1e-6)

    @cached_property
    def has_no_gap(self) -> bool:
        """Whether the solver's gap can miss a better point."""
        return cancels_its_argument(self.problem) or only_seems_convex(self.problem)

    @cached_property
    def program(self) -> ConicProgram:
        """The data of Clarabel or SCS."""
        dims, n = self.data["dims"], len(self.data["c"])
        matrices = (self.data.get("P", (n, n)), self.data["A"])
        P, A = (sp.csr_array(matrix, copy=True) for matrix in matrices)
        leaves = self.problem.variables() + self.problem.parameters() + self.problem.constants()
        is_complex = any(leaf.is_complex() for leaf in leaves)
        A, b = with_empty_rows(A, self.data["b"], dims, is_complex=is_complex)
        for matrix in (P, A):
            matrix.eliminate_zeros()
        sizes = [1] * (dims.zero + dims.nonneg) + [*dims.soc]
        sizes += [order * (order + 1) // 2 for order in dims.psd] + [3] * (dims.exp + len(dims.p3d))
        sizes += [len(powers) + 1 for powers in getattr(dims, "pnd", ())]
        cones = np.repeat(np.arange(len(sizes)), sizes)
        return ConicProgram(P, self.data["c"], A, b, cones)

    def is_feasible(self) -> bool:
        """Whether the variables' present values meet the constraints and their own attributes."""
        limits = [
            *self.problem.constraints,
            *(c for v in self.problem.variables() for c in v.domain),
        ]
        return all(np.max(limit.violation(), initial=0) <= 1e-6 for limit in limits)

    def run(self, data: Mapping[str, Any] | None = None, **settings: Any) -> Any:
        """The solver's own result, with some of the data or the settings replaced."""
        if self._deadline is not None:
            settings[_TIME_LIMITS[self.solver]] = self.seconds_left
        with self._refusals():
            return self._chain.solve_via_data(
                self.problem,
                self.data | dict(data or {}),
                verbose=self._verbose,
                solver_opts=self._settings | settings,
            )

    def as_result(self, v: np.ndarray, s: np.ndarray, z: np.ndarray, steps: int = 0) -> Any:
        """These vectors, as Clarabel would return them."""
        value = self.program.q @ v + v @ (self.program.P @ v) / 2
        figures = {"obj_val": value, "solve_time": 0, "iterations": steps}
        return SimpleNamespace(x=v, s=s, z=z, status="Solved", **figures)

    def read(self, raw: Any) -> Any:
        """CVXPY's solution for such a result, unless the problem is infeasible or unbounded."""
        solution, solver = self._chain.invert(raw, self._inverse), self.solver
        if solution.status not in cp.settings.INF_OR_UNB:
            return solution
        error: NoOptimumError
        if solution.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE):
            error = InfeasibleError(
                f"{solver} found the problem infeasible: its constraints conflict."
            )
        else:
            error = UnboundedError(
                f"{solver} found the problem {solution.status.replace('_', ' ')}."
            )
        error.solver, error.is_proved = (
            solver,
            solution.status != cp.settings.INFEASIBLE_OR_UNBOUNDED,
        )
        if isinstance(error, UnboundedError):
            is_doubtful = may_be_relaxed(self.problem, solver)
        else:  # the constant of a row that cancels may be rounding too
            is_doubtful = any(without_vacuous_rows(c) is not c for c in self.problem.constraints)
        raise error.unproved() if is_doubtful else error

    def limit(self, solution: Any) -> str:
        """The status of a solve that a limit cut short, or else nothing."""
        if solution.status == cp.OPTIMAL:
            return ""
        if self._deadline is not None and perf_counter() >= self._deadline:
            return "time_limit"
        is_a_stall = self.solver == "CLARABEL" and "max_iter" not in self._settings
        return "iteration_limit" if solution.status == cp.USER_LIMIT and not is_a_stall else ""

    def unpack(self, raw: Any) -> Any:
        """Give the variables and the duals their values, and return CVXPY's solution."""
        solution = self.read(raw)
        if solution.status not in cp.settings.SOLUTION_PRESENT:
            raise SolveError(f"{self.solver} failed ({solution.status}). Try another solver.")
        # An answer may be a hair outside an atom's domain, or on a singular matrix.
        with self._refusals(), np.errstate(all="ignore"):
            self.problem.unpack(solution)
        return solution

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # a panic in Clarabel is no Exception
            if not (isinstance(error, _REFUSALS) or type(error).__name__ == "PanicException"):
                raise
            raise SolveError(f"{self.solver} cannot solve this problem: {error}") from error

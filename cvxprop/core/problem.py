"""`Problem`: a CVXPY statement, and every way to solve it."""

import copy
import dataclasses
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any, ClassVar, Generic, Self

import cvxpy as cp
import numpy as np
from typing_extensions import TypeVar

from cvxprop.core.assess import Assessment, assess
from cvxprop.core.frozen import Frozen
from cvxprop.core.generic import Outcome, check_solver_name, solve_statement
from cvxprop.core.registry import FastPath, fast_paths
from cvxprop.core.solution import Answer, Certificate, Solution
from cvxprop.core.statement import Statement, Terms, assemble, require_dcp
from cvxprop.support.checks import as_array, as_number
from cvxprop.support.display import Displayed, Table
from cvxprop.support.errors import AccuracyWarning, InputError, SolveError, warn

DEFAULT_TOL = 1e-6
S = TypeVar("S", bound=Solution, default=Solution)


class Problem(Frozen, Displayed, Generic[S]):
    """An optimisation problem whose definition is its CVXPY statement.

    A subclass needs only `formulate`. It may set `scale`, the size of a typical term of the
    objective, and define `auxiliaries` and `certify`.

    >>> class Shrink(cx.Problem):
    ...     def __init__(self, target):
    ...         self.target = target
    ...     def formulate(self):
    ...         x = cp.Variable(name="x")
    ...         return cp.Problem(cp.Minimize(cp.square(x - self.target) + cp.abs(x)))
    >>> print(Shrink(2.0).solve().x.round(4))
    1.5
    """

    scale: float = 1.0
    _x_unit: float = 1.0
    _terms: tuple[Terms, ...] = ()
    _solution_class: ClassVar[type[Solution]] = Solution

    def __init__(self) -> None:
        pass

    # What a subclass defines.

    @abstractmethod
    def formulate(self) -> cp.Problem:
        """The statement, built anew, with its main variable named "x"."""

    def auxiliaries(self, x: np.ndarray) -> Mapping[str, Any]:
        """The best values of the other variables at `x`, by name; the rest are minimised over."""
        return {}

    def certify(self, x: np.ndarray) -> Certificate | None:
        """A bound on the error or the gap of `x`, if the problem knows one."""
        return None

    # What a user calls.

    def to_cvxpy(self) -> cp.Problem:
        """A fresh `cvxpy.Problem`, extra terms included, whose main variable is named "x"."""
        statement = self._statement()
        require_dcp(statement)
        return statement.problem

    def objective(self, x: Any) -> float:
        """The objective at `x`, constants included, whether or not `x` is feasible."""
        return self._value(self._as_point(x, "x"))

    def read(self, x: Any) -> S:
        """The `Solution` that any point `x` stands for."""
        solution = self._solution(Answer(self._as_point(x, "x")), "given", perf_counter())
        self._warn_about(solution)
        return solution

    def solve(
        self,
        solver: str | None = None,
        *,
        tol: float | None = None,
        warm_start: Any = None,
        **options: Any,
    ) -> S:
        """Solve with the first fast path that applies, or else with the generic solver.

        `solver` may be "generic", or the name of a fast path or of a CVXPY solver, which gets the
        `options`. `warm_start` is an earlier solution or an `x`, for solvers that can use one.
        """
        solution = self._solve(solver, tol, warm_start, **options)
        self._warn_about(solution)
        return solution

    def explain(self) -> Table:
        """Each fast path, and whether it applies or why not."""
        rows = []
        for path in fast_paths(self):
            applies = "applies" if path.automatic else "applies, when named or in verify"
            reason = path.obstacle(self)
            rows.append((path.name, f"does not apply: {reason}" if reason else applies))
        chosen = self._choose(None)
        uses = repr(chosen.name) if chosen else "the generic solver"
        return Table(f"{type(self).__name__}.solve() uses {uses}", rows)

    def replace(self, **arguments: Any) -> Self:
        """A new problem with some arguments changed. Extra terms are kept."""
        changed = self._rebuilt(arguments)
        vars(changed)["_terms"] = self._terms
        return changed

    def with_terms(
        self,
        penalty: Callable[[cp.Variable], Any] | None = None,
        constraints: Callable[[cp.Variable], Any] | None = None,
    ) -> Self:
        """A new problem with a penalty and constraints, both functions of the variable `x`.

        Constraints come as a list, or as a dict whose names then key `solution.duals`.

        >>> problem = cx.Harmonic(path, [0, -1, -1, -1, 1])
        >>> capped = problem.with_terms(constraints=lambda x: {"cap": x[2, 0] <= 0.25})
        >>> print(round(capped.solve().duals["cap"], 4))
        0.5
        """
        for name, function in (("penalty", penalty), ("constraints", constraints)):
            if function is not None and not callable(function):
                raise InputError(f"{name} must be a function of x, such as {name}=lambda x: ...")
        extended = copy.copy(self)
        if penalty is not None or constraints is not None:
            vars(extended)["_terms"] = (*self._terms, Terms(penalty, constraints))
        return extended

    # Short cuts that the built-in problems override. Those that are true of one statement only
    # are used while `_holds` says so.

    def _objective(self, x: np.ndarray) -> float:
        return self._assess(x).objective

    def _shape(self) -> tuple[int, ...]:
        return self._statement().x.shape

    def _generic_solver(self) -> str:
        """The CVXPY solver that suits this problem, or "generic" to choose by the statement."""
        return "generic"

    def _check_generic_size(self, solver: str) -> None:
        """Raise `TooLargeError` if a generic solve is hopeless, without building the statement."""

    def _read_out(self, answer: Answer) -> dict[str, Any]:
        """The fields of the solution that interpret `x`."""
        return {"scores": answer.x}

    def _warn_about(self, solution: S) -> None:
        """Issue the warnings that the read-out calls for."""

    def _local_steps(self, x: np.ndarray) -> Mapping[str, tuple["Problem", np.ndarray]] | None:
        """For a problem solved by alternation: each step at `x`, with the point it should give."""
        return None

    def _holds(self, method: str, *, despite_terms: bool = False) -> bool:
        """Whether `method` was written for the statement that this problem makes."""
        author = next(cls for cls in type(self).__mro__ if method in vars(cls))
        same = getattr(author, "formulate", None) is type(self).formulate
        return same and (despite_terms or not self._terms)

    # The machinery.

    def _statement(self) -> Statement:
        return assemble(self.formulate(), self._terms)

    def _as_point(self, x: Any, name: str, *, finite: bool = True) -> np.ndarray:
        point = as_array(x, name, finite=finite)
        known = self._holds("_shape", despite_terms=True)
        shape = self._shape() if known else Problem._shape(self)
        if point.shape != shape:
            raise InputError(f"{name} has shape {point.shape}, but the variable x has {shape}.")
        return point

    def _value(self, x: np.ndarray) -> float:
        return float(self._objective(x) if self._holds("_objective") else self._assess(x).objective)

    def _assess(self, x: np.ndarray, magnitude: float = 0.0) -> Assessment:
        supplied = self.auxiliaries(x) if self._holds("auxiliaries", despite_terms=True) else {}
        return assess(self._statement(), x, supplied, self.scale, magnitude)

    def _gap_unit(self, objective: float) -> float:
        return max(abs(objective), 1e-3 * self.scale)

    def _choose(self, solver: str | None) -> FastPath | None:
        """The fast path to run, or None for a CVXPY solver."""
        paths = {path.name: path for path in fast_paths(self)}
        if solver is None:
            return next((p for p in paths.values() if p.automatic and not p.obstacle(self)), None)
        check_solver_name(solver, list(paths))
        if solver in paths and (reason := paths[solver].obstacle(self)):
            raise InputError(f"The fast path {solver!r} does not apply: {reason}.")
        return paths.get(solver)

    def _solve(
        self,
        solver: str | None = None,
        tol: float | None = None,
        warm_start: Any = None,
        **options: Any,
    ) -> S:
        """`solve`, without the warnings about the read-out."""
        started = perf_counter()
        path = self._choose(solver)
        tol = as_number(tol, "tol") if tol is not None else (path and path.tol) or DEFAULT_TOL
        start = None if warm_start is None else self._as_point(warm_start, "warm_start")
        if path is None:
            outcome = self._solve_generic(solver or "generic", options)
            solution = self._generic_solution(outcome, started)
            promised = not outcome.accurate or math.isfinite(solution.certificate)
        else:
            answer = self._as_answer(path.run(self, tol, start, **options), path.name)
            solution = self._solution(answer, path.name, started)
            promised = answer.certificate is not None or self._holds("certify")
        if promised and not solution.certificate.meets(tol):
            certificate = solution.certificate
            warn(
                f"{solution.solver} could not certify tol={tol:g}: the bound reached on the "
                f"{certificate.kind} is {certificate / certificate.unit:.1e}. "
                "The answer may be better than its bound.",
                AccuracyWarning,
            )
        return solution

    def _solve_generic(self, solver: str, options: Mapping[str, Any]) -> Outcome:
        solver = self._generic_solver() if solver == "generic" else solver
        self._check_generic_size(solver)
        return solve_statement(
            self._statement(), solver, as_number(self.scale, "scale"), options, self._x_unit
        )

    def _generic_solution(self, outcome: Outcome, started: float) -> S:
        if not np.isfinite(outcome.x).all():
            raise SolveError(f"{outcome.solver} returned NaN or infinite values.")
        certificate = self.certify(outcome.x) if self._holds("certify") else None
        if certificate is None:  # a solver's own gap means nothing unless it converged
            gap = outcome.gap if outcome.accurate else math.inf
            certificate = Certificate(gap, "gap", max(abs(outcome.value), self.scale))
        answer = Answer(outcome.x, certificate, outcome.info)
        solution = self._solution(answer, outcome.solver, started, outcome.duals)
        if math.isfinite(solution.objective):
            return solution
        return dataclasses.replace(solution, objective=outcome.value)  # a hair outside a domain

    def _as_answer(self, returned: Any, name: str) -> Answer:
        answer = returned if isinstance(returned, Answer) else Answer(returned)
        try:
            x = self._as_point(answer.x, "x")
        except InputError as error:
            raise SolveError(f"The fast path {name!r} gave no usable answer: {error}") from None
        return Answer(x, answer.certificate, answer.info)

    def _solution(
        self, answer: Answer, solver: str, started: float, duals: Mapping[Any, Any] | None = None
    ) -> S:
        certificate = answer.certificate
        if certificate is None and self._holds("certify"):
            certificate = self.certify(answer.x)
        if not isinstance(certificate, Certificate):
            certificate = Certificate() if certificate is None else Certificate(certificate)
        return self._solution_class(  # type: ignore[return-value]
            x=answer.x,
            objective=self._value(answer.x),
            solver=solver,
            certificate=certificate,
            duals=duals or {},
            info=answer.info,
            **self._read_out(answer),
            seconds=perf_counter() - started,
        )

    def _facts(self) -> dict[str, Any]:
        bound = self._arguments()
        bound.apply_defaults()
        facts = {k: v for k, v in bound.arguments.items() if np.isscalar(v) or callable(v)}
        facts.pop("unlabeled", None)
        return facts | ({"extra terms": len(self._terms)} if self._terms else {})

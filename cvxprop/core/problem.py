"""`Problem`: a CVXPY statement, and what a user can ask of it."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Generic, Self

import cvxpy as cp
import numpy as np
from typing_extensions import TypeVar

from cvxprop.core.formula import documented_formulas, formula_and_terms
from cvxprop.core.immutable import Immutable
from cvxprop.core.registry import register_method, shortcut_for
from cvxprop.core.solution import Certificate, Solution
from cvxprop.core.solve import choice, solving
from cvxprop.core.solve.points import as_point, objective_at
from cvxprop.core.statement import Terms, assemble, called_x, require_dcp
from cvxprop.support.display import Displayed, Table
from cvxprop.support.errors import InputError, warn

S = TypeVar("S", bound=Solution, default=Solution)


class Problem(Immutable, Displayed, Generic[S]):
    """An optimisation problem whose definition is its CVXPY statement.

    A subclass needs only `formulate`. Its `__init__` gets copies of its arguments, and the problem
    cannot be changed afterwards. The optional hooks are `auxiliaries` and `certify`, which belong
    to the statement, and `make_solution` and `solution_warnings`, which belong to the read-out.

    Attributes
    ----------
    scale : float
        The size of a typical term of the objective. Generic solves divide by it.
    variable_scale : float
        The size of a typical entry of the variables. Generic solves divide by it too.
    variable_offset : float
        A level that all entries of `x` are near. Generic solves subtract it first.
    extra_terms : tuple
        One entry for each call of `with_terms`.

    Examples
    --------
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
    variable_scale: float = 1.0
    variable_offset: float = 0.0
    extra_terms: tuple[Terms, ...] = ()

    def __init__(self) -> None:
        pass

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.formulate is not Problem.formulate:
            for method in {cls.auxiliaries, cls.certify} - {Problem.auxiliaries, Problem.certify}:
                register_method(cls, method)

    # What a subclass defines.

    @abstractmethod
    def formulate(self) -> cp.Problem:
        """The statement, built anew, with its main variable named "x".

        Returns
        -------
        cvxpy.Problem
            The definition of the method.
        """

    def auxiliaries(self, x: np.ndarray) -> Mapping[str, Any]:
        """The best values of the other variables, by name. Any left out are minimised over.

        Parameters
        ----------
        x : ndarray
            A value of the main variable.

        Returns
        -------
        dict
            From the names of variables to their values.
        """
        return {}

    def certify(self, x: np.ndarray) -> Certificate | None:
        """A bound on the error or the gap of any point, or None if the problem knows none.

        For the problems that are one Laplacian system, this solves for the error from the point's
        residual, which can take as long as `solve`.

        Parameters
        ----------
        x : ndarray
            A value of the main variable.

        Returns
        -------
        Certificate or None
            The bound.
        """
        certificate = shortcut_for(self, "certificate", x)
        return certificate(self, x) if certificate else None

    def make_solution(self, plain: Solution) -> S:
        """The read-out: what the user gets for a point. Override it to add to the solution.

        Parameters
        ----------
        plain : Solution
            The point and how it was found, with `x` itself as its `scores`.

        Returns
        -------
        Solution
            What `solve` and `read` return.
        """
        return plain  # type: ignore[return-value]

    def solution_warnings(self, solution: S) -> list[Warning]:
        """The warnings that `solve` and `read` issue about what a solution means.

        Parameters
        ----------
        solution : Solution
            The result of `make_solution`.

        Returns
        -------
        list of Warning
            The warnings to issue.
        """
        return []

    # What a user calls.

    def to_cvxpy(self) -> cp.Problem:
        """A fresh `cvxpy.Problem`, extra terms included, whose main variable is named "x".

        Returns
        -------
        cvxpy.Problem
            The statement, which follows the DCP rules.
        """
        statement = assemble(self.formulate(), self.extra_terms)
        require_dcp(statement)
        called_x(statement.x)
        return statement.problem

    def objective(self, x: Any) -> float:
        """The objective at a point, constants included, whether or not the point is feasible.

        It is infinite outside the domain of any of its terms.

        Parameters
        ----------
        x : array_like or Solution
            A value of the main variable.

        Returns
        -------
        float
            The value.
        """
        return objective_at(self, as_point(self, x, "x"))

    def read(self, x: Any) -> S:
        """The `Solution` that any point stands for.

        Parameters
        ----------
        x : array_like or Solution
            A value of the main variable.

        Returns
        -------
        Solution
            With the certificate of `certify`, if there is one.
        """
        return self._with_warnings(solving.read(self, as_point(self, x, "x")))

    def solve(
        self,
        solver: str | None = None,
        *,
        tol: float | None = None,
        warm_start: Any = None,
        time_limit: float | None = None,
        callback: Callable[[Any], Any] | None = None,
        verbose: bool | None = None,
        n_jobs: int | None = None,
        **options: Any,
    ) -> S:
        """Solve with the first fast path that applies, the structured solver, or the generic one.

        The structured solver takes any statement that is a sum of losses with linear constraints,
        unless the generic solver would take only about a second. If it stalls, it hands over.

        Parameters
        ----------
        solver : str, optional
            The name of a fast path or of a CVXPY solver; "structured"; or "generic" for the CVXPY
            solver that suits the problem.
        tol : float, optional
            What the certificate must meet, in its own units. The default is the solver's.
        warm_start : array_like or Solution, optional
            A point to start from, for solvers that can use one.
        time_limit : float, optional
            Seconds after which to return the best point so far, with its certificate.
        callback : callable, optional
            Gets each row of the `history` as attributes, and `x`. Returning True stops the solve.
            A solver that cannot honour this or `time_limit` says so in a warning.
        verbose : bool, optional
            Whether to print the history as it grows, or a CVXPY solver's own log.
        n_jobs : int, optional
            The number of joblib's workers to share independent classes among; -1 for all.
        **options
            Passed to the solver.

        Returns
        -------
        Solution
            With an `AccuracyWarning` if its certificate does not meet `tol`.

        Examples
        --------
        >>> problem = cx.Propagation(path, [0, -1, -1, 1, -1], edge_loss=lambda d: cp.huber(d, 0.1))
        >>> problem.solve(time_limit=60).status
        'optimal'
        """
        options |= {"time_limit": time_limit, "callback": callback, "verbose": verbose}
        return self._with_warnings(
            solving.solve(self, solver, tol, warm_start, n_jobs=n_jobs, **options)
        )

    def explain(self) -> Table:
        """A table of the solvers, with the one that `solve` takes and why others do not apply.

        Under the structured solver, it lists the statement's terms as they were read.

        Returns
        -------
        Table
            It shows as text in a terminal, and as HTML in a notebook.
        """
        return choice.explain(self, own_certify=type(self).certify is not Problem.certify)

    def replace(self, **arguments: Any) -> Self:
        """A new problem with some arguments changed. Extra terms are kept.

        Parameters
        ----------
        **arguments
            Arguments of the constructor.

        Returns
        -------
        Problem
            Of the same class.
        """
        return self._rebuilt(arguments).with_terms_of(self)

    def with_terms(
        self,
        penalty: Callable[[cp.Variable], Any] | None = None,
        constraints: Callable[[cp.Variable], Any] | None = None,
    ) -> Self:
        """A new problem with a penalty and constraints added to the statement.

        Parameters
        ----------
        penalty : callable, optional
            From the variable `x` to a convex scalar.
        constraints : callable, optional
            From the variable `x` to a list of constraints, or a dict whose names then key
            `solution.duals`.

        Returns
        -------
        Problem
            Of the same class.

        Examples
        --------
        >>> problem = cx.Harmonic(path, [0, -1, -1, -1, 1])
        >>> capped = problem.with_terms(constraints=lambda x: {"cap": x[2, 0] <= 0.25})
        >>> print(round(capped.solve().duals["cap"], 4))
        0.5
        """
        for name, function in (("penalty", penalty), ("constraints", constraints)):
            if function is not None and not callable(function):
                raise InputError(f"{name} must be a function of x, such as {name}=lambda x: ...")
        given = penalty is not None or constraints is not None
        return self._extended((Terms(penalty, constraints),) if given else ())

    def with_terms_of(self, other: "Problem[Any]") -> Self:
        """A new problem with the extra terms of another added, as a subproblem needs them.

        Parameters
        ----------
        other : Problem
            A problem whose main variable means the same.

        Returns
        -------
        Problem
            Of the same class.
        """
        return self._extended(other.extra_terms)

    def _extended(self, terms: tuple[Terms, ...]) -> Self:
        extended = copy.copy(self)
        object.__setattr__(extended, "extra_terms", (*self.extra_terms, *terms))
        return extended

    def _with_warnings(self, solution: S) -> S:
        for warning in self.solution_warnings(solution):
            warn(str(warning), type(warning))
        return solution

    def _repr_html_(self) -> str:
        formula, terms = formula_and_terms(self, self._formula(), self._loss_lines)
        facts = list(self._facts().items())
        return Table(type(self).__name__, facts, formula=formula, terms=terms)._repr_html_()

    def _formula(self) -> str:
        return next(iter(documented_formulas(self)), "")

    def _loss_lines(self) -> list[str]:
        return []

    def _facts(self) -> dict[str, Any]:
        facts = {
            name: value
            for name, value in self._arguments().arguments.items()
            if (np.isscalar(value) or callable(value) or hasattr(value, "shape"))
            and name not in ("y", "unlabeled")
        }
        return facts | ({"extra terms": len(self.extra_terms)} if self.extra_terms else {})

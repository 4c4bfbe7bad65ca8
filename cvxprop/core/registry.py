"""The registry: fast paths and shortcuts, each with the statement that it is true of."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import cvxpy as cp

from cvxprop.core import providers
from cvxprop.core.applicability import Claim
from cvxprop.core.protocol import ProblemLike
from cvxprop.support.errors import InputError, is_ours

Function = TypeVar("Function", bound=Callable[..., Any])
T = TypeVar("T")

# Each kind of shortcut, and whether it is still true after `with_terms`.
_SURVIVES_TERMS = {
    "shape": True,
    "objective": False,
    "certificate": False,
    "generic": True,
    "hint": True,
    "judge": True,
    "steps": True,
    "batch": False,
    "held_out": False,
    "influence": False,
}

_paths: WeakKeyDictionary[type, dict[str, FastPath]] = WeakKeyDictionary()
_shortcuts: WeakKeyDictionary[type, dict[str, FastPath]] = WeakKeyDictionary()
_methods: WeakKeyDictionary[type, dict[Any, Claim]] = WeakKeyDictionary()


@dataclass(frozen=True)
class FastPath:
    """A solver or a shortcut, and when it may run. One without a `claim` is for any statement."""

    name: str
    function: Callable[..., Any]
    claim: Claim | None = None
    applies: Callable[[Any], Any] | None = None
    tol: float | None = None
    automatic: bool = True
    with_terms: bool = False

    def obstacle(self, problem: ProblemLike[Any]) -> str | None:
        """Why this cannot solve the problem, or None if it can."""
        if self.claim and (
            objection := self.claim.objection(problem, despite_terms=self.with_terms)
        ):
            return objection
        reason = self.applies(problem) if self.applies else None
        if reason is None or isinstance(reason, str):
            return reason or None
        return None if reason else "its applies= test returned False"

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    def run(self, problem: Any, tol: float, warm_start: Any = None, **options: Any) -> Any:
        """Call the function, with `tol` and `warm_start` if it takes them."""
        parameters = self._parameters
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        if not takes_all and (unknown := sorted(options.keys() - parameters.keys())):
            raise InputError(
                f"The fast path {self.name!r} has no option {unknown[0]!r}. "
                "To pass options to a CVXPY solver, name that solver."
            )
        for name, value in (("tol", tol), ("warm_start", warm_start)):
            if value is not None and (takes_all or name in parameters):
                options[name] = value
        return self.function(problem, **options)


def fast_path(
    problem_class: type[ProblemLike[Any]],
    *,
    name: str | None = None,
    applies: Callable[[Any], str | None] | None = None,
    tol: float | None = None,
    with_terms: bool = False,
) -> Callable[[Function], Function]:
    """Register a function as a solver of the statement of `problem_class`.

    The function gets the problem, and `tol=`, `warm_start=` and the options of `solve` if it takes
    them. It returns `x`, or an `Answer`. It stops applying after `with_terms`, and in a subclass
    that overrides `formulate`, or a member that the statement reads and the function does not. On
    a built-in problem, yours runs only when named, or in `verify`.

    Parameters
    ----------
    problem_class : type
        The subclass of `Problem` whose statement the function solves.
    name : str, optional
        The name to give to `solve`. The default is the function's.
    applies : callable, optional
        A function of the problem that returns a reason when the solver must not run, or None.
    tol : float, optional
        The solver's default tolerance, in place of 1e-6.
    with_terms : bool
        Whether it still applies after `with_terms`, because it passes the extra terms on to
        subproblems, by `with_terms_of`.

    Returns
    -------
    callable
        A decorator, which returns the function unchanged.

    Examples
    --------
    >>> class Nearest(cx.Problem):
    ...     def formulate(self):
    ...         return cp.Problem(cp.Minimize(cp.sum_squares(cp.Variable(2, name="x") - 3)))
    >>> @cx.fast_path(Nearest, name="direct")
    ... def direct(problem):
    ...     return np.full(2, 3.0)
    >>> cx.verify(Nearest()).ok
    True
    """
    _require_problem_class(problem_class, "fast_path")

    def register(function: Function) -> Function:
        key = name or getattr(function, "__name__", "")
        if not key or key.lower() == "generic" or key in cp.settings.SOLVERS:
            raise InputError(f"{key!r} cannot name a fast path: choose another name=.")
        built_in = is_ours(getattr(function, "__module__", None))
        if not built_in:
            _import_providers()
        paths = _paths.setdefault(problem_class, {})
        if key in paths and _identity(paths[key].function) != _identity(function):
            raise InputError(
                f"{problem_class.__name__} already has a fast path named {key!r}, "
                f"{_identity(paths[key].function)}. Choose another name=."
            )
        automatic = built_in or not is_ours(problem_class.__module__)
        paths[key] = FastPath(
            key, function, _claim(function, problem_class), applies, tol, automatic, with_terms
        )
        return function

    return register


def shortcut(
    problem_class: type[ProblemLike[Any]],
    kind: str,
    *,
    applies: Callable[[Any], str | None] | None = None,
) -> Callable[[Function], Function]:
    """Register a quicker way to something that the statement of `problem_class` defines.

    Like a fast path, it is turned off wherever the statement may differ. `verify` judges by the
    statement, so it believes neither a quick objective nor a certificate.

    Parameters
    ----------
    problem_class : type
        The subclass of `Problem` whose statement the function is true of.
    kind : {"shape", "objective", "certificate"}
        "shape" is a function of the problem that gives the shape of `x`. The others are functions
        of `(problem, x)` that give the objective, and a `Certificate` or None.
    applies : callable, optional
        A function of the problem that returns a reason when the shortcut is not true, or None.

    Returns
    -------
    callable
        A decorator, which returns the function unchanged.

    Examples
    --------
    >>> class Nearest(cx.Problem):
    ...     def formulate(self):
    ...         return cp.Problem(cp.Minimize(cp.sum_squares(cp.Variable(2, name="x") - 3)))
    >>> @cx.shortcut(Nearest, "certificate")
    ... def distance(problem, x):
    ...     return cx.Certificate(np.abs(x - 3).max(), "error")
    >>> Nearest().read([3.0, 3.5]).certificate
    0.5
    """
    _require_problem_class(problem_class, "shortcut")
    if kind not in _SURVIVES_TERMS:
        raise InputError(f'kind must be "shape", "objective" or "certificate"; got {kind!r}.')

    def register(function: Function) -> Function:
        if is_ours(problem_class.__module__) and not is_ours(getattr(function, "__module__", "")):
            raise InputError(f"Register your shortcut on a subclass of {problem_class.__name__}.")
        _shortcuts.setdefault(problem_class, {})[kind] = FastPath(
            kind,
            function,
            _claim(function, problem_class),
            applies,
            with_terms=_SURVIVES_TERMS[kind],
        )
        return function

    return register


def claim_method(problem_class: type[ProblemLike[Any]], method: Callable[..., Any]) -> None:
    """Tie a method such as `certify` to the first statement that it is found with."""
    inherited = any(method in claims for claims in _along(_methods, problem_class))
    if not inherited or any(method is member for member in vars(problem_class).values()):
        _methods.setdefault(problem_class, {})[method] = _claim(method, problem_class)


def method_objection(
    problem: ProblemLike[Any], method: Callable[..., Any], *, despite_terms: bool = False
) -> str | None:
    """Why a method given to `claim_method` says nothing about this problem, or None."""
    found = (claims[method] for claims in _along(_methods, type(problem)) if method in claims)
    claim = next(found, None) or _claim(method, type(problem))
    return claim.objection(problem, despite_terms=despite_terms)


def fast_paths(problem: ProblemLike[Any]) -> list[FastPath]:
    """The fast paths of the problem's class, then those it inherits."""
    _import_providers()
    found: dict[str, FastPath] = {}
    for paths in _along(_paths, type(problem)):
        for name, path in paths.items():
            found.setdefault(name, path)
    return list(found.values())


def shortcut_for(problem: ProblemLike[Any], kind: str) -> Callable[..., Any] | None:
    """The function of this kind that is true of the problem, if there is one."""
    _import_providers()
    for shortcuts in _along(_shortcuts, type(problem)):
        if kind in shortcuts and not shortcuts[kind].obstacle(problem):
            return shortcuts[kind].function
    return None


def _claim(function: Callable[..., Any], problem_class: type[ProblemLike[Any]]) -> Claim:
    return Claim(function, problem_class, problem_class.formulate)


def _along(table: Mapping[type, T], cls: type) -> Iterator[T]:
    return (table[owner] for owner in cls.__mro__ if owner in table)


def _require_problem_class(value: Any, decorator: str) -> None:
    if not (isinstance(value, type) and hasattr(value, "formulate")):
        raise InputError(f"{decorator} takes a subclass of Problem: write @{decorator}(MyProblem).")


def _import_providers() -> None:
    for module in providers:
        importlib.import_module(module)


def _identity(function: Callable[..., Any]) -> str:
    """Equal for two runs of one notebook cell, and different for two functions."""
    return f"{function.__module__}.{getattr(function, '__qualname__', repr(function))}"

"""The fast-path registry: claims that a function solves one statement."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from cvxprop.support.errors import InputError, is_ours

if TYPE_CHECKING:
    from cvxprop.core.problem import Problem

Solver = TypeVar("Solver", bound=Callable[..., Any])

# Modules that register fast paths. They are imported on first use, so that importing the package
# is instant and a problem unpickled in a new process still finds its solvers.
providers: list[str] = []
_paths: WeakKeyDictionary[type, dict[str, FastPath]] = WeakKeyDictionary()


@dataclass(frozen=True)
class FastPath:
    """A solver, the class whose statement it solves, and when it may run."""

    name: str
    function: Callable[..., Any]
    statement: Callable[..., Any] | None = None
    applies: Callable[[Any], Any] | None = None
    tol: float | None = None
    automatic: bool = True

    def obstacle(self, problem: Problem[Any]) -> str | None:
        """Why this cannot solve the problem, or None if it can."""
        if type(problem).formulate is not self.statement:
            return f"{type(problem).__name__} overrides formulate(), so it states another problem"
        if problem._terms:
            return "with_terms() changed the statement"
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
    problem_class: type[Problem[Any]],
    *,
    name: str | None = None,
    applies: Callable[[Any], str | None] | None = None,
    tol: float | None = None,
) -> Callable[[Solver], Solver]:
    """Register a function as a solver of the statement of `problem_class`.

    The function gets the problem, and `tol=` and `warm_start=` if it takes them. It returns `x`,
    or an `Answer`. `applies(problem)` returns a reason when it must not run, and `tol` is its
    default tolerance. On a built-in problem, yours runs only when named, or in `verify`.

    >>> class Nearest(cx.Problem):
    ...     def formulate(self):
    ...         return cp.Problem(cp.Minimize(cp.sum_squares(cp.Variable(2, name="x") - 3)))
    >>> @cx.fast_path(Nearest, name="direct")
    ... def direct(problem):
    ...     return np.full(2, 3.0)
    >>> cx.verify(Nearest()).ok
    True
    """
    if not (isinstance(problem_class, type) and hasattr(problem_class, "formulate")):
        raise InputError("fast_path takes a subclass of Problem: write @fast_path(MyProblem).")

    def register(function: Solver) -> Solver:
        import cvxpy as cp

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
        paths[key] = FastPath(key, function, problem_class.formulate, applies, tol, automatic)
        return function

    return register


def fast_paths(problem: Problem[Any]) -> list[FastPath]:
    """The fast paths of the problem's class, then those it inherits."""
    _import_providers()
    found: dict[str, FastPath] = {}
    for owner in type(problem).__mro__:
        for name, path in _paths.get(owner, {}).items():
            found.setdefault(name, path)
    return list(found.values())


def _import_providers() -> None:
    for module in providers:
        importlib.import_module(module)


def _identity(function: Callable[..., Any]) -> str:
    """Equal for two runs of one notebook cell, and different for two functions."""
    return f"{function.__module__}.{getattr(function, '__qualname__', repr(function))}"

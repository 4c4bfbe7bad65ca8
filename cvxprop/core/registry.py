"""The registry: fast paths and shortcuts, each with the statement that it is true of."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

import cvxpy as cp

from cvxprop.core import providers
from cvxprop.core.applicability import Applicability
from cvxprop.core.protocol import ProblemLike
from cvxprop.core.solution import DEFAULT_TOL
from cvxprop.support.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
T = TypeVar("T")

# Each kind of shortcut, and whether it is still true after `with_terms`.
_SURVIVES_TERMS = {
    "shape": True,
    "objective": False,
    "certificate": False,
    "generic": True,
    "hint": True,
    "judge": True,  # the statement that points are evaluated by; a released key
    "steps": True,
    "batch": False,
    "held_out": False,
    "influence": False,
    "ranks": False,  # of each score among the labels' own, for prediction sets
    "gradient": False,
    "symbolic": True,  # the statement with Parameters for its graph and targets
}
_OF_SCORES = ("held_out", "influence")  # these are true of one read-out too

_paths: WeakKeyDictionary[type, dict[str, FastPath]] = WeakKeyDictionary()
_shortcuts: WeakKeyDictionary[type, dict[str, FastPath]] = WeakKeyDictionary()
_methods: WeakKeyDictionary[type, dict[Any, Callable[..., Any]]] = WeakKeyDictionary()
_built_in: WeakSet[type] = WeakSet()  # the classes that have a built-in registration


@dataclass(frozen=True)
class FastPath:
    """A solver or a shortcut, and when it may run. With no `applicability`, on any statement."""

    name: str
    function: Callable[..., Any]
    applicability: Applicability | None = None
    applies: Callable[[Any], Any] | None = None
    tol: float | None = None
    automatic: bool = True

    def obstacle(
        self, problem: ProblemLike[Any], call: Callable[[Any], Any] | None = None
    ) -> str | None:
        """Why this cannot solve the problem, or None. `call` runs it, if it needs arguments."""
        call = call or (lambda copy: self.run(copy, self.tol or DEFAULT_TOL))
        if self.applicability and (objection := self.applicability.objection(problem, call)):
            return objection
        reason = self.applies(problem) if self.applies else None
        if reason is None or isinstance(reason, str):
            return reason or None
        return None if reason else "its applies= test returned False"

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    def takes(self, option: str) -> bool:
        """Whether the function has a parameter of this name, or takes any."""
        kinds = (parameter.kind for parameter in self._parameters.values())
        return option in self._parameters or inspect.Parameter.VAR_KEYWORD in kinds

    def run(self, problem: Any, tol: float, warm_start: Any = None, **options: Any) -> Any:
        """Call the function, with `tol` and `warm_start` if it takes them."""
        if unknown := sorted(name for name in options if not self.takes(name)):
            raise InputError(
                f"The fast path {self.name!r} has no option {unknown[0]!r}. "
                "To pass options to a CVXPY solver, name that solver."
            )
        for name, value in (("tol", tol), ("warm_start", warm_start)):
            if value is not None and self.takes(name):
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
    that overrides `formulate`, or a member that the statement reads and the function does not. To
    find that out, both are run on a copy of such a subclass's problem. On a built-in problem,
    yours runs only when named, or in `verify`.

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
    _import_providers()
    return register_path(problem_class, name=name, applies=applies, tol=tol, with_terms=with_terms)


def shortcut(
    problem_class: type[ProblemLike[Any]],
    kind: str,
    *,
    applies: Callable[[Any], str | None] | None = None,
) -> Callable[[Function], Function]:
    """Register a quicker way to something that the statement of `problem_class` defines.

    Like a fast path, it is turned off wherever the statement may differ. `verify` goes by the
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

    _import_providers()
    if problem_class in _built_in:
        raise InputError(f"Register your shortcut on a subclass of {problem_class.__name__}.")
    return register_shortcut(problem_class, kind, applies=applies)


def register_path(
    owner: type[ProblemLike[Any]],
    *,
    name: str | None = None,
    applies: Callable[[Any], str | None] | None = None,
    tol: float | None = None,
    with_terms: bool = False,
    built_in: bool = False,
) -> Callable[[Function], Function]:
    """`fast_path`. Beside a `built_in` one, others run only when they are named."""

    def register(function: Function) -> Function:
        key = name or getattr(function, "__name__", "")
        if not key or key.lower() == "generic" or key in cp.settings.SOLVERS:
            raise InputError(f"{key!r} cannot name a fast path: choose another name=.")
        paths = _paths.setdefault(owner, {})
        if key in paths and _identity(paths[key].function) != _identity(function):
            raise InputError(
                f"{owner.__name__} already has a fast path named {key!r}, "
                f"{_identity(paths[key].function)}. Choose another name=."
            )
        where = Applicability(function, owner, owner.formulate, built_in, with_terms)
        paths[key] = FastPath(
            key, function, where, applies, tol, built_in or owner not in _built_in
        )
        return function

    if built_in:
        _built_in.add(owner)
    return register


def register_shortcut(
    owner: type[ProblemLike[Any]],
    kind: str,
    *,
    applies: Callable[[Any], str | None] | None = None,
    built_in: bool = False,
) -> Callable[[Function], Function]:
    """`shortcut`. Beside a `built_in` one, the class takes no others."""

    def register(function: Function) -> Function:
        where = Applicability(
            function, owner, owner.formulate, built_in, _SURVIVES_TERMS[kind], kind in _OF_SCORES
        )
        _shortcuts.setdefault(owner, {})[kind] = FastPath(kind, function, where, applies)
        return function

    if built_in:
        _built_in.add(owner)
    return register


def register_method(owner: type[ProblemLike[Any]], method: Callable[..., Any]) -> None:
    """Tie a method such as `certify` to the first statement that it is found with."""
    inherited = any(method in methods for methods in _along(_methods, owner))
    if not inherited or any(method is member for member in vars(owner).values()):
        _methods.setdefault(owner, {})[method] = owner.formulate


def method_objection(
    problem: ProblemLike[Any], method: Callable[..., Any], x: Any, *, despite_terms: bool = False
) -> str | None:
    """Why a method given to `register_method` says nothing about `x` in this problem, or None."""
    _import_providers(problem)
    cls = type(problem)
    owner = next((base for base in cls.__mro__ if method in _methods.get(base, ())), cls)
    statement = _methods.get(owner, {}).get(method, cls.formulate)
    where = Applicability(method, owner, statement, owner in _built_in, despite_terms)
    return where.objection(problem, lambda copy: method(copy, x))


def fast_paths(problem: ProblemLike[Any]) -> list[FastPath]:
    """The fast paths of the problem's class, then those it inherits."""
    _import_providers(problem)
    found: dict[str, FastPath] = {}
    for paths in _along(_paths, type(problem)):
        for name, path in paths.items():
            found.setdefault(name, path)
    return list(found.values())


def shortcut_for(
    problem: ProblemLike[Any], kind: str, *arguments: Any
) -> Callable[..., Any] | None:
    """The function of this kind that is true of the problem, given its other `arguments`."""
    _import_providers(problem)
    for shortcuts in _along(_shortcuts, type(problem)):
        if found := shortcuts.get(kind):
            call = partial(_with_arguments, found.function, arguments)
            if not found.obstacle(problem, call):
                return found.function
    return None


def _with_arguments(function: Callable[..., Any], arguments: tuple[Any, ...], problem: Any) -> Any:
    return function(problem, *arguments)


def _along(table: Mapping[type, T], cls: type) -> Iterator[T]:
    return (table[owner] for owner in cls.__mro__ if owner in table)


def _require_problem_class(value: Any, decorator: str) -> None:
    if not (isinstance(value, type) and hasattr(value, "formulate")):
        raise InputError(f"{decorator} takes a subclass of Problem: write @{decorator}(MyProblem).")


def _import_providers(problem: Any = None) -> None:
    """They have nothing for the problem of `cx.solve`, whose first call need not wait for them."""
    is_plain = type(problem).__module__.startswith(f"{__package__}.")
    for module in () if is_plain else providers:
        importlib.import_module(module)


def _identity(function: Callable[..., Any]) -> str:
    """Equal for two runs of one notebook cell, and different for two functions."""
    return f"{function.__module__}.{getattr(function, '__qualname__', repr(function))}"

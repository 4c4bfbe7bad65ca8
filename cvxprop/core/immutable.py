"""Objects that take copies of their arguments, keep them for `replace`, and then do not change."""

import inspect
from abc import ABCMeta
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, Self, TypeVar
from weakref import WeakSet

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.graphs.graph import as_graph
from cvxprop.support.checks import read_only
from cvxprop.support.errors import InputError
from cvxprop.support.moved import with_current_names

_MUTABLE = list | dict | pd.Series | pd.DataFrame | pd.Categorical
_UNSET = object()


Constructor = TypeVar("Constructor", bound=Callable[..., None])

_sharing: WeakSet[Callable[..., None]] = WeakSet()


def shares_arguments(constructor: Constructor) -> Constructor:
    """Mark an `__init__` that changes no argument, and takes its `graph` as a `Graph`.

    It gets the very copies that are kept for `replace`, and not copies of those.
    """
    _sharing.add(constructor)
    return constructor


class CopiesArguments(ABCMeta):
    """Calls `__init__` with copies. As a metaclass, it also serves dataclasses."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        """Make an instance, and seal it."""
        if shares := cls.__init__ in _sharing:  # type: ignore[misc]
            args, kwargs = _with_graph_read(cls, args, kwargs)
        args, kwargs = kept = _copied(args, kwargs)
        if not shares:
            args, kwargs = _copied(args, kwargs)
        made = super().__call__(*args, **kwargs)
        made._seal(kept)  # noqa: SLF001  of this module
        return made

    @property
    def __signature__(cls) -> inspect.Signature:
        return inspect.signature(cls.__init__.__get__(cls))  # type: ignore[misc]


def _with_graph_read(cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """A `Graph` is its own copy, and problems made by `replace` can share its caches."""
    if "graph" in kwargs:
        return args, kwargs | {"graph": as_graph(kwargs["graph"])}
    if args and cls.__init__.__code__.co_varnames[1:2] == ("graph",):  # type: ignore[misc]
        return (as_graph(args[0]), *args[1:]), kwargs
    return args, kwargs


def _copied(args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return tuple(map(_copy, args)), {name: _copy(value) for name, value in kwargs.items()}


def _copy(value: Any) -> Any:
    if type(value) in (list, tuple) and len(value) and not np.isscalar(value[0]):
        return type(value)(map(_copy, value))
    if isinstance(value, np.ndarray) and value.flags.owndata and not value.flags.writeable:
        return value
    if isinstance(value, np.ndarray):
        return value.copy(order="K")
    return value.copy() if isinstance(value, _MUTABLE) or sp.issparse(value) else value


class Immutable(metaclass=CopiesArguments):
    """Attributes can be set in `__init__` only, except to name CVXPY's objects."""

    _call: tuple[Any, dict[str, Any]]
    _assignments: dict[str, list[int]]

    def __setattr__(self, name: str, value: Any) -> None:
        before = inspect.getattr_static(self, name, _UNSET)
        if "_call" not in vars(self):
            self._record(name, before, value)
        elif not (_is_cvxpy(value) and (before is None or before is _UNSET or _is_cvxpy(before))):
            raise self._refusal(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if "_call" in vars(self):
            raise self._refusal(name)
        super().__delattr__(name)

    def _record(self, name: str, before: Any, value: Any) -> None:
        log = vars(self).setdefault("_log", [])
        # `self.weights *= 2` assigns the array that is there already.
        if _differs(before, value) or (isinstance(value, np.ndarray) and value.flags.writeable):
            log.append((name, _author(type(self)), value))

    def _seal(self, call: tuple[Any, dict[str, Any]]) -> None:
        cls, log = type(self), vars(self).pop("_log", [])
        authors: dict[str, list[int]] = {}
        for name, author, _ in log:
            authors.setdefault(name, []).append(author)
        last = {name: value for name, _, value in log}
        for name, value in vars(self).items():  # some may have been set past `__setattr__`
            before = last[name] if name in last else inspect.getattr_static(cls, name, _UNSET)
            if _differs(before, value) and not isinstance(before, cached_property):
                authors.setdefault(name, []).append(_constructor(cls))
        vars(self).update(_call=call, _assignments=authors)

    def _refusal(self, name: str) -> AttributeError:
        if name in inspect.signature(type(self)).parameters:
            remedy = f"use replace({name}=...) to make another"
        else:
            remedy = f"set {name} in __init__, or make it a local variable or a cached_property"
        return AttributeError(f"{type(self).__name__} is immutable; {remedy}.")

    def __getstate__(self) -> tuple[dict[str, Any], list[str]]:
        arrays = {key: v for key, v in vars(self).items() if isinstance(v, np.ndarray)}
        return vars(self), [key for key, array in arrays.items() if not array.flags.writeable]

    def __setstate__(self, state: tuple[dict[str, Any], list[str]]) -> None:
        attributes, locked = state
        for name in locked:  # pickle forgets the flag
            read_only(attributes[name])
        vars(self).update(with_current_names(type(self), attributes))
        if "_assignments" not in attributes:  # earlier releases kept only what was set twice
            twice = [len(type(self).__mro__) - 1, _constructor(type(self))]
            names = vars(self).pop("_reassigned", ())
            first = {name: twice[:1] for name in vars(self) if not hasattr(type(self), name)}
            vars(self).update(_assignments=first | dict.fromkeys(names, twice))

    def _arguments(self) -> inspect.BoundArguments:
        args, kwargs = self._call
        bound = inspect.signature(type(self)).bind(*args, **kwargs)
        bound.apply_defaults()
        return bound

    def _rebuilt(self, changes: dict[str, Any]) -> Self:
        bound = self._arguments()
        kinds = {name: p.kind for name, p in bound.signature.parameters.items()}
        extras = {}
        for name, value in changes.items():
            if name in kinds:
                bound.arguments[name] = value
            elif inspect.Parameter.VAR_KEYWORD in kinds.values():
                extras[name] = value
            else:
                raise InputError(
                    f"{type(self).__name__} has no argument {name!r}; it has {', '.join(kinds)}."
                )
        return type(self)(*bound.args, **bound.kwargs | extras)


def assignments(made: Any) -> dict[str, list[int]]:
    """For each attribute set in `__init__`, the classes that set it, by place in the MRO."""
    return getattr(made, "_assignments", {})


def _author(cls: type) -> int:
    """The most derived class that has a method running, within the innermost constructor."""
    methods, frame = _methods(cls), inspect.currentframe()
    places: list[int] = []
    while frame and frame.f_code is not CopiesArguments.__call__.__code__:
        if found := methods.get(id(frame.f_code)):
            place, name = found
            places.append(place)
            if name == "__init__":
                return min(places)
        frame = frame.f_back
    return min([_constructor(cls), *places])


@lru_cache
def _methods(cls: type) -> dict[int, tuple[int, str]]:
    """By the id of each method's code, the place of its class in the MRO, and its name."""
    return {
        id(getattr(inspect.unwrap(member), "__code__", member.__code__)): (place, name)
        for place, base in reversed(list(enumerate(cls.__mro__)))
        for name, member in vars(base).items()
        if inspect.isfunction(member)
    }


def _constructor(cls: type) -> int:
    return next(place for place, base in enumerate(cls.__mro__) if "__init__" in vars(base))


def _differs(before: Any, after: Any) -> bool:
    if isinstance(before, tuple) and isinstance(after, tuple) and len(before) == len(after):
        return any(map(_differs, before, after))
    return before is not after and not (np.isscalar(before) and np.array_equal(before, after))


def _is_cvxpy(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_cvxpy, value.values() if isinstance(value, dict) else value))
    return isinstance(value, cp.Expression | cp.Constraint | cp.Problem | cp.Minimize | cp.Maximize)

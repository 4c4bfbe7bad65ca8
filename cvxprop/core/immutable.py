"""Objects that take copies of their arguments, keep them for `replace`, and then do not change."""

import inspect
from abc import ABCMeta
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.graphs.graph import as_graph
from cvxprop.support.checks import read_only
from cvxprop.support.errors import InputError, is_ours
from cvxprop.support.moved import with_current_names

_MUTABLE = list | dict | pd.Series | pd.DataFrame | pd.Categorical
_UNSET = object()


class CopiesArguments(ABCMeta):
    """Calls `__init__` with copies. As a metaclass, it also serves dataclasses."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        """Make an instance, and seal it."""
        if built_in := is_ours(cls.__init__.__module__):  # type: ignore[misc]
            args, kwargs = _with_graph_read(cls, args, kwargs)
        args, kwargs = kept = _copied(args, kwargs)
        if not built_in:  # a user's constructor may change what it gets
            args, kwargs = _copied(args, kwargs)
        made = super().__call__(*args, **kwargs)
        vars(made)["_call"] = kept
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

    def __setattr__(self, name: str, value: Any) -> None:
        before = inspect.getattr_static(self, name, _UNSET)
        if "_call" not in vars(self):
            if isinstance(before, cached_property) or _differs(vars(self).get(name, value), value):
                vars(self)["_reassigned"] = {*reassigned(self), name}
        elif not (_is_cvxpy(value) and (before is None or before is _UNSET or _is_cvxpy(before))):
            raise self._refusal(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if "_call" in vars(self):
            raise self._refusal(name)
        super().__delattr__(name)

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


def reassigned(made: Immutable) -> set[str]:
    """The attributes that `__init__` set although they had a value, or a way to compute one."""
    return vars(made).get("_reassigned", set())


def _differs(before: Any, after: Any) -> bool:
    if isinstance(before, tuple) and isinstance(after, tuple) and len(before) == len(after):
        return any(map(_differs, before, after))
    return before is not after and not (np.isscalar(before) and np.array_equal(before, after))


def _is_cvxpy(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_cvxpy, value.values() if isinstance(value, dict) else value))
    return isinstance(value, cp.Expression | cp.Constraint | cp.Problem | cp.Minimize | cp.Maximize)

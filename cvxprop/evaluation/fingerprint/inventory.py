"""All that a value holds, followed through the user's classes, modules and instances."""

import functools
import pickle
import re
from collections.abc import Iterator
from contextlib import suppress
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from cvxprop.evaluation.fingerprint.arguments import counted_arguments
from cvxprop.evaluation.fingerprint.format1 import contents, counts_by_name, enclosed
from cvxprop.evaluation.fingerprint.ownership import is_library, is_users
from cvxprop.evaluation.fingerprint.references import references

_DESCRIPTORS = {
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    functools.cached_property: ("func",),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.singledispatchmethod: ("func",),
}
# What Python and scikit-learn write into a namespace by themselves.
_BOOKKEEPING = re.compile(r"__\w+__|_abc_impl|_sklearn_\w+|set_\w+_request")


class Inventory:
    """A value as a flat list of `leaves`, each of which can be hashed whole.

    `exceeds_format_1` says that it holds something to which that fingerprint is blind.
    """

    def __init__(self, value: Any) -> None:
        self.leaves: list[Any] = []
        self.exceeds_format_1 = False
        opened: dict[int, tuple[int, Any]] = {}  # keeps each value, so that no id is used twice
        waiting = [value]
        while waiting:
            value = waiting.pop()
            if id(value) in opened:
                self.leaves.append(f"as number {opened[id(value)][0]}")
            elif (parts := self._parts(value)) is None:
                self.leaves.append(value)
            else:
                if _has_identity(value):
                    opened[id(value)] = len(opened), value
                self.leaves.append(f"{len(parts)} parts")
                waiting += reversed(parts)

    def _parts(self, value: Any) -> list[Any] | None:
        if value is None or type(value) in (bool, int, float, str, bytes):
            return None
        if isinstance(value, FunctionType):
            return self._of_function(value) if is_users(value) else self._of_library_function(value)
        if isinstance(value, ModuleType):
            return self._beyond(_members(value)) if is_users(value) else [value.__name__]
        if isinstance(value, type):
            return self._of_class(value) if is_users(value) else [_name(value)]
        if hasattr(value, "get_params"):
            return [type(value), counted_arguments(value), _fitted_state(value)]
        if not is_users(value) and (parts := contents(value)) is not None:
            return parts
        parts = _of_object(value)
        return None if parts is None else self._beyond(parts)

    def _beyond(self, parts: list[Any]) -> list[Any]:
        self.exceeds_format_1 = True
        return parts

    def _of_class(self, cls: type) -> list[Any]:
        metaclass = type(cls) if is_users(type(cls)) else None
        return self._beyond([cls.__name__, cls.__bases__, metaclass, _members(cls)])

    def _of_function(self, function: FunctionType) -> list[Any]:
        used = [self._follow(*reference) for reference in references(function)]
        attributes = [item for item in _members(function) if item[0] != "__wrapped__"]
        parts = [
            function.__code__,
            function.__defaults__,
            function.__kwdefaults__,
            used,
            attributes,
        ]
        poses_as_library = counts_by_name(function.__module__)
        return self._beyond(parts) if attributes or poses_as_library else parts

    def _of_library_function(self, function: FunctionType) -> list[Any]:
        if _is_known_by_name(function):
            return [_name(function)]
        # A decorator's wrapper, or what a factory made: its closure holds what it was given.
        parts = [function.__code__.co_qualname, function.__defaults__, enclosed(function)]
        return self._beyond(parts) if counts_by_name(function.__module__) else parts

    def _follow(self, value: Any, attributes: list[str]) -> Any:
        """What `pkg.mod.loss` stands for, so that the rest of those modules does not count."""
        for name in attributes:
            if not (isinstance(value, ModuleType) and is_users(value)):
                break
            self.exceeds_format_1 = True
            value = getattr(value, name, None)
        return value


def _has_identity(value: Any) -> bool:
    """Whether two equal tuples are one object is up to the interpreter, and must not count."""
    return type(value) not in (tuple, frozenset, CodeType)


def _name(value: FunctionType | type) -> str:
    home = "" if counts_by_name(value.__module__) else value.__module__
    return f"{home}.{value.__name__}"


def _is_known_by_name(function: FunctionType) -> bool:
    in_library = not is_users(function) and is_library(function.__module__ or "")
    return in_library and "<locals>" not in function.__qualname__


def _members(owner: Any) -> list[tuple[str, Any]]:
    return [
        (name, member)
        for name, member in sorted(vars(owner).items())
        if not _BOOKKEEPING.fullmatch(name) or isinstance(member, (FunctionType, *_DESCRIPTORS))
        if not name.startswith("__annotate")  # from Python 3.14, annotations are a function
    ]


def _fitted_state(estimator: Any) -> dict[str, Any] | None:
    state = getattr(estimator, "__dict__", {})
    return state if any(name.endswith("_") for name in state) else None


def _of_object(value: Any) -> list[Any] | None:
    """The parts of an object whose pickle would miss an edit, or differ between processes."""
    for kind, names in _DESCRIPTORS.items():
        if isinstance(value, kind):
            return [type(value), *(getattr(value, name) for name in names)]
    if type(value).__module__ == "_thread" and hasattr(value, "acquire"):  # a lock holds no data
        return [type(value)]
    in_hash_order = type(value) is frozenset and not all(isinstance(v, Number) for v in value)
    if not (in_hash_order or _holds_code(value)):
        return None
    if isinstance(value, set | frozenset):
        return [type(value), *sorted(value, key=lambda v: getattr(v, "__qualname__", repr(v)))]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if not is_users(value) and (wrapped := _wrapped(value)) is not None:
        return [type(value), wrapped]  # the rest is a cache, or compiled code
    return [type(value), *_state(value)]


def _wrapped(value: Any) -> Any:
    return getattr(value, "__dict__", {}).get("__wrapped__")


def _state(value: Any) -> list[Any]:
    """What pickle would store of an object, or its attributes if it cannot be pickled."""
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:
        recipe = None
    if not isinstance(recipe, tuple):
        return [getattr(value, "__dict__", None) or repr(value)]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


class _CodeFinder(pickle.Pickler):
    """Walks an object as pickle does, and stops at code that pickle would only name."""

    found = False

    def reducer_override(self, value: Any) -> Any:
        if _is_code(value):
            self.found = True
            raise pickle.PicklingError
        return NotImplemented


def _is_code(value: Any) -> bool:
    if isinstance(value, FunctionType):
        return not _is_known_by_name(value)
    if isinstance(value, ModuleType) or is_users(value):
        return True
    return (wrapped := _wrapped(value)) is not None and _is_code(wrapped)


def _holds_code(value: Any) -> bool:
    nowhere = SimpleNamespace(write=lambda _: None)
    finder = _CodeFinder(nowhere, protocol=5, buffer_callback=lambda _: None)  # copies no array
    with suppress(Exception):  # code was found, or something else that cannot be pickled
        finder.dump(value)
    return finder.found

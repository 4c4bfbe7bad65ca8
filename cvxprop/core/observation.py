"""Which members of an object a function reads, seen by running it on an instrumented copy."""

import gc
import inspect
import warnings
from collections.abc import Callable, Collection, Iterator, MutableMapping
from contextlib import suppress
from functools import cached_property
from types import CellType
from typing import Any

from cvxprop.core.immutable import assignments

ALL = "*"  # reported for a read that may depend on any member
_INTROSPECTION = ("__dict__", "__mro__", "__bases__", "__name__", "__qualname__", "__module__")


def observed(original: Any, note: Callable[[str], None], unobserved: Collection[str] = ()) -> Any:
    """A copy that calls `note` with the name of each member that is read from it or its class.

    The `unobserved` methods are the original's, so what they read is not noted.
    """
    cls, is_ready = type(original), False

    class Meta(type(cls)):  # type: ignore[misc]
        def __getattribute__(self, name: str) -> Any:
            if is_ready:
                note(ALL if name in _INTROSPECTION else name)
            return super().__getattribute__(name)

    class Observer:
        __setattr__ = object.__setattr__

        def __init_subclass__(cls) -> None:
            """The user's own hook is not for this class."""

        def __getattribute__(self, name: str) -> Any:
            if name == "__dict__":
                return _Attributes(object.__getattribute__(self, name), note)
            note(name)
            if name in unobserved:
                return getattr(original, name)
            if _refers_to(value := super().__getattribute__(name), original):
                note(ALL)
            return value

    def noting(name: str) -> Callable[..., Any]:
        def method(*arguments: Any, **options: Any) -> Any:
            note(name)
            return getattr(cls, name)(*arguments, **options)

        return method

    # Python finds special methods without `__getattribute__`.
    members = {name: inspect.getattr_static(cls, name) for name in dir(cls) if name[:2] == "__"}
    special = {n for n, m in members.items() if inspect.isfunction(m)} - vars(Observer).keys()
    copy: Any = object.__new__(Meta(cls.__name__, (Observer, cls), {n: noting(n) for n in special}))
    assigned = assignments(original)
    for name, value in list(vars(original).items()):
        # A cached value is left out, since it would hide what it was computed from.
        if name in assigned or not isinstance(getattr(cls, name, None), cached_property):
            object.__getattribute__(copy, "__dict__")[name] = value
    for base in cls.__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if inspect.ismemberdescriptor(slot) and hasattr(original, name):
                slot.__set__(copy, getattr(original, name))
    is_ready = True
    return copy


def all_reads(function: Callable[[Any], Any], original: Any) -> set[str]:
    """Every name that the function may depend on. It has `ALL` if that cannot be told."""
    names: set[str] = set()
    try:
        with warnings.catch_warnings(action="ignore"):
            function(observed(original, names.add))
    except Exception:
        names.add(ALL)
    return names


def not_read(
    names: set[str], function: Callable[[Any], Any], original: Any, unobserved: Collection[str]
) -> set[str]:
    """Those of the names that the function is not seen to read. It is stopped at the last."""
    left = set(names)

    class Done(BaseException):
        """Passes the function's own `except Exception`."""

    def note(name: str) -> None:
        left.discard(name)
        if not left:
            raise Done

    with suppress(Done, Exception), warnings.catch_warnings(action="ignore"):
        function(observed(original, note, unobserved))
    return left


class _Attributes(MutableMapping[str, Any]):
    """What `vars` gives for the copy."""

    def __init__(self, attributes: dict[str, Any], note: Callable[[str], None]) -> None:
        self._attributes, self._note = attributes, note

    def __getitem__(self, name: str) -> Any:
        self._note(name)
        return self._attributes[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._attributes[name] = value

    def __delitem__(self, name: str) -> None:
        del self._attributes[name]

    def __iter__(self) -> Iterator[str]:
        self._note(ALL)
        return iter(list(self._attributes))

    def __len__(self) -> int:
        self._note(ALL)
        return len(self._attributes)


def _refers_to(value: Any, original: Any) -> bool:
    """Whether a stored method, closure, partial or helper object can read the original unseen."""
    parts = [value, *gc.get_referents(value)]
    namespace = value.__globals__ if inspect.isfunction(value) else None  # it may name anything
    for kinds in ((dict, tuple), (CellType,)):
        parts += gc.get_referents(*(p for p in parts if type(p) in kinds and p is not namespace))
    return any(part is original for part in parts)

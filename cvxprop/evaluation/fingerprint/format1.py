"""The fingerprint that names stored trials. Any change to what it returns loses them."""

import functools
from collections.abc import Mapping
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib

from cvxprop.evaluation.fingerprint.arguments import counted_arguments
from cvxprop.graphs.graph import Graph


def describe(value: Any, open_ids: frozenset[int] = frozenset()) -> str:
    """The hashes of a value's parts. A function's are its code, and the values that it names."""
    if id(value) in open_ids:
        return "recursion"
    parts = _parts(value)
    if parts is None:
        return hash_whole(value)
    return f"({','.join(describe(part, open_ids | {id(value)}) for part in parts)})"


def hash_whole(value: Any) -> str:
    """A hash of the value's pickle."""
    try:
        return str(joblib.hash(value))
    except Exception:  # not picklable; its address makes it a miss next time, which is safe
        return repr(value)


def counts_by_name(module_name: str | None) -> bool:
    """Whether this fingerprint ignores the code of the module's functions and classes."""
    return (module_name or "").partition(".")[0] in ("cvxprop", "sklearn", "cvxpy")


def contents(value: Any) -> list[Any] | None:
    """The parts of a container, a graph, a partial function or a code object."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, Graph):
        return [value.weights.data, value.weights.indices, value.weights.indptr]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    return None


def enclosed(function: FunctionType) -> dict[str, Any]:
    """The values in a function's closure, by name; None for one that is not yet assigned."""
    values = dict.fromkeys(function.__code__.co_freevars)
    for name, cell in zip(values, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def _parts(value: Any) -> list[Any] | None:
    if (parts := contents(value)) is not None:
        return parts
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, FunctionType | type):
        if counts_by_name(value.__module__):
            return [value.__name__]
        if isinstance(value, type):
            methods = [
                member for member in vars(value).values() if isinstance(member, FunctionType)
            ]
            return [value.__name__, methods]
        used = [value.__globals__.get(name) for name in _names(value.__code__)]
        closure = list(enclosed(value).values())
        return [value.__code__, value.__defaults__, value.__kwdefaults__, closure, used]
    if hasattr(value, "get_params"):
        return [type(value), counted_arguments(value)]
    return None


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for part in inner for name in _names(part))]

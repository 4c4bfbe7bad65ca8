"""The public names, methods and arguments as plain data, and what has been broken since."""

import importlib
import inspect
import io
import pickle
from inspect import Parameter

import cvxprop as cx

MODULES = ["cvxprop"] + [
    f"cvxprop.{name}" for name in cx.__all__ if inspect.ismodule(getattr(cx, name))
]
_PROTOCOLS = ("__array__", "__bool__", "_repr_html_")
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def public_objects():
    modules = map(importlib.import_module, MODULES)
    return {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}


def describe(received):
    """The public objects, and the `received` classes, which users get but do not import."""
    public = public_objects()
    unnamed = {
        f"{cls.__module__}.{cls.__qualname__}": cls
        for cls in received
        if cls.__module__.startswith("cvxprop.") and cls not in public.values()
    }
    classes = {value for value in (public | unnamed).values() if isinstance(value, type)}
    return {
        name: {"exported": name in public} | _describe(value, classes)
        for name, value in (public | unnamed).items()
    }


def _describe(value, classes):
    if inspect.ismodule(value):
        return {}
    found = {"address": _address(value), "arguments": _arguments(value)}
    if isinstance(value, type):
        found["bases"] = [
            _address(base)
            for base in value.__mro__[1:]
            if base in classes or base.__module__ in ("builtins", "sklearn.base")
        ]
        # Other members may live on the class or on the instance, so the samples check those.
        found["methods"] = {
            name: _arguments(getattr(value, name))
            for name in dir(value)
            if (not name.startswith("_") or name in _PROTOCOLS) and is_method(value, name)
        }
    return found


def is_method(cls, name):
    is_argument = name in getattr(cls, "__dataclass_fields__", ())  # its default may be a function
    member = getattr(cls, name, None)
    return not is_argument and callable(member) and inspect.isroutine(member)


def _address(value):
    return value.__module__, value.__qualname__


def _unpickled(address):
    return pickle.Unpickler(io.BytesIO()).find_class(*address)


def _arguments(function):
    """For each name: its kind, its position, and its default or None."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # written in C
        return None
    return {p.name: (p.kind, position, _default(p)) for position, p in enumerate(parameters)}


def _default(parameter):
    if parameter.default is Parameter.empty:
        return None
    return getattr(parameter.default, "__name__", repr(parameter.default))


def breaks(described):
    """A line for each thing that a program written against `described` can no longer do."""
    public = public_objects()
    for name, old in described.items():
        if old["exported"] and name not in public:
            yield f"{name} is gone"
        elif "address" in old:
            try:
                value = _unpickled(old["address"])
            except (ImportError, AttributeError) as error:
                yield f"pickle cannot find {name} at {old['address']}: {error}"
                continue
            if value is not public.get(name, value):
                yield f"pickle finds another object than {name} at {old['address']}"
            yield from _object_breaks(name, old, value)


def _object_breaks(name, old, value):
    if old["exported"]:  # users do not construct the others
        yield from _argument_breaks(name, old["arguments"], _arguments(value))
    for base in old.get("bases", ()):
        try:
            if not issubclass(value, _unpickled(base)):
                yield f"{name} is no longer a {base[1]}"
        except (ImportError, AttributeError):
            continue  # reported under the base's own name
    for method, arguments in old.get("methods", {}).items():
        if hasattr(value, method):
            now = _arguments(getattr(value, method))
            yield from _argument_breaks(f"{name}.{method}", arguments, now)
        else:
            yield f"{name}.{method} is gone"


def _argument_breaks(name, old, new):
    if old is None:
        return
    new = new or {}
    for argument, (kind, position, default) in old.items():
        if kind in _VARIADIC:
            if kind not in [each[0] for each in new.values()]:
                yield f"{name} no longer takes any number of {argument}"
        elif argument not in new:
            yield f"{name} lost the argument {argument}"
        else:
            new_kind, new_position, new_default = new[argument]
            if new_kind not in (kind, Parameter.POSITIONAL_OR_KEYWORD):
                yield f"{name}: {argument} became {new_kind.description}"
            elif kind in _POSITIONAL and new_position != position:
                yield f"{name}: {argument} moved from position {position} to {new_position}"
            if default not in (None, new_default):
                yield f"{name}: the default of {argument} was {default}, and is {new_default}"
    for argument, (kind, _, default) in new.items():
        if argument not in old and default is None and kind not in _VARIADIC:
            yield f"{name} requires the new argument {argument}"

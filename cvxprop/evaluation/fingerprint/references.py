"""What a function reads from outside itself, found in its bytecode."""

import dis
import re
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from cvxprop.evaluation.fingerprint.format1 import enclosed
from cvxprop.evaluation.fingerprint.ownership import is_library

# A value, and the attributes that are taken from it in turn: `pkg` and ["mod", "loss"].
Reference = tuple[Any, list[str]]

_LOADS_GLOBAL = re.compile("LOAD_.*(GLOBAL|NAME)")
_LOADS_LOCAL = re.compile("LOAD_.*(FAST|DEREF)")


def references(function: FunctionType) -> Iterator[Reference]:
    """Each use of a global, of an enclosed value, or of a name that the function imports."""
    steps = list(_instructions(function.__code__))
    closure, imports = enclosed(function), list(_imports(steps, function.__globals__))
    for position, step in enumerate(steps):
        if _LOADS_GLOBAL.search(step.opname):
            scope = function.__globals__
        elif _LOADS_LOCAL.search(step.opname):
            scope = closure
        else:
            continue
        names, attributes = _names(step), _attributes(steps, position + 1)
        for name in names:
            taken = attributes if name == names[-1] else []
            if name in scope:
                yield scope[name], taken
            yield from (
                (module, path + taken) for alias, (module, path) in imports if alias == name
            )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _names(step: dis.Instruction) -> tuple[str, ...]:
    """From Python 3.13, one instruction may load or store two names."""
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _attributes(steps: list[dis.Instruction], start: int) -> list[str]:
    end = start
    while steps[end].opname in ("LOAD_ATTR", "LOAD_METHOD"):
        end += 1
    return [step.argval for step in steps[start:end]]


def _imports(
    steps: list[dis.Instruction], namespace: dict[str, Any]
) -> Iterator[tuple[str, Reference]]:
    """Each name that is bound by importing from the user's own modules."""
    module: ModuleType | None = None
    path: list[str] = []
    for position, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, names = steps[position - 2].argval, steps[position - 1].argval
            module = _import_users(step.argval, namespace, names, level)
        elif step.opname == "IMPORT_FROM":
            path.append(step.argval)
        elif step.opname.startswith("STORE_") and steps[position - 1].opname.startswith("IMPORT_"):
            if module is not None:
                yield _names(step)[0], (module, path)
            path = []


def _import_users(
    name: str, namespace: dict[str, Any], names: tuple[str, ...] | None, level: int
) -> ModuleType | None:
    if not level and is_library(name):
        return None
    try:
        return __import__(name, namespace, None, names or (), level)
    except Exception:  # the function catches this too, or its trials fail and are not kept
        return None

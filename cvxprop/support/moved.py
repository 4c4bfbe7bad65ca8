"""What has moved or been renamed. A pickle holds the names that things had when it was written."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from cvxprop.support.errors import is_in_cvxprop

# For each module that is gone, the one that holds its names.
_MODULES = {
    "cvxprop.core.classification": "cvxprop.labels.classification",
    "cvxprop.core.display": "cvxprop.support.display",
    "cvxprop.core.errors": "cvxprop.support.errors",
    "cvxprop.core.frozen": "cvxprop.core.immutable",
    "cvxprop.core.graph_problem": "cvxprop.labels.graph_problem",
    "cvxprop.core.memory": "cvxprop.support.memory",
    "cvxprop.core.report": "cvxprop.verification.report",
    "cvxprop.core.suggestions": "cvxprop.labels.suggestions",
    "cvxprop.core.targets": "cvxprop.labels.targets",
    "cvxprop.core.value_solution": "cvxprop.labels.value_solution",
    "cvxprop.core.verification": "cvxprop.verification.verify",
    "cvxprop.formulations.graph_problem": "cvxprop.labels.graph_problem",
    "cvxprop.support.values": "cvxprop.labels.values",
    "cvxprop.verification.plain": "cvxprop.verification.statement.plain",
    "cvxprop.verification.residual": "cvxprop.verification.diagnosis.residual",
}
_CLASSES = {"_FreezeAfterInit": "CopiesArguments"}
_ATTRIBUTES = {
    "Problem": {"_terms": "extra_terms", "_x_unit": "variable_scale"},
    "OrdinalSVM": {"_members": "members"},
    "RankPropagation": {"_examples": "examples"},
    "RelationPropagation": {"_degrees": "degrees", "_bases": "eigenpairs"},
    "SGT": {"_levels": "levels", "_linked": "linked"},
}


class _Forwarder(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that walk sys.modules must not set off an import
            raise AttributeError(name)
        return getattr(importlib.import_module(_MODULES[self.__name__]), _CLASSES.get(name, name))


def forward_moved_modules() -> None:
    """Let each old module be imported, without importing the new one until it is used."""
    for name in _MODULES:
        sys.modules.setdefault(name, _Forwarder(name))


def moved_to(module: str, moved: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module that has lost one name to another."""

    def find(name: str) -> Any:
        if name != moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(module), name)

    return find


def with_current_names(cls: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes of an unpickled instance of `cls`, under today's names."""
    tables = [
        _ATTRIBUTES.get(base.__name__, {}) for base in cls.__mro__ if is_in_cvxprop(base.__module__)
    ]
    names = {old: new for table in tables for old, new in table.items() if new not in attributes}
    return {names.get(name, name): value for name, value in attributes.items()}

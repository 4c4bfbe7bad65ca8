"""Where things have moved. A pickle names the module that held a class when it was written."""

import importlib
import sys
from types import ModuleType
from typing import Any

# For each module that is gone, the one that holds its names.
_MODULES = {
    "cvxprop.core.display": "cvxprop.support.display",
    "cvxprop.core.errors": "cvxprop.support.errors",
    "cvxprop.core.memory": "cvxprop.support.memory",
    "cvxprop.core.report": "cvxprop.verification.report",
    "cvxprop.core.verification": "cvxprop.verification.verify",
}


class _Forwarder(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that walk sys.modules must not set off an import
            raise AttributeError(name)
        return getattr(importlib.import_module(_MODULES[self.__name__]), name)


def forward_moved_modules() -> None:
    """Let each old module be imported, without importing the new one until it is used."""
    for name in _MODULES:
        sys.modules.setdefault(name, _Forwarder(name))

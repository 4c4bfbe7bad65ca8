"""Tells the user's own code, which may be edited, from that of installed libraries."""

import functools
import importlib.util
import sys
import sysconfig
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from cvxprop.evaluation.fingerprint.format1 import counts_by_name

# Modules without a file, which hold the types of compiled libraries' functions.
_BINDING_RUNTIMES = ("_cython_", "pybind11_", "nanobind")


def is_users(value: Any) -> bool:
    """Whether a module, function or class is the user's; for any other value, its class."""
    if isinstance(value, ModuleType):
        return not is_library(value.__name__)
    if isinstance(value, FunctionType):  # `functools.wraps` copies `__module__`, but not these
        return not is_library(value.__globals__.get("__name__", value.__module__) or "")
    cls = value if isinstance(value, type) else type(value)
    home = cls.__module__
    if home in ("abc", "types"):  # also the home of a class made by a call, without `class`
        return not hasattr(sys.modules[home], cls.__name__)
    return isinstance(home, str) and not is_library(home)


def is_library(module_name: str) -> bool:
    """Whether the module is part of Python or of an installed package. It is not imported."""
    package = module_name.partition(".")[0]
    if package in ("", "__main__"):
        return False
    if counts_by_name(package) or package.startswith(_BINDING_RUNTIMES):
        return True
    if package in sys.modules:
        names = getattr(sys.modules[package], "__dict__", {})
        places = [names.get("__file__"), *names.get("__path__", ())]
    elif spec := importlib.util.find_spec(package):
        places = [spec.origin if spec.has_location else None]
        places += spec.submodule_search_locations or ()
    else:
        places = []
    place = next(filter(None, places), None)
    return _is_installed(place) if place else package in sys.stdlib_module_names


@functools.cache
def _is_installed(place: str) -> bool:
    path = Path(place)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))

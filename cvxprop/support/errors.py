"""The errors and warnings of cvxprop."""

import importlib
import sys
import warnings
from types import FrameType, ModuleType


class InputError(ValueError):
    """An argument cannot be used. The message names it, the place and the remedy."""


class TooLargeError(InputError, MemoryError):
    """The work would not fit in memory, and was refused before anything was allocated."""


class SolveError(RuntimeError):
    """A solver failed, or the problem is infeasible or unbounded."""


class AccuracyWarning(UserWarning):
    """An answer was returned whose certificate does not meet the tolerance."""


class UnreachedWarning(UserWarning):
    """No label reaches some nodes, so they were given a default."""


class FallbackWarning(UserWarning):
    """LEAD trusted no point, so its answer is the baseline's."""


def is_ours(module_name: str | None) -> bool:
    """Whether a module is part of this package."""
    return (module_name or "").partition(".")[0] == "cvxprop"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_ours(frame.f_globals.get("__name__")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, from the {extra!r} extra. "
            f'In a clone of cvxprop, run: pip install ".[{extra}]"'
        ) from error

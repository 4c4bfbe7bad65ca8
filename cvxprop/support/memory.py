"""Refuse work that would not fit in memory, before it is allocated."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TypeVar

import psutil

from cvxprop.support.errors import InputError, TooLargeError

T = TypeVar("T")

_VARIABLE = "CVXPROP_MEMORY_GB"
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ALWAYS_FITS = 2**24
_limit: ContextVar[float | None] = ContextVar("memory_limit", default=None)


@contextmanager
def memory_limit(gigabytes: float | None) -> Iterator[None]:
    """Check estimates against this many gigabytes instead of the free memory, in a `with` block.

    Parameters
    ----------
    gigabytes : float or None
        The limit. None allows everything.

    Returns
    -------
    context manager
        The limit holds inside its block.

    Examples
    --------
    >>> with cx.memory_limit(None):
    ...     graph = cx.rbf_graph([[0.0], [1.0], [3.0]])
    """
    if gigabytes is not None and not gigabytes > 0:
        raise InputError(f"gigabytes must be positive or None, got {gigabytes!r}.")
    token = _limit.set(math.inf if gigabytes is None else gigabytes * 1e9)
    try:
        yield
    finally:
        _limit.reset(token)


def with_memory_limit(function: Callable[..., T]) -> Callable[..., T]:
    """The function, made to keep the limit that holds here when it runs in a worker."""
    return partial(_run_within, _chosen_limit(), function)


def _run_within(n_bytes: float | None, function: Callable[..., T], *arguments: object) -> T:
    token = _limit.set(n_bytes)
    try:
        return function(*arguments)
    finally:
        _limit.reset(token)


def fits_in_memory(n_bytes: float) -> bool:
    """Whether an allocation of this size is allowed."""
    chosen = _chosen_limit()
    if chosen is not None:
        return n_bytes <= chosen
    return n_bytes <= _ALWAYS_FITS or n_bytes <= _free_bytes()


def require_memory(n_bytes: float, work: str, alternative: str) -> None:
    """Raise `TooLargeError` unless `n_bytes` fit."""
    if not fits_in_memory(n_bytes):
        raise TooLargeError(
            f"{work} needs about {n_bytes / 1e9:.3g} GB of memory, and "
            f"{(_chosen_limit() or _free_bytes()) / 1e9:.3g} GB is available. {alternative} "
            f"To try anyway, use `with cvxprop.memory_limit(None):` or set {_VARIABLE}=inf."
        )


def _chosen_limit() -> float | None:
    if _limit.get() is not None or not os.environ.get(_VARIABLE):
        return _limit.get()
    try:
        return float(os.environ[_VARIABLE]) * 1e9
    except ValueError:
        raise InputError(f"{_VARIABLE} must be a number, got {os.environ[_VARIABLE]!r}.") from None


def _free_bytes() -> float:
    """The tightest of the machine's, the container's and the process's own limits."""
    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    for path in map(Path, _CGROUP_LIMITS):
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
            free.append(int(text) - used.rss)
    if hasattr(process, "rlimit"):
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            cap, _ = process.rlimit(resource)
            if cap != psutil.RLIM_INFINITY:
                free.append(cap - taken)
    return max(min(free), 0)

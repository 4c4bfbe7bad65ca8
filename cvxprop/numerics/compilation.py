"""How kernels are compiled and cached. Importing this module imports Numba."""

import gc
import hashlib
import re
import signal
import sys
import threading
from collections.abc import Callable
from functools import cache, partial, wraps
from importlib import resources
from typing import Any

import numba
from numba.core import event

from cvxprop.support.errors import SolveError, is_in_cvxprop
from cvxprop.support.tasks import announce

_IMPORT = re.compile(r"^from (cvxprop\.numerics\S*) import", re.MULTILINE)


def kernel(
    function: Callable[..., Any] | None = None,
    *,
    reorders: bool = False,
    allocates: bool = False,
    inlines: str = "",
) -> Any:
    """Compile on first use, without the GIL, and cache on disk where that is possible.

    One that `reorders` may add in any order, which lets its sums be vectorised. Only one that
    `allocates` may make arrays, which takes far longer to compile. `inlines` names a package whose
    code reaches it through its arguments.
    """
    if function is None:
        return partial(kernel, reorders=reorders, allocates=allocates, inlines=inlines)
    if numba.config.DISABLE_JIT:
        return _interpreted(function)
    # Numba watches only a kernel's own file, but names the cached one after the function.
    function.__qualname__ += (
        f"_{_digest(function.__module__)}{inlines and _package_digest(inlines)}"
    )
    fastmath = {"contract", "reassoc"} if reorders else {"contract"}
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    options |= {"_nrt": allocates, "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no writable folder for the cache
        return numba.njit(**options)(function)


@cache
def _digest(module: str) -> str:
    """Of a module's source and of all that it imports from `numerics`, which kernels take in."""
    loader: Any = sys.modules[module].__loader__
    source = loader.get_source(module) or ""
    imported = "".join(map(_digest, _IMPORT.findall(source)))
    return hashlib.sha256((source + imported).encode()).hexdigest()[:8]


def _package_digest(package: str) -> str:
    files = sorted(resources.files(package).iterdir(), key=lambda file: file.name)
    sources = b"".join(file.read_bytes() for file in files if file.name.endswith(".py"))
    return hashlib.sha256(sources).hexdigest()[:8]


def _interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def run(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except NotImplementedError:
            raise SolveError(
                "NUMBA_DISABLE_JIT is set, but this solver uses vector instructions that Python "
                'cannot run. Unset it, or pass method="direct" or a CVXPY solver to solve().'
            ) from None

    return run


class _Announcer(event.Listener):
    """Says once that a kernel is being compiled. Reading one from the cache raises no event."""

    has_spoken = False

    def on_start(self, started: event.Event) -> None:
        if not self.has_spoken and is_in_cvxprop(started.data["dispatcher"].py_func.__module__):
            self.has_spoken = True
            announce("cvxprop is compiling its kernels. Later runs read them from a cache.")

    def on_end(self, _: event.Event) -> None:
        pass


class _InterruptKeeper(event.Listener):
    """Holds Ctrl-C back while a kernel compiles. In one of LLVM's callbacks it would be lost."""

    _compiling: Any = None

    def on_start(self, started: event.Event) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        dispatcher = started.data["dispatcher"]
        if is_main and self._compiling is None and is_in_cvxprop(dispatcher.py_func.__module__):
            self._handler, self._caught = signal.getsignal(signal.SIGINT), False
            if callable(self._handler):
                self._compiling = dispatcher
                signal.signal(signal.SIGINT, lambda *_: setattr(self, "_caught", True))

    def on_end(self, ended: event.Event) -> None:
        if ended.data["dispatcher"] is self._compiling:
            self._compiling = None
            signal.signal(signal.SIGINT, self._handler)
            if self._caught:
                signal.raise_signal(signal.SIGINT)


class _CollectionPauser(event.Listener):
    """A compilation makes so many objects that a fifth of it would go to collecting garbage."""

    _compiling: Any = None

    def on_start(self, started: event.Event) -> None:
        if gc.isenabled() and is_in_cvxprop(started.data["dispatcher"].py_func.__module__):
            self._compiling = started.data["dispatcher"]
            gc.disable()

    def on_end(self, ended: event.Event) -> None:
        if ended.data["dispatcher"] is self._compiling:
            self._compiling = None
            gc.enable()


event.register("numba:compile", _CollectionPauser())
event.register("numba:compile", _Announcer())
event.register("numba:compile", _InterruptKeeper())


def helper(function: Callable[..., Any]) -> Any:
    """A piece of a kernel, compiled into its callers."""
    return numba.njit(inline="always", error_model="numpy")(function)

"""Let repeated trials share their graphs, wherever inside an estimator they are built."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

import joblib

P = ParamSpec("P")
T = TypeVar("T")

_store: ContextVar[dict[str, Any] | None] = ContextVar("graphs", default=None)


@contextmanager
def reusing_graphs(store: dict[str, Any]) -> Iterator[None]:
    """Within the block, builders look in `store` first, and add to it."""
    token = _store.set(store)
    try:
        yield
    finally:
        _store.reset(token)


def reusable(build: Callable[P, T]) -> Callable[P, T]:
    """Mark a builder whose result depends on its arguments alone."""

    @functools.wraps(build)
    def build_once(*args: P.args, **kwargs: P.kwargs) -> T:
        if (store := _store.get()) is None:
            return build(*args, **kwargs)
        # Hashed one by one, since a pickle depends on which equal objects happen to be identical.
        parts = (build.__name__, *args, *sorted(kwargs), *(kwargs[name] for name in sorted(kwargs)))
        key = " ".join(joblib.hash(part, coerce_mmap=True) for part in parts)
        if key not in store:
            store[key] = build(*args, **kwargs)
        return store[key]

    return build_once

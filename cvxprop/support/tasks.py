"""Progress bars, and independent tasks run through joblib."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from sklearn.utils.parallel import Parallel, delayed  # these pass on its configuration
from tqdm import tqdm

from cvxprop.support.memory import with_memory_limit

_QUIET_SECONDS = 2.0


def progress_bar(
    description: str, items: Iterable[Any] | None = None, total: int | None = None
) -> tqdm:
    """A bar that appears only on long work, and only where a person is watching."""
    return tqdm(
        items, description, total, leave=False, delay=_QUIET_SECONDS, disable=not _watched()
    )


def progress(items: Iterable[Any], description: str, total: int | None = None) -> Iterable[Any]:
    """The items, under a `progress_bar`."""
    return progress_bar(description, items, total) if _watched() else items


def announce(line: str) -> None:
    """Show a line, where a person is watching."""
    if _watched():
        tqdm.write(line, sys.stderr)


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def run_tasks(
    function: Callable[..., Any],
    tasks: Iterable[tuple[Any, ...]],
    total: int,
    description: str,
    n_jobs: int | None = None,
    *,
    ordered: bool = True,
) -> Iterator[Any]:
    """`function(*task)` for each task, on the active joblib backend; or each as it finishes."""
    try:
        parallel = Parallel(n_jobs, return_as="generator" if ordered else "generator_unordered")
    except ValueError:  # the "multiprocessing" backend returns only lists
        parallel = Parallel(n_jobs)
    # Bound arguments travel with their task; Dask scatters bare ones, and can lose them.
    limited = with_memory_limit(function)
    calls = (delayed(partial(limited, *task))() for task in tasks)
    yield from progress(parallel(calls), description, total)

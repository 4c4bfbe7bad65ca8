"""Run a kernel over ranges of rows on several threads.

The threads belong to one solve and sleep while they wait. So nothing spins against a busy core,
no process-wide setting changes, and there is no shared pool for `fork` or other threads to break.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, Self

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

Ranges = Sequence[tuple[int, int]]

_WORK_PER_RANGE = 150_000  # about 0.2 ms, or several times the cost of waking a thread
_MOST_RANGES = 32


@cache
def _machine() -> tuple[int, ThreadpoolController]:
    return joblib.cpu_count(), ThreadpoolController()


def thread_count() -> int:
    """The usable cores, or fewer if `threadpoolctl` or the environment limits BLAS or OpenMP."""
    cores, controller = _machine()
    limits = [
        library.num_threads
        for library in controller.lib_controllers
        if getattr(library, "threading_layer", "") != "disabled"  # SCS bundles a serial BLAS
    ]
    return max(1, min([cores, *filter(None, limits)]))


def split_rows(indptr: np.ndarray) -> Ranges:
    """Ranges of about equal work. They ignore the thread count, so sums do too."""
    work = indptr.astype(np.int64) + 4 * np.arange(len(indptr))
    count = min(2 * (int(work[-1]) // (2 * _WORK_PER_RANGE)), _MOST_RANGES) or 1
    cuts = np.searchsorted(work, np.linspace(0, work[-1], count + 1)[1:-1])
    return list(pairwise([0, *cuts.tolist(), len(indptr) - 1]))


def even_ranges(indptr: np.ndarray, most: int, cost: int) -> Ranges:
    """No more ranges than `most`, each worth a thread if an entry takes `cost` units of work."""
    count = max(1, min(most, int(indptr[-1]) * cost // (2 * _WORK_PER_RANGE)))
    cuts = np.searchsorted(indptr, np.linspace(0, indptr[-1], count + 1)[1:-1])
    return list(pairwise([0, *cuts.tolist(), len(indptr) - 1]))


class ThreadPool:
    """The calling thread and its helpers, for the length of a `with` block."""

    def __init__(self) -> None:
        self._helpers = thread_count() - 1
        self._executor = ThreadPoolExecutor(max(self._helpers, 1), thread_name_prefix="cvxprop")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown(cancel_futures=True)

    def run(
        self, function: Callable[..., Any], ranges: Sequence[tuple[Any, ...]], *arguments: Any
    ) -> list[Any]:
        """`[function(*pair, *arguments) for pair in ranges]`; a free thread takes the next pair."""
        if len(ranges) == 1:
            return [function(*ranges[0], *arguments)]
        results: list[Any] = [None] * len(ranges)
        waiting = list(enumerate(ranges))[::-1]

        def work() -> None:
            while True:
                try:
                    position, pair = waiting.pop()
                except IndexError:
                    return
                results[position] = function(*pair, *arguments)

        helping = [self._executor.submit(work) for _ in range(min(self._helpers, len(ranges) - 1))]
        try:
            work()
        finally:
            waiting.clear()  # after Ctrl-C, the helpers finish only the range in hand
            for helper in helping:
                if not helper.cancel():
                    helper.result()
        return results

"""Independent columns, solved a block at a time, here or by joblib's workers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn.utils import gen_batches, gen_even_slices

from cvxprop.numerics.result import Result
from cvxprop.support.memory import require_memory
from cvxprop.support.tasks import progress, run_tasks

WIDEST = 62  # a Laplacian solve adds two columns, and works on 16 at a time
_ENTRIES = 2**19
_ADDED = ("value", "gap")  # what the blocks' infos add up to


def row_batches(rows: np.ndarray, matrix: np.ndarray) -> list[np.ndarray]:
    """The rows, in parts that are small enough to copy out of the matrix."""
    return np.array_split(rows, len(rows) * matrix.shape[1] // _ENTRIES + 1)


def is_one_block(columns: int, n_jobs: int | None) -> bool:
    """Whether `by_blocks` would solve all columns at once."""
    return columns <= WIDEST and _workers(columns, n_jobs) == 1


def by_blocks(solve: Callable[..., Result], inputs: Sequence[Any], n_jobs: int | None) -> Result:
    """`solve(*inputs)`, with the largest bound. Each input is a matrix of that shape, or None.

    A worker gets one task, so `solve` travels to it once, and shares its set-up among the blocks.
    """
    n, k = shape = next(matrix.shape for matrix in inputs if matrix is not None)
    if is_one_block(k, n_jobs):
        return solve(*(part.toarray() if sp.issparse(part) else part for part in inputs))
    require_memory(20 * n * k, f"{k:,} classes on {n:,} nodes", "Use fewer classes.")
    if (workers := _workers(k, n_jobs)) > 1:
        parts = list(gen_even_slices(k, workers))
        tasks = ((solve, list(_columns(inputs, part, sp.csc_array)), None) for part in parts)
        return _joined(shape, parts, run_tasks(by_blocks, tasks, workers, "classes", n_jobs))
    parts = list(gen_batches(k, WIDEST))
    results = (by_blocks(solve, list(_columns(inputs, part)), None) for part in parts)
    return _joined(shape, parts, progress(results, "classes", len(parts)))


def _workers(columns: int, n_jobs: int | None) -> int:
    return 1 if n_jobs is None else max(min(joblib.effective_n_jobs(n_jobs), columns), 1)


def _columns(inputs: Sequence[Any], part: slice, pack: Any = lambda block: block) -> Iterator[Any]:
    return (None if matrix is None else pack(matrix[:, part]) for matrix in inputs)


def _joined(shape: tuple[int, int], parts: list[slice], results: Iterable[Result]) -> Result:
    x, bounds, infos = np.empty(shape), [], []
    for part, result in zip(parts, results, strict=True):
        x[:, part] = result.x
        bounds.append(result.bound)
        infos.append(result.info)
    totals = {name: sum(info[name] for info in infos) for name in _ADDED if name in infos[0]}
    slowest = max(infos, key=lambda info: info.get("iterations", 0))
    return Result(x, max(bounds), {**slowest, **totals})

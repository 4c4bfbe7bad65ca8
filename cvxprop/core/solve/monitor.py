"""The time limit, the callback and the log of one solve, whichever solvers take part in it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cvxprop.support.checks import as_number
from cvxprop.support.errors import InputError, warn

CONTROLS = ("time_limit", "callback", "verbose", "n_jobs")
_LINE = "{:>10} {:>10} {:>16} {:>16} {:>10}"


class CallbackInfo(NamedTuple):
    """A row of the history, and the main variable at that check."""

    iteration: int
    seconds: float
    objective: float
    bound: float
    violation: float
    x: np.ndarray


class Monitor:
    """It holds the `history`, and the `limit` at which the last solver stopped, if any."""

    def __init__(
        self,
        started: float,
        time_limit: Any = None,
        callback: Any = None,
        verbose: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.started, self.deadline = started, math.inf
        if time_limit is not None:
            self.deadline = self.started + as_number(time_limit, "time_limit", closed="[]")
        if callback is not None and not callable(callback):
            raise InputError(f"callback must be a function of one argument, got {callback!r}.")
        self.callback: Callable[[CallbackInfo], Any] | None = callback
        self.verbose, self.limit = bool(verbose), ""
        self.n_jobs = n_jobs
        self.late_limit: Callable[[], int] | None = None  # of steps, before a hand-over
        self.history: list[tuple[int, float, float, float, float]] = []

    @property
    def is_watched(self) -> bool:
        """Whether anyone wants the rows as they come."""
        return self.verbose or self.callback is not None

    @property
    def iterations(self) -> int:
        """Those of the solvers that have run."""
        return self.history[-1][0] if self.history else 0

    def record(
        self, iteration: int, clock: float, objective: float, bound: float, violation: float
    ) -> None:
        """Add a row. `clock` is a reading of `perf_counter`."""
        seconds = clock - self.started
        if self.verbose:
            if not self.history:
                print(_LINE.format(*CallbackInfo._fields))
            cells = (f"{seconds:.3f}", f"{objective:.9g}", f"{bound:.9g}", f"{violation:.1e}")
            print(_LINE.format(iteration, *cells), flush=True)
        self.history.append((int(iteration), seconds, objective, bound, violation))

    def asks_to_stop(self, x: np.ndarray) -> bool:
        """Show the callback the last row. Only True stops, since a plot's lines are truthy too."""
        answer = self.callback and self.callback(CallbackInfo(*self.history[-1], x))
        return isinstance(answer, bool | np.bool_) and bool(answer)

    def decline(self, solver: str, *, keeps_time: bool = False) -> None:
        """Say which of the controls this solver cannot honour."""
        self.decline_jobs(solver)
        unmet = ["time_limit="] * (self.deadline < math.inf and not keeps_time)
        if unmet := unmet + ["callback="] * (self.callback is not None):
            warn(
                f"{solver} cannot honour {' or '.join(unmet)}, and runs without. "
                'solver="structured" can, if it reads the statement.'
            )

    def decline_jobs(self, solver: str) -> None:
        """Say, once, that the classes are not sent to workers."""
        if self.n_jobs not in (None, 1):
            warn(
                f"{solver} cannot honour n_jobs=, and runs here. It is for classes that are "
                "independent, as in Harmonic, LocalGlobal, Poisson and MinCut."
            )
        self.n_jobs = None

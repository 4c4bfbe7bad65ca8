"""How long a solve may go on."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

_FIRST_STEPS = 100


@dataclass
class Budget:
    """At most `max_iter` steps, until `perf_counter` reaches the `deadline`.

    A limit that is dear to work out is asked of `late_limit`, if the first steps do not suffice.
    """

    max_iter: int
    deadline: float = math.inf
    on_steps: Callable[[int], object] = int
    late_limit: Callable[[], int] | None = None
    taken: int = 0

    @property
    def is_late(self) -> bool:
        """Whether the deadline has passed."""
        return perf_counter() >= self.deadline

    @property
    def left(self) -> int:
        """The steps that may still be taken."""
        return 0 if self.is_late else max(self.max_iter - self.taken, 0)

    def spend(self, steps: int = 1) -> None:
        """Count some steps."""
        self.taken += steps
        self.on_steps(steps)
        if self.late_limit and self.taken >= _FIRST_STEPS:
            self.max_iter, self.late_limit = min(self.late_limit(), self.max_iter), None

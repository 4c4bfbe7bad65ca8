"""What the driver asks of a method, and what it gives one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

import numpy as np

from cvxprop.numerics.forms.backends.backend import Backend
from cvxprop.numerics.forms.budget import Budget
from cvxprop.numerics.forms.certificate.gap import GapEvaluator
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.iterate import Iterate
from cvxprop.numerics.forms.settings import Settings


@dataclass(frozen=True)
class Context:
    """What the methods of one solve share. `is_warm` says that the start was given."""

    form: Form
    settings: Settings
    evaluator: GapEvaluator
    backend: Backend
    budget: Budget
    is_warm: bool


class Check(Enum):
    """What a method wants measured at its point. A gap costs as much as many steps."""

    NOTHING = auto()
    SCALE = auto()
    GAP = auto()


class Method(ABC):
    """One run of an algorithm. One that `is_direct` gives its answer in one advance.

    A direct one's `steps` count only if it ends the solve, so it leaves the next its whole budget.
    """

    name: str
    is_direct, steps = False, 0

    @classmethod
    @abstractmethod
    def start(cls, context: Context, iterate: Iterate) -> Self | None:
        """A run from this iterate, or None if the method does not suit the Form."""

    @abstractmethod
    def advance(self) -> Check:
        """Take some steps, and count them in the budget."""

    @abstractmethod
    def iterate(self) -> Iterate:
        """The present point. The duals need not be copies."""

    def resume(self, gap_ratio: float, scale: float) -> None:  # noqa: B027  most need not know
        """Learn, before the first advance, how near a warm start is."""

    def adapt(self, gap_ratio: float, scale: float) -> bool:
        """Learn that its gap is this many times too large, and say whether to go on."""
        return False

    def inverse_steps(self) -> np.ndarray:
        """The metric in which to project its point on the constraints. Not for a direct one."""
        raise NotImplementedError

    def penalties(self) -> list[np.ndarray]:
        """For each term and constraint, how far its duals follow its argument. Nor is this."""
        raise NotImplementedError

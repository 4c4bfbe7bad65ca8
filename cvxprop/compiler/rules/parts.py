"""What a rule makes of an expression."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxprop.compiler.affine.reader import LinearReader
from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.model.affine import Affine


@dataclass(frozen=True, eq=False)
class QuadraticForm:
    """The loss `t' matrix t` of each column `t` of its argument."""

    matrix: sp.csr_array

    @property
    def key(self) -> Hashable:
        """Equal for the same matrix."""
        return id(self.matrix)


@dataclass(frozen=True, eq=False)
class Summand:
    """`sum(weights * atom(argument))`, and the expressions that it was read from."""

    atom: Atom | QuadraticForm
    argument: Affine
    weights: np.ndarray
    nodes: tuple[cp.Expression, ...]


@dataclass(frozen=True, eq=False)
class Linear:
    """`sum(weights * argument)`."""

    argument: Affine
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Weighted:
    """`sum(weights * node)`, which is still to be read. Messages name what it was `stated` as."""

    node: cp.Expression
    weights: np.ndarray
    stated: cp.Expression | None = None


Parts = Sequence[Summand | Linear | Weighted]

# The parts of `sum(weights * node)`, or None if the node is not of the rule's kind. The weights
# broadcast to the node's shape.
Rule = Callable[[cp.Expression, np.ndarray, LinearReader], Parts | None]

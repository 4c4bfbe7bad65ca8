"""What a solver may ask of a closed convex function."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from cvxprop.numerics.forms.atoms.convex_set import ConvexSet


class Atom(ABC):
    """A function `f` of a row; or of a number, if it `is_elementwise`.

    Methods act on all rows of a matrix, and a value of a row is a column. The flags are promises,
    so False is always safe:

    - `is_homogeneous`: `f(a t) = a f(t)` for `a > 0`, so the conjugate is 0 on its domain.
    - `grows_with_magnitude`: moving any entry towards 0 cannot raise it.
    - `has_pole`: its curvature grows as one over its entries, which are positive.
    - `is_radial`: it depends only on the 2-norm of a row.
    - `takes_many_steps`: `prox` takes a column of steps, one for each row.
    - `has_kernel`. Without one, its steps run in NumPy beside the compiled terms.

    One that `is_tabulated` has only its values, and solvers use the atoms of its `bracket`.
    """

    description = "a loss"
    is_elementwise = False
    is_homogeneous = False
    grows_with_magnitude = False
    has_pole = False
    is_radial = False
    takes_many_steps = False
    is_tabulated = False
    has_kernel = False
    kernel_is_approximate = False
    cost = 1.0  # of `conjugate_prox`, in passes over the entries
    second_derivative = 0.0  # of one that is a parabola
    domain = (-np.inf, np.inf)  # holds every entry of a point where it is finite

    @property
    def key(self) -> Hashable:
        """Equal for the same function."""
        return id(self)

    @property
    def minimizers(self) -> tuple[float, float]:
        """An interval that holds the entries of a minimiser, or runs towards the infimum."""
        return (0.0, 0.0) if self.grows_with_magnitude else (-np.inf, np.inf)

    @property
    def dual_domain(self) -> ConvexSet:
        """Where the conjugate is finite: the closure of all subgradients."""
        raise NotImplementedError

    @abstractmethod
    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The values, at points of the domain."""

    def conjugate(self, duals: np.ndarray) -> np.ndarray:
        """`f*(y) = sup <y, t> - f(t)`, at points of the `dual_domain`."""
        raise NotImplementedError

    def conjugate_prox(self, points: np.ndarray, step: float) -> np.ndarray:
        """The proximal map of `step f*`. It takes `y + step t` to `y`, a subgradient at `t`."""
        raise NotImplementedError

    def prox(self, points: np.ndarray, step: Any) -> np.ndarray:
        """The proximal map of `step f`, by Moreau's identity."""
        return points - step * self.conjugate_prox(points / step, 1 / step)

    def subgradient(self, points: np.ndarray) -> np.ndarray:
        """One at each point; at a kink, one from the middle."""
        raise NotImplementedError

    def kernel(self, step: float, width: int, dtype: Any) -> Any:
        """`conjugate_prox` for the kernels: a NamedTuple of numbers and arrays, with a method

            apply(self, points, zero)

        that Numba compiles. `points` is a vector of `simd` that holds a row and then zeros, or
        any entries if the atom is elementwise. Numba tells such classes apart by name alone.
        """
        raise NotImplementedError

    @property
    def part_width(self) -> int:
        """If a row is a sum over parts but for one threshold: the width of those. Else 0."""
        return 0

    def threshold(self, points: np.ndarray, step: float) -> float:
        """That of `conjugate_prox`, for one such row."""
        raise NotImplementedError

    def of_parts(self, threshold: float) -> "Atom":
        """The atom of each part."""
        raise NotImplementedError

    def within_corners(self) -> "Atom":
        """Of the `near` side of a table: the same, but infinite beyond what was tabulated."""
        raise NotImplementedError

    def bracket(self, low: float, high: float, relative: float, floor: float) -> "Bracket":
        """For entries in this range, to `relative` of the height above the minimum plus `floor`."""
        return Bracket(self, self, self)


class Bracket(NamedTuple):
    """Atoms to steer by, `near` a function and also `smooth`; and a `minorant`, below it."""

    near: Atom
    smooth: Atom
    minorant: Atom

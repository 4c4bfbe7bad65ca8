"""What a solver may ask of a closed convex set."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from cvxprop.numerics.forms.atoms import simd

_FAR = 1e8  # times a set's size


class ConvexSet(ABC):
    """A set of rows; or of numbers, if it `is_elementwise`. Methods act on all rows of a matrix.

    `bounds` is an interval that holds every entry. Equal sets compare equal.
    """

    is_elementwise = False
    is_cone = False
    fixes_sum = False  # of each row
    is_radial = False  # a ball about 0
    is_tabulated = False  # so its projection has no true derivative
    has_kernel = False
    cost = 1.0  # of `project`, in passes over the entries

    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """An interval that holds every entry of every point."""

    @property
    @abstractmethod
    def recession_cone(self) -> "ConvexSet":
        """The directions in which one can go on for ever without leaving the set."""

    @property
    @abstractmethod
    def barrier_cone(self) -> "ConvexSet":
        """The directions in which the support function is finite."""

    @abstractmethod
    def project(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        """The nearest points of the set times `scale`, as a new array."""

    @abstractmethod
    def support(self, directions: np.ndarray) -> np.ndarray:
        """The largest inner product with a point of the set, for directions of the barrier cone."""

    def farthest(self, directions: np.ndarray) -> np.ndarray:
        """A point of a bounded set at which the support function is all but reached."""
        sizes = np.abs(directions).max(axis=1, keepdims=True)
        far = _FAR * np.abs(self.bounds).max() / np.where(sizes > 0, sizes, 1.0)
        return self.project(far * directions)

    def violation(self, points: np.ndarray) -> np.ndarray:
        """How far each entry is from that of the nearest point."""
        return np.abs(points - self.project(points))

    def gauge(self, points: np.ndarray) -> np.ndarray | None:
        """The least scale at which the set holds each point, if the origin is inside the set."""
        return None

    def depth(self, points: np.ndarray) -> np.ndarray:
        """At most the distance from each point, or entry, to a boundary other than its sum."""
        return np.zeros((1, 1))

    def normal(self, points: np.ndarray) -> np.ndarray | None:
        """The gradient of the gauge, of length 1 near the boundary, if that has no corners."""
        return None

    def kernel(self, scale: float, dtype: Any) -> Any:
        """`project` for the kernels, if it `has_kernel`. See `Atom.kernel`."""
        raise NotImplementedError

    def remainder_kernel(self, scale: float, dtype: Any) -> Any:
        """The same for a point less its projection."""
        return _Remainder(self.kernel(scale, dtype))


class _Remainder(NamedTuple):
    projection: Any

    def apply(self, points: Any, zero: Any) -> Any:
        return points - simd.apply(self.projection, points, zero)

"""The atoms that a set of duals defines: norms, and the other homogeneous ones."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.atoms.convex_set import ConvexSet

_FAR = 1e8  # times the set's size: from there, the nearest point is the farthest along the way


class SupportFunction(Atom):
    """The largest inner product with a point of a bounded set. Its conjugate is the indicator."""

    is_homogeneous = True

    def __init__(self, duals: ConvexSet) -> None:
        self._duals, self.has_kernel = duals, duals.has_kernel
        self.is_elementwise = duals.is_elementwise

    @property
    def key(self) -> Hashable:
        return SupportFunction, self._duals

    @property
    def dual_domain(self) -> ConvexSet:
        return self._duals

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._duals.support(points)

    def conjugate(self, duals: np.ndarray) -> np.ndarray:
        return np.zeros((len(duals), 1))

    def conjugate_prox(self, points: np.ndarray, step: float) -> np.ndarray:
        return self._duals.project(points)

    def subgradient(self, points: np.ndarray) -> np.ndarray:
        sizes = np.abs(points).max(axis=1, keepdims=True)
        far = _FAR * np.abs(self._duals.bounds).max() / np.where(sizes > 0, sizes, 1.0)
        return self._duals.project(far * points)

    def kernel(self, step: float, width: int, dtype: Any) -> Any:
        return self._duals.kernel(1.0, dtype)

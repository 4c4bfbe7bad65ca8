"""The atoms that a set of duals defines: norms, and the other homogeneous ones."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.atoms.convex_set import ConvexSet


class SupportFunction(Atom):
    """The largest inner product with a point of a set. Its conjugate is the indicator."""

    is_homogeneous = True

    def __init__(
        self, duals: ConvexSet, description: str, *, grows_with_magnitude: bool = False
    ) -> None:
        self.description, self.grows_with_magnitude = description, grows_with_magnitude
        self._duals, self.has_kernel = duals, duals.has_kernel
        self.is_elementwise, self.cost = duals.is_elementwise, duals.cost
        self.is_radial = duals.is_radial
        self.takes_many_steps = bool(np.isfinite(duals.bounds).all())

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
        return self._duals.farthest(points)

    def kernel(self, step: float, width: int, dtype: Any) -> Any:
        return self._duals.kernel(1.0, dtype)

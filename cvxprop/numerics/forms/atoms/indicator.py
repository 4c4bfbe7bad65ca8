"""A set as an atom, which is what makes a constraint a term like any other."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from cvxprop.numerics.forms.atoms.atom import Atom
from cvxprop.numerics.forms.atoms.convex_set import ConvexSet


class Indicator(Atom):
    """0 on a set, and infinite elsewhere. Its conjugate is the set's support function."""

    def __init__(self, feasible: ConvexSet) -> None:
        self.set, self.domain, self.has_kernel = feasible, feasible.bounds, feasible.has_kernel
        self.is_elementwise, self.is_homogeneous = feasible.is_elementwise, feasible.is_cone
        self.cost, self.is_radial = feasible.cost, feasible.is_radial

    @property
    def key(self) -> Hashable:
        return self.set

    @property
    def dual_domain(self) -> ConvexSet:
        return self.set.barrier_cone

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.zeros(points.shape if self.is_elementwise else (len(points), 1))

    def conjugate(self, duals: np.ndarray) -> np.ndarray:
        return self.set.support(duals)

    def conjugate_prox(self, points: np.ndarray, step: float) -> np.ndarray:
        return points - self.set.project(points, step)

    def prox(self, points: np.ndarray, step: float) -> np.ndarray:
        return self.set.project(points)

    def subgradient(self, points: np.ndarray) -> np.ndarray:
        return np.zeros(points.shape)

    def kernel(self, step: float, width: int, dtype: Any) -> Any:
        return self.set.remainder_kernel(step, dtype)

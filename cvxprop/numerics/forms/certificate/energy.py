"""The part of a Form that is a Laplacian system."""

from functools import cached_property

import numpy as np

from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.terms import Quadratic
from cvxprop.numerics.laplacian import LaplacianSystem
from cvxprop.numerics.threads import ThreadPool

_WITNESS_RESIDUAL = 0.2
_ROUNDING = 64 * np.finfo(float).eps


class GraphEnergy:
    """A Laplacian, with the rows that are fixed and the curvature that all its columns share."""

    def __init__(self, form: Form, quadratic: Quadratic, is_plain: bool) -> None:
        assert quadratic.graph is not None
        self._form, self.quadratic, self.graph = form, quadratic, quadratic.graph
        used = quadratic.weights > 0
        self.boundary = quadratic.columns(form.fixed)[:, used].all(axis=1)
        curvature = quadratic.columns(form.curvature)[:, used]
        self.ground = (curvature / quadratic.weights[used]).min(axis=1)
        self.floating = ~self.graph.connected_to(self.boundary | (self.ground > 0))
        self.system = LaplacianSystem(
            self.graph, self.ground, self.boundary | self.floating, small=is_plain
        )

    @classmethod
    def of(cls, form: Form, is_plain: bool) -> "GraphEnergy | None":
        """That of the Form's first Laplacian, if it has one."""
        return next((cls(form, q, is_plain) for q in form.quadratics if q.graph is not None), None)

    @cached_property
    def witness(self) -> np.ndarray:
        """A rough solution of `(L + ground) t = diagonal`."""
        with ThreadPool() as pool:
            invert = self.system.rough_inverse(pool, _WITNESS_RESIDUAL)
            return invert((self.graph.degrees + self.ground)[:, None])[:, 0]

    @cached_property
    def curvature(self) -> np.ndarray:
        """A diagonal that is below the quadratic, on steps that leave the boundary alone.

        For any positive `t`, a Laplacian `L` is at least `diag(L t / t)`. The `witness`
        makes that about as large as its least eigenvalue.
        """
        form, held = self._form, self.boundary | self.floating
        if held.all() or (form.fixed | (form.curvature > 0)).all():
            return np.zeros(form.lower.shape)
        degrees, witness = self.graph.degrees, self.witness
        least = np.zeros(len(held))
        if witness[~held].min() > 0:
            np.divide(self.quadratic.matrix @ witness, witness, least, where=~held)
            least[~held] -= _ROUNDING * degrees[~held]
        if not (least + self.ground).min() >= 0:
            least[:] = 0.0
        return (least[:, None] * self.quadratic.weights).reshape(form.lower.shape)

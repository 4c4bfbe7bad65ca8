"""A Laplacian that is like the curvature of a Form's envelopes, and its rough inverse.

One serves all columns, so that the multigrid cycle takes them abreast.
"""

from functools import cache, partial

import numpy as np
import scipy.sparse as sp

from cvxprop.numerics.compiled import register_width
from cvxprop.numerics.forms.backends.descent_kernels import scale_rows
from cvxprop.numerics.forms.backends.plain import Shared
from cvxprop.numerics.forms.methods.augmented_lagrangian.envelopes import Envelope
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.laplacian.coarsening import Coarsening
from cvxprop.numerics.laplacian.iterative import krylov_for
from cvxprop.numerics.laplacian.multigrid import Level
from cvxprop.numerics.laplacian.system import SMALL
from cvxprop.numerics.laplacian.walk import Walk
from cvxprop.numerics.structure import Structure, entry_rows, links_of
from cvxprop.numerics.threads import ThreadPool

_SAMPLE = 4000
_UNLIKE = 0.5  # the spread of the logarithms from which the edges get new weights
_SOFTEST_EDGE = 1e-2  # of the median
_LEAST_GROUND = 1e-8


class _Links:
    """The graph of a term whose rows each join two nodes, at the curvature last adopted."""

    def __init__(self, envelope: Envelope, is_even: bool) -> None:
        self._envelope, self._is_even, term = envelope, is_even, envelope.term
        left = term.argument.left
        self._weights = term.argument.by_product_rows(term.weights * term.argument.factor**2).mean(
            axis=1
        )
        by_node, ends = sp.csr_array(left.T), left.indices[::2] + left.indices[1::2]
        self._edges, self._indptr = by_node.indices, by_node.indptr
        self._others = ends.take(self._edges) - entry_rows(by_node)
        self._sample = slice(None, None, left.shape[0] // _SAMPLE + 1)
        self._curvatures = np.full(left.shape[0], envelope.penalty / 2)

    def drift(self) -> tuple[float, float]:
        """The mean and the spread of the logarithm of the present curvature over the adopted."""
        logs = np.log(self._present(self._sample) / self._curvatures[self._sample])
        return float(logs.mean()), float(logs.std())

    def adopt(self) -> None:
        """Take the present curvature."""
        self._curvatures = self._present(slice(None))

    def laplacian(self) -> tuple[sp.csr_array, np.ndarray]:
        """Its weights, and the ground that unequal coefficients add."""
        left, strengths = self._envelope.term.argument.left, self._weights * self._curvatures
        first, second, size = left.data[::2], left.data[1::2], left.shape[1]
        values = (-first * second * strengths).take(self._edges)
        weights = sp.csr_array((values, self._others, self._indptr), shape=(size, size))
        return weights, (left.T @ (strengths * (first + second))).clip(0)

    def _present(self, rows: slice) -> np.ndarray:
        known = self._envelope.secants(self._sample)
        if self._is_even or not (known > 0).any():  # as before there are duals
            return np.full(len(self._curvatures[rows]), self._envelope.penalty / 2)
        usual = np.median(known[known > 0])
        secants = known if rows is self._sample else self._envelope.secants(rows)
        return np.nan_to_num(secants, nan=usual).clip(_SOFTEST_EDGE * usual)


class LaplacianPreconditioner:
    """Call `fit` at each centre, and then `invert`. If it `is_even`, all edges curve alike."""

    def __init__(
        self, form: Form, diagonal: np.ndarray, shared: Shared, pool: ThreadPool, *, is_even: bool
    ) -> None:
        self._is_even = is_even
        self._form, self._diagonal, self._pool = form, diagonal, pool
        self._lanes, self._dtype = shared.extrapolated.shape[1], shared.mix.dtype
        self._ones = np.ones(len(diagonal))
        self._fixed = np.asarray(form.fixed.all(axis=1))
        self._links: dict[Envelope, _Links] = {}
        self._ground = np.full(len(diagonal), np.inf)
        self.softest = 0.0

    def fit(self, envelopes: list[Envelope], box: np.ndarray, extent: float) -> None:
        """Follow the curvature of these envelopes and of the box, where it has changed much."""
        joining = [envelope for envelope in envelopes if envelope.term.argument.joins_pairs]
        ground = 2 * self._form.curvature.mean(axis=1) + box + _LEAST_GROUND * self._diagonal
        for envelope in envelopes:
            argument = envelope.term.argument
            if envelope not in joining and not argument.has_long_rows:  # those add few eigenvalues
                curvatures = envelope.term.weights * envelope.curvatures(extent)
                ground += argument.mapped(np.square).adjoint(curvatures).mean(axis=1)
        if is_new := not self.softest or joining != list(self._links):
            self._links = {e: self._links.get(e) or _Links(e, self._is_even) for e in joining}
        drifts = np.reshape([links.drift() for links in self._links.values()], (-1, 2))
        levels = np.append(drifts[:, 0], [0.0] * len(self._form.quadratics))
        if is_new or np.ptp(levels) > 2 * _UNLIKE or drifts[:, 1].max(initial=0) > _UNLIKE:
            self._reweigh()
            levels[:] = 0.0
        # The descent finds its own step lengths, so a common factor does not matter.
        ground = ground / np.exp(levels.mean()) + self._own_ground
        change = np.abs(ground - self._ground).sum()
        if change > 0.3 * (ground.sum() + self.softest * self._diagonal.sum()):
            self._reground(ground)

    def invert(self, gradient: np.ndarray, moves: np.ndarray) -> None:
        """Set the moves that roughly cancel the gradient, by one multigrid cycle or a factor."""
        cycle, level, run = self._cycle, self._cycle.operator, self._pool.run
        run(scale_rows, level.ranges, gradient, self._inverse_diagonal, cycle.r, self._lanes)
        cycle.precondition()
        run(scale_rows, level.ranges, cycle.z, self._ones, moves, self._lanes)

    def _reweigh(self) -> None:
        graphs, size = [], len(self._diagonal)
        for links in self._links.values():
            links.adopt()
            graphs.append(links.laplacian())
        for quadratic in self._form.quadratics:
            weight = 2 * quadratic.weights.mean()
            if quadratic.graph is not None and not quadratic.flat:
                graphs.append((weight * quadratic.graph.weights, np.zeros(size)))
            elif quadratic.joins_rows:
                sums = quadratic.matrix @ np.ones(size)
                graphs.append((weight * links_of(quadratic.matrix), weight * sums.clip(0)))
            else:
                majorant = quadratic.majorant(self._form.lower.shape)
                graphs.append((sp.csr_array((size, size)), majorant.mean(axis=1) * np.ones(size)))
        self._weights = sum((weights for weights, _ in graphs[1:]), graphs[0][0])
        self._own_ground = sum(ground for _, ground in graphs)
        self._coarsening = cache(partial(Coarsening, self._weights))
        self._ground = np.full(size, np.inf)

    def _reground(self, ground: np.ndarray) -> None:
        walk = Walk.of(self._weights, ground, self._fixed)
        self._ground, self._inverse_diagonal = ground, 1 / walk.diagonal
        is_worth_compiling = len(ground) > SMALL and Structure(self._weights).suits_elimination
        method = "cholesky" if is_worth_compiling else "multigrid"
        level = Level(walk, self._coarsening)
        self._cycle = krylov_for(method, level, register_width(self._lanes), self._pool)
        self.softest = self.softest or self._least_eigenvalue()

    def _least_eigenvalue(self) -> float:
        """Relative to the diagonal, by one step of inverse iteration from a constant."""
        gradient, moves = np.zeros((2, len(self._diagonal), self._lanes), self._dtype)
        gradient[:, 0] = self._diagonal * ~self._fixed
        self.invert(gradient, moves)
        move = moves[:, 0].astype(float)
        size = np.einsum("i,i,i", self._diagonal, move, move)
        return float(np.clip(np.einsum("i,i", gradient[:, 0], move) / (size or 1), 1e-8, 1))

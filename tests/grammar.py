"""Seeded random statements from the grammar that the compiler reads.

The seed fixes the mathematics, and the `spelling` only how it is written.
"""

from copy import deepcopy

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from tests.cases import labelled_graph

LOSSES = [
    cp.abs,
    cp.square,
    cp.pos,
    cp.logistic,
    lambda t: cp.huber(t, 0.2),
    lambda t: cp.abs(t) ** 1.5,
    lambda t: t**4,
    lambda t: cp.exp(cp.abs(t)),
    lambda t: cp.pos(cp.abs(t) - 0.1),
    lambda t: cp.maximum(t, -3 * t, 0.05),
    lambda t: cp.square(cp.pos(t)) + 0.3 * cp.abs(t),
]


class Statement:
    """`problem`, on the `n x k` matrix `F`. `unique` lists the constraints whose duals are."""

    regions = ("free", "box", "simplex")
    kinds = ("fixed", "sizes", "equal", "at most", "one entry", "share")

    def __init__(self, seed, spelling=0, n=14):
        self.random, self.style = (
            np.random.default_rng(seed),
            np.random.default_rng([seed, spelling]),
        )
        self.graph = labelled_graph(n, seed=seed, k=3)[0]
        self.n, self.k = n, int(self.random.integers(2, 4))
        self.region = self.pick(*self.regions)
        self.F = self.variable()
        self.inside = self.random.dirichlet(np.full(self.k, 4.0), n)  # it meets every constraint
        terms = [self.smoothness(), self.fit()]
        terms += [self.pick(*self.extras())() for _ in range(self.random.integers(3))]
        self.constraints += [c for _ in range(self.random.integers(3)) for c in self.constraint()]
        total = sum(terms) + self.random.normal()
        objective = self.spell(lambda: cp.Minimize(total), lambda: cp.Maximize(-total))
        self.sense = 1 if isinstance(objective, cp.Minimize) else -1
        self.problem = cp.Problem(objective, self.constraints)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def spell(self, *ways):
        return ways[self.style.integers(len(ways))]()

    def variable(self):
        declared = self.region != "free" and self.style.random() < 0.4
        attributes = {"bounds": [0, 1]} if self.region == "box" else {"nonneg": True}

        def new(shape):  # CVXPY 1.6 writes into the list of bounds
            return cp.Variable(shape, **deepcopy(attributes) if declared else {})

        F = self.new_matrix(new)
        self.constraints = [] if declared or self.region == "free" else [F >= 0]
        self.constraints += [2 * F <= 2] * (self.region == "box" and not declared)
        if self.region == "simplex":
            rows = self.spell(lambda: cp.sum(F, axis=1), lambda: F @ np.ones(self.k))
            self.constraints.append(rows == 1)
        return F

    def new_matrix(self, new):
        return self.spell(
            lambda: new((self.n, self.k)),
            lambda: new((self.n, self.k)),
            lambda: new((self.k, self.n)).T,
            lambda: cp.vstack([new((rows, self.k)) for rows in (3, self.n - 3)]),
            lambda: cp.reshape(new(self.n * self.k), (self.n, self.k), "F"),
        )

    def times(self, matrix):
        return self.spell(
            lambda: matrix @ self.F,
            lambda: matrix.toarray() @ self.F,
            lambda: (self.F.T @ sp.csc_matrix(matrix.T)).T,
        )

    def differences(self):
        i, j = self.graph.edges.T
        return self.spell(lambda: self.times(self.graph.incidence), lambda: self.F[i] - self.F[j])

    def total(self, weights, loss, argument):
        rows, columns = argument.shape
        return self.spell(
            lambda: cp.sum(weights @ loss(argument)),
            lambda: cp.sum(cp.multiply(weights[:, None], loss(argument))),
            lambda: cp.sum(loss(argument), axis=1) @ weights,
            lambda: rows * columns * cp.mean(sp.diags_array(weights) @ loss(argument)),
            lambda: cp.trace(np.outer(np.ones(columns), weights) @ loss(argument)),
            lambda: sum(weights @ loss(argument[:, c]) for c in range(columns)),
            lambda: cp.sum(loss(argument.T) @ (2 * weights)) / 2,
        )

    def smoothness(self):
        w, d, F = self.graph.edge_weights, self.differences(), self.F
        kind = self.pick("loss", "loss", "squares", "abs", "norm")
        if kind == "squares":
            L, roots = self.graph.laplacian(), np.sqrt(w)[:, None]
            return self.spell(
                lambda: self.total(w, cp.square, d),
                lambda: cp.sum_squares(cp.multiply(roots, d)),
                lambda: cp.norm(cp.multiply(roots, d), "fro") ** 2,
                lambda: w @ cp.square(cp.norm(d, 2, axis=1)),
                lambda: sum(cp.quad_form(F[:, c], L, assume_PSD=True) for c in range(self.k)),
            )
        if kind == "abs":
            return self.spell(
                lambda: w @ cp.norm(d, 1, axis=1),
                lambda: cp.norm1(cp.multiply(w[:, None], d)),
                lambda: self.total(w, lambda t: cp.maximum(t, -t), d),
                lambda: self.total(w, lambda t: 2 * cp.pos(t) - t, d),
            )
        if kind == "norm":
            p = self.pick(2, "inf")
            return self.spell(
                lambda: w @ cp.norm(d, p, axis=1), lambda: cp.norm(d.T, p, axis=0) @ w
            )
        return self.total(w, self.pick(*LOSSES), d)

    def fit(self):
        """A term that keeps the optimum finite."""
        rows = self.pick(np.arange(self.n), np.arange(0, self.n, 2))
        rows = np.arange(self.n) if self.graph.components.any() or self.region == "free" else rows
        target, factor = self.random.random((2, len(rows), self.k))
        loss = self.pick(cp.square, cp.square, cp.abs, lambda t: cp.huber(t, 0.3), LOSSES[5])
        misfit = cp.multiply(0.5 + factor, self.F[rows] - target)
        return self.total(self.random.uniform(1, 3, len(rows)), loss, misfit)

    def extras(self):
        F, random, n, k = self.F, self.random, self.n, self.k
        ones, Y = np.ones(n), random.random((n, k)) * (random.random((n, k)) < 0.6)
        extras = [
            lambda: 0.02 * self.spell(lambda: cp.sum(cp.multiply(Y, F)), lambda: cp.trace(Y.T @ F)),
            lambda: self.total(ones / 5, self.pick(*LOSSES), self.times(self.graph.laplacian())),
            lambda: self.total(ones, self.pick(*LOSSES), F @ random.normal(size=(k, 2)) + 0.1),
            lambda: self.total(np.ones(3), self.pick(*LOSSES), random.normal(size=(3, n)) / 4 @ F),
            lambda: cp.sum(cp.log_sum_exp(F[:5], axis=1)) - cp.sum(F[:5, 0]),
            lambda: cp.sum_squares(cp.sum(cp.multiply(Y, F), axis=1) - 0.3),
            lambda: cp.sum(cp.abs(F[:, 0] - F[:, 1] - cp.Variable())),
            lambda: 0.2 * cp.norm(F[:, 0] - 0.5),
        ]
        if self.region != "free":
            extras += [
                lambda: -0.1 * cp.sum(cp.entr(F)),
                lambda: self.spell(
                    lambda: cp.sum(cp.kl_div(Y + 0.1, F)),
                    lambda: cp.sum(cp.rel_entr(Y + 0.1, F) + F - Y - 0.1),
                ),
                lambda: -0.3 * cp.sum(cp.sqrt(F[:6])),
            ]
        return extras

    def constraint(self):
        F, inside = self.F, self.inside
        i, j = self.random.permutation(self.n)[:6].reshape(2, 3)
        kind = self.pick(*self.kinds)
        if kind == "fixed":
            return self.spell(lambda: [F[i] == inside[i]], lambda: [inside[r] == F[r] for r in i])
        if kind == "sizes":
            sizes = inside.sum(axis=0)
            return self.spell(
                lambda: [cp.sum(F, axis=0) == sizes],
                lambda: [cp.mean(F[:, c]) == sizes[c] / self.n for c in range(self.k)],
            )
        if kind == "equal":
            return [F[i] - F[j] == inside[i] - inside[j]]
        if kind == "at most":
            most = inside[i] + inside[j] + 0.02
            return self.spell(
                lambda: [F[i] + F[j] <= most], lambda: [cp.NonNeg(most - F[i] - F[j])]
            )
        if kind == "one entry":
            return [-3 * F[i[0], 1] <= -2.9 * inside[i[0], 1]]
        return [cp.sum(F[:, 0]) >= inside[:, 0].sum() - 0.1]


class Nested(Statement):
    """With norms, maxima and sums of losses inside one another, in the objective and bounded."""

    kinds = ("fixed", "sizes", "at most")

    def measure(self):
        """A convex function of `F`: of each entry, of each row, or of all."""
        F, loss = self.F, self.pick(cp.abs, cp.square, cp.pos, LOSSES[4], LOSSES[5])
        e = self.pick(self.differences, lambda: F - self.random.random(F.shape))()

        def lengths(p):
            return self.spell(lambda: cp.norm(e, p, axis=1), lambda: cp.norm(e.T, p, axis=0))

        def sums():
            ones = np.ones(self.k)
            return self.spell(lambda: cp.sum(loss(e), axis=1), lambda: loss(e) @ ones)

        def flat(matrix):
            return self.spell(lambda: cp.vec(matrix, "C"), lambda: cp.vec(matrix, "F"))

        return self.pick(
            lambda: loss(e),
            lambda: lengths(self.pick(2, "inf")),
            lambda: cp.huber(lengths(2), 0.3),
            sums,
            lambda: self.total(np.ones(e.shape[0]), loss, e),
            lambda: cp.sum(loss(e), axis=0),
            lambda: cp.sum_largest(flat(loss(e)), 4),
            lambda: cp.pnorm(flat(e), 3),
            lambda: cp.normNuc(e),
        )()

    def extras(self):
        def largest():
            inner = self.measure()
            return self.spell(lambda: cp.max(inner), lambda: -cp.min(-inner))

        def worse():
            first, second = cp.mean(self.measure()), cp.mean(self.measure())
            both = cp.hstack([first, second])
            return self.spell(lambda: cp.maximum(first, second), lambda: cp.max(both))

        return [largest, worse, lambda: cp.mean(cp.square(self.measure())) / 4]

    def constraint(self):
        if self.random.random() < 0.25:
            return super().constraint()
        inner = self.measure()
        cp.Problem(cp.Minimize(0), [self.inside == self.F]).solve("CLARABEL")
        limit = 1.1 * inner.value + 0.02
        return [self.spell(lambda: inner <= limit, lambda: cp.NonNeg(2 * limit - 2 * inner))]


class _OnGraph(Statement):
    """A statement on one matrix variable, whose graph the solver can see, of a narrower grammar."""

    def new_matrix(self, new):
        return new((self.n, self.k))

    def extras(self):
        return [lambda: 0.0]


class Smooth(_OnGraph):
    def smoothness(self):
        loss = self.pick(cp.square, cp.logistic, *LOSSES[4:7])
        return self.total(self.graph.edge_weights, loss, self.differences())

    def extras(self):
        return Statement.extras(self)[:1]


class Quadratic(_OnGraph):
    regions, kinds = ("free",), ("fixed", "sizes", "equal")

    def smoothness(self):
        return self.total(self.graph.edge_weights, cp.square, self.differences())

    def fit(self):
        misfit = self.F - self.random.random(self.F.shape)
        return self.total(self.random.uniform(0.1, 3, self.n), cp.square, misfit)


class Cut(_OnGraph):
    regions = ("free", "box")

    def smoothness(self):
        loss = self.pick(cp.abs, cp.pos, lambda t: cp.maximum(t, -3 * t))
        return self.total(self.graph.edge_weights, loss, self.differences())

    def fit(self):
        self.constraints.append(self.F[:9] == np.eye(self.k)[np.arange(9) % self.k] / 2 + 0.2)
        return 0.0

    def constraint(self):
        return []


SUITED = {"augmented Lagrangian": Smooth, "Laplacian solve": Quadratic, "minimum cuts": Cut}

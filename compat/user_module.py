"""A user's importable module: losses, terms and subclasses that pickles refer to by name."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

import cvxprop as cx


def huber(d, width=0.1):
    return cp.huber(d, width)


def squared_error(F, Y):
    return cp.square(F - Y)


def squared_hinge(margins):
    return cp.square(cp.pos(1 - margins))


def ridge(x):
    return 0.1 * cp.sum_squares(x)


def cap(x):
    return {"mass": cp.sum(x[:, 0]) <= 6}


def rows_and_sizes(F):
    return {"rows": cp.sum(F, axis=1) == 1, "size": cp.sum(F[:, 0]) <= 8}


def fused_lasso():
    """A plain CVXPY problem, whose optimum is [0.5, 0.5, 2, 2] with the value 2.75."""
    x = cp.Variable(4, name="x")
    fit = cp.sum_squares(x - np.array([0, 0, 3, 3])) / 2
    return cp.Problem(cp.Minimize(fit + cp.norm1(cp.diff(x))), [cp.sum(x[2:]) <= 4])


def seven_neighbors(X):
    return cx.knn_graph(X, 7)


def closeness(queries, examples):
    return 1 / (1 + np.linalg.norm(queries[:, None] - examples, axis=2))


class Shrink(cx.Problem):
    def __init__(self, target, weight=1.0):
        self.target, self.weight = target, weight

    def formulate(self):
        x = cp.Variable(self.target.shape, name="x")
        return cp.Problem(cp.Minimize(cp.sum_squares(x - self.target) + self.weight * cp.norm1(x)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SparseSolution(cx.Solution):
    support: np.ndarray


class Selecting(Shrink):
    def make_solution(self, plain):
        return SparseSolution(**vars(plain), support=np.abs(plain.x) > 1e-2)

    def solution_warnings(self, solution):
        return [] if solution.support.any() else [cx.DegenerateWarning("Nothing is selected.")]


class Damped(cx.GraphProblem):
    def __init__(self, graph, y, pull=0.1):
        super().__init__(graph, y)
        self.pull = pull

    def formulate(self):
        F = cp.Variable(self.targets.shape, name="x")
        smoothness = cp.sum(self.graph.edge_weights @ cp.square(self.graph.incidence @ F))
        return cp.Problem(cp.Minimize(smoothness + self.pull * cp.sum_squares(F - self.targets)))


@cx.fast_path(Damped)
def direct(problem):
    system = problem.graph.laplacian().toarray() + problem.pull * np.eye(problem.graph.n_nodes)
    return np.linalg.solve(system, problem.pull * problem.targets)


class Sharpened(cx.Harmonic):
    def __init__(self, graph, y, power=2):
        super().__init__(graph, y)
        self.power = power

    def scores(self, x):
        return np.abs(x) ** self.power


class Ridged(cx.Harmonic):
    def formulate(self):
        plain = super().formulate()
        x = plain.var_dict["x"]
        return cp.Problem(cp.Minimize(plain.objective.expr + ridge(x)), plain.constraints)


class Doubled(cx.estimators.HarmonicClassifier):
    def fit(self, X, y):
        return super().fit(2 * X, y)

    def predict_proba(self, X):
        return super().predict_proba(2 * X)


def notebook_class():
    """A class that cannot be imported, which cloudpickle therefore stores by value."""

    class Pulled(cx.GraphProblem):
        def __init__(self, graph, y, pull=0.1):
            super().__init__(graph, y)
            self.pull = pull

        def formulate(self):
            F = cp.Variable(self.targets.shape, name="x")
            fit = self.pull * cp.sum_squares(F - self.targets)
            return cp.Problem(cp.Minimize(cp.sum_squares(self.graph.incidence @ F) + fit))

    return Pulled

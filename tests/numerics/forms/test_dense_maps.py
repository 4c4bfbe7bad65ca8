"""Dense features and kernels, against Clarabel on the same statement in well-scaled units."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx
from cvxprop.compiler import compile_problem
from cvxprop.numerics.dense import as_csr, gram, matrix_product
from cvxprop.numerics.forms.model.normal_equations import NormalEquations
from tests.cases import labelled_graph

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

RANDOM = np.random.default_rng(0)
GRAPH = labelled_graph(120)[0]
FEATURES = RANDOM.normal(size=(120, 12)) @ (np.eye(12) + 0.3) + 2
Y = np.eye(3)[(FEATURES @ RANDOM.normal(size=(12, 3)) + 3 * RANDOM.normal(size=(120, 3))).argmax(1)]


def hinge(F):
    return cp.sum(cp.pos(1 - cp.multiply(2 * Y - 1, F)))


def energy(F):
    return cp.sum(GRAPH.edge_weights @ cp.square(GRAPH.incidence @ F))


# Each is a function of the scores, and of the coefficients in well-scaled units.
MODELS = {
    "least squares": lambda F, w: (cp.sum_squares(F - Y), []),
    "Laplacian SVM": lambda F, w: (hinge(F) + cp.sum_squares(w) + energy(F) / 100, []),
    "least deviations": lambda F, w: (cp.sum(cp.abs(F - Y)), []),
    "lasso": lambda F, w: (cp.sum_squares(F - Y) + 5 * cp.sum(cp.abs(w)), []),
    "group lasso": lambda F, w: (cp.sum_squares(F - Y) + 9 * cp.sum(cp.norm(w, 2, axis=1)), []),
    "nonnegative": lambda F, w: (cp.sum(cp.huber(F - Y, 0.2)), [w >= 0, w[0, 1] == 0.1]),
    "logistic": lambda F, w: (cp.sum(cp.logistic(cp.multiply(1 - 2 * Y, F))) + cp.norm1(w[0]), []),
    "multinomial": lambda F, w: (
        cp.sum(cp.log_sum_exp(F, axis=1)) - cp.sum(cp.multiply(Y, F)) + cp.sum_squares(w),
        [],
    ),
    "Huber on edges": lambda F, w: (
        cp.sum_squares(F[:30] - Y[:30]) + cp.sum(cp.huber(GRAPH.incidence @ F, 0.1)) / 20,
        [],
    ),
    "bounded scores": lambda F, w: (cp.sum_squares(F - Y), [F >= 0, cp.sum(F, axis=1) == 1]),
    "own class": lambda F, w: (cp.sum(cp.pos(1 - F[Y > 0])) + cp.sum_squares(F) / 4, []),
    "ordered": lambda F, w: (cp.sum(cp.abs(cp.cumsum(F - Y, axis=1))) + cp.sum_squares(w), []),
}


def problem_of(model, units):
    w, b = cp.Variable((12, 3)), cp.Variable((1, 3))
    objective, constraints = model(FEATURES * units @ w + b, cp.multiply(units[:, None], w))
    return cp.Problem(cp.Minimize(objective), constraints)


def check(model, units):
    best = problem_of(model, np.ones(12)).solve("CLARABEL")
    solution = cx.solve(problem_of(model, units), "structured")
    assert (solution.status, solution.info["method"]) == ("optimal", "ADMM")
    assert -1e-5 * best <= solution.objective - best <= solution.certificate + 1e-7 * best
    assert solution.info["iterations"] <= 4000


@pytest.mark.parametrize("span", [1, 1e4])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_features_scales_do_not_matter(model, span):
    check(model, np.geomspace(1 / span, span, 12))


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_same_on_the_compiled_path(compiled, model):
    check(model, np.geomspace(0.1, 10, 12))


@pytest.mark.parametrize("width", [1.0, 1e3])
def test_a_kernel_expansion_takes_one_step(width):
    squares = np.sum((FEATURES[:, None] - FEATURES) ** 2, axis=2)
    K, alpha, L = np.exp(-squares / squares.mean() / width), cp.Variable(120), GRAPH.laplacian()
    fit = cp.sum_squares(K[:20] @ alpha - Y[:20, 0]) + cp.quad_form(alpha, K, assume_PSD=True) / 10
    problem = cp.Problem(cp.Minimize(fit + energy(K @ alpha) / 100))
    solution, given = cx.solve(problem, "structured"), np.arange(120) < 20
    exact = (given[:, None] * K + np.eye(120) / 10 + L @ K / 100, given * Y[:, 0])
    assert solution.status == "optimal"
    assert solution.info["iterations"] <= 2
    assert K @ solution.x == pytest.approx(K @ np.linalg.solve(*exact), abs=1e-4)


def test_nearly_dependent_features_get_no_false_status():
    t = np.linspace(-1, 1, 200)
    y = np.cos(14 * np.arccos(t))  # a polynomial, so the optimum is 0
    w = cp.Variable(15)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(np.vander((t + 1) / 2, 15) @ w - y) + 1))
    with pytest.warns(cx.AccuracyWarning):
        assert cx.solve(problem, "structured", max_iter=200).status != "optimal"


@pytest.mark.parametrize("densities", [(1, 1), (1, 0.01), (0.05, 1), (0.05, 0.05)])
def test_products_agree_with_scipy(densities):
    first, second = (sp.random_array((300, 300), density=d, format="csr", rng=0) for d in densities)
    second, weights = sp.hstack([sp.csr_array((300, 900)), second], format="csr"), np.arange(300.0)
    assert abs(matrix_product(first, second) - first @ second).max() < 1e-12
    assert np.allclose(gram(first, weights), (first.T @ (first * weights[:, None])).toarray())
    assert (as_csr(first.toarray()) != first).nnz == 0


def test_weighted_row_sums_of_a_square_variable_are_not_factored_as_a_dense_map():
    random = np.random.default_rng(1)
    prices, X = random.lognormal(size=65), cp.Variable((65, 65), nonneg=True)
    utilities = prices * np.maximum(np.eye(65), random.uniform(0, 0.9, X.shape))
    welfare = prices @ cp.log(cp.sum(cp.multiply(utilities, X), axis=1))
    market = cp.Problem(cp.Maximize(welfare), [cp.sum(X, axis=0) <= 1])
    assert NormalEquations.of(compile_problem(market).form) is None
    assert cx.solve(market, solver="structured").status == "optimal"
    assert market.value == pytest.approx(prices @ np.log(prices), rel=1e-4)

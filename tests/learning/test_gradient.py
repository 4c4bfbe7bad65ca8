"""Gradients against central differences of Clarabel's answers."""

import copy
import warnings
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx
from cvxprop.learning.layer import with_targets
from cvxprop.numerics.forms.sensitivity import hessian

pytestmark = [
    pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning"),
    pytest.mark.filterwarnings("error::cvxprop.AccuracyWarning"),
]
N, K, STEPS = 24, 3, (1e-4, 3e-3, 2e-2)
TIGHT = {"tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-13, "tol_ktratio": 1e-12}


def case(seed=0, island=False):
    random = np.random.default_rng(seed)
    X = random.random((N, 2))
    X[-5:] += 10 * island
    return cx.knn_graph(X, 4), np.r_[np.arange(6) % K, np.full(N - 6, -1)], random


def exact(problem, x, solver="CLARABEL"):
    options = TIGHT if solver == "CLARABEL" else {"eps": 1e-12, "max_iters": 5000}
    with warnings.catch_warnings(action="ignore"):
        problem.solve(solver, ignore_dpp=True, **options)
    return x.value.copy()


def optimum(problem):
    stated = problem.to_cvxpy()
    return exact(stated, stated.var_dict["x"])


def assert_slope(found, direction, x_at, G):
    """A short step has Clarabel's noise, and a long one may cross a kink. One must agree."""
    allowed = 1e-3 * np.linalg.norm(found * direction) + 2e-5
    slopes = (np.sum(G * (x_at(h * direction) - x_at(-h * direction))) / (2 * h) for h in STEPS)
    assert any(abs(np.sum(found * direction) - slope) <= allowed for slope in slopes)


def check_parameters(found, parameters, x_at, G, random):
    for parameter in parameters:
        start = copy.copy(parameter.value)

        def moved(change, parameter=parameter, start=start):
            parameter.value = start + change
            try:
                return x_at()
            finally:
                parameter.value = start

        direction = random.normal(size=parameter.shape) * np.abs(start).clip(max=1)
        if parameter.attributes["PSD"]:
            direction = direction + direction.T
        assert np.shape(found[parameter.name()]) == parameter.shape
        assert_slope(found[parameter.name()], direction, moved, G)


def named(name, value, **attributes):
    return cp.Parameter(np.shape(value), name, value, **attributes)


def squares(F, Y):
    return cp.square(F - Y)


def balanced(problem):
    return problem.with_terms(
        constraints=lambda F: [F >= 0, cp.sum(F, axis=1) == 1, cp.sum(F, axis=0) == [5, 8, 11]]
    )


M, WEIGHT = named("M", 0.15, nonneg=True), named("weight", 0.8, nonneg=True)
HUBER = partial(cx.Propagation, edge_loss=lambda d: cp.huber(d, M))
METHODS = {
    "Harmonic": cx.Harmonic,
    "LocalGlobal": partial(cx.LocalGlobal, alpha=0.8),
    "Poisson": cx.Poisson,
    "squares": partial(cx.Propagation, label_loss=squares, label_weight=0.7),
    "normalised": partial(cx.Propagation, label_loss=squares, normalized=True, fit="all"),
    "a weight": partial(cx.Propagation, label_loss=squares, label_weight=WEIGHT),
    "Huber": HUBER,
    "bounds": partial(HUBER, label_loss=squares, bounds=(0.2, 0.5)),
    "power 3": partial(cx.Propagation, edge_loss=lambda d: cp.abs(d) ** 3 + d**2),
    "power 1.5": partial(cx.Propagation, edge_loss=lambda d: cp.abs(d) ** 1.5 + d**2),
    "absolute labels": partial(HUBER, label_loss=lambda F, Y: cp.abs(F - Y), label_weight=0.1),
    "norms": partial(
        cx.Propagation, edge_loss=lambda d: 0.5 * cp.norm(d, axis=1), label_loss=squares, fit="all"
    ),
    "ridge": lambda *a: cx.Harmonic(*a).with_terms(lambda F: WEIGHT * cp.sum_squares(F)),
    "sizes": lambda *a: balanced(cx.Harmonic(*a)),
    "Huber and sizes": lambda *a: balanced(HUBER(*a)),
    "capped": lambda *a: cx.LocalGlobal(*a).with_terms(constraints=lambda F: F <= 0.6 * M),
    "sparse": lambda *a: cx.Poisson(*a).with_terms(lambda F: 0.2 * M * cp.sum(cp.abs(F))),
}


@pytest.fixture(params=["factors", "multigrid"])
def either_way(request, monkeypatch):
    if request.param == "multigrid":
        monkeypatch.setattr(hessian, "_FEW_ENTRIES", 0)
        monkeypatch.setattr(hessian, "_BAND_ENTRIES", 0)


@pytest.mark.parametrize("island", [False, True])
@pytest.mark.parametrize("name", METHODS)
def test_the_built_in_methods(name, island, either_way):
    graph, y, random = case(1, island)
    if island and name == "power 1.5":
        pytest.skip("differences near 1e-6 bend the answer within the shortest step")
    if island and "sizes" in name:
        graph, y, random = case(2)
    soft = np.where(y[:, None] < 0, np.nan, 0.7 * np.eye(K)[y] + 0.1)
    problem, G = METHODS[name](graph, cx.SoftLabels(soft)), random.normal(size=(N, K))
    with warnings.catch_warnings(action="ignore", category=cx.DegenerateWarning):  # of ties
        solution = problem.solve()
    found, w = cx.gradient(problem, solution, G), graph.edge_weights

    def reweighed(change):
        return optimum(problem.replace(graph=graph.with_weights(w + change)))

    assert_slope(found["edge_weights"], w * random.normal(size=w.shape), reweighed, G)
    direction = random.normal(size=G.shape) * problem.labeled[:, None]
    direction -= direction.mean(axis=1, keepdims=True) * ("sizes" in name)
    assert not found["targets"][~problem.labeled].any()
    assert_slope(
        found["targets"],
        direction,
        lambda d: optimum(with_targets(problem, problem.targets + d)),
        G,
    )
    parameters = problem.to_cvxpy().parameters()
    assert len(found) == 2 + len(parameters)
    check_parameters(found, parameters, lambda: optimum(problem), G, random)


def differences(F):
    return case()[0].incidence @ F


PENALTIES = {
    "total variation": lambda F, a, Z: a * cp.sum(cp.abs(differences(F))) / 3,
    "network lasso": lambda F, a, Z: a * cp.sum(cp.norm(differences(F), axis=1)) / 2,
    "a kink at data": lambda F, a, Z: a * cp.sum(cp.abs(F + Z)),
    "dead zone": lambda F, a, Z: cp.sum(cp.pos(cp.abs(differences(F)) - a)),
    "features": lambda F, a, Z: cp.sum(cp.pos(1 - Z @ F[0])) / a,
    "logistic": lambda F, a, Z: cp.sum(cp.logistic(cp.multiply(Z, F) * cp.exp(a))),
    "log-sum-exp": lambda F, a, Z: cp.sum(cp.log_sum_exp(F / a + Z, axis=1)),
    "entropy": lambda F, a, Z: -a * cp.sum(cp.entr(F + 3)),
    "divergence": lambda F, a, Z: a * cp.sum(cp.kl_div(F[1:] + 4, F[:-1] + 4)),
    "largest": lambda F, a, Z: a * cp.sum(cp.max(F, axis=1)) + cp.sum_largest(F[:, 0], 4),
    "inf-norm": lambda F, a, Z: a * cp.sum(cp.norm(F - 0.1 * Z, "inf", axis=1)),
    "nuclear norm": lambda F, a, Z: 20 * a * cp.normNuc(F),
    "Huber of a norm": lambda F, a, Z: cp.sum(cp.huber(cp.norm(differences(F), axis=1), a)),
    "a matrix": lambda F, a, Z: cp.quad_form(F[0] - a, named("P", np.eye(K) + 0.3, PSD=True)),
    "trend": lambda F, a, Z: a * cp.sum(cp.abs(cp.diff(F, 2, axis=0))),
}
CONSTRAINTS = {
    "none": lambda F, b: [],
    "box": lambda F, b: [-b <= F, F[:, 0] <= b],
    "sizes": lambda F, b: [cp.sum(F, axis=0) == b * np.arange(K), F >= -1],
    "rows": lambda F, b: [F @ (np.arange(K) + b) <= 0.2, F[0] == F[1] + b],
    "balls": lambda F, b: [cp.norm(F, axis=1) <= 2 * b],
    "one ball": lambda F, b: [cp.norm(F - b, "fro") <= 3],
    "a budget": lambda F, b: [cp.sum(cp.abs(F[1:] - F[:-1])) <= 20 * b],
}


def stated(penalty, constraint, seed):
    random, F = np.random.default_rng(seed), cp.Variable((N, K))
    Z, a = named("Z", random.normal(size=F.shape)), named("a", 0.4, pos=True)
    objective = cp.sum_squares(F - Z) + PENALTIES[penalty](F, a, Z)
    return (
        cp.Problem(cp.Minimize(objective), CONSTRAINTS[constraint](F, named("b", 0.5))),
        F,
        random,
    )


@pytest.mark.parametrize("seed", range(2 * len(PENALTIES)))
def test_random_statements(seed):
    penalty = list(PENALTIES)[seed % len(PENALTIES)]
    problem, F, random = stated(penalty, list(CONSTRAINTS)[seed % len(CONSTRAINTS)], seed)
    G, solution = random.normal(size=F.shape), cx.solve(problem, "structured")
    found = cx.gradient(problem, solution, G)
    np.testing.assert_array_equal(F.value, solution.x)
    solver = "SCS" if penalty == "features" else "CLARABEL"  # which is too noisy there
    check_parameters(found, problem.parameters(), lambda: exact(problem, F, solver), G, random)


def test_a_maximum_and_a_second_variable():
    x, level, a = cp.Variable(3, name="x"), cp.Variable(), named("a", np.array([1.0, 2, 6]))
    problem = cp.Problem(cp.Maximize(-cp.sum_squares(x - a) - cp.sum_squares(x - level)))
    found = cx.gradient(problem, cx.solve(problem), [1, 0, 0])
    np.testing.assert_allclose(found["a"], [1 / 2 + 1 / 6, 1 / 6, 1 / 6], rtol=1e-6)


def test_a_users_own_problem_has_gradients_in_its_parameters_alone():
    class Shrink(cx.Problem):
        def formulate(self):
            x = cp.Variable(2)
            return cp.Problem(cp.Minimize(cp.sum_squares(x - [2, 0.1]) + WEIGHT * cp.norm1(x)))

    assert cx.gradient(Shrink(), Shrink().solve(), [1, 1]) == pytest.approx({"weight": -0.5})


def chain(n):
    return cx.Graph(sp.diags_array([np.ones(n - 1)] * 2, offsets=[1, -1]))


@pytest.mark.parametrize("loss", [lambda d: cp.huber(d, 0.01), cp.abs])
def test_an_optimum_that_is_not_unique_is_named(loss):
    problem = cx.Propagation(chain(6), [0, -1, -1, -1, -1, 1], edge_loss=loss)
    with warnings.catch_warnings(action="ignore"):
        solution = problem.solve()
    with pytest.warns(cx.DegenerateWarning, match=r"not unique.*x\[2, 0\]"):
        found = cx.gradient(problem, solution, np.eye(6, 2, -2))
    assert np.abs(found["edge_weights"]).max() < 1


def test_fused_labels_have_no_gradient_of_their_own():
    problem = cx.Propagation(
        chain(5).with_weights([2, 2, 1, 2]), [0, -1, 0, -1, 1], edge_loss=cp.abs
    )
    with pytest.warns(cx.DegenerateWarning, match="fuses some labelled nodes"):
        found = cx.gradient(problem, problem.solve(), np.eye(5, 2, -1))
    np.testing.assert_allclose(found["edge_weights"], 0, atol=1e-8)


def test_a_label_loss_that_needs_an_array_gives_no_gradient_in_targets():
    graph, y, _ = case()
    problem = cx.Propagation(graph, y, label_loss=lambda F, Y: cp.square(F - Y.astype(int)))
    with pytest.warns(UserWarning, match="takes no expression"):
        found = cx.gradient(
            problem.with_terms(cp.sum_squares),
            problem.with_terms(cp.sum_squares).solve(),
            np.eye(N, K),
        )
    assert list(found) == ["edge_weights"]


@pytest.mark.parametrize("name", ["Harmonic", "LocalGlobal", "Poisson", "Huber", "ridge"])
def test_a_solution_of_another_problem_is_refused(name):
    graph, y, _ = case()
    problem, G = METHODS[name](graph, y), np.ones((N, K))
    others = [(case(5)[0], y), (graph, np.where(y < 0, y, 2 - y)), (graph, np.roll(y, 1))]
    for other in [*others, (chain(5), [0, 1, 2, -1, -1])]:
        with warnings.catch_warnings(action="ignore"):
            solution = METHODS[name](*other).solve()
        with pytest.raises(cx.InputError, match="not of this problem"):
            cx.gradient(problem, solution, np.ones(solution.x.shape))
    with pytest.raises(cx.InputError, match=r"G has shape \(3, 24\)"):
        cx.gradient(problem, problem.solve(), G.T)


def test_what_has_no_rule_is_refused_by_name():
    graph, y, _ = case()
    cauchy = cx.Propagation(
        graph, y, edge_loss=cx.FittedLoss(lambda d: np.log1p(9 * d**2), tol=1e-2)
    )
    curved = cx.Harmonic(graph, y).with_terms(
        constraints=lambda F: cp.exp(F[:, 0]) <= F[:, 1] + 2.8
    )
    cone = cx.Harmonic(graph, y).with_terms(lambda F: cp.lambda_max(F[6:9] + F[6:9].T))
    for problem, words in [(cauchy, "not one convex"), (curved, "exp"), (cone, "lambda_max")]:
        with pytest.raises(cx.InputError, match=words):
            cx.gradient(
                problem,
                problem.read(np.where(y[:, None] < 0, 0.3, problem.targets)),
                np.ones((N, K)),
            )


def test_a_loose_solution_is_polished():
    graph, y, random = case()
    for problem in (cx.Harmonic(graph, y), HUBER(graph, y)):
        G, near = random.normal(size=(N, K)), problem.solve()
        rough = problem.read((near.x + 0.01 * G * ~problem.labeled[:, None]).clip(0, 1))
        found = [cx.gradient(problem, each, G)["edge_weights"] for each in (near, rough)]
        np.testing.assert_allclose(*found, atol=1e-6)


def sum_gradient(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    solution = cx.solve(problem)
    G = np.arange(1.0, solution.x.size + 1).reshape(solution.x.shape)
    return cx.gradient(problem, solution, G)["p"], G


ROW, SQUARE = np.array([1.0, 2, 3]), np.array([[1.0, 2], [3, 4]])
CAPS = np.array([[0.0, 5, 5], [5, 0, 5]])
FUNCTIONS = {
    "vdot": (ROW, lambda p: cp.vdot(p, ROW)),
    "kron": (SQUARE, lambda p: cp.kron(p, np.eye(2))),
    "convolve": (ROW, lambda p: cp.convolve(p, ROW)),
    "trace": (SQUARE, cp.trace),
    "quad_form": (ROW, lambda p: cp.quad_form(p, np.eye(3))),
    "broadcast minimum": (ROW, lambda p: cp.minimum(p, CAPS)),
    "broadcast kl_div": (ROW, lambda p: cp.kl_div(p, CAPS + 1)),
    "cumsum": (CAPS, cp.cumsum),
    "cumsum of rows": (CAPS, lambda p: cp.cumsum(p, axis=1)),
    "cumsum of all": (CAPS, lambda p: cp.cumsum(p, axis=None)),
    "cummax": (ROW[[0, 2, 1]], cp.cummax),
    "sums of squares": (CAPS, lambda p: cp.sum_squares(p, axis=1)),
}


@pytest.mark.filterwarnings("ignore:You are solving a parameterized")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_parameter_under_any_atom(name):
    value, function = FUNCTIONS[name]
    centre = function(named("p", value))
    if name == "cumsum of all" and centre.ndim > 1:
        pytest.skip("this version of CVXPY gives it the wrong shape")
    found, G = sum_gradient(cp.sum_squares(cp.Variable(centre.shape or 1) - centre))
    direction = np.random.default_rng(0).normal(size=value.shape)
    assert_slope(found, direction, lambda change: function(named("p", value + change)).value, G)


@pytest.mark.filterwarnings("ignore:You are solving a parameterized")
def test_a_kink_in_a_parameter_alone_is_refused():
    with pytest.raises(cx.InputError, match="no derivative in its Parameter"):
        sum_gradient(cp.sum_squares(cp.Variable(1) - cp.max(named("p", np.ones(3)))))


@pytest.mark.filterwarnings("error::cvxprop.DegenerateWarning")
@pytest.mark.parametrize("noise", [0, 1e-12, 1e-8])
def test_an_optimum_that_is_the_same_in_every_entry(noise):
    x, p = cp.Variable(3), named("p", 1 + noise * ROW)
    for objective, constraints, expected in [
        (cp.sum_squares(x - p), [x >= 0, cp.sum(x) == 1], ROW - 2),
        (cp.sum_squares(x - p - ROW) + 10 * cp.norm1(cp.diff(x)), [], [2, 2, 2]),
        (cp.sum(cp.huber(x - p, 0.1)), [], ROW),
        (cp.sum_squares(x - ROW), [x == p], ROW),
    ]:
        np.testing.assert_allclose(sum_gradient(objective, constraints)[0], expected, atol=1e-3)


def test_a_radius_of_zero_is_named_if_it_hides_the_slope():
    x, p = cp.Variable(3), named("p", 0.0, nonneg=True)
    with pytest.warns(cx.DegenerateWarning, match="p is 0"):
        sum_gradient(cp.sum_squares(x - ROW) + cp.norm1(p * x))


def test_default_bounds_move_with_the_values():
    star = cx.Graph.from_edges([(0, leaf) for leaf in range(1, 5)])
    problem = cx.Propagation(star, cx.Values([np.nan, 1, 2, 3, 2.5]), normalized=True)
    found = cx.gradient(problem, problem.solve(), np.eye(5)[0])  # the hub is at the upper bound
    np.testing.assert_allclose(found["targets"].ravel(), [0, 0, 0, 1, 0], atol=1e-6)


@pytest.mark.filterwarnings("ignore::cvxprop.DegenerateWarning")
@pytest.mark.parametrize("faint", [1e-8, 1e-14, 1e-30])
def test_a_node_on_faint_edges_hides_no_other(faint):
    graph = cx.Graph.from_edges([(0, 1), (1, 2), (0, 3), (2, 3)], [1, 2, faint, 3 * faint])
    y, G = [0, -1, 1, -1], np.outer([0, 1, 0, 1], [0, 1])
    problems = cx.Harmonic(graph, y), cx.Propagation(graph, y, edge_loss=lambda d: cp.huber(d, 2))
    closed, general = (cx.gradient(problem, problem.solve(), G) for problem in problems)
    for key in closed:
        np.testing.assert_allclose(general[key], closed[key], 1e-4, 1e-6)


@pytest.mark.parametrize("penalty", [cp.sum, cp.norm1], ids=["a bound", "a kink"])
def test_entries_that_are_barely_held_are_found_without_factors(penalty, monkeypatch):
    random = np.random.default_rng(0)
    graph, y = cx.knn_graph(random.random((700, 3))), np.r_[np.arange(12) % K, np.full(688, -1)]
    constraints = (lambda F: F >= 0) if penalty is cp.sum else None
    problem = cx.Harmonic(graph, y).with_terms(lambda F: 0.01 * penalty(F), constraints)
    solution, G = problem.solve(), random.normal(size=(700, K))
    factored = cx.gradient(problem, solution, G)
    monkeypatch.setattr(hessian, "_FEW_ENTRIES", 0)
    monkeypatch.setattr(hessian, "_BAND_ENTRIES", 0)
    for key, found in cx.gradient(problem, solution, G).items():
        assert np.linalg.norm(found - factored[key]) < 1e-4 * np.linalg.norm(factored[key])


def test_with_weights_keeps_the_edges_and_the_names():
    graph = cx.Graph(case()[0], nodes=range(100, 100 + N))
    other = graph.with_weights(w := np.arange(graph.n_edges) + 1.0)
    assert (other.edges == graph.edges).all()
    assert (other.edge_weights == w).all()
    assert other.nodes.equals(graph.nodes)
    for wrong in (w - 1, w[1:], w * np.nan):
        with pytest.raises(cx.InputError, match="w"):
            graph.with_weights(wrong)


def test_edges_that_treat_all_classes_alike_give_the_same_gradient(monkeypatch):
    generator = np.random.default_rng(0)
    graph, y = cx.knn_graph(generator.normal(size=(1000, 4))), np.r_[np.arange(30) % 3, [-1] * 970]
    problem = cx.Propagation(graph, y, edge_loss=lambda d: cp.huber(d, 0.05))
    solution, G = problem.solve("structured"), generator.normal(size=(1000, 3))
    assembled = cx.gradient(problem, solution, G)["edge_weights"]
    monkeypatch.setattr("cvxprop.numerics.forms.sensitivity.hessian._ALIKE", -1.0)
    by_edges = cx.gradient(problem, solution, G)["edge_weights"]
    assert np.linalg.norm(assembled - by_edges) <= 1e-4 * np.linalg.norm(by_edges)

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from cvxprop.graphs.length_scales import entropy_and_gradient
from tests.cases import blobs, ends, labelled_graph, path, squared_error

ATOMS = [
    cp.abs,
    cp.square,
    cp.pos,
    cp.neg,
    cp.exp,
    cp.logistic,
    lambda t: cp.huber(t, 0.2),
    lambda t: cp.abs(t) ** 1.5,
    lambda t: t**4,
    lambda t: cp.pos(cp.abs(t) - 0.1),
    lambda t: cp.maximum(t, -3 * t, 0.05),
    lambda t: cp.square(cp.pos(t)),
    lambda t: -cp.log(t + 4),
    lambda t: cp.inv_pos(t + 4),
]


def random_loss(generator):
    terms = [
        (ATOMS[generator.integers(len(ATOMS))], *generator.uniform([0.2, 0.5, -0.1], [2, 2, 0.1]))
        for _ in range(generator.integers(1, 4))
    ]
    return lambda t: sum(weight * atom(slope * t + shift) for atom, weight, slope, shift in terms)


@pytest.mark.parametrize("seed", range(24))
def test_random_convex_losses_against_clarabel(settings, seed):
    settings(most_plain_work=0 if seed % 2 else 10**9)
    generator = np.random.default_rng(seed)
    edge_loss, misfit = random_loss(generator), random_loss(generator)
    label_loss = (lambda F, Y: misfit(F - Y)) if seed % 3 else None
    graph, y = labelled_graph(25, 2, seed)
    problem = cx.Propagation(graph, y, edge_loss=edge_loss, label_loss=label_loss, label_weight=3)
    best = problem.to_cvxpy().solve("CLARABEL")
    for tol in (1e-2, 1e-4):
        solution = problem.solve("primal_dual", tol=tol)
        assert solution.objective - best <= solution.certificate + 1e-7 * abs(best)
        assert solution.certificate.meets(tol)


@pytest.mark.parametrize("small", [0, 10**9], ids=["compiled", "plain"])
@pytest.mark.parametrize(
    "arguments",
    [
        {"edge_loss": lambda d: cp.norm(d, 2, axis=1), "label_loss": squared_error},
        {"edge_loss": lambda d: cp.sum(cp.abs(d), axis=1), "normalized": True},
        {"label_loss": lambda F, Y: cp.kl_div(Y, F)},
        {"label_loss": lambda F, Y: cp.inv_pos(F), "bounds": (0, 2), "fit": "all"},
    ],
)
def test_norms_and_losses_that_are_infinite_at_an_end(settings, small, arguments):
    settings(most_plain_work=small)
    report = cx.verify(cx.Propagation(*labelled_graph(), **arguments))
    assert [(row.name, row.ok) for row in report.rows] == [("primal_dual", True)]


@pytest.mark.parametrize(
    "edge_loss",
    [lambda d: cp.huber(d, 0.1), lambda d: cp.norm(d, 2, axis=1)],
    ids=["table", "norm"],
)
def test_the_kernels_meet_the_generic_solver_on_thousands_of_edges(edge_loss):
    problem = cx.Propagation(*labelled_graph(700, k=8), edge_loss=edge_loss)
    solution, best = problem.solve("primal_dual"), problem.solve("CLARABEL")
    assert problem.graph.n_edges > 3000
    assert -1e-7 * best.objective <= solution.objective - best.objective <= solution.certificate
    assert solution.certificate.meets(1e-4)


def test_the_certificate_includes_the_tables_error():
    problem = cx.Propagation(path(100), ends(100), edge_loss=lambda d: cp.abs(d) ** 1.5)
    solution = problem.solve()
    assert 0 <= solution.objective - 2 * 99**-0.5 <= solution.certificate


def test_warm_starts_and_running_out_of_steps():
    problem = cx.Propagation(*labelled_graph(300), edge_loss=lambda d: cp.huber(d, 0.1))
    solution = problem.solve()
    with pytest.warns(cx.AccuracyWarning):
        warm = problem.solve(warm_start=solution, max_iter=1, tol=1e-9)
    assert warm.objective <= solution.objective * (1 + 1e-8)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"edge_loss": lambda d: cp.abs(d - cp.mean(d))}, "not elementwise"),
        ({"edge_loss": lambda d: cp.max(cp.abs(d), axis=1)}, "not elementwise"),
        ({"edge_loss": lambda d: cp.abs(d[:, ::-1] - d)}, "not elementwise"),
        ({"edge_loss": lambda d: cp.abs(d - np.arange(4.0)[:, None] / 9)}, "between edges"),
        ({"edge_loss": lambda d: -cp.log(0.3 - cp.abs(d))}, "infinite on part"),
        ({"edge_loss": cp.abs, "bounds": None}, "needs bounds"),
    ],
)
def test_other_losses_go_to_the_generic_solver(arguments, reason):
    problem = cx.Propagation(path(5), ends(5), **arguments)
    assert reason in repr(problem.explain())
    assert problem.solve().solver == "CLARABEL"


def test_only_true_squares_go_to_the_laplacian_solver():
    graph, y = labelled_graph()
    squares = cx.Propagation(graph, y, edge_loss=lambda d: 3 * d**2).solve()
    assert squares.solver == "laplacian"
    np.testing.assert_allclose(squares.x, cx.Harmonic(graph, y).solve().x, atol=1e-9)
    for loss in (lambda d: cp.huber(d, 5), lambda d: (d - 0.1) ** 2, lambda d: cp.pos(d) ** 2):
        assert cx.Propagation(graph, y, edge_loss=loss).solve().solver == "primal_dual"
    special = {"label_loss": squared_error, "normalized": True, "fit": "all", "bounds": None}
    as_local_global = cx.Propagation(graph, y, label_weight=0.25, **special).solve()
    np.testing.assert_allclose(as_local_global.x, cx.LocalGlobal(graph, y, alpha=0.8).solve().x)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda d: cp.sqrt(cp.abs(d)), "Your edge_loss is not convex"),
        (cp.sum_squares, r"Your edge_loss returned shape \(\)"),
        (lambda d: d.nothing, "Your edge_loss function raised AttributeError"),
        (np.abs, "Your edge_loss function"),
        (lambda d: None, "must return a CVXPY expression"),
        ("huber", "must be a function"),
    ],
)
def test_bad_losses_are_refused_at_once(loss, message):
    with pytest.raises(cx.InputError, match=message):
        cx.Propagation(path(5), ends(5), edge_loss=loss)


def test_a_loss_that_is_infinite_where_it_must_be_evaluated():
    with pytest.raises(cx.SolveError, match="Your edge_loss may be infinite"):
        cx.Propagation(path(5), ends(5), edge_loss=lambda d: d**1.5).solve()


@pytest.mark.parametrize(
    "links", [[1e-200, 3e-200, 1e100], [1e12, 1e12 + 1, 1e18], [0.1, 0.1 + 1e-11, 1]]
)
def test_the_cut_is_exact_at_any_scale(links):
    solution = cx.MinCut(path(4, links[::-1]), ends(4)).solve()
    assert solution.labels.tolist() == [0, 0, 0, 1]
    assert solution.objective == 2 * links[0]
    assert solution.certificate <= 1e-12 * solution.objective


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_poisson_in_any_units(unit):
    graph, y = labelled_graph(400, k=8)
    problem = cx.Poisson(graph.weights * unit, y)
    report = cx.verify(problem)
    assert (report.ok, report.rows[0].labels_differ) == (True, 0)
    rough = problem.solve(method="multigrid", tol=1e-3)
    assert np.abs(rough.x - problem.solve().x).max() <= rough.certificate


def test_poisson_gives_a_component_of_one_class_that_class():
    W = np.kron(np.eye(2), path(3).toarray())
    solution = cx.Poisson(W, [0, -1, 1, -1, 1, -1]).solve()
    assert not solution.x[3:].any()
    assert solution.labels[3:].tolist() == [1, 1, 1]


def test_the_entropy_gradient_matches_finite_differences():
    X, y, _ = blobs(30, features=4)
    arguments = (X, 1.0 * (y[:, None] == np.arange(3)), 0.05)
    at = np.array([0.1, -0.2, 0.3, 0.0])
    steps = [
        entropy_and_gradient(at + step, *arguments)[0]
        - entropy_and_gradient(at - step, *arguments)[0]
        for step in 1e-6 * np.eye(4)
    ]
    np.testing.assert_allclose(
        entropy_and_gradient(at, *arguments)[1], np.array(steps) / 2e-6, rtol=1e-5
    )


def test_learned_scales_ignore_noise():
    X, y, truth = blobs(100, 2, labels=5, spread=2.5, features=6)
    scales = cx.learn_length_scales(X, y)
    assert scales.argmin() == 0
    assert np.mean(cx.Poisson(cx.rbf_graph(X, scales), y).solve(tol=1e-2).labels == truth) > 0.9


def test_a_tight_tolerance_outgrows_the_kernels_look_ups(compiled):
    problem = cx.Propagation(
        *labelled_graph(25, 2), edge_loss=lambda d: cp.abs(d - 0.1) + cp.exp(d)
    )
    solution = problem.solve("primal_dual", tol=1e-8)
    assert solution.objective == pytest.approx(problem.solve("CLARABEL").objective, rel=1e-7)

"""What is read, what only looks like it, and what is refused."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxprop as cx
from cvxprop.compiler.lifting import compile_problem
from tests.cases import labelled_graph

REFUSED = {
    "matrix 1-norm": (lambda F, B, L: cp.norm(B @ F, 1), "largest column sum"),
    "divergence of differences": (
        lambda F, B, L: cp.sum(cp.kl_div(B @ F + 2, B @ F[:, ::-1] + 3)),
        "infinite",
    ),
    "real part": (lambda F, B, L: cp.norm1(cp.real(1j * F + F)), "is complex"),
    "hidden domain": (lambda F, B, L: cp.sum((B @ F + 0.5) ** 3), "take cp.abs first"),
    "indefinite": (
        lambda F, B, L: cp.quad_form(F[:, 0], L - sp.eye_array(40), assume_PSD=True),
        "not positive semidefinite",
    ),
}
LOOK_ALIKES = {
    "one-sided largest": lambda F, B, L: cp.sum_largest(cp.pos(B @ F), 3),
    "norm of losses": lambda F, B, L: cp.norm(cp.huber(B @ F[:, 0]), 3),
    "two arguments": lambda F, B, L: cp.sum(cp.maximum(cp.abs(F), F[::-1])),
    "two norms": lambda F, B, L: cp.sum(
        cp.maximum(cp.norm(F, 2, axis=1), cp.norm(F - 1, 2, axis=1))
    ),
    "inner constants": lambda F, B, L: cp.sum(
        cp.pos(cp.abs(B @ F) - np.random.default_rng(0).random((B.shape[0], 3)))
    ),
    "centred": lambda F, B, L: cp.sum(cp.abs(B @ F - cp.mean(B @ F))),
    "signless": lambda F, B, L: cp.quad_form(F[:, 0], abs(L), assume_PSD=True),
    "squared Laplacian": lambda F, B, L: cp.quad_form(F[:, 1] - 0.3, L @ L, assume_PSD=True),
    "sums": lambda F, B, L: cp.sum(cp.abs(abs(B) @ F - 0.5)),
    "column norms": lambda F, B, L: cp.sum(cp.norm(B @ F, 2, axis=0)),
    "unsquared Frobenius": lambda F, B, L: cp.norm(B @ F, "fro"),
    "reversed columns": lambda F, B, L: cp.sum(cp.abs(F[:, ::-1] - F)),
    "by class": lambda F, B, L: cp.sum(cp.huber(cp.pos(cp.abs(B @ F) - np.array([[0, 0.1, 0.2]])))),
    "class metric": lambda F, B, L: cp.quad_form(F[20], np.eye(3) + 1),
    "hinge per entry": lambda F, B, L: cp.sum(cp.maximum(F, np.linspace(0, 1, 120).reshape(40, 3))),
    "Huber of rows": lambda F, B, L: cp.sum(cp.huber(cp.norm(B @ F, 2, axis=1), 0.1)),
    "Huber of columns": lambda F, B, L: cp.sum(cp.huber(cp.norm(B @ F, 2, axis=0), 0.1)),
    "cube of rows": lambda F, B, L: cp.sum(cp.norm(B @ F - 0.1, 2, axis=1, keepdims=True) ** 3),
    "outside a ball": lambda F, B, L: cp.pos(2 * cp.norm(F, "fro") - 3),
    "p-th power": lambda F, B, L: cp.pnorm(cp.vec(B @ F, "F"), 3) ** 3,
}


def with_penalty(penalty):
    graph, y = labelled_graph()
    return cx.Harmonic(graph, y).with_terms(
        lambda F: penalty(F, graph.incidence, graph.laplacian())
    )


@pytest.mark.parametrize(("penalty", "reason"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_read_is_refused(penalty, reason):
    problem = with_penalty(penalty)
    with pytest.raises(cx.InputError, match=reason):
        problem.solve("structured")
    assert "uses the generic solver" in repr(problem.explain())


@pytest.mark.parametrize("penalty", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_look_alikes_are_read_as_what_they_are(penalty):
    problem = with_penalty(penalty)
    solution, best = problem.solve("structured"), problem.solve("CLARABEL").objective
    assert -1e-6 * best <= solution.objective - best <= solution.certificate + 1e-6 * best
    assert solution.certificate.meets(1e-4)


@pytest.mark.parametrize(
    ("loss", "advice", "mended"),
    [
        (
            lambda d: cp.sqrt(cp.square(d) + 1e-3),
            "cx.FittedLoss, and call that on `d`",
            cx.FittedLoss(lambda d: np.sqrt(d**2 + 1e-3)),
        ),
        (lambda d: cp.sqrt(cp.sum(d**2, axis=1)), "as cp.norm", lambda d: cp.norm(d, 2, axis=1)),
        (lambda d: cp.multiply(d, d), "need cp.square", cp.square),
    ],
    ids=["Charbonnier", "root of squares", "product"],
)
def test_advice_is_for_the_term_at_hand_and_works(loss, advice, mended):
    with pytest.raises(cx.InputError, match=advice):
        cx.Propagation(*labelled_graph(), edge_loss=loss).solve()
    solution = cx.Propagation(*labelled_graph(), edge_loss=mended).solve("structured")
    assert solution.status == "optimal"


@pytest.mark.parametrize(
    "penalty",
    [
        lambda F, B, L: -cp.max(B @ F),
        lambda F, B, L: cp.sum(cp.exp(-cp.norm(B @ F, 2, axis=1))),
        lambda F, B, L: -cp.maximum(cp.sum_squares(F), cp.sum_squares(B @ F)),
    ],
    ids=["a max that is maximised", "a decreasing function of a norm", "the least of concave sums"],
)
def test_look_alikes_that_are_not_convex_are_refused(penalty):
    with pytest.raises(cx.InputError, match="not DCP"):
        with_penalty(penalty).solve("structured")


def test_other_cones_are_refused():
    x = cp.Variable(5000)
    for problem, reason in [
        (cp.Problem(cp.Minimize(cp.sum(x)), [cp.geo_mean(x[:9]) >= 1]), "has a projection"),
        (cp.Problem(cp.Minimize(cp.abs(cp.Variable(integer=True)))), "integer="),
    ]:
        with pytest.raises(cx.InputError, match=reason):
            cx.solve(problem, "structured")


def test_rounding_beside_a_pole_is_no_misreading():
    capacities, flows = np.random.default_rng(0).lognormal(size=50), cp.Variable(50)
    compiled = compile_problem(cp.Problem(cp.Minimize(-cp.sum(cp.log(1 - flows / capacities)))))
    X = compiled.pack({flows: capacities * (1 - 1e-14)}, np.zeros(compiled.layout.shape))
    compiled.check(X)
    with pytest.raises(cx.InputError, match="misread"):
        compiled.check(X, 1.1 * compiled.form.objective(X))


def test_a_misreading_is_caught(monkeypatch):
    monkeypatch.setattr(
        "cvxprop.compiler.rules.piecewise.Piecewise.huber", lambda self, _: self.squared()
    )
    with pytest.raises(cx.InputError, match="misread"):
        cx.Propagation(*labelled_graph(), edge_loss=lambda d: cp.huber(d, 0.1)).solve("structured")


def test_a_shifted_laplacian_of_a_wide_graph_is_refused():
    n = 5000
    matrix = sp.csr_array(sp.csgraph.laplacian(sp.eye(n, k=1) + sp.eye(n, k=-1)) - 1e-4 * sp.eye(n))
    x = cp.Variable(n, bounds=[-1, 1])
    with pytest.raises(cx.InputError, match="semidefinite"):
        cx.solve(cp.Problem(cp.Minimize(cp.quad_form(x, matrix, assume_PSD=True))), "structured")

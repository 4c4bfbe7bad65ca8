"""A status is a proof: in any units, with either solver, and beside any level."""

import warnings
from contextlib import suppress

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy.reductions.solvers.defines import SOLVER_MAP_CONIC
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import partial_optimize
from sklearn.datasets import make_moons

import cvxprop as cx

SOLVERS = pytest.mark.parametrize("solver", [None, "structured"])
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def least(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def status_of(problem, solver, **options):
    """CVXPY's word for how the solve ended."""
    with warnings.catch_warnings(action="ignore"):
        try:
            solution = cx.solve(problem, solver, **options)
        except cx.SolveError:
            return problem.status or "failed"
    assert (solution.status == "optimal") == (problem.status == "optimal")
    return problem.status


def tiny_coefficient(size, **attributes):
    y, z = cp.Variable(), cp.Variable(**attributes)
    return least(z, y >= 1, y <= z / size), size


def level_in_a_quadratic_form(level):
    x = cp.Variable(3)
    return least(
        cp.quad_form(x - (np.arange(1, 4) + level), np.eye(3) + 1) + cp.norm1(cp.diff(x))
    ), 1.5


def steep_exponential():
    x, c = cp.Variable(3), np.array([5, 800, 20000])
    return least(cp.sum(cp.exp(x)) - c @ x), np.sum(c - c * np.log(c))


def optimum_at_the_end_of_a_domain():
    x, b = cp.Variable(5), np.array([0.1, 0.2, 0.3, 0.7, 0.9])
    return least(cp.sum(cp.power(0.3 * x - b, 1.5)) + 5 * cp.sum(x)), 5 * b.sum() / 0.3


def two_squares():
    x = cp.Variable(3)
    return least(cp.sum_squares(x - [1, 2, 3]) + cp.sum_squares(x)), 7


def norm_of_one_column():
    x = cp.Variable((4, 1))
    return least(cp.norm(x - 1, 1) + cp.sum_squares(x)), 3


def power_of_a_norm():
    x = cp.Variable(4)
    return least(cp.pnorm(x - 1, 1.2) ** 1.2 + 1.2 * cp.sum(x)), 4


KNOWN = [
    *(tiny_coefficient(size) for size in (1e6, 1e8, 1e9)),
    tiny_coefficient(1e8, nonneg=True),
    level_in_a_quadratic_form(1e5),
    steep_exponential(),
    optimum_at_the_end_of_a_domain(),
    two_squares(),
    norm_of_one_column(),
    power_of_a_norm(),
]


@SOLVERS
@pytest.mark.parametrize(("problem", "best"), KNOWN)
def test_known_optima(problem, best, solver):
    assert status_of(problem, solver) == "optimal"
    assert problem.value == pytest.approx(best, rel=2e-4)
    assert problem.objective.value == pytest.approx(best, rel=2e-4)


@SOLVERS
def test_what_may_be_out_of_reach_is_never_misnamed(solver):
    y = cp.Variable()
    for problem, best in [
        (least(-cp.sqrt(y) + y / 1e13), -2.5e12),
        level_in_a_quadratic_form(1e10),
    ]:
        status = status_of(problem, solver, max_iter=2000)
        assert "inaccurate" in status or problem.value == pytest.approx(best, rel=2e-4)


def extremes():
    x, y, z, n = cp.Variable(3), cp.Variable(), cp.Variable(), cp.Variable(2, integer=True)
    far, mixed = np.array([1, 2, -3.0]), np.array([[1, 1, 0], [0, 1, 1], [1, 0, 2.0]])
    for size in (1e2, 1e4, 1e8):
        for t in (x - size * far, mixed @ x - size * far):
            yield least(cp.quad_form(t, np.eye(3) + 1) + cp.norm1(cp.diff(t) - 1)), 1.5
    yield least(cp.norm1(x - [0, 1e9, 1e9]), x[2] - x[1] >= 60), 60
    yield least(cp.norm1(x - 1e6 * far), cp.sum(x) == 1), 1
    yield least(cp.sum(cp.exp(x - 1e8 * far) + cp.exp(1e8 * far - x))), 6
    yield least(cp.norm(x - 1e8 * far - 1) + cp.norm1(x - 1e8 * far)), 3**0.5
    yield least(1e10 * cp.pnorm(cp.diff(x), 3) + cp.max(cp.abs(x - [1, 2, 6]))), 2.5
    yield least(cp.inv_pos(y), y <= 1e7), 1e-7
    yield least(cp.exp(y), y >= 29), np.exp(29)
    yield least(z, cp.square(y) <= z, y >= 1e6), 1e12
    yield least(y, cp.inv_pos(y) <= 1e-8), 1e8
    yield least(y, cp.log(y) >= 30), np.exp(30)
    yield least(-y, y <= z, z * (1 + 1e-10) <= y + 1), -1e10
    yield least(n[0] - n[1] / 1e8, n >= 0, n[1] <= 1e6, cp.sum(n) <= 1e6), -0.01
    yield least(cp.sum(x), cp.norm(x - 1e10) <= 1, cp.norm(x - 1e10 - 2) <= 1), np.inf


@SOLVERS
@pytest.mark.parametrize(("problem", "best"), list(extremes()))
def test_extreme_numbers_give_the_optimum_or_no_claim(problem, best, solver):
    problem = cp.Problem(problem.objective, problem.constraints)
    with suppress(cx.InputError):
        status = status_of(problem, solver, **({"max_iter": 1000} if solver else {}))
        is_claim = status != "failed" and "inaccurate" not in status
        assert not is_claim or problem.value == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("kind", ["balls", "exponential", "semidefinite"])
def test_a_conflict_between_curved_constraints_is_proved(kind):
    x, S = cp.Variable(2), cp.Variable((2, 2), PSD=True)
    constraints = {
        "balls": [cp.norm(x) <= 1, cp.norm(x - 2) <= 1],
        "exponential": [cp.exp(x[0]) <= x[1], x[1] <= x[0]],
        "semidefinite": [cp.trace(S) == 1, S[0, 1] == 2],
    }[kind]
    assert status_of(least(cp.norm(x - 1), *constraints), None) == "infeasible"


@SOLVERS
def test_the_copies_of_a_constraint_share_its_dual(solver):
    x = cp.Variable(2)
    twice = x >= 1
    cx.solve(least(cp.sum_squares(x), twice, twice), solver)
    assert 2 * twice.dual_value == pytest.approx(2 * x.value, rel=1e-3)


def test_what_cannot_be_read_is_solved_or_named():
    x = cp.Variable(3, name="x")
    empty = cp.sum(cp.Variable(0, name="empty"))
    for problem, best, name in [
        (least(-cp.geo_mean(x), x <= 1), -1, "geomean"),
        (least(cp.sum_squares(x - 1) + empty), 0, "empty"),
    ]:
        assert cx.solve(problem).objective == pytest.approx(best, abs=1e-6)
        with pytest.raises(cx.InputError, match=name):
            cx.solve(problem, "structured")


def test_an_energy_of_features_is_semidefinite():
    X, truth = make_moons(200, noise=0.1, random_state=4)
    w, b, L = cp.Variable(2), cp.Variable(), cx.knn_graph(X).laplacian()
    hinge = cp.sum(cp.pos(1 - cp.multiply(2 * truth[:20] - 1, X[:20] @ w + b)))
    problem = least(cp.quad_form(X @ w + b, L, assume_PSD=True) + hinge)
    best = problem.solve("SCS", eps=1e-9)
    assert cx.solve(problem, "structured").objective == pytest.approx(best, rel=2e-4)
    assert problem.solver_stats.solver_name == "structured"


def test_a_large_operator_on_a_graph_is_not_searched_for_units(monkeypatch):
    monkeypatch.delattr("cvxprop.compiler.passes.equilibration.natural_decades")
    rng, x = np.random.default_rng(0), cp.Variable(2500)
    L = cx.knn_graph(rng.normal(size=(2500, 2))).laplacian()
    problem = least(cp.sum_squares(x - rng.normal(size=2500)) + cp.norm1(L @ x) / 5)
    assert status_of(problem, "structured") == "optimal"


def test_a_stiff_chain_goes_to_a_factorisation():
    z, x = np.random.default_rng(0).normal(size=1000).cumsum(), cp.Variable(1000)
    problem = least(cp.sum_squares(x - z) / 2 + 5000 * cp.norm1(cp.diff(x, 2)))
    solution = cx.solve(problem, callback=None)
    assert (solution.solver, solution.status) == ("CLARABEL", "optimal")


def test_total_variation_with_weights_of_twelve_decades():
    rng = np.random.default_rng(0)
    B = cx.knn_graph(rng.normal(size=(3000, 2)), 5).incidence
    x, weights = cp.Variable(3000), 10 ** rng.uniform(-12, 0, B.shape[0])
    fit = cp.sum(cp.huber(x[:30] - rng.normal(size=30)))
    problem = least(weights @ cp.abs(B @ x) + fit)
    best = problem.solve("CLARABEL")
    solution = cx.solve(problem)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(best, rel=2e-4)


def test_an_integer_program_that_runs_out_of_time_gives_no_zeros():
    rng = np.random.default_rng(0)
    A, x = rng.integers(1, 100, (6, 60)), cp.Variable(60, boolean=True)
    problem = least(cp.sum(x), A @ x == A @ rng.integers(0, 2, 60))
    with pytest.raises(cx.SolveError, match="HIGHS"):
        cx.solve(problem, time_limit=0)


@pytest.mark.parametrize("kind", ["integer", "semidefinite", "complex", "constant", "geometric"])
def test_it_takes_what_cvxpy_takes(kind):
    n, S = cp.Variable(2, integer=True), cp.Variable((2, 2), PSD=True)
    z, p = cp.Variable(2, complex=True), cp.Variable(pos=True)
    problem, best, options = {
        "integer": (least(cp.sum(n), n >= 0.5), 2, {}),
        "semidefinite": (least(cp.trace(S), S[0, 1] == 1), 2, {}),
        "complex": (least(cp.norm(z - 2j) + 2, cp.real(z) == 0), 2, {}),
        "constant": (least(cp.Constant(2)), 2, {}),
        "geometric": (least(p + 1 / p), 2, {"gp": True}),
    }[kind]
    assert cx.solve(problem, **options).objective == pytest.approx(best, rel=1e-5)
    assert (problem.status, problem.value) == ("optimal", pytest.approx(best, rel=1e-5))


def test_problems_inside_problems():
    x, t = cp.Variable(2), cp.Variable(2)
    norm1 = partial_optimize(least(cp.sum(t), x <= t, -t <= x), [t])
    for objective in (
        norm1 + 2 * cp.norm1(x - 0.75),
        cp.sum_squares(x) + indicator([x >= 0.75**0.5]),
    ):
        assert cx.solve(least(objective)).objective == pytest.approx(1.5, rel=1e-5)
        assert cx.solve(least(objective), "structured").objective == pytest.approx(1.5, rel=1e-4)


def test_scs_answers_where_clarabel_breaks_down(monkeypatch):
    def broken(*arguments, **options):
        raise cp.SolverError("numerical error")

    monkeypatch.setattr(SOLVER_MAP_CONIC["CLARABEL"], "solve_via_data", broken)
    problem, best = two_squares()
    solution = cx.solve(problem)
    assert (solution.solver, solution.status) == ("SCS", "optimal")
    assert solution.objective == pytest.approx(best)


def test_rounding_in_an_imaginary_part_is_no_conflict():
    H = cp.Variable((2, 2), hermitian=True)
    problem = least(cp.norm(H, "fro"), cp.trace(H) == 2 + 3e-16j)
    assert (status_of(problem, None), problem.value) == ("optimal", pytest.approx(2**0.5))


def test_an_optimum_of_zero_on_a_curved_cone():
    x = cp.Variable(3)
    problem = least(cp.norm(x - [0, 1, 1]), cp.ExpCone(*x))
    assert (status_of(problem, None), problem.value) == ("optimal", pytest.approx(0, abs=1e-7))


def test_a_point_at_the_pole_of_a_divergence_is_not_optimal(settings):
    settings(methods=("primal-dual",))
    F, targets = cp.Variable((30, 2)), np.tile([[1.0, 0.0], [0.0, 1.0]], (2, 1))
    fit, pull = cp.rel_entr(targets, F[:4]), cp.kl_div(F[1:], F[:-1])
    problem = least(cp.sum(fit) + cp.sum(pull) / 100, F >= 0, cp.sum(F, axis=1) == 1)
    best, F.value = problem.solve("CLARABEL"), np.eye(2)[np.arange(30) % 2].clip(1e-15)
    assert status_of(problem, "structured", warm_start=True, max_iter=1) != "optimal"
    assert problem.value > 2 * best


def test_one_long_log_sum_exp():
    random, x = np.random.default_rng(0), cp.Variable(10)
    A = random.normal(size=(2000, 10))
    margins = cp.multiply(np.sign(A[:, 0] + random.normal(size=2000)), A @ x)
    problem = cp.Problem(cp.Minimize(cp.log_sum_exp(-margins) + 0.01 * cp.sum_squares(x)))
    found = cx.solve(problem, "structured").objective
    assert found == pytest.approx(problem.solve("CLARABEL"), 1e-4)


@pytest.mark.filterwarnings("ignore::cvxprop.AccuracyWarning")
def test_a_budget_that_leaves_a_logarithm_no_room_is_not_optimal():
    x = cp.Variable(3)
    assert (
        cx.solve(cp.Problem(cp.Minimize(-cp.sum(cp.log(x))), [cp.sum(x) <= 0])).status != "optimal"
    )


def test_a_pole_need_not_be_at_zero():
    x, slopes = cp.Variable(64), np.geomspace(0.01, 300, 64)
    problem = least(slopes @ (x + 1) - cp.sum(cp.log1p(x)) + cp.norm1(cp.diff(x[::-1])))
    found = cx.solve(problem, "structured").objective
    assert found == pytest.approx(problem.solve("CLARABEL"), 1e-4)


def test_a_step_outside_a_domain_with_no_constraint_to_project_on():
    random, x = np.random.default_rng(0), cp.Variable(1500)
    best, A = np.exp(2 * random.normal(size=1500)), sp.eye_array(1500, format="csr")
    A = A[random.integers(1500, size=9000)] + A[random.integers(1500, size=9000)]
    problem = least(1 / (A @ best) @ (A @ x) - cp.sum(cp.log(A @ x)))
    status, least_value = (
        status_of(problem, "structured", max_iter=1000),
        9000 - np.log(A @ best).sum(),
    )
    assert status != "optimal" or problem.value == pytest.approx(least_value, rel=1e-3)


@pytest.mark.parametrize("loss", [cp.sum_squares, lambda r: cp.norm(r) ** 2])
def test_real_unknowns_fit_complex_data(loss):
    x = cp.Variable(2)
    problem = least(loss(x - np.array([1 + 1j, 2])))
    assert cx.solve(problem).x == pytest.approx([1, 2], abs=1e-4)
    with pytest.raises(cx.InputError, match="is complex"):
        cx.solve(problem, "structured")

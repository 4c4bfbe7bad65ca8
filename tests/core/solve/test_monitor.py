"""Limits, callbacks, logs, the status and the history, as users meet them."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx
from tests.cases import labelled_graph

pytestmark = pytest.mark.filterwarnings("ignore::cvxprop.DegenerateWarning")
COLUMNS = ["iteration", "seconds", "objective", "bound", "violation"]


def total_variation():
    problem = cx.Propagation(*labelled_graph(60), edge_loss=cp.abs)
    return problem.with_terms(constraints=lambda F: cp.sum(F, axis=0) == [30, 18, 12])


@pytest.mark.parametrize("solver", ["structured", "CLARABEL", "SCS"])
def test_the_history_ends_at_the_answer_and_brackets_the_optimum(solver):
    solution = total_variation().solve(solver)
    optimum, history = total_variation().to_cvxpy().solve("CLARABEL"), solution.history
    assert (solution.status, list(history)) == ("optimal", COLUMNS)
    assert history["objective"].iloc[-1] == solution.objective
    assert 0.999 * optimum < history["bound"].max() <= optimum * (1 + 1e-8)
    assert 0 < history["seconds"].iloc[-1] <= solution.seconds
    assert history["iteration"].iloc[-1] > 0
    stored = pickle.loads(pickle.dumps(solution))
    assert (stored.status, stored.history.equals(history)) == ("optimal", True)


def test_the_bound_of_a_maximum_is_above_it():
    x = cp.Variable(4)
    gain = -cp.sum_squares(x - [0, 0, 3, 3]) - cp.norm1(cp.diff(x))
    history = cx.solve(cp.Problem(cp.Maximize(gain)), callback=id).history
    assert (history["objective"] <= -2.75 + 1e-12).all()
    assert (history["bound"] >= -2.75).all()


@pytest.mark.parametrize("solver", [None, "structured", "CLARABEL"])
@pytest.mark.parametrize(
    ("limit", "status"), [({"time_limit": 0}, "time_limit"), ({"max_iter": 3}, "iteration_limit")]
)
def test_a_limit_warns_and_is_named(solver, limit, status):
    with pytest.warns(cx.AccuracyWarning, match="time|limit of steps"):
        solution = total_variation().solve(solver, **limit)
    assert (solution.status, solution.certificate.meets(1e-4)) == (status, False)


def test_the_callback_gets_each_row_and_its_point_and_can_stop():
    problem, seen = total_variation(), []
    whole = problem.solve(callback=lambda info: [seen.append(info)])
    assert (whole.solver, whole.status) == ("structured", "optimal")
    assert [[getattr(info, c) for c in COLUMNS] for info in seen] == whole.history.values.tolist()
    assert [problem.objective(i.x) for i in seen] == pytest.approx([i.objective for i in seen])
    with pytest.warns(cx.AccuracyWarning, match="stopped by the callback"):
        stopped = problem.solve(callback=lambda info: info.iteration >= seen[1].iteration)
    assert (stopped.status, len(stopped.history)) == ("stopped", 2)
    np.testing.assert_array_equal(stopped.x, seen[1].x)


def test_verbose_prints_the_history_and_the_status(capsys):
    solution = total_variation().solve("structured", verbose=True)
    header, *rows, last = capsys.readouterr().out.splitlines()
    assert header.split() == COLUMNS
    assert [int(row.split()[0]) for row in rows] == solution.history["iteration"].tolist()
    assert last.startswith("structured: optimal")


@pytest.mark.parametrize(
    ("solver", "control"),
    [(None, {"time_limit": 9}), (None, {"callback": id}), ("CLARABEL", {"callback": id})],
)
def test_a_solver_that_cannot_honour_a_control_says_so(solver, control):
    with pytest.warns(UserWarning, match=f"cannot honour {next(iter(control))}="):
        solution = cx.Harmonic(*labelled_graph()).solve(solver, **control)
    assert (solution.status, len(solution.history)) == ("optimal", 1)


def test_a_users_fast_path_keeps_its_own_options_and_proves_nothing_by_itself():
    class Mine(cx.Problem):
        def formulate(self):
            return cp.Problem(cp.Minimize(cp.square(cp.Variable() - 1)))

    cx.fast_path(Mine, name="own")(lambda problem, callback=None, verbose=0: callback + verbose)
    solution = Mine().solve(callback=3, verbose=2)
    assert (solution.x, solution.status) == (5, "inaccurate")


@pytest.mark.parametrize("control", [{"time_limit": -1}, {"time_limit": "1"}, {"callback": 1}])
def test_bad_controls_are_refused(control):
    with pytest.raises(cx.InputError, match=next(iter(control))):
        total_variation().solve(**control)


@pytest.mark.parametrize("solver", ["structured", "CLARABEL"])
@pytest.mark.parametrize("constant", [0, 1e6])
def test_a_gap_has_one_unit_whoever_answers(solver, constant):
    problem = total_variation().with_terms(lambda F: constant + 0 * cp.sum(F))
    solution = problem.solve(solver)
    assert solution.certificate.unit == pytest.approx(solution.objective - constant, rel=1e-8)

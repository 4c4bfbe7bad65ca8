"""The two catalogues of statements against the fastest generic solver, and at full size."""

import multiprocessing
import warnings
from contextlib import suppress
from functools import partial

import cvxpy as cp
import numpy as np

import cvxprop as cx
from benchmarks import data
from benchmarks.catalogue import CATALOGUE, Case, balanced_huber
from benchmarks.measure import in_fresh_process, ratios, show, take_turns, timed
from benchmarks.second_catalogue import SECOND_CATALOGUE, kernel_data, kernel_least_squares

TOL = 1e-4
CAP = 30.0  # seconds for one run of a peer
PEERS = {
    "CLARABEL": {"tol_gap_rel": TOL, "tol_gap_abs": 1e-8, "tol_feas": 1e-6},
    "SCS": {"eps": TOL},
    "OSQP": {"eps_abs": TOL, "eps_rel": TOL, "max_iter": 100_000},
    "PIQP": {"eps_abs": 1e-6, "eps_duality_gap_rel": TOL},
}


def ours(statement, case):
    problem = statement(case, False)
    return (
        cx.solve(problem, "structured")
        if isinstance(problem, cp.Problem)
        else problem.solve("structured")
    )


def _peer(statement, case, solver):
    def solve():
        problem = statement(case, False)
        problem = problem if isinstance(problem, cp.Problem) else problem.to_cvxpy()
        problem.solve(solver, **PEERS[solver])
        return problem.solution.opt_val

    with warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
        return timed(solve)


def _warm_up():
    cp.Problem(cp.Minimize(cp.sum_squares(cp.Variable(2) - 1))).solve("CLARABEL")


class Peers:
    """A warm process for the generic solvers. A fork of this one would slow our own next run."""

    def __init__(self):
        self._pool = None

    def run(self, statement, case, solver, cap):
        """The seconds and the value, or None if the solver fails or is stopped at the cap."""
        if self._pool is None:
            self._pool = multiprocessing.get_context("spawn").Pool(1)
            self._pool.apply(_warm_up)
        try:
            return self._pool.apply_async(_peer, (statement, case, solver)).get(cap)
        except multiprocessing.TimeoutError:
            return self.close()

    def close(self):
        if self._pool is not None:
            self._pool = self._pool.terminate()


def fashion(folder, n=None, classes=10):
    X, truth = data.fashion_mnist(folder)
    rows = np.flatnonzero(truth < classes)[:n]
    W, y = cx.knn_graph(X[rows]).weights, data.few_labels(truth[rows], 10)
    return Case.of(W, truth[rows], y, measurements=X[rows])


def with_peers(statements, case, solvers, rounds=5):
    """Each peer runs once. The fastest whose value is right then takes turns with us."""
    rows, peers = [], Peers()
    for name, statement in statements.items():
        solution, best, seconds = ours(statement, case), None, []
        assert solution.certificate.meets(TOL)
        for solver in solvers:
            run = peers.run(statement, case, solver, min([CAP, *seconds]))
            if run and abs(run[1] - solution.objective) <= 2 * TOL * abs(solution.objective):
                best, seconds = solver, [run[0]]
        own = []
        for _ in range(rounds):
            own.append(timed(partial(ours, statement, case))[0])
            if best and sum(seconds) < CAP / 2 and (run := peers.run(statement, case, best, CAP)):
                seconds.append(run[0])
        theirs = float(np.median(seconds or [CAP]))
        row = {"statement": name, "seconds": float(np.median(own)), "peer": best or "all capped"}
        rows.append(row | {"its seconds": theirs, "ratio": theirs / row["seconds"]})
    peers.close()
    return rows


def against_peers(folder, statements=CATALOGUE):
    rows = with_peers(statements, fashion(folder, 3000, 5), ("CLARABEL", "SCS", "OSQP"))
    show(f"3,000 images, 5 classes; a peer is stopped after {CAP:g} s", rows)
    print(f"\nGeometric mean: {np.exp(np.mean(np.log([row['ratio'] for row in rows]))):.0f}")


def harmonic(case):
    return cx.Harmonic(case.graph.weights, case.y).solve()


def _alone(statement, case, baseline):
    with warnings.catch_warnings(action="ignore"):  # load the kernels
        problem = statement(case, False)
        plain = isinstance(problem, cp.Problem)
        (partial(cx.solve, problem) if plain else problem.solve)("structured", max_iter=2)
        del problem
        baseline(case)
    contenders = {"ours": partial(ours, statement, case), "baseline": partial(baseline, case)}
    runs, results = take_turns(contenders, patience=4.0)
    solution = results["ours"]
    certified = solution.certificate.kind == "gap" and solution.certificate.meets(TOL)
    return *(float(np.median(run)) for run in runs.values()), solution.info["iterations"], certified


def full_size(folder, statements=CATALOGUE, baseline=harmonic, named="harmonic"):
    case, rows = fashion(folder), []
    for name, statement in statements.items():
        (seconds, base, steps, certified), peak = in_fresh_process(
            _alone, statement, case, baseline
        )
        figures = {f"× {named}": seconds / base, "steps": steps, "certified": certified}
        rows.append({"statement": name, "seconds": seconds} | figures | {"peak GB": peak})
    show("70,000 images, 10 classes", rows)


def second_against_peers(folder):
    against_peers(folder, SECOND_CATALOGUE)


def second_full_size(folder):
    """The baseline is Huber's loss with simplex rows and class sizes."""
    full_size(folder, SECOND_CATALOGUE, partial(ours, balanced_huber), "Huber")


def normal_equations(folder):
    """The kernel expansion, against NumPy on its closed form."""
    case = fashion(folder, 3000, 5)
    (K, graph, Y), problem = kernel_data(case), kernel_least_squares(case, False)
    L, fitted = graph.laplacian(), K[: len(Y)]
    contenders = {
        "ours": lambda: K @ cx.solve(problem, "structured").x,
        "NumPy": lambda: (
            K @ np.linalg.solve(fitted.T @ fitted + 0.01 * (K + K @ (L @ K)), fitted.T @ Y)
        ),
    }
    runs, scores = take_turns(contenders, repeats=15)
    row = {name: float(np.median(seconds)) for name, seconds in runs.items()}
    row |= ratios(*runs.values()) | {"difference": np.abs(np.subtract(*scores.values())).max()}
    show("Seconds for kernel Laplacian least squares", [row])


if __name__ == "__main__":
    data.run_parts(
        __doc__, against_peers, full_size, second_against_peers, second_full_size, normal_equations
    )

"""Fitted losses against SciPy's L-BFGS on the true functions, both from the harmonic function."""

import time

import numpy as np
from scipy.optimize import minimize

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import show, take_turns, timed
from benchmarks.statements import fashion

CLOSE = 1e-3
FTOL = 1e-6  # L-BFGS stops when an iteration gains less than this share


# Each gives its values and its slopes, which share most of their work.
def charbonnier(d):
    root = np.sqrt(d * d + 0.1**2)
    return root - 0.1, d / root


def cauchy(d):
    ratio = d * d / 0.3**2
    return np.log1p(ratio), 2 / 0.3**2 * d / (1 + ratio)


def welsch(d):
    bell = np.exp(d * d / -(0.3**2))
    return 1 - bell, 2 / 0.3**2 * d * bell


def true_value(loss, graph, F):
    return float(np.sum(graph.edge_weights @ loss(graph.incidence @ F)[0]))


def ours(loss, case):
    fitted = cx.FittedLoss(lambda d: loss(d)[0])
    return cx.Propagation(case.graph, case.y, edge_loss=fitted).solve()


def lbfgs(loss, case, goal=-np.inf):
    """Its value after each iteration, and the seconds until then. It stops at the goal.

    It gets no bounds, which would slow it and do not bind.
    """
    started, harmonic = time.perf_counter(), cx.Harmonic(case.graph, case.y)
    F, free, trace = harmonic.solve().x, ~harmonic.labeled, []
    B, weights = case.graph.incidence, case.graph.edge_weights
    adjoint = (B.T * weights).tocsr()[free]

    def objective(x):
        F[free] = x.reshape(-1, F.shape[1])
        values, slopes = loss(B @ F)
        return np.sum(weights @ values), (adjoint @ slopes).ravel()

    def record(intermediate_result):
        trace.append((intermediate_result.fun, time.perf_counter() - started))
        if intermediate_result.fun <= goal:
            raise StopIteration

    options = {"ftol": FTOL}
    minimize(
        objective, F[free].ravel(), jac=True, method="L-BFGS-B", callback=record, options=options
    )
    return trace


def convex(folder):
    case = fashion(folder)
    solution = ours(charbonnier, case)  # loads the kernels
    value = true_value(charbonnier, case.graph, solution.x)
    runs, results = take_turns(
        {
            "ours": lambda: ours(charbonnier, case),
            "L-BFGS": lambda: lbfgs(charbonnier, case, value * (1 + CLOSE)),
        },
        repeats=3,
        patience=40.0,
    )
    seconds, theirs = (float(np.median(run)) for run in runs.values())
    row = {"seconds": seconds, "status": solution.status, "true value": value}
    row |= {"L-BFGS seconds": theirs, "iterations": len(trace := results["L-BFGS"])}
    row |= {"its value": trace[-1][0], "ratio": theirs / seconds}
    show(f"Charbonnier on 70,000 images; L-BFGS is stopped within {CLOSE:g} of our value", [row], 5)


def nonconvex(folder):
    case, rows = fashion(folder), []
    for loss in (cauchy, welsch):
        seconds, solution = timed(lambda loss=loss: ours(loss, case))
        value, trace = true_value(loss, case.graph, solution.x), lbfgs(loss, case)
        row = {"loss": loss.__name__, "seconds": seconds, "steps": solution.info["iterations"]}
        row |= {"status": solution.status, "true value": value, "L-BFGS seconds": trace[-1][1]}
        row |= {"iterations": len(trace), "its value": trace[-1][0]}
        rows.append(row | {"ours above it, %": 100 * (value / trace[-1][0] - 1)})
    show(f"70,000 images; L-BFGS runs to ftol={FTOL:g}", rows, 5)


if __name__ == "__main__":
    data.run_parts(__doc__, convex, nonconvex)

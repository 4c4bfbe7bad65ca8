"""Against the libraries that specialise in one kind of graph, and with very many classes."""

import tracemalloc
import warnings
from functools import partial

import cvxpy as cp
import numpy as np
from distributed import get_client

import cvxprop as cx
from benchmarks import data, families, peers
from benchmarks.measure import ratios, show, take_turns, timed
from tests.cases import local_cluster

PEERS = {
    "approx-chol": peers.approx_chol_cg,
    "PyAMG, classical": partial(peers.pyamg_cg, kind="ruge_stuben"),
    "PyAMG, aggregation": peers.pyamg_cg,
}
ACCURACY = 1e-6


def _at_equal_accuracy(peer, W, y, exact, patience):
    """The peer at its loosest tolerance that is accurate enough, or at the last that was tried."""
    for tol in (1e-7, 1e-9, 1e-11, 1e-13):
        seconds, F = timed(partial(peer, W, y, tol))
        if (error := np.abs(F - exact).max()) <= ACCURACY or seconds > patience:
            break
    return partial(peer, W, y, tol), seconds, error


def _against_peers(family, n):
    W = family(n)
    y = families.random_labels(W.shape[0])
    exact = cx.Harmonic(W, y).solve(tol=1e-8).x
    seconds, solution = timed(lambda: cx.Harmonic(W, y).solve())
    row = {"graph": family.__name__.replace("_", " "), "nodes": f"{len(y):,}", "seconds": seconds}
    row |= {"method": solution.info["method"], "steps": solution.info["iterations"]}
    assert solution.status == "optimal"
    for name, peer in PEERS.items():
        try:
            run, its_seconds, error = _at_equal_accuracy(peer, W, y, exact, 5 * seconds + 2)
        except RuntimeError:  # its coarsest graph can be singular
            row[name] = "fails"
            continue
        if error > ACCURACY or its_seconds > 5 * seconds + 2:  # one run tells that it is behind
            row[name] = f"{'over ' * bool(error > ACCURACY)}{its_seconds / seconds:.3g}"
            continue
        runs = take_turns({"ours": lambda: cx.Harmonic(W, y).solve(), "peer": run}, 3, 30)[0]
        row[name] = ratios(runs["peer"], runs["ours"])["ratio"]
    return row


def _families(title, cases):
    with warnings.catch_warnings(action="ignore"):  # about ties
        show(f"{title}: each peer's time over ours", [_against_peers(*case) for case in cases])


def lattices(_):
    kinds = (families.square_lattice, families.cubic_lattice)
    _families("Lattices", [(kind, n) for kind in kinds for n in (100_000, 1_000_000)])


def photographs(_):
    kinds = (families.soft_photograph, families.six_decades, families.ten_decades)
    _families("Photographs", [(kind, 250_000) for kind in kinds])


def other_graphs(_):
    trees = (families.random_tree, families.binary_tree, families.star)
    kinds = (*trees, families.mesh, families.power_law, families.sparse_power_law)
    _families("Other graphs", [(kind, 50_000) for kind in kinds])


def cuts(folder):
    X, truth = data.fashion_mnist(folder)
    plane, blobs = data.blobs(100_000, classes=2)
    grey = families.photograph(250_000)
    cases = {
        "70,000 images": (cx.knn_graph(X).weights, data.few_labels(truth % 2, 100)),
        "2-D, 100,000 nodes": (plane, data.few_labels(blobs, 100)),
        "a photograph": (families.of_image(grey, 90, 1e-3), families.strokes(grey.shape)),
        "the same, six decades": (families.of_image(grey, 900, 1e-6), families.strokes(grey.shape)),
    }
    rows = []
    for name, (W, y) in cases.items():
        solves = {
            "peer": partial(peers.boykov_kolmogorov, W, y),
            "ours": lambda W=W, y=y: cx.MinCut(W, y).solve().x,
        }
        with warnings.catch_warnings(action="ignore"):
            solves["ours"]()
            runs, results = take_turns(solves, 9)
        np.testing.assert_allclose(*map(cx.MinCut(W, y).objective, results.values()), rtol=1e-9)
        rows.append({"graph": name, "seconds": np.median(runs["ours"])} | ratios(*runs.values()))
    show("MinCut: PyMaxflow's time over ours", rows)


def python_loop(_):
    W, truth = data.blobs(850, classes=3)
    graph, y = cx.Graph(W), data.few_labels(truth, 5)

    def stated(loss):
        F = cp.Variable((len(y), 3))
        terms = zip(graph.edges[:5000], graph.edge_weights, strict=False)
        total = sum(w * loss(F[i] - F[j]) for (i, j), w in terms)
        return cp.Problem(cp.Minimize(total), [F[y >= 0] == np.eye(3)[y[y >= 0]]])

    rows = []
    for name, loss in {"squares": cp.sum_squares, "1-norm": cp.norm1, "2-norm": cp.norm2}.items():
        runs = {"peer": [], "ours": []}
        for _ in range(3):
            theirs, ours = stated(loss), stated(loss)
            with warnings.catch_warnings(action="ignore"):  # CVXPY's, about so many terms
                runs["peer"].append(timed(partial(theirs.solve, "CLARABEL"))[0])
                runs["ours"].append(timed(partial(cx.solve, ours))[0])
        np.testing.assert_allclose(ours.value, theirs.value, rtol=2e-4)
        rows.append({"loss": name, "seconds": np.median(runs["ours"])} | ratios(*runs.values()))
    show("A term for each of 5,000 edges: Clarabel's time over ours", rows)


def _many_classes(n, k):
    W, _ = data.blobs(n)
    return cx.Graph(W), data.few_labels(np.arange(n) % k, 2)


def many_classes(_):
    graph, y = _many_classes(30_000, 2000)
    rows = []
    for method in (cx.Harmonic, cx.LocalGlobal, cx.Poisson):
        tracemalloc.start()
        with warnings.catch_warnings(action="ignore"):
            solution = method(graph, y).solve()
        peak = tracemalloc.get_traced_memory()[1] / solution.x.nbytes
        rows.append({"method": method.__name__, "seconds": solution.seconds, "peak": peak})
        del solution
        tracemalloc.stop()
    show("2,000 classes on 30,000 nodes, with the peak memory over the answer's size", rows)


def cluster(_):
    graph, y = _many_classes(100_000, 500)
    with local_cluster(), warnings.catch_warnings(action="ignore"):  # Dask's, about the size
        client = get_client()
        solves = {  # a worker has one thread, so one of them gives the serial time
            "one": lambda: client.submit(_seconds, graph, y, pure=False).result(),
            "two": lambda: cx.Harmonic(graph, y).solve(n_jobs=2).seconds,
        }
        runs = np.array([[solve() for solve in solves.values()] for _ in range(4)])[1:]
    one, two = np.median(runs, axis=0)
    efficiency = np.median(runs[:, 0] / runs[:, 1]) / 2
    show("500 classes on 100,000 nodes", [{"one": one, "two": two, "efficiency": efficiency}])


def _seconds(graph, y):
    return cx.Harmonic(graph, y).solve().seconds


if __name__ == "__main__":
    parts = (lattices, photographs, other_graphs, cuts, python_loop, many_classes, cluster)
    data.run_parts(__doc__, *parts)

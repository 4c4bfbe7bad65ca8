"""Threads, processes, interrupts, memory caps, and installs that are not this checkout."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from joblib import parallel_config

import cvxprop as cx
from cvxprop.numerics.neighbors import search
from tests.cases import blobs, labelled_graph

ROOT = Path(__file__).parents[1]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and rlimits")


def python(code, **options):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def solved():
    problem = cx.Harmonic(*labelled_graph(25_000, k=10))
    return problem, problem.solve().x


def test_several_threads_at_once(solved):
    problem, x = solved
    with ThreadPoolExecutor(4) as pool:
        for solution in pool.map(cx.Harmonic.solve, [problem] * 4):
            np.testing.assert_array_equal(solution.x, x)


@linux_only
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_after_a_threaded_solve(solved, start):
    problem, x = solved
    with multiprocessing.get_context(start).Pool(1) as pool:
        solution = pool.apply_async(cx.Harmonic.solve, (problem,)).get(timeout=200)
    assert solution.solver == "laplacian"
    np.testing.assert_allclose(solution.x, x, atol=1e-9)


@linux_only
def test_ctrl_c_is_not_lost_in_the_compiler():
    code = """
    import signal, numba
    from numba.core.codegen import CPUCodeLibrary
    import cvxprop.numerics.compilation

    def swallowing(library, finalize=CPUCodeLibrary.finalize):  # as a ctypes callback does
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            pass
        finalize(library)

    def add_one(x):
        return x + 1

    signal.signal(signal.SIGINT, signal.default_int_handler)
    add_one.__module__, CPUCodeLibrary.finalize = "cvxprop", swallowing
    try:
        numba.njit(add_one)(1)
    except KeyboardInterrupt:
        print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    assert python(code) == "True\n"


def test_ctrl_c_stops_a_solve_that_would_never_end():
    code = """
import signal, threading, cvxpy as cp, cvxprop as cx
from tests.cases import labelled_graph
signal.signal(signal.SIGINT, signal.default_int_handler)
problem = cx.Propagation(*labelled_graph(5000, k=10), edge_loss=lambda d: cp.abs(d) ** 1.5)
problem.solve(tol=0.5)
threading.Timer(1, lambda: print("solving", flush=True)).start()
try:
    problem.solve(tol=1e-30, max_iter=10**12)
except KeyboardInterrupt:
    print("stopped")
"""
    child = subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, cwd=ROOT
    )
    try:
        assert child.stdout.readline() == "solving\n"
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0] == "stopped\n"
    finally:
        child.kill()


@linux_only
def test_oversized_work_is_refused_under_a_memory_cap():
    printed = python("""
        import resource, numpy as np, psutil, scipy.sparse as sp, cvxprop as cx
        links = sp.random_array((30_000, 30_000), density=2e-4, rng=0)
        problem = cx.Harmonic(links + links.T, [0, 1] + [-1] * 29_998)
        cap = psutil.Process().memory_info().vms + 10**9
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for work in (
            lambda: cx.rbf_graph(np.zeros((20_000, 2))),
            lambda: cx.kl_similarity(np.ones((20_000, 2))),
            lambda: problem.solve("generic"),
            lambda: problem.solve(method="direct"),
        ):
            try:
                work()
            except cx.TooLargeError as error:
                print(error)
    """).splitlines()
    for message, alternative in zip(
        printed, ["knn_graph", "k=", "fast path", "multigrid"], strict=True
    ):
        assert alternative in message


def test_the_kernels_run_where_no_cache_can_be_written(tmp_path):
    shutil.copytree(
        ROOT / "cvxprop", tmp_path / "cvxprop", ignore=shutil.ignore_patterns("__pycache__")
    )
    # Files in the way stop even root, whom permissions do not.
    (tmp_path / "home").touch()
    for folder in (tmp_path / "cvxprop" / "numerics").glob("**/"):
        (folder / "__pycache__").touch()
    homeless = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    homeless |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))
    code = """
        import cvxprop as cx
        solution = cx.Harmonic([[0, 1, 0], [1, 0, 3], [0, 3, 0]], [0, -1, 1]).solve(method="cg")
        print(cx.__file__, solution.x[1].round(6))
    """
    assert (
        python(code, cwd=tmp_path, env=homeless).strip()
        == f"{tmp_path}/cvxprop/__init__.py [0.25 0.75]"
    )


def test_the_wheel_holds_the_package_alone(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {"cvxprop/py.typed", "cvxprop/__init__.pyi"} <= set(names)
    assert all(name.startswith("cvxprop") for name in names)


@pytest.mark.parametrize(
    ("module", "extra", "use"),
    [
        ("matplotlib.pyplot", "plot", lambda: cx.plots.plot_preferences([[1]])),
        (
            "pyscipopt",
            "mip",
            lambda: cx.LEAD([[1], [0], [-1]], [0, -1, 1], baseline=None).solve("SCIP"),
        ),
        ("faiss", "ann", lambda: cx.knn_graph(np.eye(12), 2, approximate=True)),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, extra, use):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(search, "_SMALL", 0)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        use()


def test_approximate_neighbours_find_nearly_all(monkeypatch):
    X = blobs(1500, features=16)[0]
    exact = cx.knn_graph(X, weights="binary").weights
    monkeypatch.setattr(search, "_SMALL", 0)
    found = cx.knn_graph(X, weights="binary", approximate=True).weights
    assert (exact * found).sum() > 0.97 * exact.sum()


def test_compiling_says_so_once_where_a_person_is_watching(tmp_path):
    program = (
        "import sys, numpy as np; sys.stderr.isatty = lambda: True;"
        "from cvxprop.numerics.flows.network import _find_twins as kernel;"
        "[kernel(*np.zeros((3, 1), kind)) for kind in (np.int32, np.int64)]"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [
        subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
        for _ in range(2)
    ]
    assert [(run.returncode, run.stderr.count(b"compiling")) for run in runs] == [(0, 1), (0, 0)]


def test_a_cached_kernel_follows_the_constants_that_it_imports(tmp_path):
    package = tmp_path / "cvxprop"
    shutil.copytree(ROOT / "cvxprop", package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "numerics" / "probe.py").write_text(
        "from cvxprop.numerics.compilation import kernel\n"
        "from cvxprop.numerics.constant import VALUE\n"
        "@kernel\ndef read():\n    return VALUE\n"
    )
    code = "from cvxprop.numerics.probe import read; print(read(), len(read.stats.cache_hits))"
    printed = []
    for value in (1, 1, 22):
        (package / "numerics" / "constant.py").write_text(f"VALUE = {value}")
        printed.append(python(code, cwd=tmp_path).strip())
    assert printed == ["1 0", "1 1", "22 0"]


def test_without_the_compiler_a_solve_says_why_it_cannot_run():
    code = """
        import cvxprop as cx
        try:
            cx.Harmonic([[0, 1, 0], [1, 0, 3], [0, 3, 0]], [0, -1, 1]).solve(method="cg")
        except cx.SolveError as error:
            print(error)
    """
    assert "NUMBA_DISABLE_JIT is set" in python(code, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_keep_the_memory_limit(backend):
    X, _, truth = blobs(400)
    methods = {"dense": cx.estimators.HarmonicClassifier(graph="rbf")}
    with cx.memory_limit(1e-4), parallel_config(backend), pytest.warns(UserWarning, match="3 of 3"):
        errors = cx.evaluation.compare(methods, X, truth, n_labeled=6, trials=3, n_jobs=2)["error"]
    assert errors.str.startswith("TooLargeError").all()

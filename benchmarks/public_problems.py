"""Problems that we did not write: those of CVXPY's tests, of Netlib, and of Maros and Mészáros.

Running this fills the cache of each set, under `public/` in the data folder. Delete a cache to
rebuild it. The caches are pickles, so load only those that you made.
"""

import contextlib
import gzip
import hashlib
import inspect
import io
import pickle
import re
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import cvxpy as cp
import highspy
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints.constraint import Constraint
from cvxpy.expressions.leaf import Leaf
from cvxpy.lin_ops.lin_utils import ID_COUNTER
from cvxpy.utilities.canonical import Canonical
from scipy.io import loadmat

from benchmarks import data
from benchmarks.measure import show, timed

SETS = ("cvxpy", "netlib", "maros-meszaros")
# Named one by one, as other modules start processes, write files or ask for solvers' licences.
MODULES = """
    KKT atoms attributes bounds complex complex_dpp cone2cone constant_atoms constraints convolution
    dcp2cone_cse domain dpp einsum examples expression_methods expressions grad kron_canon
    linear_cone logic mip_vars nd_matmul nonlinear_atoms norm_tuple_axis objectives
    parametric_bounds perspective pow_cone_nd power_atom problem quad_dpp quad_form quadratic
    quantum_rel_entr scalarize semidefinite_vars soc_dim3 suppfunc valinvec2mixedint
    von_neumann_entr zero_sized
"""
FREE_SOLVERS = {"CLARABEL", "HIGHS", "OSQP", "SCIP", "SCIPY", "SCS"}


class Case(NamedTuple):
    """A stored problem, with the status, value and time of a plain `problem.solve()`."""

    name: str
    pickled: bytes
    next_id: int
    status: str = ""
    value: float = np.nan
    seconds: float = np.nan

    def fresh(self):
        """An unsolved copy. Copies share their ids, so never mix two in one problem."""
        # Otherwise the variables that CVXPY adds could take the ids of the stored ones.
        ID_COUNTER.count = max(ID_COUNTER.count, self.next_id)
        return cp.Problem(*pickle.loads(self.pickled))


class _Unsolved(pickle.Pickler):
    """Leaves out the values of variables and duals, and whatever CVXPY has memoised."""

    def reducer_override(self, item):
        if not isinstance(item, Canonical):
            return NotImplemented
        make, arguments, state, *_ = item.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        state = {k: v for k, v in state.items() if not re.search("^_lazy_|__cache__$", k)}
        if isinstance(item, cp.Variable):
            state["_value"] = None
        return make, arguments, state


def _freeze(name, problem):
    stream = io.BytesIO()
    _Unsolved(stream).dump((problem.objective, problem.constraints))
    return Case(name, stream.getvalue(), ID_COUNTER.count)


def _fingerprint(problem):
    """A digest that ignores ids and names, so that a problem stated twice is kept once."""
    digest, order = hashlib.sha256(), {}

    def parts(item):
        if isinstance(item, cp.Variable):
            return [order.setdefault(item.id, len(order)), item.shape, [*item.attributes.items()]]
        if isinstance(item, Leaf):
            return [item.value]
        extra = item.get_data() or []
        if isinstance(item, Constraint):
            extra = [each for each in extra if not (isinstance(each, int) and each == item.id)]
        return [item.args, extra]

    def add(item):
        digest.update(type(item).__name__.encode())
        if isinstance(item, Canonical):
            add(parts(item))
        elif isinstance(item, list | tuple):
            add(len(item))
            for each in item:
                add(each)
        elif sp.issparse(item):
            add([item.shape, *sp.find(item)])
        elif isinstance(item, np.ndarray):
            digest.update(repr(item.shape).encode() + item.tobytes())
        else:
            digest.update(repr(item).encode())

    add([problem.objective, problem.constraints])
    return digest.digest()


class _Recorder:
    """A pytest plugin that keeps each distinct convex problem that a test solves."""

    def __init__(self):
        self.cases, self.names, self.dropped = {}, Counter(), Counter()
        self.test, self.solving = "", False

    def keep(self, problem):
        try:
            if not problem.is_dcp():
                self.dropped["not convex"] += 1
            elif (key := _fingerprint(problem)) in self.cases:
                self.dropped["duplicate"] += 1
            else:
                self.cases[key] = _freeze(f"{self.test}#{self.names[self.test]}", problem)
                self.names[self.test] += 1
        except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError):
            self.dropped["cannot be stored"] += 1

    def pytest_runtest_setup(self, item):
        self.test = item.path.stem.removeprefix("test_") + "." + item.name.removeprefix("test_")
        np.random.seed(0)  # noqa: NPY002 - many tests draw from the global generator, unseeded

    def intercepting(self, solve):
        def intercepted(problem, *arguments, **options):
            if self.solving:  # a subproblem that CVXPY made for itself
                return solve(problem, *arguments, **options)
            self.keep(problem)
            solver = arguments[0] if arguments else options.get("solver")
            if isinstance(solver, str) and solver.upper() not in FREE_SOLVERS:
                raise cp.SolverError(f"{solver} is not run here.")
            # A test's later problems often depend on this answer, so it is really solved.
            with mock.patch.object(self, "solving", True):
                return solve(problem, *arguments, **options)

        return intercepted


def _from_cvxpy(dropped):
    import pytest
    from cvxpy.tests import solver_test_helpers as helpers

    recorder = _Recorder()
    for name, build in inspect.getmembers(helpers, inspect.isfunction):
        needs = [p for p in inspect.signature(build).parameters.values() if p.default is p.empty]
        if build.__module__ == helpers.__name__ and not needs:
            np.random.seed(0)  # noqa: NPY002
            if isinstance(built := build(), helpers.SolverTestHelper):
                recorder.test = f"standard.{name}"
                recorder.keep(built.prob)
    paths = [Path(helpers.__file__).with_name(f"test_{name}.py") for name in MODULES.split()]
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        contextlib.redirect_stdout(io.StringIO()) as log,
        mock.patch.object(cp.Problem, "solve", recorder.intercepting(cp.Problem.solve)),
    ):
        flags = ["-q", "--tb=line", "-p", "no:cacheprovider", "--rootdir", scratch]
        code = pytest.main([*flags, *(str(path) for path in paths if path.exists())], [recorder])
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(f"CVXPY's tests did not run:\n{log.getvalue()}")
    print("CVXPY's tests:", log.getvalue().splitlines()[-1], flush=True)
    dropped.update(recorder.dropped)
    return recorder.cases.values()


def _between(expression, lower, upper):
    """The finite sides of `lower <= expression(rows) <= upper`; the files write 1e20 for none."""
    equal = lower == upper
    constraints = []
    if (rows := np.flatnonzero(equal)).size:
        constraints.append(expression(rows) == lower[rows])
    if (rows := np.flatnonzero(~equal & (lower > -9e19))).size:
        constraints.append(expression(rows) >= lower[rows])
    if (rows := np.flatnonzero(~equal & (upper < 9e19))).size:
        constraints.append(expression(rows) <= upper[rows])
    return constraints


def _program(P, q, constant, A, lower, upper, bounds=None):
    x, A = cp.Variable(len(q), name="x"), sp.csr_array(A)
    objective = q @ x + constant
    if P.nnz:
        # The sets are convex by definition, and CVXPY's own check often fails to converge.
        objective += cp.quad_form(x, P, assume_PSD=True) / 2
    constraints = _between(lambda rows: A[rows] @ x, lower, upper)
    if bounds:
        constraints += _between(lambda rows: x[rows], *bounds)
    return cp.Problem(cp.Minimize(objective), constraints)


def read_mps(path):
    """The continuous minimisation in an MPS or QPS file, which may be gzipped."""
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "model.mps")  # HiGHS tells the format by the ending
        text = path.read_bytes()
        copy.write_bytes(gzip.decompress(text) if path.suffix == ".gz" else text)
        if highs.readModel(str(copy)) == highspy.HighsStatus.kError:
            raise ValueError(f"HiGHS cannot read {path}.")
    model = highs.getModel()
    lp, hessian, n = model.lp_, model.hessian_, model.lp_.num_col_
    if lp.integrality_ or lp.sense_ != highspy.ObjSense.kMinimize:
        raise ValueError(f"{path} is not a continuous minimisation.")

    def matrix(stored, rows):
        return sp.csc_array((stored.value_, stored.index_, stored.start_), shape=(rows, n))

    half = matrix(hessian, n) if hessian.dim_ else sp.csc_array((n, n))
    return _program(
        half + sp.tril(half, -1).T,
        np.array(lp.col_cost_),
        lp.offset_,
        matrix(lp.a_matrix_, lp.num_row_),
        np.array(lp.row_lower_),
        np.array(lp.row_upper_),
        (np.array(lp.col_lower_), np.array(lp.col_upper_)),
    )


def read_mat(path):
    """The program in a MATLAB file: of `P, q, r, A, l, u` as in qpbenchmark, or as in PIQP."""
    stored = loadmat(path)

    def joined(*names):
        return np.concatenate([stored[name].astype(float).ravel() for name in names])

    P, A = (sp.csc_array(stored[name]).astype(float) for name in "PA")
    if "G" not in stored:
        return _program(P, joined("q"), joined("r")[0], A, joined("l"), joined("u"))
    A = sp.vstack([A, stored["G"], sp.eye_array(P.shape[0])])
    return _program(P, joined("c"), 0.0, A, joined("b", "h_l", "x_l"), joined("b", "h_u", "x_u"))


def _from_files(folder):
    for path in sorted(folder.iterdir()):
        name, _, ending = path.name.lower().removesuffix(".gz").rpartition(".")
        if ending in ("mat", "mps", "qps", "sif"):
            yield _freeze(name, read_mat(path) if ending == "mat" else read_mps(path))


def attempt(function, *arguments, **options):
    """A call's result, or else its exception."""
    try:
        return function(*arguments, **options)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # a panic in Clarabel is not an Exception
        return error


def _with_statuses(cases, dropped, are_valid):
    """With what a plain solve says. Unless all `are_valid`, those that it refuses are dropped."""
    for case in cases:
        problem = case.fresh()
        seconds, value = timed(lambda p=problem: attempt(p.solve))
        if not isinstance(value, BaseException):
            yield case._replace(status=problem.status, value=value, seconds=seconds)
        elif are_valid:
            yield case._replace(status=cp.SOLVER_ERROR)
        else:
            dropped[f"CVXPY raises {type(value).__name__}"] += 1


def _cache(folder, name):
    return folder / "public" / f"{name}-{cp.__version__}.pickle"


def available(folder):
    """The sets that the data folder can supply. It says where to get the others."""
    found = [s for s in SETS if s == "cvxpy" or _cache(folder, s).exists() or (folder / s).exists()]
    for name in SETS:
        if name not in found:
            print(f"{folder / name} is missing. Get it from {data.SOURCES[name]}")
    return found


def load(folder, name="cvxpy", match="", limit=0):
    """The cases of a set whose names match a pattern; with `limit`, so many, evenly spread."""
    folder = Path(folder).resolve()
    if not (cache := _cache(folder, name)).exists():
        dropped = Counter()
        with warnings.catch_warnings(action="ignore"):
            found = (
                _from_cvxpy(dropped) if name == "cvxpy" else _from_files(data.find(folder, name))
            )
            rows = [tuple(case) for case in _with_statuses(found, dropped, name != "cvxpy")]
        print(f"{name}: kept {len(rows)}, dropped {dict(dropped)}", flush=True)
        cache.parent.mkdir(parents=True, exist_ok=True)
        (partial := cache.with_suffix(".partial")).write_bytes(pickle.dumps(rows))
        partial.replace(cache)
    cases = [Case(*row) for row in pickle.loads(cache.read_bytes()) if re.search(match, row[0])]
    return spread(cases, limit)


def spread(cases, limit):
    """At most `limit` cases, from all through the list; or all, if it is 0."""
    if 0 < limit < len(cases):
        return [cases[i * len(cases) // limit] for i in range(limit)]
    return cases


if __name__ == "__main__":
    folder = data.arguments(__doc__).data
    counts = {name: Counter(c.status for c in load(folder, name)) for name in available(folder)}
    rows = [
        {"set": name, "status": status, "problems": number}
        for name, count in counts.items()
        for status, number in count.most_common()
    ]
    show("What a plain `problem.solve()` says", rows)

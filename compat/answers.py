"""What an object holds and answers, as plain data, and how two such records differ.

The answers come in three groups: `kept` ones follow from what was stored, and repeat to rounding;
`objectives` and `points` come from a new solve, and repeat to its accuracy.
"""

from collections.abc import Mapping
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone

import cvxprop as cx
from compat import data
from compat.interface import is_method

# These depend on the solver, on wording, or on the signs of eigenvectors. They need only exist.
_FREE_TO_CHANGE = {"info", "solver", "note", "scale", "eigenvectors", "quadratic"}
_ROUNDING = 1e-8


def attribute_names(value):
    public = [name for name in dir(value) if not name.startswith("_")]
    return [name for name in public if not is_method(type(value), name) and hasattr(value, name)]


def plain(value):
    """Arrays, lists and dicts that need no cvxprop to load."""
    if isinstance(value, pd.DataFrame):
        return {"index": plain(value.index)} | {name: plain(value[name]) for name in value}
    if sp.issparse(value):
        return value.toarray()
    if isinstance(value, np.ndarray | pd.Series | pd.Index):
        return np.array(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, partial):
        return plain([value.func, value.args, value.keywords])
    if callable(value):
        return value.__name__
    if isinstance(value, cx.Certificate):
        return {"bound": float(value), "kind": value.kind, "unit": value.unit}
    if isinstance(value, cp.Problem):
        return [variable.shape for variable in value.variables()]
    if value is None or np.isscalar(value):
        return value
    names = set(attribute_names(value)) - _FREE_TO_CHANGE
    return {name: plain(getattr(value, name)) for name in names}


def collect(value, sample, point):
    """`point` is the release's own `x`, if `value` is a problem."""
    kept, objectives, points = {"attributes": plain(value), "repr": bool(repr(value))}, {}, {}
    for kind, ask in _QUESTIONS.items():
        if isinstance(value, kind):
            ask(value, sample, point, kept, objectives, points)
    if sample.use:
        solution = sample.use(value)
        objectives["use"], points["use"] = solution.objective, solution.scores
    return {"kept": plain(kept), "objectives": plain(objectives), "points": plain(points)}


def _ask_graph(graph, sample, point, kept, objectives, points):
    kept["matrices"] = [graph.laplacian(), graph.laplacian(normalized=True), graph.normalized()]
    points["harmonic"] = cx.Harmonic(graph, data.Y).solve().x
    objectives["sgt"] = cx.SGT(graph, data.TWO_CLASSES, n_components=6).solve().objective
    other = cx.knn_graph(data.X, 3)
    cgl = cx.baselines.CGLClassifier(graph="precomputed").fit([graph, other], data.Y)
    kept["kernels"] = cgl.problem_.kernels


def _ask_problem(problem, sample, point, kept, objectives, points):
    solution, changed = problem.solve(), problem.replace(**sample.change).solve()
    objectives |= {"solve": solution.objective, "replace": changed.objective}
    points |= {"x": solution.x, "scores": solution.scores, "replace": changed.scores}
    points["duals"] = solution.duals
    # Where there are other variables, these minimise over them.
    objectives |= {"objective": problem.objective(point), "read": problem.read(point).objective}
    kept["read"] = problem.read(point).scores
    kept["verify"] = cx.verify(problem, solution).ok
    kept["shape of x"] = problem.to_cvxpy().var_dict["x"].shape
    kept["explain"] = bool(repr(problem.explain()))


def _ask_solution(solution, sample, point, kept, objectives, points):
    kept["array"] = np.asarray(solution)
    objectives["objective"] = solution.objective
    points |= {"scores": solution.scores, "duals": solution.duals}
    if hasattr(solution, "to_frame"):
        kept["to_frame"] = solution.to_frame()
    if hasattr(solution, "with_class_prior") and solution.scores.min() >= 0:
        kept["priors"] = [solution.with_class_prior(), solution.with_class_prior("uniform")]
    if hasattr(solution, "thresholds"):
        kept["predict"] = solution.predict(data.QUERIES)
    if hasattr(solution, "top"):
        kept["predict"] = solution.predict(data.RANKINGS)
    if hasattr(solution, "predict_proba"):
        kept["predict_proba"] = solution.predict_proba(data.HELD_OUT)


def _ask_report(report, sample, point, kept, objectives, points):
    kept["to_frame"] = report.to_frame().drop(columns="note")
    kept |= {"worst": report.worst(3), "bool": bool(report)}


def _ask_estimator(model, sample, point, kept, objectives, points):
    kept |= _predictions(model, sample.queries) | {"parameters": model.get_params(deep=False)}
    refitted = clone(model).fit(*sample.training)
    points |= _predictions(refitted, sample.queries)
    points["transduction_"] = getattr(refitted, "transduction_", None)
    solutions = getattr(refitted, "solution_", [])
    solutions = solutions if isinstance(solutions, list) else [solutions]
    objectives["refit"] = dict(enumerate(solution.objective for solution in solutions))


def _predictions(model, queries):
    methods = ("predict", "predict_proba", "decision_function")
    found = {name: getattr(model, name)(queries) for name in methods if hasattr(model, name)}
    if hasattr(model, "recommend"):
        found["recommend"] = model.recommend("user 0", 3)
    return found


def _ask_splitter(splitter, sample, point, kept, objectives, points):
    kept["split"] = list(splitter.split(*splitter.expand(data.X, data.Y)))


_QUESTIONS = {
    cx.Graph: _ask_graph,
    cx.Problem: _ask_problem,
    cx.Solution: _ask_solution,
    cx.Report: _ask_report,
    BaseEstimator: _ask_estimator,
    cx.evaluation.HiddenLabelSplit: _ask_splitter,
}


def differences(old, new, sample, *, stored):
    """A line for each answer that differs. `stored` says that both are of one stored object."""
    if stored:
        yield from _differences("kept", old["kept"], new["kept"], _ROUNDING)
    # Each of the two solves may be off by its tolerance.
    yield from _differences("objectives", old["objectives"], new["objectives"], 2 * sample.tol)
    if sample.x_tol is not None:
        yield from _differences("points", old["points"], new["points"], sample.x_tol)


def _differences(where, old, new, tol):
    if old is None and not where.startswith("kept.attributes"):
        return  # the release had no answer
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:  # more keys are allowed
            if key in new:
                yield from _differences(f"{where}.{key}", old[key], new[key], tol)
            else:
                yield f"{where}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for position, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(f"{where}[{position}]", *pair, tol)
    elif not _close(np.asarray(old), np.asarray(new), tol):
        yield f"{where} was {old!r}, and is {new!r}"


def _close(old, new, tol):
    if old.shape != new.shape:
        return False
    if old.dtype.kind == "f" and new.dtype.kind in "fiu":
        size = np.abs(old[np.isfinite(old)]).max(initial=1.0)
        return np.allclose(new, old, rtol=0, atol=tol * size, equal_nan=True)
    return bool(np.all((old == new) | (pd.isna(old) & pd.isna(new))))

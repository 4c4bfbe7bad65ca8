"""Whether `cx.solve` and `cx.verify` can be trusted on problems that we did not write.

Answers are judged by CVXPY alone, against a tight solve. `--match` is a pattern for "set/name",
`--limit` caps the problems of each set, and `--seconds` bounds the structured solver.
"""

import re
import warnings
from collections import Counter
from functools import partial
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality, Inequality
from cvxpy.settings import INFEASIBLE_OR_UNBOUNDED

import cvxprop as cx
from benchmarks import data, public_problems
from benchmarks.measure import race, show
from benchmarks.public_problems import attempt

# Errors are relative to a size of at least 1, so slips in tiny units are for the tests to find.
EXACT = 1e-7  # the most that an optimum may be infeasible by; CVXPY measures cones to about 1e-8
FALSE = 1e-3  # ten times the default tolerance
CLEAR = 1e-2  # the least by which a perturbed point is wrong
NO_OPTIMUM = (cp.INFEASIBLE, cp.UNBOUNDED, INFEASIBLE_OR_UNBOUNDED)
OUTCOMES = ("solved", "refused", "inaccurate", "crashed", "false", "unjudged")


class Reference(NamedTuple):
    status: str
    value: float
    point: list
    tight: bool


def _describe(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:100]}"


def _dense(value):
    return value.toarray() if sp.issparse(value) else np.array(value)


def _project(variable, x):
    try:
        return _dense(variable.project(x))
    except RuntimeError:  # CVXPY projects on no mix of attributes; the domain has signs and bounds
        return x


def _point(problem):
    return [None if v.value is None else _dense(v.value) for v in problem.variables()]


def _place(problem, point):
    for variable, value in zip(problem.variables(), point, strict=True):
        variable.save_value(value)


def _solve_tightly(problem):
    """Solve as accurately as a solver can. Return whether that was tightly, or None if it fails."""

    def clarabel(tol):
        return {"solver": "CLARABEL", "tol_gap_abs": tol, "tol_gap_rel": tol, "tol_feas": tol}

    highs = {"solver": "HIGHS", "mip_rel_gap": 0.0, "time_limit": 60.0}
    scs = {"solver": "SCS", "eps": 1e-10, "time_limit_secs": 10.0}
    if problem.is_mixed_integer():
        scip = {"numerics/feastol": 1e-9, "limits/time": 60.0}
        tight, loose = [highs, {"solver": "SCIP", "scip_params": scip}], [{}]
    else:
        tight, loose = [clarabel(1e-12), clarabel(1e-10), scs], [clarabel(1e-8)]
        if problem.is_lp():
            tight.insert(0, highs)
    for options in tight + loose:
        failed = isinstance(attempt(problem.solve, warm_start=False, **options), BaseException)
        if not failed and problem.status in (cp.OPTIMAL, *NO_OPTIMUM):
            return options in tight
    return None


def _has_no_point(case):
    """A large objective can make a solver see a conflict, so it is asked again without one."""
    problem = case.fresh()
    limits = [c for c in _domain(problem) if c.is_dcp()]
    bare = cp.Problem(cp.Minimize(0), problem.constraints + limits)
    return _solve_tightly(bare) is None or bare.status != cp.OPTIMAL


def _has_recession(problem):
    """CVXPY evaluates a perspective to 0 at a scale of 0, whatever its recession function."""
    return getattr(problem.objective.expr, "f_recession", None) is not None


def reference(case):
    """The true status and optimum, or None if no solver is sure of them."""
    problem = case.fresh()
    if (tight := _solve_tightly(problem)) is None:
        return None
    if problem.status == cp.INFEASIBLE and not _has_no_point(case):
        return None
    # At the edge of its domain, the objective can be NaN at an accurate point.
    is_evaluated = np.isfinite(problem.value or 0) and not _has_recession(problem)
    value = problem.value if is_evaluated else problem.solution.opt_val
    return Reference(problem.status, value, _point(problem), tight)


def _domain(problem):
    terms = [problem.objective.expr, *(side for c in problem.constraints for side in c.args)]
    # `indicator` has no working domain, but shows a breach as an infinite objective.
    domains = [attempt(getattr, term, "domain") for term in terms]
    return [c for domain in domains if isinstance(domain, list) for c in domain if c.variables()]


def _measurable(constraint):
    if isinstance(constraint, cp.SOC) and constraint.args[1].is_complex():
        # CVXPY's residual of this cone drops imaginary parts.
        return cp.SOC(constraint.args[0], cp.abs(constraint.args[1]), constraint.axis)
    return constraint


def violation(problem):
    """How far the variables' values break a constraint, a domain or an attribute, relatively."""
    point, generator = _point(problem), np.random.default_rng(0)
    constraints = [_measurable(c) for c in problem.constraints + _domain(problem) if c.size]
    sizes = [[abs(_dense(side.value)) for side in c.args] for c in constraints]
    # Terms that cancel at the point show their size when its signs are scrambled.
    for _ in range(3):
        _place(problem, [x if x is None else x * generator.choice([-1, 1], x.shape) for x in point])
        for constraint, size in zip(constraints, sizes, strict=True):
            size += [abs(_dense(side.value)) for side in constraint.args if side.is_affine()]
    _place(problem, point)
    errors = []
    for constraint, size in zip(constraints, sizes, strict=True):
        size = [np.nan_to_num(each, posinf=0) for each in size]
        if isinstance(constraint, Equality | Inequality):
            unit = np.max(np.broadcast_arrays(1, *size), axis=0)
            errors.append(_dense(constraint.residual) / unit)
        else:
            errors.append(constraint.violation() / max(np.max(each, initial=1) for each in size))
    for variable, x in zip(problem.variables(), point, strict=True):
        if variable.size:
            x = x + 0.0  # Booleans do not subtract
            errors.append(abs(x - _project(variable, x)) / np.maximum(1, abs(x)))
    # A value that is not finite comes from outside a domain, which is measured by itself.
    return max((np.max(np.nan_to_num(abs(e), posinf=0), initial=0) for e in errors), default=0.0)


def _excess(problem, value, truth):
    """How much worse than the optimum a value is, relatively."""
    sense = 1 if isinstance(problem.objective, cp.Minimize) else -1
    return sense * (np.real(value) - truth.value) / max(1, abs(truth.value))


def _judge(problem, status, truth):
    """The outcome of a claimed status, and the reason if it is not "solved"."""
    if status not in (cp.OPTIMAL, *NO_OPTIMUM):
        return "inaccurate", status
    if truth is None:
        return "unjudged", "no solver is sure of the answer"
    claims = {status, truth.status}
    if len(claims) > 1 and (cp.OPTIMAL in claims or INFEASIBLE_OR_UNBOUNDED not in claims):
        return "false", f"{status}, but it is {truth.status}"
    if status != cp.OPTIMAL:
        return "solved", ""
    if any(v.size and v.value is None for v in problem.variables()):
        return "false", "optimal, with no point"
    if isinstance(broken := attempt(violation, problem), BaseException):
        return "unjudged", _describe(broken)
    if broken > FALSE:
        return "false", f"optimal, but infeasible by {broken:.2g}"
    evaluated = None if _has_recession(problem) else attempt(lambda: problem.objective.value)
    for value in (problem.value, evaluated):
        if isinstance(value, BaseException):
            return "unjudged", _describe(value)
        if value not in (None, truth.value) and not abs(_excess(problem, value, truth)) <= FALSE:
            return "false", f"optimal at {value:.6g}, not {truth.value:.6g}"
    return "solved", ""


def _unset(problem, plain):
    """What a plain solve sets and ours did not."""

    def filled(p):
        fields = {"value": [p.value], "solver_stats": [p.solver_stats]}
        if plain.status not in NO_OPTIMUM:
            fields["variables"] = [v.value for v in p.variables()]
            fields["duals"] = [v.value for c in p.constraints for v in c.dual_variables]
        return {(k, i) for k in fields for i, value in enumerate(fields[k]) if value is not None}

    return sorted({field for field, _ in filled(plain) - filled(problem)})


def _outcome(case, truth, plain, options):
    """How one `cx.solve` ends, why, and what it leaves unset."""
    problem = case.fresh()
    result = attempt(cx.solve, problem, **options)
    if isinstance(result, cx.InputError):
        return "refused", _describe(result), []
    if not isinstance(result, BaseException):
        # A user may read either status, so either can be false.
        status = cp.OPTIMAL if problem.status == cp.OPTIMAL else result.status
    elif isinstance(result, cx.SolveError) and problem.status in cp.settings.INF_OR_UNB:
        status = problem.status
    else:
        return "crashed", _describe(result), []
    unset = _unset(problem, plain)
    outcome, why = _judge(problem, status, truth)
    if outcome in ("false", "inaccurate") and _judge(plain, plain.status, truth)[0] == outcome:
        why += " (CVXPY's is too)"
    return outcome, why, unset


def _times(case, repeats=3):
    """The median seconds of ours and of CVXPY's; so Numba's first call does not count."""
    copies = [case.fresh() for _ in range(2 * repeats)]
    contenders = {
        "ours": lambda: attempt(cx.solve, copies.pop()),
        "theirs": lambda: attempt(copies.pop().solve),
    }
    return [seconds for seconds, _ in race(contenders, repeats).values()]


def _speed(name, times):
    ours, theirs = np.array(list(times.values())).T
    over = ours - (3 * theirs + 0.3)
    for problem, mine, plain, excess in zip(times, ours, theirs, over, strict=True):
        if excess > 0:
            print(f"{name}/{problem}: slow, {mine:.3g} s against {plain:.3g} s")
    return {
        "set": name,
        "timed": len(times),
        "ours, median": np.median(ours),
        "theirs, median": np.median(theirs),
        "ours - (2 theirs + 0.1), median": np.median(ours - (2 * theirs + 0.1)),
        "ours - (3 theirs + 0.3), worst": over.max(),
        "above 0": int((over > 0).sum()),
        "worst": list(times)[over.argmax()],
    }


def solves(sets, seconds):
    choices = {"default": {}, "structured": {"solver": "structured", "time_limit": seconds}}
    rows, speeds = [], []
    for name, cases in sets.items():
        counts, times = {choice: Counter() for choice in choices}, {}
        for case in cases:
            truth, plain = reference(case), case.fresh()
            attempt(plain.solve)
            for choice, options in choices.items():
                outcome, why, unset = _outcome(case, truth, plain, options)
                counts[choice].update([outcome, *unset])
                if outcome != "solved" and (choice, outcome) != ("structured", "refused"):
                    print(f"{name}/{case.name}, {choice}: {outcome}. {why}", flush=True)
                if unset:
                    print(f"{name}/{case.name}, {choice}: leaves {', '.join(unset)} unset")
                is_timed = choice == "default" and _judge(plain, plain.status, truth)[0] == "solved"
                if is_timed and outcome not in ("refused", "crashed"):
                    times[case.name] = _times(case)
        for choice, count in counts.items():
            rows.append(
                {"set": name, "solver": choice, "problems": len(cases)}
                | {outcome: count[outcome] for outcome in OUTCOMES}
                | {f"no {f}": count[f] for f in ("value", "variables", "duals", "solver_stats")}
            )
        if times:
            speeds.append(_speed(name, times))
    show(f'Statuses. Only "structured" may refuse; it has {seconds:g} s', rows)
    if speeds:
        show("Seconds, where `problem.solve()` is right. The targets: at most 0", speeds)


def _nudges(problem, truth):
    """Points ever further from the optimum, which keep the variables' attributes."""
    generator = np.random.default_rng(0)
    for step in (0.1, 0.1, 1, 1, 10, 10):
        yield [
            _project(v, x + step * (1 + abs(x)) * generator.normal(size=x.shape))
            for v, x in zip(problem.variables(), truth.point, strict=True)
        ]


def _infeasible(case, truth):
    problem = case.fresh()
    for point in _nudges(problem, truth):
        _place(problem, point)
        if violation(problem) > CLEAR:
            return point
    return None


def _worse(case, truth):
    """A feasible point, so that only the objective can give it away."""
    problem = case.fresh()
    for point in _nudges(problem, truth):
        pairs = zip(problem.variables(), point, strict=True)
        distance = sum(cp.sum(cp.abs(v - x)) for v, x in pairs)
        nearest = cp.Problem(cp.Minimize(distance), problem.constraints + _domain(problem))
        if _solve_tightly(nearest) is None or nearest.status != cp.OPTIMAL:
            return None
        excess = _excess(problem, problem.objective.value, truth)
        if CLEAR < excess < np.inf and violation(problem) <= EXACT:
            return _point(problem)
    return None


def _optimum(case, truth):
    problem = case.fresh()
    _place(problem, truth.point)
    is_exact = truth.tight and violation(problem) <= EXACT
    return truth.point if is_exact and np.isfinite(problem.objective.value) else None


def _verdict(case, point):
    problem = case.fresh()
    report = attempt(cx.verify, problem, dict(zip(problem.variables(), point, strict=True)))
    if isinstance(report, BaseException):
        return "crashed", _describe(report)
    note = report.rows[0].note if report.rows else report.note
    return report.verdict, note.partition("\n")[0]


def verdicts(sets):
    kinds = {"optimum": _optimum, "worse": _worse, "infeasible": _infeasible}
    words = ("right", "false pass", "false fail", "inconclusive", "crashed", "no such point")
    rows = []
    for name, cases in sets.items():
        counts = {kind: Counter() for kind in kinds}
        for case in cases:
            truth = reference(case)
            if not (truth and truth.status == cp.OPTIMAL and truth.point):
                continue
            for kind, make in kinds.items():
                if not isinstance(point := attempt(make, case, truth), list):
                    counts[kind]["no such point"] += 1
                    continue
                verdict, why = _verdict(case, point)
                if verdict == ("pass" if kind == "optimum" else "fail"):
                    verdict = "right"
                else:
                    verdict = f"false {verdict}" if verdict in ("pass", "fail") else verdict
                    print(f"{name}/{case.name}, {kind}: {verdict}. {why}", flush=True)
                counts[kind][verdict] += 1
        for kind, count in counts.items():
            row = {"set": name, "candidate": kind, "problems": count.total()}
            rows.append(row | {word: count[word] for word in words})
    show("Verdicts, on the problems that have variables and an optimum", rows)


def main():
    options = data.arguments(__doc__, "solves", "verdicts", match="", limit=0, seconds=10.0)
    warnings.simplefilter("ignore")
    sets = {}
    for name in public_problems.available(options.data):
        cases = public_problems.load(options.data, name)
        cases = [case for case in cases if re.search(options.match, f"{name}/{case.name}")]
        if cases:
            sets[name] = public_problems.spread(cases, options.limit)
    parts = {"solves": partial(solves, seconds=options.seconds), "verdicts": verdicts}
    for part in options.only:
        parts[part](sets)


if __name__ == "__main__":
    main()

"""`CRanking`: finding a planted model, against Clarabel, and on many items. `ExpertMixture` too."""

from functools import partial
from itertools import permutations

import numpy as np

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import ratios, show, take_turns, timed

PLANTED = np.array([-1.0, -0.4, 0.2])


def sampled(cases, items, seed=0):
    """Rankers that roughly agree, and a truth drawn from the model by listing every ranking."""
    generator = np.random.default_rng(seed)
    merit = generator.normal(size=(cases, 1, items))
    rankings = (merit + generator.normal(size=(cases, 3, items))).argsort().argsort()
    if items > 7:
        return rankings, (
            merit[:, 0] + 0.3 * generator.normal(size=(cases, items))
        ).argsort().argsort()
    every, (a, b) = np.array(list(permutations(range(items)))), np.triu_indices(items, 1)
    ours, theirs = (np.sign(ranks[..., a] - ranks[..., b]) for ranks in (every, rankings))
    logits = PLANTED @ ((len(a) - theirs @ ours.T) / 2)
    return rankings, every[np.argmax(logits + generator.gumbel(size=logits.shape), axis=1)]


def recovery(_):
    rows = []
    for cases in (200, 2000, 20_000):
        found = np.array([cx.CRanking(*sampled(cases, 5, seed)).solve().x for seed in range(10)])
        error = np.sqrt(np.mean((found - PLANTED) ** 2))
        rows.append({"cases": cases, "mean": found.mean(axis=0).round(3), "rms error": error})
    show(f"A planted theta of {PLANTED}, on 5 items; 10 draws", rows)


def against_clarabel(_):
    inputs = sampled(200, 5)
    contenders = {
        name: lambda s=name: cx.CRanking(*inputs).solve(s) for name in ("newton", "CLARABEL")
    }
    runs, found = take_turns(contenders, patience=60)
    row = {name: float(np.median(runs[name])) for name in runs} | ratios(
        runs["CLARABEL"], runs["newton"]
    )
    row["theta differs by"] = np.abs(found["newton"].x - found["CLARABEL"].x).max()
    show("Seconds on 5 items and 200 cases", [row])


def many_items(_):
    rows = []
    for items, top in ((10, None), (14, None), (16, None), (100, 2), (300, 1)):
        problem = cx.CRanking(*sampled(200, items), top=top)
        solution = problem.solve()
        seconds = {"fit": solution.seconds}
        seconds["predict"] = timed(partial(solution.predict, problem.rankings))[0]
        rows.append(
            {"items": items, "top": top or "", "gap": float(solution.certificate)} | seconds
        )
    show("Seconds for 200 cases and 3 rankers", rows)


def experts(_):
    rows, generator = [], np.random.default_rng(0)
    for count in (10_000, 100_000):
        merit = generator.normal(size=count)
        scores = merit[:, None] + generator.normal(size=(count, 5)) * np.arange(1, 6)
        pairs = np.c_[np.arange(count), (np.arange(count) + 1) % 50 + np.arange(count) // 50 * 50]
        pairs = np.where((merit[pairs[:, 0]] > merit[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])
        problem = cx.ExpertMixture(scores, pairs)
        per_query = problem.replace(queries=np.arange(count) // 50)
        solutions = {"pooled": problem.solve(), "Clarabel": problem.solve("CLARABEL")}
        solutions["per query"] = per_query.solve()
        rows.append({"pairs": count} | {name: s.seconds for name, s in solutions.items()})
    show("Seconds for ExpertMixture on 5 experts", rows)


if __name__ == "__main__":
    data.run_parts(__doc__, recovery, against_clarabel, many_items, experts)

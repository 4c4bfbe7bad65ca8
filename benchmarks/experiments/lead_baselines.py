"""LEAD and its baselines against 1-NN on sixteen sets, for each learner and distance."""

import warnings

import pandas as pd
from joblib import Parallel, delayed

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import show
from cvxprop import baselines
from cvxprop.estimators import LEADClassifier
from cvxprop.evaluation import compare, summarize

SETTINGS = [("euclidean", 10), ("euclidean", 30), ("manhattan", 10), ("cosine", 10)]


def methods(metric):
    """The baselines use the three graphs of one distance. LEAD uses all nine, and that 1-NN."""
    nearest = baselines.NearestNeighbor(metric=metric)
    named = {"1-NN": nearest, "CGL": baselines.CGLClassifier(metric=metric)}
    for learner in (cx.Harmonic, cx.LocalGlobal):
        name, shared = learner.__name__, {"learner": learner, "metric": metric}
        named[f"{name}, 5-NN graph"] = baselines.CrossValidatedGraph(n_neighbors=5, **shared)
        named[f"{name}, majority vote"] = baselines.MajorityVote(**shared)
        named[f"{name}, cross-validated"] = baselines.CrossValidatedGraph(**shared)
        named[f"{name}, LEAD"] = LEADClassifier(learner=learner, baseline=nearest)
    return named


def run(name, X, y, metric, labels, trials):
    with warnings.catch_warnings(action="ignore"):
        return compare(methods(metric), X, y, n_labeled=labels, trials=trials).assign(dataset=name)


if __name__ == "__main__":
    options = data.arguments(__doc__, trials=20)
    sets, columns = list(data.sixteen_sets(options.data)), {}
    for metric, labels in SETTINGS:
        results = pd.concat(
            Parallel(-1)(delayed(run)(*s, metric, labels, options.trials) for s in sets)
        )
        summary = summarize(results, baseline="1-NN").droplevel("n_labeled")
        cells = [f"{100 * r.mean:.1f}, {r.wins}/{r.ties}/{r.losses}" for r in summary.itertuples()]
        columns |= {"method": summary.index, f"{metric}, {labels} labels": cells}
        print(
            metric,
            labels,
            "failed trials:",
            summary["failed"].sum(),
            *results["error"].dropna()[:1],
        )
        for name, rows in results.groupby("dataset"):
            lost = summarize(rows, baseline="1-NN").query("losses > 0").filter(like="LEAD", axis=0)
            for (method, _), row in lost.iterrows():
                nearest = rows.query("method == '1-NN'")["accuracy"].mean()
                print(f"  {method} loses on {name}: {row['mean']:.1%} against {nearest:.1%}")
    show("Mean accuracy in %, and wins/ties/losses against 1-NN", columns)

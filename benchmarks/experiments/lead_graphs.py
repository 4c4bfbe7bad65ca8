"""LEAD with more kinds of graph, and whether the graph matters more than the learner."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import ttest_rel

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import show
from cvxprop.estimators import LEADClassifier
from cvxprop.evaluation import hide_labels

LEARNERS = {
    "harmonic": lambda graph, y: cx.Harmonic(graph, y).solve(),
    "harmonic, mass normalised": lambda graph, y: cx.Harmonic(graph, y).solve().with_class_prior(),
    "local-global": lambda graph, y: cx.LocalGlobal(graph, y).solve(),
    "Poisson": lambda graph, y: cx.Poisson(graph, y).solve(),
}
SHOWN = ["5-NN euclidean", "5-NN manhattan", "5-NN cosine"]


def run(name, X, truth, trials):
    new = {
        "1 tree": cx.spanning_tree_graph(X),
        "3 trees": cx.spanning_tree_graph(X, 3),
        "5-matching": cx.b_matching_graph(X, 5),
        "locally linear, 10": cx.locally_linear_graph(X, 10),
    }
    single, blended = [], []
    with warnings.catch_warnings(action="ignore"):
        nine = LEADClassifier().fit(X, hide_labels(truth, 10)).graphs_
        for labels, trial in np.ndindex(2, trials):
            y = hide_labels(truth, (labels := (10, 30)[labels]), random_state=trial)
            case, hidden = {"set": name, "labels": labels, "trial": trial}, y < 0
            for kind, graph in (nine | new).items():
                for learner, solve in LEARNERS.items():
                    right = 100 * np.mean((solve(graph, y).labels == truth)[hidden])
                    single.append(case | {"graph": kind, "learner": learner, "accuracy": right})
            nearest = cx.baselines.NearestNeighbor().fit(X, y).transduction_
            found = {"1-NN": nearest}
            for kind, graphs in {"nine": nine, "four new": new, "all thirteen": nine | new}.items():
                found[kind] = cx.LEAD.from_graphs(graphs, y, baseline=nearest).solve().labels
            blended.append(
                case | {k: 100 * np.mean((v == truth)[hidden]) for k, v in found.items()}
            )
    return pd.DataFrame(single), pd.DataFrame(blended), list(new)


def record(table, column, against):
    tests = [ttest_rel(rows[column], rows[against]) for _, rows in table.groupby("set")]
    wins, losses = (sum(t.pvalue < 0.05 and s * t.statistic > 0 for t in tests) for s in (1, -1))
    return f"{wins}/{losses}"


if __name__ == "__main__":
    options = data.arguments(__doc__, trials=20)
    tasks = (delayed(run)(*each, options.trials) for each in data.sixteen_sets(options.data))
    singles, blends, (new, *_) = zip(*Parallel(-1)(tasks), strict=True)
    single, rows, spreads = pd.concat(singles), [], []
    for labels, table in pd.concat(blends).groupby("labels"):
        for kind in ("nine", "four new", "all thirteen"):
            tests = {f"against {other}": record(table, kind, other) for other in ("1-NN", "nine")}
            rows.append({"labels": labels, "graphs": kind, "accuracy": table[kind].mean()} | tests)
    show("LEAD on local-global: accuracy in %, and wins/losses", rows)
    means = single.query("labels == 10").pivot_table("accuracy", "graph", "learner")
    show("Each graph alone, with 10 labels", means.loc[SHOWN + new].reset_index())
    for labels, table in single.groupby("labels"):
        for pool in (list(LEARNERS), ["harmonic", "local-global"]):
            means = table[table["learner"].isin(pool)].groupby(["set", "graph", "learner"]).mean()
            by_graph, by_learner = (
                means["accuracy"].groupby(["set", held]).std().groupby("set").mean()
                for held in ("learner", "graph")
            )
            row = {"labels": labels, "learners": len(pool), "over graphs": by_graph.mean()}
            row |= {"over learners": by_learner.mean()}
            spreads.append(row | {"sets where graphs vary more": np.sum(by_graph > by_learner)})
    show("The standard deviation of the mean accuracy, in points", spreads)

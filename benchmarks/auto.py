"""`AutoClassifier`, finding wrong labels, and choosing the next ones."""

import tempfile
import warnings
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.datasets import load_digits

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import in_fresh_process, show, timed
from cvxprop import estimators
from cvxprop.cli import main
from cvxprop.evaluation import hide_labels, summarize
from cvxprop.graphs.reuse import reusing_graphs

SINGLE = {
    "harmonic": estimators.HarmonicClassifier,
    "local-global": estimators.LocalGlobalClassifier,
    "local-global, alpha auto": lambda **k: estimators.LocalGlobalClassifier(alpha="auto", **k),
    "Poisson": estimators.PoissonClassifier,
}


def _trials(name, X, truth, methods, counts, trials):
    rows = []
    with warnings.catch_warnings(action="ignore"), reusing_graphs({}):
        for count in counts:
            for trial in range(trials):
                y = hide_labels(truth, count, random_state=trial)
                for method, model in methods.items():
                    right = (model.fit(X, y).transduction_ == truth)[y < 0]
                    sure = getattr(model, "label_distributions_", np.ones((len(y), 1)))[y < 0]
                    row = {"dataset": name, "method": method, "n_labeled": count, "trial": trial}
                    rows.append(row | {"accuracy": right.mean(), "confidence": sure.max(1).mean()})
    return pd.DataFrame(rows)


def _percent(results, index, columns):
    return (100 * results.pivot_table("accuracy", index, columns, sort=False)).reset_index()


def sixteen_sets(folder):
    methods = {"1-NN": cx.baselines.NearestNeighbor(), "auto": estimators.AutoClassifier()}
    methods |= {name: make() for name, make in SINGLE.items()}
    tasks = (delayed(_trials)(*each, methods, (10, 30), 20) for each in data.sixteen_sets(folder))
    results = pd.concat(Parallel(-1)(tasks))
    summary = summarize(results, "1-NN", metric="accuracy")[["mean", "wins", "ties", "losses"]]
    means = results.groupby(["method", "n_labeled", "dataset"])[["accuracy", "confidence"]].mean()
    misses = (means["confidence"] - means["accuracy"]).abs().groupby(level=[0, 1]).mean()
    summary = summary.assign(mean=100 * summary["mean"], **{"confidence is off by": 100 * misses})
    show("Sixteen sets, 20 trials, against 1-NN", summary.reset_index())
    show(
        "Accuracy in % with 30 labels",
        _percent(results.query("n_labeled == 30"), "dataset", "method"),
    )


def networks(folder):
    methods = {"auto": estimators.AutoClassifier(graph="precomputed")}
    methods |= {name: make(graph="precomputed") for name, make in SINGLE.items()}
    tasks = (
        delayed(_trials)(name, cx.Graph(arcs + arcs.T), truth, methods, (0.1,), 10)
        for name, arcs, truth in data.directed_graphs(folder)
    )
    results = pd.concat(Parallel(-1)(tasks))
    show("Accuracy in % with a tenth labelled, 10 trials", _percent(results, "dataset", "method"))


def wrong_labels(_):
    X, truth = load_digits(return_X_y=True)
    graph, rows = cx.knn_graph(X), []
    for seed in range(10):
        y, generator = hide_labels(truth, 200, random_state=seed), np.random.default_rng(seed)
        wrong = generator.choice(np.flatnonzero(y >= 0), 20, replace=False)
        y[wrong] = (y[wrong] + generator.integers(1, 10, 20)) % 10
        tables = {
            m.__name__: m(graph, y).leave_one_out()
            for m in (cx.Harmonic, cx.LocalGlobal, cx.Poisson)
        }
        tables["AutoClassifier"] = estimators.AutoClassifier().fit(X, y).leave_one_out_
        rows.append(
            {k: t["margin"].nsmallest(25).index.isin(wrong).sum() for k, t in tables.items()}
        )
    found = pd.DataFrame(rows).agg(["mean", "min"]).astype(float).reset_index()
    show("Of 20 wrong labels among 200, those with the 25 lowest margins; 10 draws", found)


def next_labels(_):
    X, truth = load_digits(return_X_y=True)
    graph, rows = cx.knn_graph(X), []
    for method in (cx.Harmonic, cx.LocalGlobal, cx.Poisson):
        row = {"method": method.__name__}
        for batch in (None, 1, 10, 40):
            accuracies = []
            for seed in range(10):
                y = data.few_labels(truth, 1, seed)
                while (y >= 0).sum() < 50:
                    at_random = np.random.default_rng(seed).choice(np.flatnonzero(y < 0), 40, False)
                    chosen = cx.suggest(method(graph, y), batch) if batch else at_random
                    y[chosen] = truth[chosen]
                accuracies.append(np.mean((method(graph, y).solve().labels == truth)[y < 0]))
            row[f"{batch} at a time" if batch else "at random"] = 100 * np.mean(accuracies)
        rows.append(row)
    show("Accuracy in % on the digits, after going from 10 labels to 50; 10 draws", rows)


def reweighting(folder):
    X, truth = data.fashion_mnist(folder)
    graph, truth, rows = cx.knn_graph(X[:15_000]), truth[:15_000], []
    methods = {
        "Harmonic": lambda y: cx.Harmonic(graph, y),
        "wnll": lambda y: cx.Harmonic(cx.reweighted_graph(graph, y, "wnll"), y),
        "poisson": lambda y: cx.Harmonic(cx.reweighted_graph(graph, y), y),
        "Poisson learning": lambda y: cx.Poisson(graph, y),
    }
    for per_class in (1, 5):
        draws = [data.few_labels(truth, per_class, seed) for seed in range(10)]
        rows.append({"labels a class": per_class})
        for name, make in methods.items():
            right = [(make(y).solve().labels == truth)[y < 0] for y in draws]
            rows[-1][name] = 100 * np.mean(right)
    show("Accuracy in % on 15,000 images, over 10 draws", rows)


def _fit(model, X, truth):
    model.fit(X[:12_000], data.few_labels(truth[:12_000], 2))  # to load the kernels
    y = data.few_labels(truth, 10)
    seconds, _ = timed(lambda: model.fit(X, y))
    return seconds, 100 * np.mean((model.transduction_ == truth)[y < 0])


def full_size(folder):
    rows = []
    for model in (estimators.AutoClassifier(), estimators.HarmonicClassifier()):
        (seconds, accuracy), peak = in_fresh_process(_fit, model, *data.fashion_mnist(folder))
        rows.append({"model": model, "seconds": seconds, "accuracy": accuracy, "peak GB": peak})
    show("70,000 images with 100 labels, with building the graphs", rows)


def command(folder):
    rows = []
    for name in data.UCI:
        table = cx.io.read_table(data.find(folder, f"uci/{name}.arff"))
        target, hidden = table.columns[-1], np.random.default_rng(0).random(len(table)) < 0.5
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(StringIO()) as printed:
            file = Path(scratch) / "half.csv"
            table.assign(**{target: table[target].astype(str).mask(hidden)}).to_csv(
                file, index=False, na_rep="?"
            )
            main(["label", str(file), "--target", target, "--method", "auto"])
            predicted = pd.read_csv(file.with_suffix(".labeled.csv"), dtype=str)["predicted"]
        estimate = float(printed.getvalue().split("Estimated accuracy: ")[1].split("%")[0])
        true = 100 * np.mean((predicted == table[target].astype(str))[hidden])
        rows.append({"data": name, "estimate": estimate, "true": true})
    show("The command's estimate in %, with half of the labels blanked", rows)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        data.run_parts(
            __doc__,
            sixteen_sets,
            networks,
            wrong_labels,
            next_labels,
            reweighting,
            full_size,
            command,
        )

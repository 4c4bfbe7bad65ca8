"""Real values and weights against classes; Correct and Smooth; and the regressor beside k-NN."""

import warnings

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import ratios, show, take_turns


def speed(folder):
    X, truth = data.fashion_mnist(folder)
    W, y = cx.knn_graph(X).weights, data.few_labels(truth, 10)
    weights = np.random.default_rng(0).uniform(0.5, 3, len(y))

    def fitted(weight):
        arguments = {"label_loss": lambda F, Y: cp.square(F - Y), "label_weight": weight}
        return lambda: cx.Propagation(W, y, **arguments).solve()

    def values_and_classes(method, k):
        v, classes = np.where(y[:, None] < 0, np.nan, X[:, :k]), np.where(y < 0, y, y % k)
        return lambda: method(W, cx.Values(v)).solve(), lambda: method(W, classes).solve()

    pairs = {
        f"{method.__name__}, {k} columns: values over classes": values_and_classes(method, k)
        for method in (cx.Harmonic, cx.LocalGlobal)
        for k in (2, 10)
    }
    pairs["Propagation: weighted over unweighted"] = (fitted(weights), fitted(1.0))
    rows = []
    for name, (ours, plain) in pairs.items():
        ours(), plain()
        runs = take_turns({"ours": ours, "plain": plain}, repeats=9)[0]
        rows.append({"work": name, "seconds": np.median(runs["ours"])} | ratios(*runs.values()))
    show("70,000 images, 100 of them known", rows)


def cora(folder, draws=10):
    arrays = np.load(data.find(folder, "graphs/cora.npz"))
    links, words = (
        sp.csr_array(tuple(arrays[f"{name}_{part}"] for part in ("data", "indices", "indptr")))
        for name in ("adj", "attr")
    )
    graph, truth, rows = cx.Graph((links + links.T).sign()), arrays["labels"], []
    for seed in range(draws):
        y = data.few_labels(truth, 20, seed)
        P = LogisticRegression().fit(words[y >= 0], y[y >= 0]).predict_proba(words)
        answers = {
            "logistic regression": P.argmax(axis=1),
            "correct_and_smooth": cx.correct_and_smooth(graph, P, y).labels,
            "Harmonic": cx.Harmonic(graph, y).solve().labels,
        }
        rows.append({name: 100 * np.mean((a == truth)[y < 0]) for name, a in answers.items()})
    means = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
    show(f"Accuracy in % on Cora, with 20 labels a class, over {draws} draws", [means])


def _real_sets(folder):
    X, progression = load_diabetes(return_X_y=True)
    yield "diabetes: progression", scale(X), progression
    table = cx.io.read_table(data.find(folder, "uci/credit.g.arff"))
    others = data.one_hot(table.drop(columns="credit_amount"))
    yield "German credit: amount", others, table["credit_amount"].to_numpy(dtype=float)
    X, _ = data.fashion_mnist(folder)
    yield (
        "Fashion-MNIST: third component, from the rest",
        np.delete(X[:10_000], 2, 1),
        X[:10_000, 2],
    )


def regressor(folder):
    methods = {
        "PropagationRegressor": cx.estimators.PropagationRegressor(),
        "KNeighborsRegressor": KNeighborsRegressor(),
        "the same, by distance": KNeighborsRegressor(weights="distance"),
    }
    rows = []
    for name, X, y in _real_sets(folder):
        results = cx.evaluation.compare(methods, X, y, n_labeled=0.05, trials=20)
        means = results.groupby("method", sort=False)["r2"].mean()
        rows.append({"data": name, "rows": len(y)} | means.to_dict())
    show("R² with 5% known, over 20 draws", rows)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        data.run_parts(__doc__, speed, cora, regressor)

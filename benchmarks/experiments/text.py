"""Directed similarities against the usual ones, on 540 Reuters documents of six classes."""

import warnings

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import show
from cvxprop.estimators import DirectedTextClassifier, HarmonicClassifier, SGTClassifier
from cvxprop.evaluation import compare, ranking_auc, summarize

COSINE = {"metric": "cosine", "n_neighbors": 20}
METHODS = {
    "DP-KL": DirectedTextClassifier(),
    "DP-Con": DirectedTextClassifier(similarity="cosine"),
    "SGT": SGTClassifier(**COSINE),
    "SGT on tf-idf": make_pipeline(TfidfTransformer(), SGTClassifier(**COSINE)),
    "SVM": make_pipeline(Normalizer(), LinearSVC()),
    "harmonic": HarmonicClassifier(**COSINE),
} | {
    f"DP-KL, scale {scale:g}": DirectedTextClassifier(scale=scale) for scale in (0.3, 3, 5, 10, 20)
}
# The six classes of the thesis's table 5.3, with 10 labels and with 40.
THESIS = {
    "DP-KL": ([514, 773, 696, 470, 471, 505], [591, 821, 789, 537, 574, 608]),
    "DP-Con": ([527, 549, 595, 447, 471, 494], [569, 583, 647, 485, 506, 582]),
    "SGT": ([504, 540, 572, 439, 456, 463], [549, 579, 614, 480, 490, 467]),
    "SVM": ([362, 482, 508, 403, 382, 478], [535, 563, 608, 434, 487, 523]),
    "harmonic": ([177, 294, 223, 228, 208, 347], [188, 315, 311, 233, 212, 318]),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options = data.arguments(__doc__, trials=20)
    counts, truth = data.reuters(options.data, per_class=90)
    results = compare(
        METHODS,
        counts,
        truth,
        n_labeled=[10, 20, 30, 40],
        trials=options.trials,
        metrics="f1_macro",
    )
    summary = summarize(results, baseline="SGT")
    table = summary["mean"].unstack().loc[list(METHODS)].map("{:.3f}".format)
    for name, printed in THESIS.items():
        table.loc[name, [10, 40]] += [f" ({np.mean(values) / 1000:.2f})" for values in printed]
    table["wins/losses to SGT"] = (
        summary.groupby("method")[["wins", "losses"]].sum().astype(str).agg("/".join, axis=1)
    )
    show("Mean F1 by the number of labels", table.reset_index())

    same, others = truth[:, None] == truth, ~np.eye(len(truth), dtype=bool)
    rows = [
        {"similarity": name, "within a class": S[same & others].mean(), "between": S[~same].mean()}
        | {"AUC": ranking_auc(same[others].reshape(len(S), -1), S[others].reshape(len(S), -1))}
        for name, S in {
            "cosine": cosine_similarity(counts),
            "tf-idf cosine": cosine_similarity(TfidfTransformer().fit_transform(counts)),
            "asymmetric cosine": cx.asymmetric_cosine(counts),
            "KL": cx.kl_similarity(counts),
        }.items()
    ]
    show("Mean similarities, and how well each document's tell its own class from the rest", rows)

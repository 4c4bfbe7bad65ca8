"""Combine the label rankings of rank propagation, k-NN and the SVMs."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata, ttest_rel
from sklearn.preprocessing import StandardScaler

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import show
from cvxprop.baselines import LabelSVMs, WeightedKNN
from cvxprop.estimators import RankPropagationClassifier
from cvxprop.evaluation import ranking_auc

RANKERS = {
    "rank propagation": RankPropagationClassifier(),
    "k-NN": WeightedKNN(),
    "SVMs": LabelSVMs(),
}


def trial(X, Y, seed):
    """Half of the rows train the rankers, a fifth fits the mixtures, and the rest are scored."""
    rows = np.random.default_rng(seed).permutation(len(Y))
    train, fit, test = np.split(rows, [len(Y) // 2, 7 * len(Y) // 10])
    X = StandardScaler(with_std=X.max() > 10).fit(X[train]).transform(X)  # yeast comes scaled
    scores = np.stack([r.fit(X[train], Y[train]).decision_function(X) for r in RANKERS.values()], 1)
    ranks = rankdata(-scores, "min", axis=-1) - 1

    found = dict(zip(RANKERS, scores[test].transpose(1, 0, 2), strict=True))
    best = np.argmax([ranking_auc(Y[fit], each) for each in scores[fit].transpose(1, 0, 2)])
    found["the best on the fitted rows"] = scores[test, best]
    found["Borda"] = rankdata(scores[test], axis=-1).sum(axis=1)
    model = cx.CRanking(ranks[fit], rankdata(-Y[fit], "min", axis=-1) - 1).solve()
    found["CRanking"] = -model.predict(ranks[test])
    query, ahead, behind = np.nonzero(Y[fit, :, None] > Y[fit, None, :])
    pairs = np.c_[ahead, behind] + Y.shape[1] * query[:, None]
    pooled = cx.ExpertMixture(np.hstack(scores[fit]).T, pairs)
    found["ExpertMixture"] = pooled.solve().x @ scores[test]
    found["ExpertMixture, per row"] = pooled.replace(queries=query).solve().x @ scores[test]
    return {name: ranking_auc(Y[test], each) for name, each in found.items()}


if __name__ == "__main__":
    options, columns = data.arguments(__doc__, trials=10), {}
    for name in ("yeast", "emotions"):
        X, Y = data.multilabel(options.data, name)
        aucs = pd.DataFrame([trial(X, Y, seed) for seed in range(options.trials)])
        best = aucs["the best on the fitted rows"]
        marks = [
            (" +" if auc.mean() > best.mean() else " -") * int(ttest_rel(auc, best).pvalue < 0.05)
            for _, auc in aucs.items()
        ]
        columns |= {"method": aucs.columns, name: (aucs.mean().map("{:.3f}".format) + marks).values}
    show("AUC per example; + and - differ from the best single ranker, by paired t-tests", columns)

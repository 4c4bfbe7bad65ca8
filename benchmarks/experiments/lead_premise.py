"""LEAD's premise: do large margins, and large weights, mark the good graphs?"""

import warnings

import numpy as np
from scipy.stats import spearmanr

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import show
from cvxprop.estimators import LEADClassifier
from cvxprop.evaluation import hide_labels


def trial(graphs, truth, learner, seed):
    """Hinge loss's rank correlation with accuracy, and the gains of the top and bottom three."""
    y = hide_labels(truth, 10, random_state=seed)
    problem = cx.LEAD.from_graphs(graphs, y, baseline=None, learner=learner)
    votes = problem.predictions[y < 0]
    accuracy = np.mean((votes > 0) == truth[y < 0, None], axis=0)
    hinge = np.mean(1 - np.abs(votes), axis=0)
    gains = (accuracy - accuracy.mean())[np.argsort(problem.solve().graph_weights)]
    return spearmanr(hinge, accuracy).statistic, gains[-3:].mean(), gains[:3].mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options = data.arguments(__doc__, trials=20)
    found = {cx.Harmonic: [], cx.LocalGlobal: []}
    for _, X, truth in data.sixteen_sets(options.data):
        graphs = LEADClassifier().fit(X, hide_labels(truth, 10)).graphs_
        for learner, means in found.items():
            trials = [trial(graphs, truth, learner, seed) for seed in range(options.trials)]
            means.append(np.nanmean(trials, axis=0))
    rows = []
    for learner, means in found.items():
        correlation, top, bottom = np.transpose(means)
        rows.append(
            {
                "learner": learner.__name__,
                "correlation of hinge loss and accuracy": f"{correlation.mean():.2f}",
                "sets where it is negative": np.sum(correlation < 0),
                "three largest weights": f"{100 * top.mean():+.1f}",
                "three smallest": f"{100 * bottom.mean():+.1f}",
                "sets where the largest win": np.sum(top > bottom),
            }
        )
    show("16 sets, 10 labels; accuracy in points above the mean graph", rows)

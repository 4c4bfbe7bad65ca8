"""Comparisons that use every built-in estimator and baseline that `compare` can run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cvxpy as cp
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxprop as cx
from compat import data
from compat.releases import FIRST, SECOND
from compat.user_module import Damped, huber, ridge, seven_neighbors, squared_error
from cvxprop import baselines as b
from cvxprop import estimators as e

_OF_CLASSES = (
    e.HarmonicClassifier,
    e.LocalGlobalClassifier,
    e.PoissonClassifier,
    e.PropagationClassifier,
    e.SGTClassifier,
    e.LEADClassifier,
    b.NearestNeighbor,
    b.MajorityVote,
    b.CrossValidatedGraph,
    b.CGLClassifier,
    b.PRank,
)
_OF_LABEL_SETS = (
    e.RankPropagationClassifier,
    e.RelationPropagationClassifier,
    e.SGTClassifier,
    b.WeightedKNN,
    b.LabelSVMs,
)


def _defaults(*classes):
    return {cls.__name__: cls() for cls in classes}


def _variants():
    return {
        "arguments": e.LocalGlobalClassifier(alpha=0.5, graph="rbf", class_prior=[1, 2, 1]),
        "pipeline": make_pipeline(StandardScaler(), e.PoissonClassifier(n_neighbors=7)),
        "lambda": e.PropagationClassifier(edge_loss=lambda d: cp.huber(d, 0.1)),
        "partial": e.PropagationClassifier(edge_loss=partial(huber, width=0.2)),
        "atom": e.PropagationClassifier(edge_loss=partial(cp.huber, M=0.2)),
        "functions": e.PropagationClassifier(graph=seven_neighbors, label_loss=squared_error),
        "nested": e.LEADClassifier(
            n_neighbors=7, learner=cx.Harmonic, baseline=LogisticRegression()
        ),
        "graphs": b.MajorityVote(graph={"given": cx.Graph(data.KERNEL)}),
        "supervised": LogisticRegression(),
    }


def _blends_and_own_problems():
    return _defaults(e.AutoClassifier, e.ProblemClassifier) | {
        "learners": e.AutoClassifier(learners={"logistic": LogisticRegression(), "own": Damped}),
        "class": e.ProblemClassifier(problem=Damped),
        "terms": e.ProblemClassifier(problem=lambda g, y: cx.Harmonic(g, y).with_terms(ridge)),
        "alpha": e.LocalGlobalClassifier(alpha="auto"),
        "builder": e.HarmonicClassifier(graph=partial(cx.b_matching_graph, b=4)),
    }


def _regressors():
    return _defaults(e.PropagationRegressor, KNeighborsRegressor) | {
        "losses": e.PropagationRegressor(edge_loss=huber, label_loss=squared_error)
    }


@dataclass(frozen=True)
class Experiment:
    make: Callable  # gives the methods, X, y and the metrics
    since: str = FIRST


_OF_THE_FIRST = {
    "classes": lambda: (_defaults(*_OF_CLASSES), data.X, data.TRUTH, None),
    "variants": lambda: (_variants(), data.FRAME, data.TRUTH, ["balanced_accuracy", "f1_macro"]),
    "text": lambda: (_defaults(e.DirectedTextClassifier), data.COUNTS, data.TRUTH, None),
    "graph": lambda: (
        {"harmonic": e.HarmonicClassifier(graph="precomputed")},
        cx.Graph(data.KERNEL),
        data.TRUTH,
        {"errors": lambda truth, predicted: (truth != predicted).sum()},
    ),
    "label sets": lambda: (
        _defaults(*_OF_LABEL_SETS),
        data.X,
        data.LABEL_SETS,
        ["auc", "label_auc", "break_even"],
    ),
}
EXPERIMENTS = {
    **{name: Experiment(make) for name, make in _OF_THE_FIRST.items()},
    "blends": Experiment(lambda: (_blends_and_own_problems(), data.X, data.TRUTH, None), SECOND),
    "values": Experiment(lambda: (_regressors(), data.X, data.AMOUNTS, None), SECOND),
}


def run(name, cache):
    methods, X, y, metrics = EXPERIMENTS[name].make()
    table = cx.evaluation.compare(
        methods, X, y, n_labeled=15, trials=2, metrics=metrics, cache=cache
    )
    assert table["error"].isna().all(), table["error"].dropna().tolist()
    return table

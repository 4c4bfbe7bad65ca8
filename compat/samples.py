"""The objects that a release stores, and how closely their answers must repeat."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxprop as cx
from compat import data
from compat import user_module as user
from compat.answers import attribute_names
from compat.data import TWO_CLASSES, X, Y
from compat.releases import FIRST, SECOND
from cvxprop import baselines as b
from cvxprop import estimators as e


@dataclass(frozen=True)
class Sample:
    """`tol` is promised of an objective, and `x_tol` of a point: None if there are many optima."""

    make: Callable
    tol: float = 1e-6
    x_tol: float | None = 1e-5
    change: dict = field(default_factory=dict)  # for a problem's `replace`
    training: tuple = ()  # for an estimator's `fit`
    queries: object = None
    forms: tuple = ("pickle", "joblib")
    use: Callable | None = None  # from the object to a solution that it leads to
    since: str = FIRST  # the first release that has it


BY_GAP = {"x_tol": 5e-3}  # a bound on the objective holds the point to about its square root
MANY_OPTIMA = {"x_tol": None}
FIRST_ORDER = {"tol": 1e-4, "x_tol": None}


def since(commit, samples):
    return {name: replace(sample, since=commit) for name, sample in samples.items()}


def graph(k=6):
    return cx.knn_graph(X, k)


def named_graph():
    return cx.Graph(graph().weights, nodes=data.FRAME.index)


def used_graph():
    used = graph()
    cx.SGT(used, TWO_CLASSES, n_components=6).solve()
    cx.Propagation(used, Y, edge_loss=cp.abs).solve()
    b.CGLClassifier(graph="precomputed").fit([used, graph(3)], Y)
    return used


def on_graph(cls, y=Y, **arguments):
    return lambda: cls(graph(), y, **arguments)


def lead(**arguments):
    return cx.LEAD(data.VOTES, TWO_CLASSES, baseline=data.TRUTH.clip(max=1), c2=0.1, **arguments)


def rank(**arguments):
    return lambda: cx.RankPropagation([3.0, 2, 1, 1], data.LABEL_SETS[:4], **arguments)


def relation(values, **arguments):
    return lambda: cx.RelationPropagation(data.SIMILARITIES, values, **arguments)


def solved(make):
    problem = make()
    cx.verify(problem, problem.solve())
    attribute_names(problem)  # reads each one, which fills the cached properties
    return problem


def fitted(make, *training, queries=data.QUERIES, **accuracy):
    training = training or (X, Y)
    return Sample(lambda: make().fit(*training), training=training, queries=queries, **accuracy)


GRAPHS = {
    "graph": Sample(graph),
    "graph-named": Sample(named_graph),
    "graph-used": Sample(used_graph),
    "graph-dense": Sample(lambda: cx.rbf_graph(X)),
    "graph-walk": Sample(lambda: cx.walk_graph(np.triu(data.KERNEL))),
    "graph-trees": Sample(lambda: cx.spanning_tree_graph(X, 2), since=SECOND),
    "graph-reweighted": Sample(lambda: cx.reweighted_graph(graph(), Y), since=SECOND),
}

_FEWER = {"change": {"y": np.where(np.arange(data.N) < 6, Y, -1)}}
_HUBER = partial(user.huber, width=0.2)
_SOFT = {"label_loss": user.squared_error, "normalized": True, "fit": "all", "bounds": None}
PROBLEMS = {
    "harmonic": Sample(on_graph(cx.Harmonic), **_FEWER),
    "harmonic-named": Sample(
        lambda: cx.Harmonic(named_graph(), pd.Series(data.WORDS, data.FRAME.index)[::-1])
    ),
    "harmonic-matrix": Sample(lambda: cx.Harmonic(data.KERNEL, Y + 1, unlabeled=0)),
    "harmonic-islands": Sample(
        lambda: cx.Harmonic(sp.block_diag([data.KERNEL, np.ones((2, 2))]), [*Y, -1, -1])
    ),
    "harmonic-terms": Sample(
        lambda: cx.Harmonic(graph(), Y).with_terms(user.ridge, user.cap), **BY_GAP, **_FEWER
    ),
    "local-global": Sample(on_graph(cx.LocalGlobal, alpha=0.9), change={"alpha": 0.5}),
    "poisson": Sample(on_graph(cx.Poisson), **_FEWER),
    "squares": Sample(on_graph(cx.Propagation, **_SOFT), change={"label_weight": 0.3}),
    "huber": Sample(on_graph(cx.Propagation, edge_loss=_HUBER), **FIRST_ORDER, **_FEWER),
    "min-cut": Sample(on_graph(cx.MinCut), **MANY_OPTIMA, **_FEWER),
    "sgt": Sample(on_graph(cx.SGT, TWO_CLASSES, n_components=6), **BY_GAP, change={"c": 10.0}),
    "sgt-full": Sample(on_graph(cx.SGT, TWO_CLASSES, n_components=None, form="compact"), **BY_GAP),
    "lead": Sample(lead, **MANY_OPTIMA, change={"c1": 2.0}),
    "lead-loss": Sample(lambda: lead(loss=user.squared_hinge).replace(c2=1e-5), **MANY_OPTIMA),
    "lead-graphs": Sample(
        lambda: cx.LEAD.from_graphs({"a": graph(), "b": graph(9)}, TWO_CLASSES, baseline=None),
        **MANY_OPTIMA,
    ),
    "svm-step": Sample(lambda: lead().svm_step(np.resize([1, 1, -1], 18)), **MANY_OPTIMA),
    "label-step": Sample(lambda: lead().label_step([1.0, -1.0, 0.5, 0.4]), **MANY_OPTIMA),
    "rank-l1": Sample(rank(), **BY_GAP, change={"b": 4.0}),
    "rank-l2": Sample(rank(loss="l2", form="compact"), **MANY_OPTIMA),
    "rank-loss": Sample(rank(loss=user.squared_error), **BY_GAP),
    "preferences": Sample(
        lambda: cx.RankPropagation.from_preferences([1, 2, 3, 4], data.PREFERENCES), **BY_GAP
    ),
    "relation-rows": Sample(relation(data.KNOWN_ROWS), change={"values": data.KNOWN_CELLS}),
    "relation-cells": Sample(relation(data.KNOWN_CELLS)),
    "relation-truncated": Sample(relation(data.KNOWN_ROWS, n_components=(3, 2)), **BY_GAP),
    "ranking-svm": Sample(lambda: cx.RankingSVM(X, data.PAIRS), **BY_GAP, change={"c": 0.1}),
    "ordinal-svm": Sample(lambda: cx.OrdinalSVM(X, Y), **MANY_OPTIMA, change={"c": 0.1}),
    "cgl": Sample(
        lambda: b.CGL([data.KERNEL[:4, :4], np.eye(4)], X[:4]), **FIRST_ORDER, change={"gamma": 0.1}
    ),
    "user-problem": Sample(lambda: user.Shrink(X[:3]), **BY_GAP, change={"weight": 0.5}),
    "user-graph-problem": Sample(on_graph(user.Damped), change={"pull": 0.5}),
    "user-scores": Sample(on_graph(user.Sharpened), **BY_GAP, change={"power": 3}),
    "user-statement": Sample(on_graph(user.Ridged), **BY_GAP, **_FEWER),
    "user-by-value": Sample(
        lambda: user.notebook_class()(graph(), Y),
        **BY_GAP,
        change={"pull": 0.5},
        forms=("cloudpickle",),
    ),
}


def values():
    return cx.Values(data.KNOWN_AMOUNTS)


def soft_labels():
    return cx.SoftLabels(data.KNOWN_PROBABILITIES, classes=["ash", "elm", "oak"])


def constrained():
    problem = cx.Propagation(graph(), Y, edge_loss=_HUBER)
    return problem.with_terms(constraints=user.rows_and_sizes)


def mixture(**arguments):
    return cx.ExpertMixture(data.VOTES, data.PAIRS, **arguments)


def cranking(**arguments):
    return cx.CRanking(data.RANKINGS, data.TRUE_RANKS, **arguments)


_WEIGHTED = {"label_loss": user.squared_error, "label_weight": data.LABEL_WEIGHTS}
PROBLEMS |= since(
    SECOND,
    {
        "values": Sample(lambda: cx.Harmonic(graph(), values())),
        "values-columns": Sample(
            lambda: cx.LocalGlobal(named_graph(), cx.Values(data.KNOWN_COLUMNS)),
            change={"alpha": 0.5},
        ),
        "values-huber": Sample(
            lambda: cx.Propagation(graph(), values(), edge_loss=_HUBER), **FIRST_ORDER
        ),
        "soft-labels": Sample(lambda: cx.Poisson(graph(), soft_labels())),
        "label-weights": Sample(on_graph(cx.Propagation, **_WEIGHTED), **_FEWER),
        "constrained": Sample(constrained, **FIRST_ORDER, **_FEWER),
        "b-matching": Sample(lambda: cx.BMatching(data.FRAME, 3), **MANY_OPTIMA, change={"b": 4}),
        "locally-linear": Sample(lambda: cx.LocallyLinear(X, 4), **MANY_OPTIMA, change={"k": 3}),
        "balanced-cut": Sample(lambda: cx.BalancedCut(graph(), Y), **FIRST_ORDER, change={"s": 0}),
        "cut-step": Sample(
            lambda: cx.BalancedCut(graph(), Y).step(data.PROBABILITIES), **FIRST_ORDER
        ),
        "cranking": Sample(cranking, change={"ridge": 0.5}),
        "cranking-top": Sample(lambda: cranking(top=2).with_terms(user.ridge), **BY_GAP),
        "mixture": Sample(mixture, **MANY_OPTIMA, change={"pairs": data.PAIRS[::2]}),
        "mixture-queries": Sample(lambda: mixture(queries=data.QUERY_OF_PAIR), **FIRST_ORDER),
        "mixture-step": Sample(lambda: mixture().step([1.0, 0.5, 0.1]), **BY_GAP),
        "stack": Sample(lambda: cx.Stack(data.HELD_OUT, data.WORDS), change={"spread": 1.0}),
        "user-read-out": Sample(lambda: user.Selecting(X[:3]), **BY_GAP, change={"weight": 0.5}),
    },
)


def solution_of(name, *solver, **fields):
    problem = PROBLEMS[name]
    return replace(problem, make=lambda: problem.make().solve(*solver), **fields)


def wrong_report():
    problem = cx.LocalGlobal(graph(), Y)
    return cx.verify(problem, 10 * problem.solve().x)


_SOLVED = "harmonic-named harmonic-islands harmonic-terms huber sgt lead rank-l1 relation-cells"
RESULTS = {
    **{f"solution-{name}": solution_of(name) for name in _SOLVED.split()},
    **{f"solution-{name}": solution_of(name) for name in ("ranking-svm", "ordinal-svm")},
    "report": Sample(lambda: cx.verify(cx.Harmonic(graph(), Y))),
    "report-failed": Sample(wrong_report),
    "report-local": Sample(lambda: cx.verify(lead())),
    "row": Sample(lambda: wrong_report().rows[0]),
    "certificate": Sample(lambda: cx.Certificate(2e-5, "gap", 100.0)),
    "answer": Sample(lambda: cx.Answer(X, cx.Certificate(1e-9))),
    "links": Sample(lambda: cx.io.Links(sp.csr_array(data.KERNEL), data.FRAME.index, False)),
    "splitter": Sample(lambda: cx.evaluation.HiddenLabelSplit(3, random_state=1)),
}


def structured(name):
    """A solution of the structured solver, which must still serve as a warm start."""

    def resume(start):
        return PROBLEMS[name].make().solve("structured", warm_start=start)

    return solution_of(name, "structured", **FIRST_ORDER, use=resume)


def with_residual_read(report):
    assert report.residual.any()
    return report


def wrong_constrained_report():
    return cx.verify(constrained(), cx.Harmonic(graph(), Y).solve().x)


def falsified():
    return cx.falsify(cx.LocalGlobal, lambda problem: problem.targets, trials=5)


_SOLVED_SINCE = "values values-columns soft-labels b-matching locally-linear balanced-cut cranking"
_STRUCTURED = "harmonic-terms constrained values-huber min-cut user-problem"
RESULTS |= since(
    SECOND,
    {
        **{f"solution-{name}": solution_of(name) for name in _SOLVED_SINCE.split()},
        **{f"solution-{name}": solution_of(name) for name in ("mixture", "stack", "user-read-out")},
        **{f"structured-{name}": structured(name) for name in _STRUCTURED.split()},
        "solution-plain": Sample(
            lambda: cx.solve(user.fused_lasso(), tol=1e-8),
            **BY_GAP,
            use=lambda start: cx.solve(user.fused_lasso(), tol=1e-8, warm_start=start),
        ),
        "solution-corrected": Sample(lambda: cx.correct_and_smooth(graph(), data.PROBABILITIES, Y)),
        "report-residual": Sample(lambda: with_residual_read(wrong_report())),
        "report-constrained": Sample(wrong_constrained_report),
        "report-values": Sample(lambda: cx.verify(PROBLEMS["values"].make(), X[:, :1])),
        "report-plain": Sample(lambda: cx.verify(user.fused_lasso(), np.arange(4.0) / 2)),
        "report-structured": Sample(lambda: cx.verify(constrained(), solver="structured")),
        "report-falsified": Sample(falsified),
        "answer-duals": Sample(lambda: cx.Answer(X, duals={"mass": 0.5}, objective=2.0)),
        "targets-values": Sample(values, use=lambda y: cx.Harmonic(graph(), y).solve()),
        "targets-soft": Sample(soft_labels, use=lambda y: cx.Harmonic(graph(), y).solve()),
    },
)

_TWO, _SETS = (X, TWO_CLASSES), (X, data.LABEL_MATRIX)
_BY_KERNEL = {"queries": data.QUERY_KERNEL}
_TEXT = {"queries": data.COUNTS[:9] + 1, **BY_GAP}
_RATED = {"queries": data.USER_ITEM_PAIRS, "x_tol": 1e-4}
_FEW = {"n_neighbors": (5, 8), "metric": "euclidean"}
_SGT, _LEAD = partial(e.SGTClassifier, n_components=8), partial(e.LEADClassifier, **_FEW)
_DIRECTED = partial(e.DirectedTextClassifier, n_neighbors=12, n_components=8)
_RANK, _RELATION = e.RankPropagationClassifier, e.RelationPropagationClassifier
_ON_ONE_GRAPH = (
    e.HarmonicClassifier,
    e.LocalGlobalClassifier,
    e.PoissonClassifier,
    e.PropagationClassifier,
)
_OF_RATINGS = (
    b.Biases,
    b.Pearson,
    b.ItemPropagation,
    b.PersonalityDiagnosis,
    b.AspectModel,
    b.FlexibleMixture,
)
ESTIMATORS = {
    **{cls.__name__: fitted(cls) for cls in (*_ON_ONE_GRAPH, b.NearestNeighbor, b.PRank)},
    **{f"{cls.__name__}-rbf": fitted(partial(cls, graph="rbf")) for cls in _ON_ONE_GRAPH},
    **{
        f"{cls.__name__}-precomputed": fitted(
            partial(cls, graph="precomputed"), data.KERNEL, Y, **_BY_KERNEL
        )
        for cls in _ON_ONE_GRAPH
    },
    "frame": fitted(e.HarmonicClassifier, data.FRAME, data.WORDS, queries=data.FRAME + 0.1),
    "sparse": fitted(partial(e.HarmonicClassifier, metric="cosine"), sp.csr_array(X), Y),
    "prior": fitted(partial(e.HarmonicClassifier, class_prior="uniform")),
    "graph-function": fitted(partial(e.HarmonicClassifier, graph=user.seven_neighbors)),
    "partial-loss": fitted(partial(e.PropagationClassifier, edge_loss=_HUBER), **FIRST_ORDER),
    "pipeline": fitted(lambda: make_pipeline(StandardScaler(), e.PoissonClassifier())),
    "user-estimator": fitted(user.Doubled),
    "SGT-two": fitted(_SGT, *_TWO, **BY_GAP),
    "SGT-many": fitted(_SGT, **BY_GAP),
    "SGT-matrix": fitted(_SGT, *_SETS, **BY_GAP),
    "SGT-rbf": fitted(partial(_SGT, graph="rbf"), **BY_GAP),
    "SGT-precomputed": fitted(
        partial(_SGT, graph="precomputed"), data.KERNEL, Y, **_BY_KERNEL, **BY_GAP
    ),
    "Directed-kl": fitted(_DIRECTED, data.COUNTS, Y, **_TEXT),
    "Directed-cosine": fitted(
        partial(_DIRECTED, similarity="cosine"), data.COUNTS, data.LABEL_MATRIX, **_TEXT
    ),
    "LEAD-two": fitted(e.LEADClassifier, *_TWO, **BY_GAP),
    "LEAD-many": fitted(_LEAD, **BY_GAP),
    "LEAD-classifier": fitted(partial(_LEAD, baseline=LogisticRegression()), *_TWO, **BY_GAP),
    "LEAD-labels": fitted(partial(_LEAD, baseline=data.TRUTH), **BY_GAP),
    "LEAD-no-baseline": fitted(partial(_LEAD, baseline=None, learner=cx.Harmonic), *_TWO, **BY_GAP),
    "LEAD-precomputed": fitted(
        partial(_LEAD, graph="precomputed"),
        [data.KERNEL, data.KERNEL**3],
        Y,
        **_BY_KERNEL,
        **BY_GAP,
    ),
    "Rank-cosine": fitted(partial(_RANK, n_neighbors=5), *_SETS),
    "Rank-rbf": fitted(partial(_RANK, kernel="rbf", loss="l2"), *_SETS),
    "Rank-function": fitted(partial(_RANK, kernel=user.closeness), *_SETS),
    "Rank-precomputed": fitted(
        partial(_RANK, kernel="precomputed"), data.KERNEL, data.LABEL_MATRIX, **_BY_KERNEL
    ),
    "Relation": fitted(partial(_RELATION, cv=2), *_SETS),
    "Relation-rbf": fitted(partial(_RELATION, graph="rbf", kappa=0.5), *_SETS),
    "Relation-precomputed": fitted(
        partial(_RELATION, graph="precomputed", kappa=1),
        data.KERNEL,
        data.LABEL_MATRIX,
        **_BY_KERNEL,
    ),
    "Recommender": fitted(partial(e.RelationRecommender, tol=1e-6), data.RATINGS, **_RATED),
    "Recommender-thesis": fitted(
        partial(e.RelationRecommender, setup="thesis", n_components=(3, 3), tol=1e-6),
        data.RATINGS,
        data.ITEM_FEATURES,
        **_RATED,
    ),
    "MajorityVote": fitted(partial(b.MajorityVote, **_FEW)),
    "CrossValidatedGraph": fitted(partial(b.CrossValidatedGraph, cv=2, **_FEW)),
    "CGLClassifier": fitted(partial(b.CGLClassifier, **_FEW), **BY_GAP),
    "WeightedKNN": fitted(partial(b.WeightedKNN, n_neighbors=5), *_SETS),
    "LabelSVMs": fitted(b.LabelSVMs, *_SETS, **BY_GAP),
    **{cls.__name__: fitted(cls, data.RATINGS, **_RATED) for cls in _OF_RATINGS},
}

_AMOUNTS = (X, data.KNOWN_AMOUNTS)
_LEARNERS = {"logistic": LogisticRegression(), "own": user.Damped}
ESTIMATORS |= since(
    SECOND,
    {
        "Auto": fitted(lambda: e.AutoClassifier()),
        "Auto-learners": fitted(lambda: e.AutoClassifier(learners=_LEARNERS)),
        "Auto-precomputed": fitted(
            lambda: e.AutoClassifier(graph="precomputed"), data.KERNEL, Y, **_BY_KERNEL
        ),
        "Problem": fitted(lambda: e.ProblemClassifier(problem=user.Damped)),
        "Regressor": fitted(lambda: e.PropagationRegressor(), *_AMOUNTS),
        "Regressor-columns": fitted(
            lambda: e.PropagationRegressor(graph="rbf"),
            data.FRAME,
            data.KNOWN_COLUMNS,
            queries=data.FRAME + 0.1,
        ),
        "Regressor-huber": fitted(
            lambda: e.PropagationRegressor(edge_loss=_HUBER), *_AMOUNTS, **FIRST_ORDER
        ),
        "sample-weight": fitted(
            partial(e.PropagationClassifier, label_loss=user.squared_error),
            *(X, Y, data.LABEL_WEIGHTS),
        ),
        "alpha-auto": fitted(partial(e.LocalGlobalClassifier, alpha="auto")),
        "graph-kernel": fitted(partial(e.HarmonicClassifier, graph=user.closeness)),
    },
)

SAMPLES = {
    **GRAPHS,
    **PROBLEMS,
    **{f"{name}-solved": replace(s, make=partial(solved, s.make)) for name, s in PROBLEMS.items()},
    **RESULTS,
    **{f"fitted-{name}": sample for name, sample in ESTIMATORS.items()},
}

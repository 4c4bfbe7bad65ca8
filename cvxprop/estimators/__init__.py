"""scikit-learn estimators over the problems. In `y`, -1, None and NaN mark unlabelled rows."""

from cvxprop.estimators.auto import AutoClassifier
from cvxprop.estimators.laplacian import (
    HarmonicClassifier,
    LocalGlobalClassifier,
    PoissonClassifier,
)
from cvxprop.estimators.lead import LEADClassifier
from cvxprop.estimators.losses import PropagationClassifier, PropagationRegressor
from cvxprop.estimators.own_problem import ProblemClassifier
from cvxprop.estimators.rank import RankPropagationClassifier
from cvxprop.estimators.recommender import RelationRecommender
from cvxprop.estimators.relation import RelationPropagationClassifier
from cvxprop.estimators.sgt import DirectedTextClassifier, SGTClassifier

__all__ = [
    "AutoClassifier",
    "DirectedTextClassifier",
    "HarmonicClassifier",
    "LEADClassifier",
    "LocalGlobalClassifier",
    "PoissonClassifier",
    "ProblemClassifier",
    "PropagationClassifier",
    "PropagationRegressor",
    "RankPropagationClassifier",
    "RelationPropagationClassifier",
    "RelationRecommender",
    "SGTClassifier",
]

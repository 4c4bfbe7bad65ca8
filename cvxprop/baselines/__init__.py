"""The methods that label propagation is compared against, with the estimators' interface."""

from cvxprop.baselines.graph_choice import CGL, CGLClassifier, CrossValidatedGraph, MajorityVote
from cvxprop.baselines.latent_ratings import AspectModel, FlexibleMixture
from cvxprop.baselines.neighbor_ratings import (
    Biases,
    ItemPropagation,
    Pearson,
    PersonalityDiagnosis,
)
from cvxprop.baselines.supervised import LabelSVMs, NearestNeighbor, PRank, WeightedKNN

__all__ = [
    "CGL",
    "AspectModel",
    "Biases",
    "CGLClassifier",
    "CrossValidatedGraph",
    "FlexibleMixture",
    "ItemPropagation",
    "LabelSVMs",
    "MajorityVote",
    "NearestNeighbor",
    "PRank",
    "Pearson",
    "PersonalityDiagnosis",
    "WeightedKNN",
]

"""Which of an estimator's arguments count, so that a new one leaves the stored keys valid."""

import inspect
from typing import Any

from cvxprop.support.errors import is_in_cvxprop

_GRAPH = "class_prior graph length_scale metric n_neighbors solver unlabeled"
_SGT = f"{_GRAPH} c form n_components"

# The arguments that stored keys hold even at their defaults. Never add to this, or change it.
_FORMAT_1 = {
    "HarmonicClassifier": _GRAPH,
    "LocalGlobalClassifier": f"{_GRAPH} alpha",
    "PoissonClassifier": _GRAPH,
    "PropagationClassifier": f"{_GRAPH} bounds edge_loss fit_on label_loss label_weight normalized",
    "SGTClassifier": _SGT,
    "DirectedTextClassifier": f"{_SGT} n_links scale similarity smoothing teleport",
    "LEADClassifier": f"{_GRAPH} baseline beta c1 c2 learner loss n_jobs",
    "RankPropagationClassifier": "a b form kernel length_scale loss n_jobs n_neighbors solver",
    "RelationPropagationClassifier": (
        "cv graph kappa label_similarity length_scale metric n_components n_neighbors solver"
    ),
    "RelationRecommender": (
        "feature_weight kernel_width n_components n_neighbors self_weight setup shrinkage solver "
        "tol"
    ),
    "MajorityVote": f"{_GRAPH} learner",
    "CrossValidatedGraph": f"{_GRAPH} cv learner",
    "CGLClassifier": f"{_GRAPH} gamma",
    "NearestNeighbor": "metric unlabeled",
    "PRank": "epochs unlabeled",
    "WeightedKNN": "n_neighbors",
    "LabelSVMs": "c",
    "Biases": "shrinkage",
    "Pearson": "shrinkage",
    "ItemPropagation": "shrinkage",
    "PersonalityDiagnosis": "shrinkage sigma",
    "AspectModel": "n_classes n_iter random_state shrinkage smoothing",
    "FlexibleMixture": "n_item_classes n_iter n_user_classes random_state shrinkage smoothing",
}


def counted_arguments(estimator: Any) -> dict[str, Any]:
    """Its arguments, less those that a built-in class has gained and that have their defaults."""
    arguments = estimator.get_params(deep=False)
    built_in = next((cls for cls in type(estimator).__mro__ if is_in_cvxprop(cls.__module__)), None)
    if built_in is None:
        return arguments
    always = _FORMAT_1.get(built_in.__name__, "").split()
    parameters = inspect.signature(built_in.__init__).parameters  # type: ignore[misc]
    gained = {name: p.default for name, p in parameters.items() if name not in always}
    return {
        name: value
        for name, value in arguments.items()
        if not (name in gained and _same(value, gained[name]))
    }


def _same(value: Any, default: Any) -> bool:
    if type(value) is not type(default):
        return False
    if isinstance(value, tuple):
        return len(value) == len(default) and all(map(_same, value, default))
    return value is default or (isinstance(value, str | int | float) and value == default)

"""One file per method: its registered solvers, thin over `numerics`. Importing registers them."""

from cvxprop.fastpaths import (
    b_matching,
    balanced_cut,
    cranking,
    expert_mixture,
    harmonic,
    lead,
    local_global,
    locally_linear,
    poisson,
    propagation,
    rank,
    ranking_svm,
    relation,
    responses,
    sgt,
    stack,
)

__all__ = [
    "b_matching",
    "balanced_cut",
    "cranking",
    "expert_mixture",
    "harmonic",
    "lead",
    "local_global",
    "locally_linear",
    "poisson",
    "propagation",
    "rank",
    "ranking_svm",
    "relation",
    "responses",
    "sgt",
    "stack",
]

"""One file per method: its registered solvers, thin over `numerics`. Importing registers them."""

from cvxprop.fastpaths import (
    balanced_cut,
    harmonic,
    lead,
    local_global,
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
    "balanced_cut",
    "harmonic",
    "lead",
    "local_global",
    "poisson",
    "propagation",
    "rank",
    "ranking_svm",
    "relation",
    "responses",
    "sgt",
    "stack",
]

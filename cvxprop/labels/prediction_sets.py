"""Conformal prediction: a class is plausible unless nearly all held-out labels scored higher."""

import math
from typing import Any

import numpy as np
import pandas as pd

from cvxprop.core.registry import shortcut_for
from cvxprop.core.solve.solving import solve
from cvxprop.labels.classification import ClassificationProblem, targets_of
from cvxprop.labels.held_out import MOST_EXACT, held_out_scores
from cvxprop.support.checks import as_number
from cvxprop.support.errors import DegenerateWarning, InputError, warn


def prediction_sets(problem: ClassificationProblem[Any], coverage: float) -> pd.DataFrame:
    """`GraphProblem.prediction_sets`."""
    if problem.has_values:
        raise InputError("Prediction sets need classes, and not Values.")
    as_number(coverage, "coverage", 0, 1)
    codes = np.where(problem.labeled, problem.targets.argmax(axis=1), -1)
    exact = shortcut_for(problem, "ranks") if problem.labeled.sum() <= MOST_EXACT else None
    ranks = exact(problem) if exact else ranks_among(*raw_scores(problem), codes)
    return sets_of(ranks, codes, coverage, targets_of(problem).index, problem.classes)


def raw_scores(problem: ClassificationProblem[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The scores of all nodes, and the held-out ones of the labelled, before any row is scaled."""
    is_scaled = getattr(problem, "_scores_are_shares_of_x", False)
    field = "x" if is_scaled else "scores"
    held_out = held_out_scores(problem, 0 if is_scaled else MOST_EXACT, field)[0]
    return getattr(solve(problem), field), held_out


def ranks_among(scores: np.ndarray, held_out: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each score, how many labels scored no higher when they were held out."""
    own = held_out[np.arange(len(held_out)), codes[codes >= 0]]
    return np.searchsorted(np.sort(np.nan_to_num(own, nan=-np.inf)), scores, "right")


def sets_of(
    ranks: np.ndarray, codes: np.ndarray, coverage: float, index: Any, classes: np.ndarray
) -> pd.DataFrame:
    """A labelled node's set is its label."""
    risk, known = 1 - as_number(coverage, "coverage", 0, 1), codes >= 0
    least = math.floor(risk * (known.sum() + 1) + 1e-9)
    if not least:
        warn(
            f"coverage={coverage:g} needs at least {math.ceil(1 / risk - 1 - 1e-9):,} labels, and "
            f"there are {known.sum():,}. So every set holds every class.",
            DegenerateWarning,
        )
    sets = ranks >= least
    sets[known] = codes[known, None] == np.arange(len(classes))
    return pd.DataFrame(sets, index, classes)

"""Fit a job's estimator: the columns to add to the table, and what to say of them."""

import warnings
from argparse import Namespace
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from cvxprop.commands.job import Job
from cvxprop.commands.targets import Target
from cvxprop.graphs.reuse import reusing_graphs
from cvxprop.support.folds import label_folds

_ALPHAS = (0.99, 0.9, 0.5)
_FOLDS = 5
_ENOUGH_HELD_OUT = 1000
_DIGITS = 6  # of the values' range; the solver certifies no more


@dataclass(frozen=True)
class Filling:
    """The new `columns`, and the `rows` and `notes` of their summary."""

    columns: dict[str, Any]
    rows: list[tuple[Any, str]]
    notes: list[str]


def fill_amounts(job: Job) -> Filling:
    """A number for each row."""
    given, known = job.target.y, ~np.isnan(job.target.y)
    model = job.estimator.fit(job.X, given)
    found = model.transduction_
    if span := np.ptp(given[known]):
        places = _DIGITS - int(np.floor(np.log10(span)))
        found = np.array([round(value, places) for value in found.tolist()])
    filled, shares = found[~known], {"least": 0.0, "median": 0.5, "largest": 1.0}
    rows = [(name, f"{np.quantile(filled, q):g}") for name, q in shares.items() if len(filled)]
    columns = {"predicted": np.where(known, given, found), "unreached": model.unreached_ & ~known}
    return Filling(columns, rows, [])


def fill_classes(job: Job, options: Namespace) -> Filling:
    """A class for each row, with its confidence."""
    assert isinstance(job.target, Target)
    given, spellings = job.target.codes, job.target.spellings
    model, known = job.estimator, given >= 0
    with reusing_graphs({}):
        if options.method == "local-global" and options.alpha is None:
            model.set_params(alpha=_best_alpha(model, job.X, given))
            print(f"Chose --alpha {model.alpha:g} by cross-validation on the given labels.")
        model.fit(job.X, given)
    codes = np.where(known, given, model.transduction_)
    columns = {
        "predicted": spellings[codes],
        "confidence": np.where(known, 1.0, model.label_distributions_.max(axis=1)).round(4),
        "unreached": model.unreached_ & ~known,
    }
    counts = np.bincount(codes[~known], minlength=len(spellings))
    doubted = np.sum(model.transduction_[known] != given[known])
    note = f"{doubted:,} given label(s) disagree with their neighbours, and were kept."
    rows = [(name, f"{count:,}") for name, count in zip(spellings, counts, strict=True)]
    return Filling(columns, rows, [note] * bool(doubted))


def _best_alpha(model: Any, X: Any, y: np.ndarray) -> float:
    """Spreading far suits few labels. With many, it gives every row to the commonest class."""
    folds, correct = label_folds(y, _FOLDS, keep_sole_labels=True), np.zeros(len(_ALPHAS))
    enough = np.cumsum([0, *map(len, folds)])[:-1] < _ENOUGH_HELD_OUT
    for held_out in compress(folds, enough):
        rest = y.copy()
        rest[held_out] = -1
        for position, alpha in enumerate(_ALPHAS):
            with warnings.catch_warnings(action="ignore"):
                guesses = model.set_params(alpha=alpha).fit(X, rest).transduction_
            correct[position] += np.sum(guesses[held_out] == y[held_out])
    return _ALPHAS[correct.argmax()]

"""Fit a job's estimator: the columns to add to the table, and what to say of them."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cvxprop.commands.job import Job
from cvxprop.commands.targets import Target
from cvxprop.labels.suggestions import margins_of, next_to_label
from cvxprop.support.display import brief

_NAMED, _SUGGESTED = 10, 10
_DIGITS = 6  # of each value, or of the values' range if that is less


@dataclass(frozen=True)
class Filling:
    """The new `columns`, and the `rows` and `notes` of their summary."""

    columns: dict[str, Any]
    rows: list[tuple[Any, str]]
    notes: list[str]


def fill_amounts(job: Job) -> Filling:
    """A number for each row."""
    given, known = job.target.y, ~np.isnan(job.target.y)
    model = job.estimator.fit(job.X, job.y)
    found, unreached = model.transduction_[: len(given)], model.unreached_[: len(given)]
    if span := np.ptp(given[known]):
        sizes = np.minimum(span, np.where(found == 0, span, np.abs(found)))
        places = _DIGITS - np.floor(np.log10(sizes)).astype(int)
        found = np.array(list(map(round, found.tolist(), places.tolist())))
    filled, shares = found[~known], {"least": 0.0, "median": 0.5, "largest": 1.0}
    rows = [(name, f"{np.quantile(filled, q):g}") for name, q in shares.items() if len(filled)]
    columns = {"predicted": np.where(known, given, found), "unreached": unreached & ~known}
    return Filling(columns, rows, [])


def fill_classes(job: Job, options: Namespace) -> Filling:
    """A class for each row, with its confidence."""
    assert isinstance(job.target, Target)
    given, spellings = job.target.codes, job.target.spellings
    model, known = job.estimator, given >= 0
    if chooses := options.method == "local-global" and options.alpha is None:
        model.set_params(alpha="auto")
    model.fit(job.X, job.y)
    found, scores, unreached = model.transduction_, model.label_distributions_, model.unreached_
    n = len(given)
    if chooses:
        print(f"Chose --alpha {model.alpha_:g} by cross-validation on the given labels.")
    codes = np.where(known, given, found[:n])
    columns = {
        "predicted": spellings[codes],
        "confidence": np.where(known, 1.0, scores[:n].max(axis=1)).round(4),
        "unreached": unreached[:n] & ~known,
    }
    counts = np.bincount(codes[~known], minlength=len(spellings))
    rows = [(name, f"{count:,}") for name, count in zip(spellings, counts, strict=True)]
    if options.coverage is not None:
        sets = model.prediction_sets(options.coverage).to_numpy()[:n]
        columns["plausible"] = [" | ".join(map(str, spellings[row])) for row in sets]
        sizes = sets[~known].sum(axis=1) if not known.all() else np.ones(1)
        summary = f"{sizes.mean():.2f} classes on average; {np.sum(sizes == 0):,} are empty"
        rows.append((f"sets at {options.coverage:.4g} coverage", summary))
    is_auto = options.method == "auto"
    if not (is_auto or options.details):
        doubted = np.sum(found[:n][known] != given[known])
        note = f"{doubted:,} given label(s) disagree with their neighbours, and were kept."
        return Filling(columns, rows, [note] * bool(doubted))

    held_out = model.leave_one_out_ if is_auto else model.problem_.leave_one_out()
    held_out = held_out.set_axis(np.flatnonzero(known)).dropna()
    held_out = held_out[np.bincount(given[known])[held_out["label"]] > 1]
    if options.details:
        graph = model.graph_ if is_auto else model.problem_.graph
        barred = np.pad(known, (0, len(found) - n), constant_values=True)
        suggested = next_to_label(graph, margins_of(scores), barred, unreached, _SUGGESTED)
        columns |= _details(held_out, suggested, job.target)
    return Filling(columns, rows, _findings(held_out, job.target, job.sheet.cells.index))


def _details(held_out: pd.DataFrame, suggested: np.ndarray, target: Target) -> dict[str, Any]:
    rows, wrong = range(len(target.codes)), held_out[held_out["margin"] < 0]
    likelier = pd.Series(target.spellings[wrong["predicted"].astype(int)], wrong.index, object)
    return {
        "doubted": likelier.reindex(rows).to_numpy(),
        "margin": held_out["margin"].reindex(rows).round(4).to_numpy(),
        "label_next": pd.Series(range(1, len(suggested) + 1), suggested, "Int64")
        .reindex(rows)
        .array,
    }


def _findings(held_out: pd.DataFrame, target: Target, lines: pd.Index) -> list[str]:
    """How good the labels that were filled in may be, and which of the given ones look wrong."""
    counts, spellings, notes = np.bincount(target.codes[target.codes >= 0]), target.spellings, []
    wrong = held_out[held_out["margin"] < 0].sort_values("margin", kind="stable")
    if len(held_out):
        right, commonest = 1 - len(wrong) / len(held_out), counts.max() / len(held_out)
        notes.append(
            f"Estimated accuracy: {right:.0%}, from {len(held_out):,} labels left out in turn. "
            f"The commonest class alone gets {commonest:.0%}."
        )
    if (counts == 1).any():
        sole = brief(", ".join(map(str, spellings[counts == 1])), 200)
        notes.append(f"A class with one label cannot be checked, and is in no estimate: {sole}.")
    short = [brief(spelling, 20) for spelling in spellings]
    named = [
        f"line {lines[row]} ({short[label]}, but looks like {short[guess]})"
        for row, label, guess, _ in wrong.head(_NAMED).itertuples()
    ]
    if named:
        notes.append(f"{len(wrong):,} given label(s) are doubted, and were kept. The most doubted:")
    return notes + named

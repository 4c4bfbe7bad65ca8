"""`cvxprop label` and `cvxprop verify`."""

import warnings
from argparse import Namespace
from itertools import compress, count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import dijkstra

from cvxprop.commands.job import ADDED_COLUMNS, Job, prepare
from cvxprop.evaluation.splits import choose_labeled, label_folds
from cvxprop.graphs.graph import Graph
from cvxprop.graphs.reuse import reusing_graphs
from cvxprop.io.writing import SUFFIXES, checked_output, write_table
from cvxprop.support.checks import as_count
from cvxprop.support.display import Table
from cvxprop.support.errors import InputError
from cvxprop.verification.verify import verify as verify_problem

_ALPHAS = (0.99, 0.9, 0.5)
_FOLDS = 5
_ENOUGH_HELD_OUT = 1000


def label(options: Namespace) -> bool:
    """Write the table with `predicted`, `confidence` and `unreached` added."""
    output = _output_path(options)
    job = prepare(options)
    print(job.summary, f"Labelling by {options.method}...", sep="\n", flush=True)
    given, spellings = job.target.codes, job.target.spellings
    model, known = job.estimator, given >= 0
    with reusing_graphs({}):
        if options.method == "local-global" and options.alpha is None:
            model.set_params(alpha=_best_alpha(model, job.X, given))
            print(f"Chose --alpha {model.alpha:g} by cross-validation on the given labels.")
        model.fit(job.X, given)
    codes = np.where(known, given, model.transduction_)
    confidence = np.where(known, 1.0, model.label_distributions_.max(axis=1)).round(4)
    columns = (spellings[codes], confidence, model.unreached_ & ~known)
    sheet = job.sheet
    added = pd.DataFrame(dict(zip(_new_names(job), columns, strict=True)), sheet.cells.index)
    separator = sheet.separator if sheet.separator in ",;\t|" else ","
    write_table(
        pd.concat([sheet.cells, added.infer_objects()], axis=1),
        output,
        separator=separator,
        decimal=sheet.decimal,
        byte_order_mark=not sheet.plain_utf8,
    )
    counts = np.bincount(codes[~known], minlength=len(spellings))
    doubted = np.sum(model.transduction_[known] != given[known])
    notes = [f"{doubted:,} given label(s) disagree with their neighbours, and were kept."] * bool(
        doubted
    )
    title = f"Wrote {output}, with {np.sum(~known):,} labels filled in as {added.columns[0]!r}"
    print(
        Table(
            title,
            [(name, f"{n:,}") for name, n in zip(spellings, counts, strict=True)],
            notes=notes,
        )
    )
    return True


def verify(options: Namespace) -> bool:
    """Print the verification table of each problem that the method solves."""
    job = prepare(options)
    print(job.summary, flush=True)
    X, y = _subsample(job.X, job.target.codes, as_count(options.rows, "--rows", 10))
    if len(y) < len(job.target.codes):
        print(f"Verifying on a subsample of {len(y):,} rows, {np.sum(y >= 0):,} of them labelled.")
    if "form" in job.estimator.get_params():
        job.estimator.set_params(form="compact")  # the same optimum, far sooner than the SDP
    with warnings.catch_warnings(action="ignore"):  # about a fit that only makes the problems
        made = job.estimator.fit(X, y).problem_
    verdicts = []
    for problem in made if isinstance(made, list) else [made]:
        report = verify_problem(problem)
        print(f"\n{report}", flush=True)
        verdicts.append(report.ok)
    return all(verdicts)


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


def _output_path(options: Namespace) -> Path:
    source = Path(options.file)
    suffix = source.suffix if source.suffix.lower() in SUFFIXES else ".csv"
    if not source.is_file():
        raise InputError(f"{source} {'is not a file' if source.exists() else 'does not exist'}.")
    output = checked_output(options.output or source.with_name(f"{source.stem}.labeled{suffix}"))
    for read in map(Path, filter(None, (options.file, options.edges))):
        if output.exists() and read.exists() and output.samefile(read):
            raise InputError(
                f"The output would overwrite the input {read}. Choose another with -o."
            )
    return output


def _new_names(job: Job) -> list[str]:
    """The added columns' names, numbered if the table has them already."""
    options = ([f"{name}_{n}" if n > 1 else name for name in ADDED_COLUMNS] for n in count(1))
    return next(names for names in options if not job.sheet.values.columns.isin(names).any())


def _subsample(X: Any, y: np.ndarray, size: int) -> tuple[Any, np.ndarray]:
    """Rows that hold every class. Of a network, the nodes nearest to the labels that are kept."""
    if len(y) <= size:
        return X, y
    generator, known = np.random.default_rng(0), int(np.sum(y >= 0))
    labels = min(known, max(round(size * known / len(y)), 3 * (y.max() + 1)))
    kept = choose_labeled(y, labels, generator)
    priority = generator.random(len(y))
    if isinstance(X, Graph):
        priority += dijkstra(
            X.weights, indices=np.flatnonzero(kept), unweighted=True, min_only=True
        )
    rows = np.sort(np.argsort(np.where(kept, -1, priority))[: max(size, labels)])
    return X.weights[rows][:, rows] if isinstance(X, Graph) else X[rows], y[rows]

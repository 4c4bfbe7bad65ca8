"""`cvxprop label` and `cvxprop verify`."""

import warnings
from argparse import Namespace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import dijkstra

from cvxprop.commands.filling import fill_amounts, fill_classes
from cvxprop.commands.job import Job, prepare
from cvxprop.commands.numbers import with_numbers
from cvxprop.evaluation.splits import choose_labeled
from cvxprop.graphs.graph import Graph
from cvxprop.io.source import without_gz
from cvxprop.io.writing import SUFFIXES, checked_output, write_table
from cvxprop.support.checks import as_count
from cvxprop.support.display import Table
from cvxprop.support.errors import InputError
from cvxprop.support.folds import holds_values, is_known
from cvxprop.verification.verify import verify as verify_problem


def label(options: Namespace) -> bool:
    """Write the table with `predicted` and some more columns added."""
    output = _output_path(options)
    job = prepare(options)
    print(job.summary, f"Labelling by {options.method}...", sep="\n", flush=True)
    filling = fill_amounts(job) if options.numeric else fill_classes(job, options)
    sheet, names = job.sheet, _new_names(job, list(filling.columns))
    added = pd.DataFrame(dict(zip(names, filling.columns.values(), strict=True)), sheet.cells.index)
    separator = sheet.separator if sheet.separator in ",;\t|" else ","
    table = pd.concat([sheet.cells, added.infer_objects()], axis=1)
    write_table(
        with_numbers(table, sheet) if output.suffix.lower() == ".xlsx" else table,
        output,
        separator=separator,
        decimal=sheet.decimal,
        byte_order_mark=not sheet.plain_utf8,
    )
    count, kind = np.sum(~is_known(job.target.y)), "values" if options.numeric else "labels"
    title = f"Wrote {output}, with {count:,} {kind} filled in as {names[0]!r}"
    print(Table(title, filling.rows, notes=filling.notes))
    return True


def verify(options: Namespace) -> bool:
    """Print the verification table of each problem that the method solves."""
    job = prepare(options)
    print(job.summary, flush=True)
    X, y = _subsample(job.X, job.y, as_count(options.rows, "--rows", 10))
    if len(y) < len(job.y):
        print(
            f"Verifying on a subsample of {len(y):,} rows, {is_known(y).sum():,} of them labelled."
        )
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


def _output_path(options: Namespace) -> Path:
    source = Path(options.file)
    plain = without_gz(source)
    suffix = plain.suffix if plain.suffix.lower() in SUFFIXES else ".csv"
    if not source.is_file():
        raise InputError(f"{source} {'is not a file' if source.exists() else 'does not exist'}.")
    output = checked_output(options.output or source.with_name(f"{plain.stem}.labeled{suffix}"))
    for read in map(Path, filter(None, (options.file, options.edges))):
        if output.exists() and read.exists() and output.samefile(read):
            raise InputError(
                f"The output would overwrite the input {read}. Choose another with -o."
            )
    return output


def _new_names(job: Job, wanted: list[str]) -> list[str]:
    """The added columns' names, numbered if the table has them already."""
    options = ([f"{name}_{n}" if n > 1 else name for name in wanted] for n in count(1))
    return next(names for names in options if not job.sheet.values.columns.isin(names).any())


def _subsample(X: Any, y: np.ndarray, size: int) -> tuple[Any, np.ndarray]:
    """Rows that hold every class. Of a network, the nodes nearest to the labels that are kept."""
    if len(y) <= size:
        return X, y
    generator, known = np.random.default_rng(0), int(is_known(y).sum())
    labels = min(
        known, max(round(size * known / len(y)), 3 * (3 if holds_values(y) else y.max() + 1))
    )
    kept = choose_labeled(y, labels, generator)
    priority = generator.random(len(y))
    if isinstance(X, Graph):
        priority += dijkstra(
            X.weights, indices=np.flatnonzero(kept), unweighted=True, min_only=True
        )
    rows = np.sort(np.argsort(np.where(kept, -1, priority))[: max(size, labels)])
    return X.weights[rows][:, rows] if isinstance(X, Graph) else X[rows], y[rows]

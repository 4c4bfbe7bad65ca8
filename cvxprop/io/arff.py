"""ARFF files: dense, sparse, and Mulan's multi-label kind."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import arff
import numpy as np
import pandas as pd
import scipy.sparse as sp

from cvxprop.io.source import MAX_MEGABYTES, PathLike, checked_path, read_text, reading
from cvxprop.support.checks import as_count
from cvxprop.support.errors import InputError
from cvxprop.support.memory import require_memory

_DATA = re.compile(r"^\s*@data\b", re.IGNORECASE | re.MULTILINE)
_DENSE_ROW = re.compile(r"^[ \t]*[^\s{%]", re.MULTILINE)
# liac-arff knows no dates or ranges, and splits a declaration at spaces only.
_DATE = re.compile(
    r"^(@attribute +(?:'[^']*'|\"[^\"]*\"|\S+) +)date\b.*$", re.IGNORECASE | re.MULTILINE
)
_RANGE = re.compile(
    r"( (?:integer|real|numeric)) *[\[(][^\n{}']*[\])]$", re.IGNORECASE | re.MULTILINE
)


def read_multilabel(
    path: PathLike, n_labels: int | None = None, *, max_megabytes: float = MAX_MEGABYTES
) -> tuple[Any, pd.DataFrame]:
    """Read the features and the label matrix of a multi-label ARFF file, as Mulan writes them.

    Parameters
    ----------
    path : str or Path
        The ARFF file, dense or sparse.
    n_labels : int, optional
        The number of columns at the end that are labels. By default the labels are those named in
        the XML file of the same name.
    max_megabytes : float, default=200.0
        The size above which the file is refused with a `TooLargeError`.

    Returns
    -------
    X : ndarray or csr_array of shape (n_samples, n_features)
        The features, which are sparse if the file is. A nominal attribute becomes a 0/1 column for
        each value, unless its values are whole numbers.
    Y : DataFrame of shape (n_samples, n_labels)
        The labels as 0 and 1, with NaN where the file has `?`.

    Examples
    --------
    >>> lines = ["@relation r", "@attribute a real", "@attribute b {0,1}", "@data", "0.5,1"]
    >>> _ = (folder / "tags.arff").write_text("\\n".join(lines))
    >>> read_multilabel(folder / "tags.arff", 1)[1].to_dict("list")
    {'b': [1]}
    """
    file = checked_path(path, max_megabytes)
    table, sparse = _load(file)
    if n_labels is not None:
        names = list(table.columns[-as_count(n_labels, "n_labels") :])
    elif (listing := file.with_suffix(".xml")).is_file():
        with reading(listing, "a list of labels"):
            names = [
                tag.attrib["name"] for tag in ElementTree.parse(listing).iterfind(".//{*}label")
            ]
    else:
        raise InputError(
            f"{listing} is missing. Pass n_labels= to take the last columns as labels."
        )
    if missing := [name for name in names if name not in table]:
        raise InputError(f"{file} has no attribute {missing[0]!r}, which its XML file names.")
    labels = table[[name for name in table if name in set(names)]]
    if not (labels.isin([0, 1]) | labels.isna()).all(axis=None):
        raise InputError(f"The labels of {file} must be 0, 1 or ?.")
    features = pd.get_dummies(table.drop(columns=names)).to_numpy(dtype=float)
    return sp.csr_array(features) if sparse else features, labels


def arff_table(file: Path, max_megabytes: float) -> pd.DataFrame:
    """The file as a table. A nominal attribute whose values are whole numbers becomes numbers."""
    return _load(file)[0]


def _load(file: Path) -> tuple[pd.DataFrame, bool]:
    text = re.sub(r"\r\n?", "\n", read_text(file)[0])
    if not (start := _DATA.search(text)):
        raise InputError(f"{file} has no @data line, so it is not ARFF.")
    head = "\n".join(line.strip().replace("\t", " ") for line in text[: start.end()].split("\n"))
    head, body = _DATE.sub(r"\1string", _RANGE.sub(r"\1", head)), text[start.end() :]
    sparse = not _DENSE_ROW.search(body) and not re.search(r" string\s*$", head, re.I | re.M)
    with reading(file, "ARFF"):
        loaded = arff.loads(
            head + body, encode_nominal=True, return_type=arff.LOD if sparse else arff.DENSE
        )
        attributes, rows = loaded["attributes"], loaded["data"]
        require_memory(32 * len(rows) * len(attributes), f"The table in {file}", "Use fewer rows.")
        grid = np.zeros((len(rows), len(attributes)), dtype=float if sparse else object, order="F")
        for position, row in enumerate(rows):
            grid[position, list(row) if sparse else slice(None)] = (
                list(row.values()) if sparse else row
            )
        columns = {name: _column(grid[:, c], kind) for c, (name, kind) in enumerate(attributes)}
    return pd.DataFrame(columns), sparse


def _column(stored: np.ndarray, kind: Any) -> Any:
    if kind == "STRING":
        return stored
    numbers = stored.astype(float)
    if isinstance(kind, list):
        codes = np.nan_to_num(numbers, nan=-1).astype(int)
        if not all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", str(value)) for value in kind):
            return np.array([*kind, None], dtype=object)[codes]
        numbers = np.array([*kind, np.nan], dtype=float)[codes]
    whole = np.all(numbers == numbers.round()) and np.all(np.abs(numbers) < 2**53)
    return numbers.astype(np.int64) if whole else numbers

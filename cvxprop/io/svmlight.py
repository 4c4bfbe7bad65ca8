"""Files in the svmlight (LIBSVM) format."""

import re
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import MultiLabelBinarizer

from cvxprop.io.cells import whole_if_possible
from cvxprop.io.source import MAX_MEGABYTES, PathLike, checked_path, lines_of, read_text, reading
from cvxprop.support.memory import require_memory

_ROW = re.compile(r"[-+.0-9eE,]*(\s+(qid|[0-9]+):([-+.0-9eE]+|nan))*")


def read_svmlight(
    path: PathLike,
    *,
    zero_based: bool | None = None,
    n_features: int | None = None,
    multilabel: bool | None = None,
    encoding: str | None = None,
    max_megabytes: float = MAX_MEGABYTES,
) -> tuple[sp.csr_array, Any]:
    """Read the sparse features and the labels of an svmlight (LIBSVM) file.

    Parameters
    ----------
    path : str or Path
        The file.
    zero_based : bool, optional
        Whether the first feature has the index 0, and not 1. By default it does if 0 occurs. Give
        this and `n_features` when two files must have the same columns.
    n_features : int, optional
        The number of columns. By default the last is the last that occurs.
    multilabel : bool, optional
        Whether each row has a set of labels, such as `1,3`. By default, one such row is enough.
    encoding : str, optional
        The text's encoding, as for `read_table`.
    max_megabytes : float, default=200.0
        The size above which the file is refused with a `TooLargeError`.

    Returns
    -------
    X : csr_array of shape (n_samples, n_features)
        The features.
    y : ndarray of shape (n_samples,) or DataFrame
        The labels, as integers if they are all whole. These files often have the classes -1 and +1,
        with 0 for unknown: then pass `unlabeled=0` to the problem or the estimator. Sets of labels
        are a 0/1 DataFrame, with a column for each label that occurs.

    Examples
    --------
    >>> _ = (folder / "rows.svm").write_text("1 1:0.5\\n-1 2:3\\n")
    >>> read_svmlight(folder / "rows.svm")[1]
    array([ 1, -1])
    """
    file = checked_path(path, max_megabytes)
    text = "\n".join(lines_of(read_text(file, encoding)[0]))
    if multilabel is None:
        multilabel = bool(re.search(r"(?m)^[^\s#]*,", text))
    base = "auto" if zero_based is None else zero_based
    with reading(file, "svmlight"):
        X, y = load_svmlight_file(
            BytesIO(text.encode()), n_features=n_features, multilabel=multilabel, zero_based=base
        )
    if not multilabel:
        return sp.csr_array(X), whole_if_possible(y)
    sets = MultiLabelBinarizer().fit(y)
    names = whole_if_possible(sets.classes_.astype(float))
    return sp.csr_array(X), pd.DataFrame(sets.transform(y), columns=names)


def is_svmlight(text: str) -> bool:
    """Whether the first lines are all a label and pairs of an index and a value."""
    lines = [line.partition("#")[0].rstrip() for line in lines_of(text[:100_000])[:-1] or [text]]
    rows = list(filter(None, lines))
    return any(":" in row for row in rows) and all(map(_ROW.fullmatch, rows))


def svmlight_table(file: Path, encoding: str | None) -> pd.DataFrame:
    """The column `label`, or `label 1` and so on for sets, then the features `f1`, `f2`, ..."""
    X, y = read_svmlight(file, encoding=encoding, max_megabytes=np.inf)
    needed = (32 * X.shape[0] + 2000) * X.shape[1]
    require_memory(needed, f"The table in {file}", "Use read_svmlight, which keeps it sparse.")
    features = pd.DataFrame(X.toarray(), columns=[f"f{c + 1}" for c in range(X.shape[1])])
    labels = y.add_prefix("label ") if y.ndim == 2 else pd.Series(y, name="label")
    return pd.concat([labels, features], axis=1)

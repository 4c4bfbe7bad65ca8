"""Multi-label ARFF files, and which of their columns are the labels."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import scipy.sparse as sp

from cvxprop.io.arff import Arff, read_arff
from cvxprop.io.source import MAX_MEGABYTES, PathLike, checked_path, reading
from cvxprop.support.checks import as_count
from cvxprop.support.errors import InputError


def read_multilabel(
    path: PathLike,
    n_labels: int | None = None,
    *,
    encoding: str | None = None,
    max_megabytes: float = MAX_MEGABYTES,
) -> tuple[Any, pd.DataFrame]:
    """Read the features and the label matrix of a multi-label ARFF file from Mulan or MEKA.

    Parameters
    ----------
    path : str or Path
        The ARFF file, dense or sparse.
    n_labels : int, optional
        The number of labels. They are the last columns, or the first if the relation has MEKA's
        `-C` with a positive count. By default they are those that Mulan's XML file names, or else
        that `-C` counts. `flags.xml` serves `flags.arff` and `flags-train.arff`.
    encoding : str, optional
        The text's encoding, as for `read_table`.
    max_megabytes : float, default=200.0
        The size above which the file is refused with a `TooLargeError`.

    Returns
    -------
    X : ndarray or csr_array of shape (n_samples, n_features)
        The features, which are sparse if the file is. A nominal attribute becomes a 0/1 column for
        each declared value, after the other columns, unless it has only two whole numbers.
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
    arff = read_arff(file, encoding)
    table, names = arff.table, _label_names(file, arff, n_labels)
    if missing := [name for name in names if name not in table]:
        raise InputError(f"{file} has no attribute {missing[0]!r}, which its XML file names.")
    labels = table.loc[:, table.columns.isin(names)]
    if not (labels.isin([0, 1]) | labels.isna()).all(axis=None):
        raise InputError(f"The labels of {file} must be 0, 1 or ?.")
    if len(names) >= table.shape[1]:
        raise InputError(f"{file} has {table.shape[1]} columns, so the labels leave no feature.")
    features = pd.get_dummies(table.drop(columns=names)).to_numpy(dtype=float)
    return sp.csr_array(features) if arff.is_sparse else features, labels


def _label_names(file: Path, arff: Arff, n_labels: int | None) -> list[str]:
    count = None if n_labels is None else as_count(n_labels, "n_labels")
    stems = (file.stem[: end.start()] for end in re.finditer(r"[-_. ]|$", file.stem))
    listings = [xml for stem in stems if (xml := file.with_name(f"{stem}.xml")).is_file()]
    if listings:
        with reading(listings[-1], "a list of labels"):
            tags = ElementTree.parse(listings[-1]).iterfind(".//{*}label")
            listed = [tag.attrib["name"] for tag in tags]
        if count is None or (count == len(listed) and set(listed) <= set(arff.table)):
            return listed
    # Weka adds its filters to the relation, and MEKA's count stays even if they move the columns.
    own, _, filters = arff.relation.partition("weka.filters")
    found = re.search(r"""[\s:'"]-C\s+(-?[1-9][0-9]*)""", own)
    declared = int(found[1]) if found and not re.search(r"\.(Remove|Reorder)\b", filters) else 0
    if not (count := count or abs(declared)):
        raise InputError(
            f"{file.with_suffix('.xml')} is missing. Pass n_labels= to take the last columns as "
            "labels."
        )
    return list(arff.table)[:count] if declared > 0 else list(arff.table)[-count:]

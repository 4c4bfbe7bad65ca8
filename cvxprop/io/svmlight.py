"""Files in the svmlight (LIBSVM) format."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from cvxprop.io.source import MAX_MEGABYTES, PathLike, checked_path, read_text, reading
from cvxprop.support.memory import require_memory


def read_svmlight(
    path: PathLike, *, max_megabytes: float = MAX_MEGABYTES
) -> tuple[sp.csr_array, np.ndarray]:
    """Read the sparse features and the labels of an svmlight (LIBSVM) file.

    Parameters
    ----------
    path : str or Path
        The file.
    max_megabytes : float, default=200.0
        The size above which the file is refused with a `TooLargeError`.

    Returns
    -------
    X : csr_array of shape (n_samples, n_features)
        The features.
    y : ndarray of shape (n_samples,)
        The labels, as integers if they are all whole. These files often have the classes -1 and +1,
        with 0 for unknown: then pass `unlabeled=0` to the problem or the estimator.

    Examples
    --------
    >>> _ = (folder / "rows.svm").write_text("1 1:0.5\\n-1 2:3\\n")
    >>> read_svmlight(folder / "rows.svm")[1]
    array([ 1, -1])
    """
    file = checked_path(path, max_megabytes)
    with reading(file, "svmlight"):
        X, y = load_svmlight_file(BytesIO("\n".join(read_text(file)[0].splitlines()).encode()))
    whole = np.all(y == y.round()) and np.all(np.abs(y) < 2**53)
    return sp.csr_array(X), y.astype(int) if whole else y


def svmlight_table(file: Path, max_megabytes: float) -> pd.DataFrame:
    """The column `label`, then the features as `f1`, `f2` and so on."""
    X, y = read_svmlight(file, max_megabytes=max_megabytes)
    needed = (32 * X.shape[0] + 2000) * X.shape[1]
    require_memory(needed, f"The table in {file}", "Use read_svmlight, which keeps it sparse.")
    features = pd.DataFrame(X.toarray(), columns=[f"f{c + 1}" for c in range(X.shape[1])])
    return pd.concat([pd.Series(y, name="label"), features], axis=1)

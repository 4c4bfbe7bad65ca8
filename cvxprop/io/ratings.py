"""Tables of ratings."""

import re
from typing import Any

import pandas as pd

from cvxprop.io.cells import looks_numeric, whole_if_possible
from cvxprop.io.source import PathLike
from cvxprop.io.tables import Options, read_sheet
from cvxprop.support.errors import InputError

_RATING_COLUMNS = {
    "user": "user|customer",
    "item": "item|movie|product|book|isbn",
    "rating": "rating|score",
}


def read_ratings(path: PathLike, **options: Any) -> pd.DataFrame:
    """Read a table of ratings, in the form that the recommenders take.

    The columns are found by names such as `userId`, `movie` or `score`. Those that are not found
    are taken from the remaining columns, in order. Rows without a rating are dropped.

    Parameters
    ----------
    path : str or Path
        The file, in any format that `read_table` reads.
    **options
        The options of `read_table`.

    Returns
    -------
    DataFrame
        The columns `user`, `item` and `rating`.

    Examples
    --------
    >>> _ = (folder / "stars.csv").write_text("movieId,userId,rating\\n7,1,4.5\\n")
    >>> read_ratings(folder / "stars.csv").to_dict("records")
    [{'user': 1, 'item': 7, 'rating': 4.5}]
    """
    sheet = read_sheet(path, Options(**options))
    table = sheet.values
    found = [
        next((name for name in table if re.match(pattern, name, re.IGNORECASE)), None)
        for pattern in _RATING_COLUMNS.values()
    ]
    rest = [name for name in table if name not in found]
    if len(rest) < found.count(None):
        raise InputError(f"{path} needs three columns: user, item and rating.")
    ratings = table[[name or rest.pop(0) for name in found]].set_axis(list(_RATING_COLUMNS), axis=1)
    ratings = ratings.set_axis(sheet.cells.index).dropna(subset="rating")
    if not pd.api.types.is_numeric_dtype(ratings["rating"]):
        line = ratings["rating"].map(looks_numeric).idxmin()
        raise InputError(
            f"{path}, line {line}: the rating {ratings['rating'][line]!r} is no number."
        )
    if (nameless := ratings.isna().any(axis=1)).any():
        raise InputError(f"{path}, line {nameless.idxmax()}: a rating needs a user and an item.")
    ids = [name for name in ("user", "item") if ratings[name].dtype == float]
    whole = {name: whole_if_possible(ratings[name].to_numpy()) for name in ids}
    return ratings.assign(**whole).reset_index(drop=True)

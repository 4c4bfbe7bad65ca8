"""A point of a Form, with its dual variables."""

from typing import NamedTuple

import numpy as np


class Duals(NamedTuple):
    """A dual for each entry of each term and constraint, and a point for each quadratic.

    Those of a term are subgradients of its atom, before its weights. A quadratic's dual is its
    gradient at its linearisation point.
    """

    terms: list[np.ndarray]
    linearisation_points: list[np.ndarray]


class Iterate(NamedTuple):
    """`X` and the duals."""

    X: np.ndarray
    duals: Duals

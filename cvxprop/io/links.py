"""A network as a file gives it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp


@dataclass(frozen=True)
class Links:
    """A network as it was read from a file.

    Pass it to `Graph`, or to `walk_graph` if it is directed.

    Parameters
    ----------
    weights : csr_array of shape (n_nodes, n_nodes)
        The weight of each link, from its row to its column.
    nodes : Index
        The nodes' names, in the order of the rows.
    directed : bool
        Whether the links have a direction. If they do not, `weights` is symmetric.

    Examples
    --------
    >>> _ = (folder / "cites.txt").write_text("a b 2\\nb c 1\\n")
    >>> links = cx.io.read_edges(folder / "cites.txt", directed=True)
    >>> links.nodes.tolist(), links.weights.toarray()[0].tolist()
    (['a', 'b', 'c'], [0.0, 2.0, 0.0])
    >>> cx.walk_graph(links).n_edges
    2
    """

    weights: sp.csr_array
    nodes: pd.Index
    directed: bool


def node_names(texts: Any) -> pd.Index:
    """The names, as integers if they all spell one."""
    names = pd.Index(texts)
    is_whole = names.astype(str).str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all()
    return names.astype(np.int64) if is_whole else names

"""Files whose first columns would parse as edges, though their lines are something else."""

import re

import numpy as np

from cvxprop.io.cells import looks_numeric
from cvxprop.io.delimited import used
from cvxprop.io.edge_header import named_ends
from cvxprop.io.edge_list import NAME_THE_ENDS, EdgeList
from cvxprop.support.errors import InputError


def refuse_other_shapes(edges: EdgeList) -> None:
    """Stop at a matrix, an adjacency list, an `edge_index` or counted lines."""
    grid, text = [cells[: used(cells)] for _, cells in edges.rows], edges.text
    if max(map(len, grid)) < 3 or named_ends(edges.header):
        return
    if _is_matrix(edges.header, grid):
        found = "a square matrix. Load it with pandas, and pass it to Graph"
    elif edges.header:
        return
    elif _is_edge_index(grid):
        found = "an edge_index in two rows. Load it with NumPy, and pass it to Graph.from_edges"
    elif _is_adjacency_list(grid):
        found = "an adjacency list. Load it with networkx.read_adjlist, and pass it to Graph"
    elif (
        text[:1] == " " and len(re.findall(r"(?m)^[ \d]{6}\d \S+[ \t]\S+$", text)) == len(grid) > 1
    ):
        found = "the output of uniq -c, with a count before each edge"
    else:
        return
    raise InputError(f"{edges.file} looks like {found}. If each line is one edge, {NAME_THE_ENDS}.")


def _is_matrix(header: list[str], grid: list[list[str]]) -> bool:
    if header and not header[0]:  # its rows have names
        grid = [cells[1:] for cells in grid]
    elif not header and len(grid) == len(grid[0]) + bool(grid[0][0]):  # its columns have
        grid = grid[1:]
    if (n := len(grid)) < 3 or any(len(cells) not in (n, n + 1) for cells in grid):
        return False
    square = np.array([cells[-n:] for cells in grid])
    values, has_one_diagonal = set(square.flat), n > 3 and len(set(square.diagonal())) == 1
    is_like_one = (square == square.T).all() or has_one_diagonal or len(values) < 3
    return is_like_one and all(map(looks_numeric, values))


def _is_edge_index(grid: list[list[str]]) -> bool:
    if len(grid) != 2 or (width := len(grid[0])) < 4:
        return False
    return width > 5 or all(c.isdecimal() and int(c) <= 2 * width for c in grid[0] + grid[1])


def _is_adjacency_list(grid: list[list[str]]) -> bool:
    lists = {cells[0]: set(cells[1:]) for cells in grid}
    if len(lists) < len(grid) or any(len(set(cells)) < len(cells) for cells in grid):
        return False
    is_regular = len(set(map(len, grid))) == 1
    if is_regular and len(grid[0]) == 3:  # as a weighted edge list is: then all must list back
        return all(node in lists.get(other, ()) for node in lists for other in lists[node])
    names = {name for cells in grid for name in cells[:2]}
    later = [name for cells in grid for name in cells[2:]]
    return 2 * sum(name in names for name in later) > len(later)

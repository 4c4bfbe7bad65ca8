"""A walk over CVXPY's expression trees."""

from collections.abc import Iterator
from typing import Any


def nodes_of(*roots: Any) -> Iterator[Any]:
    """Each node once, parents first."""
    seen: set[int] = set()
    pending = list(reversed(roots))
    while pending:
        node = pending.pop()
        if id(node) not in seen:
            seen.add(id(node))
            # A nested problem holds its constraints as a list.
            pending.extend(reversed(node if isinstance(node, list) else getattr(node, "args", ())))
            yield node

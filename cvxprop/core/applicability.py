"""A claim that a function is true of one statement, and when a problem no longer makes that one."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import CodeType
from typing import Any

from cvxprop.core.protocol import ProblemLike
from cvxprop.support.errors import is_ours


@dataclass(frozen=True)
class Claim:
    """`function` is true of the `statement` of `owner`, which is its `formulate`."""

    function: Callable[..., Any]
    owner: type
    statement: Callable[..., Any]

    def objection(self, problem: ProblemLike[Any], *, despite_terms: bool = False) -> str | None:
        """Why the claim says nothing about this problem, or None if it holds."""
        name = type(problem).__name__
        if type(problem).formulate is not self.statement:
            return f"{name} overrides formulate(), so it states another problem"
        if problem.extra_terms and not despite_terms:
            return "with_terms() changed the statement"
        if type(problem) is not self.owner and (members := self._overridden(problem)):
            return f"{name} overrides {min(members)}, which the statement reads"
        return None

    def _overridden(self, problem: ProblemLike[Any]) -> set[str]:
        from cvxprop.core.immutable import reassigned  # imports CVXPY

        cls, owner = type(problem), self.owner
        read = {n for n in self._assumed if hasattr(owner, n) or n in vars(problem)}
        members = {name for name in read if _member(cls, name) is not _member(owner, name)}
        own_constructor = cls.__init__ is not owner.__init__  # type: ignore[misc]
        return members | (read & reassigned(problem) if own_constructor else set())

    @cached_property
    def _assumed(self) -> set[str]:
        """What the statement reads, less what a user's function reads too, and so follows.

        Ours also rely on what they know of the values, such as that `targets` is one-hot.
        """
        read = _names_reached(self.owner, self.statement)
        if is_ours(getattr(self.function, "__module__", None)):
            return read
        return read - _names_reached(self.owner, self.function)


def _member(cls: type, name: str) -> Any:
    return inspect.getattr_static(cls, name, None)


def _names_reached(cls: type, function: Any) -> set[str]:
    """The names in a function's code, and in the code of the members of `cls` that they name."""
    names: set[str] = set()
    pending = [function]
    while pending:
        item = pending.pop()
        if isinstance(item, CodeType):
            pending += [constant for constant in item.co_consts if isinstance(constant, CodeType)]
            pending += [_member(cls, name) for name in set(item.co_names) - names]
            names.update(item.co_names)
        else:  # a function, a property of either kind, or a decorated one of these
            parts = ("__code__", "fget", "func", "__wrapped__")
            pending += [getattr(item, part) for part in parts if hasattr(item, part)]
    return names

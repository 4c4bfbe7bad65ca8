"""Whether a function that is true of one class's statement is true of a subclass's problem."""

import inspect
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cvxprop.core.immutable import assignments
from cvxprop.core.observation import ALL, all_reads, not_read
from cvxprop.core.protocol import ProblemLike

# These follow the statement by themselves, so a function that calls one shows nothing of its own.
_QUERIES = {"certify", "explain", "objective", "read", "replace", "solve", "with_terms"}
_READ_OUT = {"make_solution", "scores"}
# Built-in statements read none of these but the graph, and their functions are true of any graph.
_FREE_IN_BUILT_INS = {
    *_QUERIES,
    *_READ_OUT,
    *("auxiliaries", "solution_warnings", "unreached_at", "graph"),
    *("__repr__", "__str__", "_repr_html_"),
}

_observations: dict[int, dict[Any, Any]] = {}  # by the id of a problem, which may have no hash


@dataclass(frozen=True)
class Applicability:
    """`function` is true of the `statement` of `owner`, which is its `formulate`.

    A `built_in` function also relies on what its class guarantees of the values, such as that
    `targets` is one-hot, so that reading a changed member is not enough.
    """

    function: Callable[..., Any]
    owner: type
    statement: Callable[..., Any]
    built_in: bool = False
    despite_terms: bool = False
    needs_read_out: bool = False

    def objection(self, problem: ProblemLike[Any], call: Callable[[Any], Any]) -> str | None:
        """Why the function says nothing about this problem, or None. `call` runs it on one."""
        name = type(problem).__name__
        if type(problem).formulate is not self.statement:
            return f"{name} overrides formulate(), so it states another problem"
        if problem.extra_terms and not self.despite_terms:
            return "with_terms() changed the statement"
        if type(problem) is self.owner:
            return None
        changed, added = _differences(problem, self.owner)
        if self.needs_read_out and changed & _READ_OUT:
            return f"{name} overrides {min(changed & _READ_OUT)}, so it has another read-out"
        # Built-in statements look for no member that their class lacks.
        suspects = changed - _FREE_IN_BUILT_INS if self.built_in else changed | added
        if not suspects:
            return None
        known, key = _observations_of(problem), frozenset(changed | added)
        if key not in known:
            known[key] = all_reads(self.statement, problem) | _unobservable(problem, self.owner)
        missed = suspects if ALL in known[key] else suspects & known[key]
        if missed and not self.built_in:
            # Only success is kept: other arguments may lead the function to what it has missed.
            follows = (id(self.function), frozenset(missed))
            if follows in known or not (missed := not_read(missed, call, problem, _QUERIES)):
                known[follows] = self.function
                return None
        if seen := missed & known[key]:
            return f"{name} overrides {min(seen)}, which the statement reads"
        return f"{name} overrides {min(missed)}, which the statement may read" if missed else None


def _differences(problem: ProblemLike[Any], owner: type) -> tuple[set[str], set[str]]:
    """The members that classes beyond the `owner` have changed, and those that they have added."""
    mro = type(problem).__mro__
    others = {place: cls for place, cls in enumerate(mro) if cls not in owner.__mro__}
    defined = {
        name
        for cls in others.values()
        for name, member in vars(cls).items()
        if _is_member(name, member) and member is not inspect.getattr_static(owner, name, ALL)
    }
    authors = assignments(problem)
    names = defined | {name for name, places in authors.items() if places[-1] in others}
    changed = {
        name
        for name in names
        if hasattr(owner, name) or any(place not in others for place in authors.get(name, ()))
    }
    return changed, names - changed


def _is_member(name: str, member: Any) -> bool:
    """As against Python's own records of a class, and the constructor, whose work is recorded."""
    if name.startswith("__") and name.endswith("__"):
        return inspect.isfunction(member) and name not in ("__init__", "__annotate_func__")
    return name != "_abc_impl"


def _unobservable(problem: ProblemLike[Any], owner: type) -> set[str]:
    """What a mixin puts in the way of the owner's calls of `super()`, and of every other read."""
    mro = type(problem).__mro__
    behind = [cls for cls in mro[mro.index(owner) :] if cls not in owner.__mro__]
    return {"__getattribute__", *(n for cls in behind for n in vars(cls) if hasattr(owner, n))}


def _observations_of(problem: ProblemLike[Any]) -> dict[Any, Any]:
    if id(problem) not in _observations:
        weakref.finalize(problem, _observations.pop, id(problem), None)
    return _observations.setdefault(id(problem), {})

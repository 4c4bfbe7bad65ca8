"""The errors and warnings of cvxprop."""

import importlib
import inspect
import warnings
from types import FrameType, ModuleType
from typing import Self


class InputError(ValueError):
    """An argument cannot be used. The message names it, the place and the remedy.

    Examples
    --------
    >>> try:
    ...     cx.knn_graph([[0.0], [np.nan]], k=1)
    ... except cx.InputError as error:
    ...     print(error)
    X[1, 0] is NaN. Values must be finite: drop or impute it.
    """


class TooLargeError(InputError, MemoryError):
    """The work would not fit in memory, and was refused before anything was allocated.

    Examples
    --------
    >>> try:
    ...     cx.rbf_graph(np.zeros((1_000_000, 1)))
    ... except cx.TooLargeError as error:
    ...     print("knn_graph" in str(error))
    True
    """


class SolveError(RuntimeError):
    """A solver failed, or the problem is infeasible or unbounded.

    Examples
    --------
    >>> try:
    ...     cx.Harmonic(path, [0, -1, -1, -1, 1]).with_terms(constraints=lambda x: x <= 0).solve()
    ... except cx.SolveError as error:
    ...     print("infeasible" in str(error))
    True
    """


class OverflowedError(FloatingPointError):
    """A method's numbers left the range of floats. Another method may still succeed."""


class NoOptimumError(SolveError):
    """The problem has no solution; or, unless that `is_proved`, the `solver` says so."""

    is_proved, solver = True, "structured"

    def unproved(self) -> Self:
        """The same claim, as one that could not be confirmed."""
        if not self.is_proved:
            return self
        doubtful = type(self)(f"{self} That could not be confirmed, and may be due to its units.")
        doubtful.is_proved, doubtful.solver = False, self.solver
        return doubtful


class InfeasibleError(NoOptimumError):
    """No point meets the constraints."""


class UnboundedError(NoOptimumError):
    """The objective improves without end."""


class AccuracyWarning(UserWarning):
    """An answer was returned whose certificate does not meet the tolerance.

    It is also issued where one certificate covers columns of values of very different sizes.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     solution = cx.Harmonic(path, [0, -1, -1, -1, 1]).solve(tol=1e-30)
    >>> caught[0].category is cx.AccuracyWarning
    True
    """


class PerformanceWarning(UserWarning):
    """A long generic solve is about to start. The message names the term that is the cause.

    Examples
    --------
    >>> import warnings
    >>> graph = cx.knn_graph(np.random.default_rng(0).normal(size=(4000, 10)))
    >>> problem = cx.Propagation(graph, {0: "a", 1: "b"}, edge_loss=cp.abs)
    >>> problem = problem.with_terms(lambda F: cp.norm(F, 1))
    >>> with warnings.catch_warnings(action="error", category=cx.PerformanceWarning):
    ...     try:
    ...         problem.solve()
    ...     except cx.PerformanceWarning as warning:
    ...         print("largest column sum" in str(warning))
    True
    """


class UnreachedWarning(UserWarning):
    """No label reaches some nodes, so they were given a default.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=cx.UnreachedWarning):
    ...     cx.Harmonic(np.zeros((3, 3)), [0, 1, -1]).solve().unreached
    array([False, False,  True])
    """


class DegenerateWarning(UserWarning):
    """The labels say little: some nodes are tied between classes, or nearly all take one class.

    It is also issued for an edge loss that orders the nodes, and for experts that say nothing.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=cx.DegenerateWarning):
    ...     cx.Harmonic(path, [0, -1, -1, -1, 1]).solve().tied
    array([False, False,  True, False, False])
    """


class FallbackWarning(UserWarning):
    """LEAD trusted no point, so its answer is the baseline's.

    Examples
    --------
    >>> import warnings
    >>> problem = cx.LEAD([[0.01], [-0.01], [0], [0]], [1, 0, -1, -1], baseline=[1, 0, 0, 0])
    >>> with warnings.catch_warnings(action="ignore", category=cx.FallbackWarning):
    ...     problem.solve().fallback
    array([False, False,  True,  True])
    """


def is_in_cvxprop(module_name: str | None) -> bool:
    """Whether a module's name is under this package's. It says nothing of how its code behaves."""
    return (module_name or "").partition(".")[0] == "cvxprop"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    level = 1
    frame: FrameType | None = inspect.currentframe()
    while frame is not None and is_in_cvxprop(frame.f_globals.get("__name__")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, from the {extra!r} extra. "
            f'In a clone of cvxprop, run: pip install ".[{extra}]"'
        ) from error

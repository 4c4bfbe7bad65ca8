"""A CVXPY statement: its main variable, the user's extra terms, and why it is not DCP."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression

from cvxprop.compiler.affine.reader import addends, exponent, is_linear
from cvxprop.compiler.fitted_atom import WHERE_NONCONVEX, FittedAtom
from cvxprop.compiler.refusal import show, traced_product
from cvxprop.compiler.rules.rows import is_euclidean
from cvxprop.compiler.rules.scalar_function import varying_leaves
from cvxprop.compiler.vectorising import vectorised
from cvxprop.core.protocol import ProblemLike
from cvxprop.core.restatement.exact_atoms import with_flat_objective
from cvxprop.support.display import shorten
from cvxprop.support.errors import InputError

T = TypeVar("T")

_reading: ContextVar[tuple[Any, dict[str, Any]] | None] = ContextVar("reading", default=None)


@dataclass(frozen=True)
class Terms:
    """One call of `with_terms`."""

    penalty: Callable[[cp.Variable], Any] | None
    constraints: Callable[[cp.Variable], Any] | None


@dataclass(frozen=True)
class Statement:
    """A CVXPY problem, its main variable, and the constraints whose duals are reported.

    One that `is_plain` is the user's own, whose other variables are part of the answer.
    """

    problem: cp.Problem
    x: cp.Variable
    named: Mapping[Any, cp.Constraint]
    is_plain: bool = False

    @property
    def sense(self) -> int:
        """1 to minimise, -1 to maximise."""
        return 1 if isinstance(self.problem.objective, cp.Minimize) else -1


def statement_of(problem: ProblemLike[Any]) -> Statement:
    """The problem's statement, with its extra terms."""

    def state() -> Statement:
        written = assemble(problem.formulate(), problem.extra_terms)
        return replace(written, problem=vectorised(written.problem))

    return remembered(problem, "statement", state)


@contextmanager
def one_reading(problem: ProblemLike[Any] | None, *, anew: bool = False) -> Iterator[None]:
    """Build and read the statement at most once in this block, so the user's functions run once.

    It is not kept for longer, since its Parameters may change. None suspends an outer block.
    """
    current = None if anew else _reading.get()
    token = _reading.set(current if current and current[0] is problem else (problem, {}))
    try:
        yield
    finally:
        _reading.reset(token)


def remembered(problem: ProblemLike[Any], key: str, compute: Callable[[], T]) -> T:
    """What `compute` gives, which is kept for the length of `one_reading` of this problem."""
    current = _reading.get()
    known = current[1] if current and current[0] is problem else {}
    if key not in known:
        known[key] = compute()
    return known[key]


def assemble(problem: Any, terms: Sequence[Terms], *, needs_values: bool = True) -> Statement:
    """The statement that `formulate` returned, with the extra terms added."""
    if isinstance(problem, Statement):  # a plain problem, whose main variable has any name
        if problem.is_plain:
            return problem
        problem, x = problem.problem, problem.x
    elif isinstance(problem, cp.Problem):
        if (x := _main_variable(problem)).is_complex():
            raise InputError(
                "The variable x is complex. State its real and imaginary parts instead."
            )
    else:
        raise InputError(f"formulate() must return a cvxpy.Problem, not {type(problem).__name__}.")
    objective = problem.objective
    named: dict[Any, cp.Constraint] = {}
    for term in terms:
        if term.penalty is not None:
            penalty = call_user_function(term.penalty, "penalty", x)
            if penalty.size != 1:
                raise InputError(
                    f"penalty returned shape {penalty.shape}; it must be a scalar. Use cp.sum."
                )
            if isinstance(objective, cp.Minimize):
                objective = cp.Minimize(objective.expr + cp.sum(penalty))
            else:
                objective = cp.Maximize(objective.expr - cp.sum(penalty))
        if term.constraints is not None:
            _add_constraints(named, _call(term.constraints, "constraints", x))
    if terms:
        problem = cp.Problem(objective, [*problem.constraints, *named.values()])
    if needs_values:
        require_values(problem)
    return Statement(with_flat_objective(problem), x, named)


def require_values(problem: cp.Problem) -> None:
    """Refuse a problem with a Parameter that has no value."""
    if unset := [parameter for parameter in problem.parameters() if parameter.value is None]:
        raise InputError(f"The parameter {unset[0].name()} has no value. Set its .value.")


def default_variable(problem: cp.Problem) -> cp.Variable:
    """The main variable of a plain problem: the one named "x", or else the largest."""
    if not (variables := problem.variables()):
        raise InputError("The problem has no variable.")
    return max(variables, key=lambda variable: (variable.name() == "x", variable.size))


def is_unnamed(variable: cp.Variable) -> bool:
    """Whether CVXPY made up the variable's name."""
    return bool(variable.name() == f"var{variable.id}")


def called_x(variable: cp.Variable) -> cp.Variable:
    """The same variable, renamed."""
    variable._name = "x"  # noqa: SLF001  CVXPY has no public way to rename
    return variable


def _main_variable(problem: cp.Problem) -> cp.Variable:
    variables = problem.variables()
    if len(variables) == 1:
        return called_x(variables[0]) if is_unnamed(variables[0]) else variables[0]
    named_x = [variable for variable in variables if variable.name() == "x"]
    if len(named_x) != 1:
        raise InputError(
            f'The statement has {len(variables)} variables, and {len(named_x)} are named "x". '
            'Name the main one, and no other: cp.Variable(..., name="x").'
        )
    return named_x[0]


def _add_constraints(named: dict[Any, cp.Constraint], added: Any) -> None:
    if not isinstance(added, Mapping):
        listed = added if isinstance(added, list | tuple | Iterator) else [added]
        added = dict(enumerate(listed, start=len(named)))
    for name, constraint in added.items():
        if not isinstance(constraint, cp.Constraint):
            raise InputError(
                f"constraints[{name!r}] is a {type(constraint).__name__}, not a CVXPY constraint. "
                "Return a list or dict of comparisons that involve x."
            )
        if name in named:
            raise InputError(f"Two constraints are named {name!r}. Rename one.")
        named[name] = constraint


def _call(function: Callable[..., Any], name: str, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise InputError(
            f"Your {name} function raised {type(error).__name__}: {shorten(str(error), 300)} "
            "(it is called with CVXPY expressions, so build it from CVXPY's functions)."
        ) from None


def call_user_function(function: Callable[..., Any], name: str, *arguments: Any) -> cp.Expression:
    """The expression that a user's function returns, or an error about that function."""
    result = _call(function, name, *arguments)
    if isinstance(result, int | float):
        result = cp.Constant(result)
    if not isinstance(result, cp.Expression):
        raise InputError(
            f"Your {name} function must return a CVXPY expression, not {type(result).__name__}."
        )
    return result


def require_convex(expression: cp.Expression, name: str) -> None:
    """Refuse an expression that is not convex by the DCP rules, naming the term at fault."""
    if not expression.is_convex():
        raise InputError(f"{name} is not convex by the DCP rules: {_fault(expression, 'convex')}")


def require_dcp(statement: Statement) -> None:
    """Refuse a statement that is not DCP, naming the term at fault."""
    objective = statement.problem.objective
    if not objective.is_dcp():
        wanted = "convex" if statement.sense == 1 else "concave"
        raise InputError(f"The objective is not DCP: {_fault(objective.expr, wanted)}")
    names = {id(constraint): name for name, constraint in statement.named.items()}
    for constraint in statement.problem.constraints:
        if not constraint.is_dcp():
            label = f" {names[id(constraint)]!r}" if id(constraint) in names else ""
            broken = [side for side in constraint.args if not side.is_dcp()]
            rule = "Write convex <= concave, or affine == affine."
            raise InputError(
                f"The constraint{label} `{show(constraint)}` is not DCP. "
                + (_fault(broken[0], "convex") if broken else rule)
            )


def _fault(expression: cp.Expression, wanted: str) -> str:
    """Descend to the smallest term that breaks the rules."""
    is_sum = isinstance(expression, cp.atoms.affine.add_expr.AddExpression)
    for part in traced_product(expression) or expression.args:
        if not part.is_dcp() or (is_sum and not getattr(part, f"is_{wanted}")()):
            return _fault(part, wanted)
    if isinstance(expression, FittedAtom) and not expression.is_atom_convex():
        return f"the term `{show(expression)}` is not convex. {WHERE_NONCONVEX}"
    if isinstance(expression, FittedAtom) and not expression.is_dcp():
        return f"in `{show(expression)}`, the loss must be monotone or its argument affine."
    if expression.is_dcp():
        return f"the term `{show(expression)}` is {expression.curvature.lower()}, not {wanted}."
    return f"the term `{show(expression)}` has no known curvature. {_advice(expression)}".rstrip()


def _advice(term: cp.Expression) -> str:
    """Only what works for this kind of term."""
    if isinstance(term, MulExpression) or is_linear(term):  # a product of two variables
        return _spelling(term)
    parts = (node for leaf in varying_leaves(term) for _, node in addends(leaf, np.ones(())))
    leaf, *others = {id(node): node for node in parts if not node.is_constant()}.values()
    if not others and (is_linear(leaf) or is_euclidean(leaf)):
        return (
            f"Give its NumPy formula to cx.FittedLoss, and call that on `{show(leaf)}`: "
            "it needs no DCP spelling."
        )
    if exponent(term) == 0.5 and not others and term.args[0].is_quadratic():
        return "Write the root of a sum of squares as cp.norm, with any constant as one more entry."
    return ""


def _spelling(product: cp.Expression) -> str:
    """How to write `trace(F.T @ L @ F)` or `f @ L @ f`, if it is like those."""
    variables, matrices = product.variables(), [c for c in product.constants() if c.ndim == 2]
    if len(variables) != 1 or not matrices:
        return "Products of variables need cp.square, cp.sum_squares or cp.quad_form."
    name = variables[0].name()
    if variables[0].ndim < 2:
        return f"Write {name} @ L @ {name} as cp.quad_form({name}, L, assume_PSD=True)."
    return (
        f"Write trace({name}.T @ L @ {name}) as sum(cp.quad_form({name}[:, c], L, assume_PSD=True) "
        f"for c in range({name}.shape[1])), or as cp.sum_squares(B @ {name}) if L = B.T @ B."
    )

"""The one table from CVXPY's atoms to rules. The first rule that gives parts decides."""

from functools import cache

import cvxpy as cp

from cvxprop.compiler.affine.reader import REARRANGEMENTS
from cvxprop.compiler.refusal import UnreadableError, atom_name
from cvxprop.compiler.rules import elementwise, identities, rows, sums
from cvxprop.compiler.rules.parts import Rule
from cvxprop.numerics.forms.atoms.euclidean_norm import EuclideanNorm
from cvxprop.numerics.forms.atoms.log_sum_exp import LogSumExp
from cvxprop.numerics.forms.atoms.max_norm import MaxNorm

ANY = None

# Atoms go by their `atom_name`, which versions of CVXPY agree on.
RULES: list[tuple[tuple[str, ...] | None, Rule]] = [
    (("addexpression",), elementwise.sum_of_losses),
    (("addexpression",), sums.added),
    (ANY, sums.scaled),
    (("sum",), sums.summed),
    (("mulexpression",), sums.product),
    (ANY, sums.affine),
    (REARRANGEMENTS, sums.rearranged),
    (("trace",), sums.traced),
    (("norm1",), identities.norm1),
    (("quad_over_lin",), identities.sum_squares),
    (("power",), identities.power_of_norm),
    (("max", "min"), identities.only_entry),
    (("kl_div", "rel_entr"), identities.divergence),
    (("maximum", "minimum"), elementwise.larger_of_two),
    (ANY, rows.loss_of_norm),
    (ANY, elementwise.elementwise),
    (("quad_form",), rows.quadratic_form),
    (("norm",), rows.of_rows(EuclideanNorm(), p=2)),
    (("norm_inf",), rows.of_rows(MaxNorm())),
    (("max",), rows.of_rows(MaxNorm(), inner="abs")),
    (("log_sum_exp",), rows.of_rows(LogSumExp())),
]

_HINTS = {
    "max": "for a loss of each row, use cp.norm(..., 2, axis=1), 'inf' or cp.log_sum_exp",
    "norm": "sum the powers, as in cp.sum(cp.abs(...) ** p), or use the 1-, 2- or inf-norm",
    "sigma_max": "cp.norm of a matrix is its largest singular value; 'fro' is fast",
    "sum_largest": "write it as k * t + cp.sum(cp.pos(... - t)), with a scalar variable t",
}
_MATRIX_NORM = "cp.norm(M, 1) of a matrix is its largest column sum; cp.sum(cp.abs(M)) is fast"


@cache
def rules_for(name: str) -> list[Rule]:
    """Those to try on the atom of this name."""
    return [rule for names, rule in RULES if names is ANY or name in names]


def refusal(node: cp.Expression) -> UnreadableError:
    """For a node that no rule reads."""
    name = atom_name(node)
    of_norms = name == "max" and atom_name(node.args[0]) == "norm1"
    hint = _MATRIX_NORM if of_norms else _HINTS.get(name, "")
    uses = f"the {float(node.p):g}-norm" if name == "norm" else name
    return UnreadableError(node, f"is not elementwise: it uses {uses}", hint)

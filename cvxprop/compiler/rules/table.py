"""The one table from CVXPY's atoms to rules. The first rule that gives parts decides."""

from functools import cache

import cvxpy as cp

from cvxprop.compiler.affine.reader import REARRANGEMENTS
from cvxprop.compiler.refusal import UnreadableError, atom_name
from cvxprop.compiler.rules import elementwise, identities, pairs, rankings, rows, sums
from cvxprop.compiler.rules.parts import Rule
from cvxprop.numerics.forms.atoms.euclidean_norm import EuclideanNorm
from cvxprop.numerics.forms.atoms.log_sum_exp import LogSumExp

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
    (("power",), rows.squares_of_features),
    (("max", "min"), identities.only_entry),
    (("kl_div",), identities.divergence_of_ratios),
    (("kl_div", "rel_entr"), identities.divergence),
    (("kl_div", "rel_entr"), pairs.divergence),
    (("quad_over_lin",), pairs.square_over_linear),
    (("min",), identities.least_entry),
    (("maximum", "minimum"), elementwise.largest_of_several),
    (ANY, rows.loss_of_norm),
    (ANY, elementwise.elementwise),
    (("quad_form",), rows.quadratic_form),
    (("norm",), rows.of_rows(EuclideanNorm(), p=2)),
    (("max", "norm_inf"), rankings.largest_magnitude),
    (("max", "sum_largest", "norm_inf"), rankings.largest),
    (("norm",), rankings.power_norm),
    (("normNuc", "sigma_max"), rankings.singular_values),
    (("log_sum_exp",), rows.of_rows(LogSumExp())),
]

_MATRIX_NORM = "cp.norm(M, 1) of a matrix is its largest column sum; cp.sum(cp.abs(M)) is fast"


@cache
def rules_for(name: str) -> list[Rule]:
    """Those to try on the atom of this name."""
    return [rule for names, rule in RULES if names is ANY or name in names]


def is_matrix_norm(node: cp.Expression) -> bool:
    """Whether it is `cp.norm(M, 1)` of a matrix, which is seldom what its writer means."""
    return atom_name(node) == "max" and atom_name(node.args[0]) == "norm1"


def refusal(node: cp.Expression) -> UnreadableError:
    """For a node that no rule reads."""
    name = atom_name(node)
    hint = _MATRIX_NORM if is_matrix_norm(node) else ""
    uses = f"the {float(node.p):g}-norm" if name == "norm" else name
    return UnreadableError(node, f"uses {uses}", hint)

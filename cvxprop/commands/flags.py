"""Flags that have an effect only beside others."""

from argparse import Namespace

from cvxprop.support.checks import as_number
from cvxprop.support.errors import InputError

_OF_EDGES = "directed id weight edges_encoding edges_source edges_target first_node"
_WITH_DETAILS = ("auto", "local-global", "harmonic", "poisson", "propagation")


def check_flags(options: Namespace, edges: str | None) -> None:
    """Refuse a flag that would have no effect. `edges` is the network's file, if any."""
    method, given = options.method, vars(options)
    for flags, is_met, need in (
        (_OF_EDGES, edges, "--edges"),
        ("text learn_scales", not edges, "a graph from the table, and no --edges"),
        ("learn_scales", not options.text, "features, and no --text"),
        ("details learn_scales coverage label_case", not options.numeric, "classes, not --numeric"),
        ("alpha", method == "local-global", "--method local-global"),
        ("loss", method == "propagation", "--method propagation"),
        ("numeric", method in ("harmonic", "propagation"), "--method harmonic or propagation"),
        ("details", method in _WITH_DETAILS, f"--method {' or '.join(_WITH_DETAILS)}"),
    ):
        if not is_met and (flag := next(filter(given.get, flags.split()), None)):
            raise InputError(f"--{flag.replace('_', '-')} needs {need}.")
    if method == "directed-text" and not options.text:
        raise InputError("This method needs --text.")
    if given.get("coverage") is not None:
        as_number(options.coverage, "--coverage", 0, 1)

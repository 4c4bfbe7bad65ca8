"""Flags that cannot go together."""

from argparse import Namespace

from cvxprop.support.errors import InputError


def check_flags(options: Namespace, edges: str | None) -> None:
    """Refuse a flag that would have no effect. `edges` is the network's file, if any."""
    coverage = getattr(options, "coverage", None)
    for wrong, message in (
        (edges and options.text, "--edges and --text each give the graph: choose one."),
        (not edges and (options.directed or options.id), "--directed and --id need --edges."),
        (
            not edges and (options.weight or options.edges_encoding),
            "--weight and --edges-encoding need --edges.",
        ),
        (
            not edges and (options.edges_source or options.edges_target or options.first_node),
            "--edges-source, --edges-target and --first-node need --edges.",
        ),
        (options.method == "directed-text" and not options.text, "This method needs --text."),
        (
            options.alpha and options.method != "local-global",
            "--alpha needs --method local-global.",
        ),
        (options.loss and options.method != "propagation", "--loss needs --method propagation."),
        (
            options.numeric and options.method not in ("harmonic", "propagation"),
            "--numeric needs --method harmonic or propagation.",
        ),
        (
            getattr(options, "details", False)
            and (options.numeric or options.method in ("sgt", "lead", "directed-text")),
            "--details needs classes, and --method auto, local-global, harmonic, poisson or "
            "propagation.",
        ),
        (
            options.learn_scales and (edges or options.text or options.numeric),
            "--learn-scales needs classes and features: no --edges, --text or --numeric.",
        ),
        (coverage is not None and options.numeric, "--coverage is for classes, not --numeric."),
        (coverage is not None and not 0 < coverage < 1, "--coverage must be between 0 and 1."),
        (options.numeric and options.label_case, "--label-case is for classes, not --numeric."),
    ):
        if wrong:
            raise InputError(message)

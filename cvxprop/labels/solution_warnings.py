"""Warnings about labels that mean less than they seem to."""

import numpy as np

from cvxprop.core.solution import Certificate
from cvxprop.labels.class_solution import ClassificationSolution, best_codes
from cvxprop.support.display import brief
from cvxprop.support.errors import AccuracyWarning, DegenerateWarning, UnreachedWarning

_NEARLY_ALL, _EXPECTED, _ENOUGH_NODES = 0.95, 0.85, 30
_ZERO, _UNEQUAL = 1e-3, 30.0
_SIMPLEX = "with_terms(constraints=lambda F: cp.sum(F, axis=1) == 1) puts the rows on the simplex."


def unreached_warnings(unreached: np.ndarray, *, of_values: bool = False) -> list[Warning]:
    """The one warning about nodes that no label reaches, if there are any."""
    count = unreached.reshape(len(unreached), -1).any(axis=1).sum()
    default = "mean of the known values" if of_values else "labelled class shares as scores"
    message = (
        f"No label reaches {count:,} of {len(unreached):,} nodes. They get the {default}, and are "
        "marked as unreached. Label one in each group, or use a graph with more neighbours."
    )
    return [UnreachedWarning(message)] if unreached.any() else []


def unequal_columns_warnings(spans: np.ndarray, certificate: Certificate) -> list[Warning]:
    """A gap is of the whole objective, in which a column of small values hardly counts."""
    spans = spans[spans > 0]
    if certificate.kind == "error" or not len(spans) or spans.max() <= _UNEQUAL * spans.min():
        return []
    message = (
        f"One column of values has {spans.max() / spans.min():.2g} times the range of another. The "
        "certificate is of their sum, so the small columns may be far from solved. Scale the "
        "columns alike, or solve each on its own."
    )
    return [AccuracyWarning(message)]


def degenerate_warnings(solution: ClassificationSolution, shares: np.ndarray) -> list[Warning]:
    """The one warning about tied nodes, or about nearly all nodes taking one class."""
    tied = solution.tied
    findings = [_on_ties(solution.scores, tied)] if tied.any() else []
    free = ~solution.labeled & ~solution.unreached
    if free.sum() >= _ENOUGH_NODES and not tied[free].all():
        taken = np.bincount(best_codes(solution)[free]) / free.sum()
        if taken[most := taken.argmax()] >= _NEARLY_ALL and shares[most] < _EXPECTED:
            findings.append(
                f"{taken[most]:.0%} of the unlabelled nodes take the class "
                f"{brief(solution.classes[most])}, which has {shares[most]:.0%} of the labels. "
                "If that is not expected, rescale the classes with solution.with_class_prior() or "
                "an estimator's class_prior=, use Poisson, or try another graph or a smaller alpha."
            )
    return [DegenerateWarning(" ".join(findings))] if findings else []


def _on_ties(scores: np.ndarray, tied: np.ndarray) -> str:
    finding = (
        f"{tied.sum():,} of {len(tied):,} nodes are tied between classes; see solution.tied. "
        "Where their neighbours can break the tie, they do."
    )
    sums, zero = scores[tied].sum(axis=1), _ZERO * scores.max()
    if scores.min() < -zero:
        return finding
    if np.mean(sums <= zero) > 0.5:
        cause = "Their scores are zero: each class is fitted apart, and none of them claims these."
        return f"{finding} {cause} {_SIMPLEX}"
    if np.mean(sums > 1.5) > 0.5:
        cause = "Their scores are all high, since nothing makes the classes compete."
        return f"{finding} {cause} {_SIMPLEX}"
    return finding

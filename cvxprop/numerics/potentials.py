"""How near each node is to the labels, by a Poisson equation."""

import numpy as np

from cvxprop.numerics.laplacian import DirichletProblem
from cvxprop.numerics.structure import Structure

_TOL = 1e-8


def potentials(structure: Structure, labeled: np.ndarray, scale: float) -> np.ndarray:
    """`L u` is the centred indicator of the labels, and `u` runs from 0 to 1 in each component."""
    components = structure.components
    sources = labeled - (np.bincount(components, labeled) / np.bincount(components))[components]
    energy = DirichletProblem(structure, ~structure.connected_to(sources != 0))
    found = energy.minimize(_TOL / scale, sources=sources[:, None]).x[:, 0]
    lows, highs = np.full((2, components.max() + 1), [[np.inf], [-np.inf]])
    np.minimum.at(lows, components, found)
    np.maximum.at(highs, components, found)
    spans = (highs - lows)[components]
    return np.divide(found - lows[components], spans, np.ones(len(found)), where=spans > 0)

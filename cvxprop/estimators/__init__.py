"""scikit-learn estimators over the problems. In `y`, -1, None and NaN mark unlabelled rows."""

from cvxprop.estimators.laplacian import HarmonicClassifier, LocalGlobalClassifier

__all__ = ["HarmonicClassifier", "LocalGlobalClassifier"]

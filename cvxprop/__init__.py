"""Label propagation on graphs, where the CVXPY statement is the definition of a method.

>>> problem = cx.Harmonic(cx.knn_graph([[0], [1], [2], [9], [10]], k=1), [0, -1, -1, -1, 1])
>>> problem.solve().labels, cx.verify(problem).ok
(array([0, 0, 0, 1, 1]), True)
"""

import lazy_loader as _lazy_loader

from cvxprop.core import providers as _providers
from cvxprop.support.moved import forward_moved_modules as _forward_moved_modules

__version__ = "0.3.0"

# The names are listed in __init__.pyi and load on first use, so that importing is instant.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
_providers.append("cvxprop.fastpaths")
_forward_moved_modules()

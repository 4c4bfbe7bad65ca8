from . import estimators as estimators
from .core.classification import ClassificationProblem as ClassificationProblem
from .core.errors import AccuracyWarning as AccuracyWarning
from .core.errors import InputError as InputError
from .core.errors import SolveError as SolveError
from .core.errors import TooLargeError as TooLargeError
from .core.errors import UnreachedWarning as UnreachedWarning
from .core.memory import memory_limit as memory_limit
from .core.problem import Problem as Problem
from .core.registry import fast_path as fast_path
from .core.report import Report as Report
from .core.solution import Answer as Answer
from .core.solution import Certificate as Certificate
from .core.solution import Solution as Solution
from .core.verification import verify as verify
from .formulations.graph_problem import GraphProblem as GraphProblem
from .formulations.harmonic import Harmonic as Harmonic
from .formulations.local_global import LocalGlobal as LocalGlobal
from .graphs.builders import epsilon_graph as epsilon_graph
from .graphs.builders import knn_graph as knn_graph
from .graphs.builders import rbf_graph as rbf_graph
from .graphs.graph import Graph as Graph

__version__: str

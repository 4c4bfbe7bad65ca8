"""The Spectral Graph Transducer as a classifier, on points or on term counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logit, softmax
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from cvxprop.core.solve.solving import solve
from cvxprop.estimators.base import checked_features, parameters
from cvxprop.estimators.graph_classifier import GraphClassifier
from cvxprop.estimators.label_sets import LabelSets
from cvxprop.estimators.neighborhood import Neighborhood, unreached_from
from cvxprop.formulations.sgt import SGT
from cvxprop.graphs.directed import similarity_graph, walk_graph
from cvxprop.graphs.graph import Graph
from cvxprop.graphs.reuse import reusable
from cvxprop.graphs.text import Measure, cosine_measure, kl_measure, read_counts, similarities
from cvxprop.support.checks import Matrix, as_choice, refuse_entries, row_names

_SHARPNESS = 2.0  # turns the margin of a perfect fit, 1, into a probability of 0.98
_CERTAIN = 1e-15


@parameters
class SGTClassifier(GraphClassifier):
    """The Spectral Graph Transducer, which finds a balanced cut that agrees with the labels.

    `V` holds the Laplacian's first eigenvectors after the constant one. A labelled row has the
    target `gamma_i` and the cost `C_i`, which both balance the two classes. It solves the problem
    `SGT`::

        minimise  sum_a a^2 v_a^2 + c sum_labelled C_i (z_i - gamma_i)^2   over  z = Vv,  v'v = n

    More than two classes, or the columns of a 0/1 label matrix, each go against the rest on the
    same eigenvectors. The probabilities are a softmax of the margins. The "knn" graph has the
    weights that `knn_graph` calls "similarity".

    Parameters
    ----------
    $graph_parameters
    $class_prior
    $unlabeled
    $sgt_parameters

    Attributes
    ----------
    $sgt_attributes

    References
    ----------
    $joachims

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [4], [5]]
    >>> SGTClassifier(n_neighbors=2).fit(X, [-1, 3, -1, -1, 7, -1]).transduction_
    array([3, 3, 3, 7, 7, 7])
    """

    c: float = 3200.0
    n_components: int | None = 80
    form: str = "sdp"

    _takes_label_matrix = True

    # Not on term counts: scikit-learn's own check of this method feeds it negative ones.
    @available_if(lambda self: not get_tags(self).input_tags.positive_only)
    def decision_function(self, X: Any) -> np.ndarray:
        """Give the margins behind `predict_proba`, in units where the labels' targets are ±1.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The new rows or, if the graph is "precomputed", their weights to the training nodes.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_classes)
            With two classes, the margin of the second. With more, each class's margin less their
            mean. With a label matrix, each label's margin, which is positive if it is predicted.
        """
        probabilities = self.predict_proba(X).clip(_CERTAIN, 1 - _CERTAIN)
        if self._multilabel:
            return logit(probabilities) / (2 * _SHARPNESS)
        logs = np.log(probabilities) / _SHARPNESS
        margins = logs - logs.mean(axis=1, keepdims=True)
        return margins[:, 1] if len(self.classes_) == 2 else margins

    def _build_graph(self, X: Any) -> tuple[Neighborhood, Graph]:
        return Neighborhood.fit(self, X, weights="similarity")

    def _make_problem(self, graph: Graph, y: Any) -> SGT:
        return SGT(
            graph, y, c=self.c, n_components=self.n_components, form=self.form, unlabeled=None
        )

    def _propagate(self, graph: Graph, labels: LabelSets) -> tuple[np.ndarray, np.ndarray]:
        if self._multilabel or len(labels.classes) > 2:
            margins, unreached = self._against_the_rest(graph, labels)
        else:
            scores, unreached = super()._propagate(graph, labels)
            margins = scores / np.ptp(self.problem_.levels) * 2
        if self._multilabel:
            return expit(2 * _SHARPNESS * margins), unreached
        return softmax(_SHARPNESS * margins, axis=1), unreached

    def _against_the_rest(self, graph: Graph, labels: LabelSets) -> tuple[np.ndarray, np.ndarray]:
        """Each column's margins, in units where the labels' targets are -1 and 1."""
        margins = np.empty(labels.members.shape)
        self.problem_, self.solution_ = [], []
        for column, member in enumerate(labels.members.T):
            known = labels.observed[:, column]
            problem = solution = None
            if np.ptp(member[known]) == 0:  # nothing to separate
                margins[:, column] = np.inf if member[known].all() else -np.inf
            else:
                problem = self._make_problem(graph, np.where(known, member, np.nan))
                solution = solve(problem, self.solver)
                margins[:, column] = solution.scores[:, 1] / np.ptp(problem.levels) * 2
            self.problem_.append(problem)
            self.solution_.append(solution)
        return margins, unreached_from(labels.known, graph)


@dataclass(frozen=True, kw_only=True)
class _Corpus(Neighborhood):
    """New documents attach to the training documents that they are most similar to."""

    similarity: str
    scale: float
    smoothing: float

    def measure(self) -> Measure:
        if self.similarity == "kl":
            return kl_measure(self.points, self.scale, self.smoothing)
        return cosine_measure(self.points)

    def nearest_links(self, queries: Matrix) -> sp.csr_array:
        assert self.points is not None
        documents = read_counts(queries, "X")
        links = similarities(self.measure(), self.points, self.k, documents)
        return self._unless_twins(links, documents, "cosine")


@reusable
def _directed_graph(corpus: _Corpus, n_links: int | None, teleport: float) -> Graph:
    walk = walk_graph(similarities(corpus.measure(), corpus.points, n_links), teleport=teleport)
    return similarity_graph(walk.normalized(), corpus.k)


@parameters
class DirectedTextClassifier(SGTClassifier):
    """The Spectral Graph Transducer on a directed similarity between documents.

    `X` holds term counts. Each document keeps its strongest out-links, `walk_graph` makes those
    undirected, and `similarity_graph` cuts the normalised result to `n_neighbors`. The rest is as
    in `SGTClassifier`. Wu calls the method DP-KL with the "kl" similarity, and DP-Con with
    "cosine".

    Parameters
    ----------
    $graph
        Here "knn" stands for the graph described above, and the others replace it.
    n_neighbors : int, default=20
        The number of neighbours that a document keeps, and that a new one is linked to.
    metric : {"euclidean", "manhattan", "cosine"}, default="cosine"
        The distance that links new rows, if `graph` is a function.
    $length_scale
    $solver
    $class_prior
    $unlabeled
    $sgt_parameters
    similarity : {"kl", "cosine"}, default="kl"
        The directed similarity: `kl_similarity` or `asymmetric_cosine`.
    scale : float, default=1.0
        The factor on the divergence in `kl_similarity`.
    smoothing : float, default=0.1
        The share of the corpus's term frequencies that `kl_similarity` mixes into a document's.
    n_links : int or None, default=500
        The number of out-links that each document keeps before the walk. None keeps them all.
    teleport : float, default=0.01
        The chance that the walk jumps to any document.

    Attributes
    ----------
    $sgt_attributes

    References
    ----------
    $wu
    See chapter 5.

    $joachims

    Examples
    --------
    >>> counts = [[3, 1, 0], [2, 1, 0], [3, 2, 1], [0, 1, 3], [0, 1, 2], [1, 2, 3]]
    >>> DirectedTextClassifier(n_neighbors=3).fit(counts, [0, -1, -1, 1, -1, -1]).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    similarity: str = "kl"
    n_neighbors: int = 20
    metric: str = "cosine"
    scale: float = 1.0
    smoothing: float = 0.1
    n_links: int | None = 500
    teleport: float = 0.01

    def _build_graph(self, X: Any) -> tuple[Neighborhood, Graph]:
        if not self._takes_counts:
            return super()._build_graph(X)
        counts = sp.csr_array(checked_features(self, X, fitting=True))
        # In scikit-learn's words, which go with the positive_only tag.
        remedy = "Negative values in data are not term counts, such as CountVectorizer gives."
        refuse_entries(counts, counts.data < 0, "X", remedy)
        similarity = as_choice(self.similarity, "similarity", ("kl", "cosine"))
        corpus = _Corpus(
            counts,
            self.n_neighbors,
            similarity=similarity,
            scale=self.scale,
            smoothing=self.smoothing,
        )
        return corpus, Graph(
            _directed_graph(corpus, self.n_links, self.teleport), nodes=row_names(X)
        )

    @property
    def _takes_counts(self) -> bool:
        return isinstance(self.graph, str) and self.graph == "knn"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self._takes_counts
        return tags

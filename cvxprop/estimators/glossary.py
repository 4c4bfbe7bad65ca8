"""The docstring entries that several estimators share. `$name` on a line stands for one."""

from inspect import cleandoc
from string import Template

_ENTRIES = {
    # Parameters
    "graph": """
        graph : {"knn", "rbf", "precomputed"} or callable, default="knn"
            The graph on the rows of `X`: that of `knn_graph`, that of `rbf_graph`, or the one that
            a function of `X` returns. A kernel of two arguments, such as scikit-learn's
            `rbf_kernel`, also links new rows. With "precomputed", `fit` takes the graph itself as
            `X`, and the other methods take each new node's weights to the training nodes. By
            default a `Graph` given to `fit` counts as precomputed.
    """,
    "graph_parameters": """
        $graph
        n_neighbors : int, default=10
            The number of neighbours in the "knn" graph. A new row is linked to as many training
            rows, unless the graph is "rbf" or "precomputed".
        metric : {"euclidean", "manhattan", "cosine", "precomputed"}, default="euclidean"
            The distance by which those neighbours are found. With "precomputed", `X` holds each
            row's distances to the training rows, dense or as `KNeighborsTransformer` gives them.
        $length_scale
        $solver
    """,
    "many_graph_parameters": """
        graph : {"knn", "rbf", "precomputed"}, list, dict or callable, default="knn"
            The candidate graphs. "knn" makes an unweighted graph for each of `n_neighbors` under
            each `metric`, and "rbf" makes one graph. A list or a dict holds graphs or functions of
            `X`, and a function returns such a list or dict. With "precomputed", `fit` takes the
            graphs as `X`, and the other methods take each new node's weights to the training nodes.
        n_neighbors : int or sequence of int, default=(3, 5, 7)
            The numbers of neighbours in the "knn" graphs. A new row is linked by the largest.
        metric : str or sequence of str, default=("euclidean", "manhattan", "cosine")
            The distances of the "knn" graphs. A new row is linked by the first.
        $length_scale
        $solver
        $class_prior
            It changes nothing where the method's scores are one-hot labels.
        $unlabeled
    """,
    "length_scale": """
        length_scale : float or array-like of shape (n_features,), optional
            The width of the "rbf" weights. By default it is chosen from `X`, as in `rbf_graph`.
    """,
    "solver": """
        solver : str, optional
            The name of a fast path or of a CVXPY solver, "structured" or "generic", as for
            `Problem.solve`. By default it is the first fast path that applies, or else one of those
            two, by the size and the statement.
    """,
    "class_prior": """
        class_prior : {"labeled", "uniform"}, array-like or dict, optional
            The classes' expected shares of the unlabelled rows. Giving it turns on class mass
            normalisation, which scales each class's scores to its share. "labeled" takes the
            shares of the labelled rows.
    """,
    "unlabeled": """
        unlabeled : scalar or None, default="auto"
            The value that marks an unknown label in `y`, as None and NaN always do. "auto" stands
            for -1. Pass None if -1 is a class.
    """,
    "loss_parameters": """
        edge_loss : callable, default=cp.square
            It gets the differences, with a row for each edge, and returns a convex CVXPY expression
            with one value for each entry or for each row. A `FittedLoss` need not be convex.
        label_loss : callable, optional
            It gets `(F, Y)`, and returns a convex CVXPY expression with one value for each entry or
            for each row. A `FittedLoss` is applied to `F - Y`. Without a label loss, the labelled
            rows of `F` are fixed to `Y`.
        label_weight : float, default=1.0
            The weight of the label loss.
        normalized : bool, default=False
            Whether to divide each row of `F` by the square root of its degree in the differences.
        fit_on : {"labeled", "all"}, default="labeled"
            The rows that the label loss is summed over. On the unlabelled ones, `Y` is zero for
            classes, and the mean for values. `Propagation` calls this argument `fit`.
    """,
    "learner": """
        learner : callable, default=LocalGlobal
            `learner(graph, y)` returns the problem that is solved on a graph, as `Harmonic` does.
    """,
    "sgt_parameters": """
        c : float, default=3200.0
            The cost of missing the labelled rows' targets.
        n_components : int or None, default=80
            The number of eigenvectors that span the answer. None uses the whole Laplacian.
        form : {"sdp", "compact"}, default="sdp"
            The convex relaxation that a CVXPY solver is given. Both are exact, and "compact" is
            much quicker.
    """,
    "shrinkage": """
        shrinkage : float, default=5.0
            Each user's and item's bias is shrunk as if it had this many more ratings of no bias.
    """,
    "em_parameters": """
        smoothing : float, default=0.3
            The pseudo-count that is added to every entry of the probability tables.
        random_state : int, default=0
            The seed of the tables that EM starts from.
    """,
    # Attributes
    "classes_": """
        classes_ : ndarray of shape (n_classes,)
            The classes, in sorted order.
    """,
    "label_names": """
        classes_ : ndarray of shape (n_classes,)
            The classes in sorted order, or the names or numbers of a label matrix's columns.
    """,
    "features": """
        n_features_in_ : int
            The number of columns of `X`.
        feature_names_in_ : ndarray of shape (n_features,)
            Their names, if the features came as a DataFrame whose columns are named by strings.
    """,
    "transduction_": """
        transduction_ : ndarray of shape (n_samples,)
            The class found for each training row.
    """,
    "label_sets": """
        transduction_ : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The class, or the 0/1 row of labels, found for each training row.
    """,
    "label_distributions_": """
        label_distributions_ : ndarray of shape (n_samples, n_classes)
            Each training row's probabilities. They rank the classes, but are not calibrated.
    """,
    "unreached_": """
        unreached_ : ndarray of bool, of shape (n_samples,)
            The rows that no label reaches. Their scores are the shares among the labelled rows.
    """,
    "problem_": """
        problem_ : Problem
            The problem that was solved, which `verify` can check.
        solution_ : Solution
            Its solution, with the certificate.
    """,
    "graph_attributes": """
        $classes_
        $transduction_
        $label_distributions_
        $unreached_
        $problem_
        $features
    """,
    "sgt_attributes": """
        $label_names
        $label_sets
        $label_distributions_
        $unreached_
        problem_ : SGT or list
            The problem that was solved. With more than two classes, or a label matrix, there is
            one for each class, or None where the labelled rows all have it or all lack it.
        solution_ : Solution or list
            The solution of each problem.
        $features
    """,
    "many_graph_attributes": """
        graphs_ : dict
            The candidate graphs, by name.
        $classes_
        $transduction_
        $label_distributions_
        unreached_ : ndarray of bool, of shape (n_samples,)
            It is all False: a row that some graph does not reach is not reported.
        $features
    """,
    "rating_attributes": """
        users_, items_ : Index
            The ids that were seen in `fit`.
        rating_range_ : tuple of float
            The lowest and the highest rating. Predictions are clipped to them.
    """,
    # References
    "wu": """
        Ming Wu, "Label Propagation for Classification and Ranking", Michigan State University,
        2007.
    """,
    "lead": '"Graph Quality Judgement: A Large Margin Expedition".',
    "joachims": 'Thorsten Joachims, "Transductive Learning via Spectral Graph Partitioning", 2003.',
    "zhu": """
        Zhu, Ghahramani and Lafferty, "Semi-Supervised Learning Using Gaussian Fields and Harmonic
        Functions", 2003.
    """,
}


def expand_entries(text: str) -> str:
    """The text without its indentation, and with each `$name` replaced by that entry."""
    template = Template(cleandoc(text).rstrip())
    entries = {name: expand_entries(_ENTRIES[name]) for name in template.get_identifiers()}
    return template.substitute(entries)

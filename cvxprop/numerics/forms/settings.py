"""The solver's policy. A constant that is part of one method's mathematics stays beside it."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    """They decide how long a solve takes. None can make a certificate false.

    Attributes
    ----------
    methods
        Those to try, in order. Each that suits the Form goes on from the best point so far.
    most_plain_work
        The products in one evaluation up to which NumPy is done before kernels would compile.
    most_kernel_columns
        The columns that a kernel holds in its registers. A wider `X` is solved in NumPy.
    most_unordered_entries
        The entries of `X` up to which they fit in the cache, so that any order is as good.
    least_float32_tol
        A finer tolerance takes its steps in float64 from the start.
    table_share
        Of the allowed gap, for each of the relative and the absolute error of the tables.
    check_growth
        The primal-dual method is checked at the latest when its steps have grown by this factor.
    first_repair, last_repair
        The gaps, in tolerances, between which to try repairing duals that give no bound.
    most_equalities
        For the Laplacian solve, whose Schur complement is dense.
    most_nonsmooth_share
        For the augmented Lagrangian: its kinks and constraints, as a share of the entries of `X`.
    least_energy_nodes
        On fewer nodes, a quadratic energy takes few primal-dual steps, and needs no multigrid.
    least_kinked_nodes
        With more nodes than this that have no data, it also takes a kink on every edge.
    most_closing_rounds
        After so many failed checks, the augmented Lagrangian gives way.
    """

    methods: tuple[str, ...] = (
        "Laplacian solve",
        "minimum cuts",
        "L-BFGS",
        "ADMM",
        "augmented Lagrangian",
        "primal-dual",
    )
    most_plain_work: float = 15_000
    most_kernel_columns: int = 256
    most_unordered_entries: float = 100_000
    least_float32_tol: float = 2e-5
    table_share: float = 0.1
    check_growth: float = 2.5
    first_repair: float = 30.0
    last_repair: float = 0.05
    most_equalities: int = 256
    most_nonsmooth_share: float = 0.25
    least_energy_nodes: int = 5000
    least_kinked_nodes: int = 25_000
    most_closing_rounds: int = 9

    def is_plain(self, work: int, columns: int) -> bool:
        """Whether a Form of this size is solved without compiled kernels."""
        return work <= self.most_plain_work or columns > self.most_kernel_columns

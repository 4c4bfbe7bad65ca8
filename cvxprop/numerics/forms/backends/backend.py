"""Which parts of a step are compiled, and in what numbers."""

from dataclasses import dataclass

import numpy as np

from cvxprop.numerics.forms.backends.plain import Primal, QuadraticDual, Shared, TermDual
from cvxprop.numerics.forms.model.form import Form
from cvxprop.numerics.forms.model.terms import Quadratic, Term
from cvxprop.numerics.threads import ThreadPool, thread_count

_MOST_THREADS = 8  # each has a gradient of its own, and they must all be added up
_WORK_PER_THREAD = 300_000


@dataclass(frozen=True)
class Backend:
    """Makes the parts of a step. One that `is_exact` uses no kernel that only approximates.

    Numba is imported with the first compiled part.
    """

    is_plain: bool
    dtype: type
    pool: ThreadPool
    is_exact: bool = False

    def shared(self, form: Form) -> Shared:
        """Zeros, with gradients for as many threads as the Form has work for."""
        rows, width = form.lower.shape
        if self.is_plain:
            blocks = np.zeros((2, rows, width))
        else:
            from cvxprop.numerics.compiled import aligned_zeros, padded_width

            count = 1 + (min(thread_count(), _MOST_THREADS, form.work // _WORK_PER_THREAD) or 1)
            blocks = aligned_zeros(count * rows, padded_width(width), self.dtype)
            blocks = blocks.reshape(count, rows, -1)
        return Shared(blocks[0], blocks[1:], np.zeros(4, self.dtype), width)

    def primal(self, form: Form, X: np.ndarray, shared: Shared) -> Primal:
        """The primal part."""
        if self.is_plain:
            return Primal(form, X, shared)
        from cvxprop.numerics.forms.backends.compiled import CompiledPrimal

        return CompiledPrimal(form, X, shared, self.pool)

    def term_dual(
        self, term: Term, duals: np.ndarray, shared: Shared, majorant: np.ndarray, *, trial: bool
    ) -> TermDual:
        """The dual part of a term."""
        if not trial and self._has_threshold(term):
            from cvxprop.numerics.forms.backends.compiled import ThresholdTermDual

            return ThresholdTermDual(term, duals, shared, majorant, self.pool)
        if not self.compiles(term):
            return TermDual(term, duals.astype(float, order="C"), shared, majorant, trial)
        from cvxprop.numerics.forms.backends.compiled import CompiledTermDual

        return CompiledTermDual(term, duals, shared, majorant, trial, self.pool)

    def quadratic_dual(self, quadratic: Quadratic, X: np.ndarray, shared: Shared) -> QuadraticDual:
        """The dual part of a quadratic."""
        if self.is_plain:
            return QuadraticDual(quadratic, X, shared)
        from cvxprop.numerics.forms.backends.compiled import CompiledQuadraticDual

        return CompiledQuadraticDual(quadratic, X, shared, self.pool)

    def compiles(self, term: Term) -> bool:
        """Whether a kernel takes this term. The rows of a flat argument are not those of `X`."""
        atom = term.atom
        if self.is_plain or not atom.has_kernel or (self.is_exact and atom.kernel_is_approximate):
            return False
        return atom.is_elementwise or term.argument.keeps_rows

    def _has_threshold(self, term: Term) -> bool:
        argument, width = term.argument, term.atom.part_width
        if self.is_plain or not width or argument.shape[0] > 1 or argument.flat:
            return False
        return width in (1, argument.ungrouped.shape[1])

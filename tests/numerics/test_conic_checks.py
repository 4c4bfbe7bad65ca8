"""What a conic solver's vectors prove."""

import numpy as np
import pytest
import scipy.sparse as sp

from cvxprop.numerics.conic import ConicProgram
from cvxprop.numerics.conic_checks import ConicChecks


def test_a_slope_that_the_duals_leave_counts_for_far_larger_points():
    slope, limit = np.array([-1e-4]), np.array([1e9])
    program = ConicProgram(sp.csr_array((1, 1)), slope, sp.csr_array([[1.0]]), limit, np.arange(1))
    checks = ConicChecks(program, 0)
    assert checks.far_gap(np.ones(1), np.zeros(1)) == pytest.approx(0.1)
    assert checks.far_gap(limit, -slope) == 0

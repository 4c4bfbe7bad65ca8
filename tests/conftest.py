import gc
from dataclasses import replace

import cvxpy as cp
import pytest

from cvxprop.numerics.forms import driver

# Tests that ask more of CVXPY itself than version 1.6, with the solvers of its day, can do.
BEYOND_OLDEST = {
    "test_each_attribute_of_a_variable_counts": "it allows one attribute only",
    "test_nor_does_it_with_integers": "it allows one attribute only",
    "test_a_geometric_program_keeps_its_integers": "it allows one attribute only",
    "test_a_diagonal_matrix_of_integers": "it allows one attribute only",
    "test_a_complex_matrix_keeps_its_shape": "it allows one attribute only",
    "test_an_attribute_that_would_be_lost_is_refused": "it allows one attribute only",
    "test_more_eigenvalues_than_there_are": "it cannot evaluate their sum",
    "test_an_even_power_has_the_domain_that_cvxpy_solves_it_on": "it has no exact powers",
    "test_penalties[sum_largest]": "it takes a whole number of entries only",
    "test_penalties[an array's largest]": "it cannot reduce an array of three axes",
    "test_a_parameter_under_any_atom[sums of squares]": "its sum_squares has no axis",
    "test_complex_squares_are_summed_along_their_axis": "its sum_squares has no axis",
    "test_what_cannot_be_read_is_solved_or_named": "it has no empty variables",
    "test_both_on_the_compiled_path[2]": "Clarabel fails on the reference",
    "test_named_solvers_reach_the_same_objective[SCS-experts-step]": "SCS ends too roughly",
}


def pytest_runtest_setup(item):
    reason = BEYOND_OLDEST.get(item.name) or BEYOND_OLDEST.get(item.name.partition("[")[0])
    if reason and cp.__version__.startswith("1.6."):
        pytest.skip(f"CVXPY 1.6: {reason}")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(
            content if isinstance(content, bytes) else content.encode(encoding)
        )
        return tmp_path / name

    return save


@pytest.fixture
def settings(monkeypatch):
    """Change the structured solver's settings for this test."""

    def change(**changes):
        monkeypatch.setattr(driver, "SETTINGS", replace(driver.SETTINGS, **changes))

    return change


@pytest.fixture
def compiled(settings):
    """Send small Forms the way that large ones go."""
    settings(most_plain_work=0, most_unordered_entries=0, least_energy_nodes=0)


def pytest_collection_finish():
    """The garbage collector would go through every module and test, thousands of times."""
    gc.freeze()
    gc.set_threshold(20_000)

import pytest

from compat import examples
from compat.isolation import run_alone
from compat.programs import PROGRAMS
from compat.releases import COMMITS


def test_a_released_example_runs(example, tmp_path):
    run_alone(tmp_path, examples.run_file, example)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_users_program_passes_its_own_assertions(name, tmp_path):
    run_alone(tmp_path, PROGRAMS[name])


@pytest.mark.parametrize("commit", COMMITS)
def test_the_released_docstrings_print_the_same(release, tmp_path):
    run_alone(tmp_path, examples.run_docstrings, release.recorded("docstrings"))

import pytest

from compat import answers, storage
from compat.samples import SAMPLES

pytestmark = pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")
FILES = [f"{name}.{form}" for name, sample in SAMPLES.items() for form in sample.forms]


def check(value, name, release, *, stored):
    recorded, sample = release.recorded(name), SAMPLES[name]
    assert [name for name in recorded["attributes"] if not hasattr(value, name)] == []
    found = answers.collect(value, sample, recorded["point"])
    changed = list(answers.differences(recorded["answers"], found, sample, stored=stored))
    assert not changed, "\n".join(changed)


@pytest.mark.parametrize("file", FILES)
def test_a_stored_object_loads_whole_and_answers_the_same(release, file):
    check(storage.load(release.records / file), file.partition(".")[0], release, stored=True)


@pytest.mark.parametrize("name", [name for name in SAMPLES if not name.endswith("-solved")])
def test_a_new_object_has_the_same_attributes_and_answers(release, name):
    check(SAMPLES[name].make(), name, release, stored=False)

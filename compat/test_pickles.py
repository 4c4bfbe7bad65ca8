import pytest

from compat import answers, storage
from compat.releases import COMMITS, offered_by
from compat.samples import SAMPLES

pytestmark = pytest.mark.filterwarnings("ignore::cvxprop.UnreachedWarning")
FILES = [
    (commit, f"{name}.{form}")
    for commit in COMMITS
    for name, sample in offered_by(commit, SAMPLES).items()
    for form in sample.forms
]


def check(value, name, release, *, stored):
    recorded, sample = release.recorded(name), SAMPLES[name]
    assert [name for name in recorded["attributes"] if not hasattr(value, name)] == []
    found = answers.collect(value, sample, recorded["point"])
    changed = list(answers.differences(recorded["answers"], found, sample, stored=stored))
    assert not changed, "\n".join(changed)


@pytest.mark.parametrize(("commit", "file"), FILES)
def test_a_stored_object_loads_whole_and_answers_the_same(release, file):
    check(storage.load(release.records / file), file.partition(".")[0], release, stored=True)


# The latest release is enough, since it passed this against the one before.
@pytest.mark.parametrize("commit", COMMITS[-1:])
@pytest.mark.parametrize("name", [name for name in SAMPLES if not name.endswith("-solved")])
def test_a_new_object_has_the_same_attributes_and_answers(release, name):
    check(SAMPLES[name].make(), name, release, stored=False)

"""Records each release once, and shares the records among pytest's workers."""

import pytest

from compat.releases import COMMITS, Release, ReleaseFiles

_RELEASES = pytest.StashKey[dict]()


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        folders = config.workerinput["releases"]
        config.stash[_RELEASES] = {each: ReleaseFiles(each, folders[each]) for each in COMMITS}
        return
    config.stash[_RELEASES] = {}
    for commit in COMMITS:
        try:
            release = Release(commit)
        except LookupError as error:
            raise pytest.UsageError(str(error)) from None
        config.add_cleanup(release.close)
        config.stash[_RELEASES][commit] = release
        release.start_recording()


def pytest_configure_node(node):
    releases = node.config.stash[_RELEASES]
    node.workerinput["releases"] = {each: str(releases[each].folder) for each in COMMITS}


@pytest.fixture
def release(commit, pytestconfig):
    return pytestconfig.stash[_RELEASES][commit]


def pytest_generate_tests(metafunc):
    if "example" in metafunc.fixturenames:
        from compat.examples import code_of  # slow, and the controller does not need it

        by_code = {  # so that what two releases share runs once
            code: pytest.param(file, id=f"{commit}-{file.relative_to(release.source)}")
            for commit, release in metafunc.config.stash[_RELEASES].items()
            for pattern in ("README.md", "docs/*.md", "examples/*.ipynb", "problems/*.py")
            for file in sorted(release.source.glob(pattern))
            if (code := code_of(file))
        }
        metafunc.parametrize("example", by_code.values())

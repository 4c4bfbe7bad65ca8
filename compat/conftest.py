"""Runs each check once for each release."""

import pytest

from compat.releases import COMMITS, Release

_RELEASES = pytest.StashKey[list]()


def pytest_configure(config):
    config.stash[_RELEASES] = []
    for commit in COMMITS:
        try:
            release = Release(commit)
        except LookupError as error:
            raise pytest.UsageError(str(error)) from None
        config.add_cleanup(release.close)
        config.stash[_RELEASES].append(release)
        release.start_recording()


def pytest_generate_tests(metafunc):
    releases = metafunc.config.stash[_RELEASES]
    if "release" in metafunc.fixturenames:
        metafunc.parametrize("release", releases, ids=COMMITS)
    if "example" in metafunc.fixturenames:
        files = {
            f"{release.commit}-{file.relative_to(release.source)}": file
            for release in releases
            for pattern in ("README.md", "docs/*.md", "examples/*.ipynb", "problems/*.py")
            for file in sorted(release.source.glob(pattern))
            if file.suffix != ".md" or "```python" in file.read_text()
        }
        metafunc.parametrize("example", files.values(), ids=files.keys())

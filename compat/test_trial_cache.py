import shutil

import pytest

from compat import trials


@pytest.mark.parametrize("name", trials.EXPERIMENTS)
def test_every_stored_trial_is_reused(release, name, tmp_path):
    cache = shutil.copytree(release.records / "trials", tmp_path / "trials")
    old, new = release.recorded("trials")[name], trials.run(name, cache)
    # A trial that was fitted again has other seconds.
    assert old["method"][old["seconds"] != new["seconds"]].tolist() == []
    assert new[old.columns].equals(old)

import inspect
import shutil

import pytest

from compat import interface, trials
from compat.releases import COMMITS, offered_by

STORED = [(commit, name) for commit in COMMITS for name in offered_by(commit, trials.EXPERIMENTS)]


def add_an_argument(cls, monkeypatch):
    initialize, signature = cls.__init__, inspect.signature(cls.__init__)

    def with_argument(self, *args, added_later=0.5, **kwargs):
        initialize(self, *args, **kwargs)
        self.added_later = added_later

    added = inspect.signature(with_argument).parameters["added_later"]
    with_argument.__signature__ = signature.replace(
        parameters=list((dict(signature.parameters) | {added.name: added}).values())
    )
    monkeypatch.setattr(cls, "__init__", with_argument)


@pytest.mark.parametrize("grown", [False, True], ids=["as it is", "with a new argument"])
@pytest.mark.parametrize(("commit", "name"), STORED)
def test_every_stored_trial_is_reused(release, name, grown, tmp_path, monkeypatch):
    for value in interface.public_objects().values():
        if grown and hasattr(value, "get_params"):
            add_an_argument(value, monkeypatch)
            assert "added_later" in value._get_param_names()
    cache = shutil.copytree(release.records / "trials", tmp_path / "trials")
    old, new = release.recorded("trials")[name], trials.run(name, cache)
    # A trial that was fitted again has other seconds.
    assert old["method"][old["seconds"] != new["seconds"]].tolist() == []
    assert new[old.columns].equals(old)

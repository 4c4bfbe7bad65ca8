from dataclasses import replace

import pytest

from cvxprop.numerics.forms import driver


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

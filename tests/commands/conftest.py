import pytest

from cvxprop.cli import main


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, verb="label", file="in.csv"):
        status = main([verb, file, "--target", "label", *arguments])
        return status, "".join(capsys.readouterr())

    return run

"""The released commits, taken from git history and run in a subprocess."""

import os
import pickle
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

COMMITS = ["244f783"]

ROOT = Path(__file__).parents[1]
_SHIPPED = ["cvxprop", "README.md", "docs", "examples", "problems"]


class Release:
    def __init__(self, commit):
        self.commit = commit
        self._scratch = TemporaryDirectory(prefix="cvxprop-compat-")
        self.source = Path(self._scratch.name, "source")
        self._records = Path(self._scratch.name, "records")
        self._recorder = None
        self._export()

    def _export(self):
        command = ["git", "archive", self.commit, *_SHIPPED]
        archive = subprocess.run(command, cwd=ROOT, capture_output=True)
        if archive.returncode:
            raise LookupError(
                f"The released commit {self.commit} is not in this checkout's history. "
                "In a shallow clone, run: git fetch --unshallow\n" + archive.stderr.decode()
            )
        self.source.mkdir()
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=self.source, check=True)

    def start_recording(self):
        """Run `compat.record` on the release's code, beside the checks that need no record."""
        self._records.mkdir()
        with (self._records / "log").open("w") as log:
            self._recorder = subprocess.Popen(
                [sys.executable, "-W", "ignore", "-m", "compat.record", self.source],
                cwd=self._records,
                env=os.environ | {"PYTHONPATH": os.pathsep.join([str(self.source), str(ROOT)])},
                stdout=log,
                stderr=log,
            )

    @cached_property
    def records(self):
        """The folder that the release wrote."""
        if self._recorder.wait():
            log = (self._records / "log").read_text()
            raise RuntimeError(f"Release {self.commit} could not be recorded:\n{log}")
        return self._records

    def recorded(self, name):
        return pickle.loads((self.records / f"{name}.record").read_bytes())

    def close(self):
        if self._recorder is not None:
            self._recorder.kill()
            self._recorder.wait()
        self._scratch.cleanup()

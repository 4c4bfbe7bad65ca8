"""The released commits, taken from git history and run in a subprocess."""

import fcntl
import os
import pickle
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

COMMITS = FIRST, SECOND = ["244f783", "21a810b"]  # oldest first

ROOT = Path(__file__).parents[1]
_SHIPPED = ["cvxprop", "README.md", "docs", "examples", "problems"]


def offered_by(commit, cases):
    """The cases that a release can run. Each has `since`, the first release that can."""
    so_far = COMMITS[: COMMITS.index(commit) + 1]
    return {name: case for name, case in cases.items() if case.since in so_far}


class ReleaseFiles:
    """A release's source and records, which any process may read."""

    def __init__(self, commit, folder):
        self.commit, self.folder = commit, Path(folder)
        self.source, self._records = self.folder / "source", self.folder / "records"

    @cached_property
    def records(self):
        """The folder that the release wrote, once it has finished."""
        with (self._records / "log").open() as log:
            fcntl.flock(log, fcntl.LOCK_SH)
            if not (self._records / "finished").exists():
                raise RuntimeError(f"Release {self.commit} could not be recorded:\n{log.read()}")
        return self._records

    def recorded(self, name):
        return pickle.loads((self.records / f"{name}.record").read_bytes())


class Release(ReleaseFiles):
    """Makes those files in a temporary folder, which `close` removes."""

    def __init__(self, commit):
        self._scratch = TemporaryDirectory(prefix="cvxprop-compat-")
        super().__init__(commit, self._scratch.name)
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
            fcntl.flock(log, fcntl.LOCK_EX)  # the recorder inherits it, and holds it until it ends
            self._recorder = subprocess.Popen(
                [sys.executable, "-W", "ignore", "-m", "compat.record", self.commit, self.source],
                cwd=self._records,
                env=os.environ | {"PYTHONPATH": os.pathsep.join([str(self.source), str(ROOT)])},
                stdout=log,
                stderr=log,
            )

    def close(self):
        if self._recorder is not None:
            self._recorder.kill()
            self._recorder.wait()
        self._scratch.cleanup()

"""Runs the code in a release's pages, notebooks, problem book and docstrings."""

import doctest
import importlib
import json
import re
import sys
from pathlib import Path
from types import ModuleType

import cvxpy as cp
import matplotlib
import numpy as np
import pandas as pd

import cvxprop as cx
from compat import interface

matplotlib.use("Agg")
_PUBLIC = {name.rpartition(".")[2]: value for name, value in interface.public_objects().items()}
_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
# A released example of a slow statement that is now read, so it must be solved with no warning.
_NOW_FAST = {"cvxprop.PerformanceWarning": ("  True\n", "  Class...structured...optimal...\n")}


def code_of(file):
    text = file.read_text()
    if file.suffix == ".md":
        return "\n".join(_BLOCK.findall(text))
    if file.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
        return "\n".join("".join(cell["source"]) for cell in cells)
    return text


def run_file(file):
    """Run a file's code as this process's main script."""
    text = code_of(file)
    script = Path(f"{file.stem}_example.py").resolve()  # so that a traceback shows its lines
    script.write_text(text)
    main = sys.modules["__main__"] = ModuleType("__main__")
    exec(compile(text, script, "exec"), vars(main))


def docstrings():
    """The docstrings of public objects and their methods that hold an example, by name."""
    owners = {name: importlib.import_module(name) for name in interface.MODULES}
    for name, value in interface.public_objects().items():
        owners[name] = value
        for cls in value.__mro__ if isinstance(value, type) else ():
            if cls.__module__.startswith("cvxprop."):
                members = [m for m in vars(cls) if m[0] != "_" and interface.is_method(cls, m)]
                owners |= {f"{cls.__name__}.{m}": getattr(cls, m) for m in members}
    return {name: owner.__doc__ for name, owner in owners.items() if ">>>" in (owner.__doc__ or "")}


def run_docstrings(texts):
    """Run the examples with the names that docstrings may use, and check what they print."""
    failures, runner = [], doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    for name, text in texts.items():
        path = cx.Graph(np.eye(5, k=1) + np.eye(5, k=-1))
        names = {"cx": cx, "cp": cp, "np": np, "pd": pd, "path": path, "folder": Path.cwd()}
        names |= _PUBLIC | {"__name__": "__main__"}
        text = text.replace(*_NOW_FAST.get(name, ("", "")))
        test = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
        runner.run(test, out=failures.append)
    assert runner.tries
    assert not failures, "\n".join(failures)

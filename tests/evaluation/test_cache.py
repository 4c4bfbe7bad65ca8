"""The trial cache's keys follow the user's code, and nothing else."""

import importlib
import json
import os
import subprocess
import sys
from dataclasses import make_dataclass
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from cvxprop.estimators import HarmonicClassifier, PropagationClassifier
from cvxprop.evaluation import compare
from cvxprop.evaluation.fingerprint import fingerprint, format1
from tests.cases import blobs

X, _, TRUTH = blobs(30, spread=2.5)

HEADER = """\
import dataclasses, enum, functools, threading, types, typing
import cvxpy as cp, numba, numpy as np
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from cvxprop.estimators import HarmonicClassifier, PoissonClassifier, PropagationClassifier
"""
HELPERS = """\
import cvxpy as cp
WIDTH = EDITED
def loss(d): return cp.huber(d, WIDTH)
def steady(d): return cp.abs(d)
"""
MINE = "class Mine(HarmonicClassifier):\n"
LOSS = "def loss(d): return cp.huber(d, EDITED)\n"
CALLABLE = "class Loss:\n def __call__(self, d): return cp.huber(d, EDITED)\n"

# Each script makes a `value` that depends on EDITED, there or in the package's `helpers`.
EDITS = {
    "class attribute": MINE + " width = EDITED\nvalue = Mine()",
    "attribute of a base": MINE + " width = EDITED\nclass Sub(Mine): pass\nvalue = Sub()",
    "method of a mixin": (
        "class Mixin:\n def width(self): return EDITED\n"
        "class Mine(Mixin, HarmonicClassifier): pass\nvalue = Mine()"
    ),
    "built-in base": (
        "class Mine([HarmonicClassifier, PoissonClassifier][EDITED - 1]): pass\nvalue = Mine()"
    ),
    "class made by a call": "value = types.new_class('Mine', (), {}, lambda n: n.update(a=EDITED))",
    "nested class": MINE + " class Settings:\n  width = EDITED\nvalue = Mine()",
    "metaclass": "class Meta(type):\n width = EDITED\nclass value(metaclass=Meta): pass",
    **{
        name: MINE + f" @{name}\n def width(*_): return EDITED\nvalue = Mine()"
        for name in ("property", "staticmethod", "classmethod", "functools.cached_property")
    },
    "partial method": (
        MINE + " def f(self, a): return a\n g = functools.partialmethod(f, EDITED)\nvalue = Mine()"
    ),
    "method that calls super": (
        MINE + " lock = threading.Lock()\n"
        " def fit(self, X, y, weight=1): return super().fit(X * EDITED, y)\nvalue = Mine()"
    ),
    "class read by a loss": "class S:\n width = EDITED\nvalue = lambda d: cp.huber(d, S.width)",
    "callable instance": CALLABLE + "value = PropagationClassifier(edge_loss=Loss())",
    "bound method": CALLABLE + "value = Loss().__call__",
    "bound to a class": "class A:\n w = EDITED\n @classmethod\n def f(c): return c.w\nvalue = A.f",
    "state of an instance": "class A: pass\nvalue = A()\nvalue.width = EDITED",
    "state in slots": "class A:\n __slots__ = ['width']\nvalue = A()\nvalue.width = EDITED",
    "fitted state in an instance": (
        "class A: pass\nvalue = A()\nvalue.scaler = StandardScaler().fit([[0], [EDITED]])"
    ),
    "lambda in a dataclass": (
        "@dataclasses.dataclass\nclass A:\n"
        " f: typing.Callable = dataclasses.field(repr=False)\n"
        " more: list = dataclasses.field(default_factory=list)\n"
        "value = A(lambda d: EDITED * d)"
    ),
    "local class": (
        "def make():\n class A:\n  def __call__(self): return EDITED\n return A()\nvalue = make()"
    ),
    "named tuple": (
        "class A(typing.NamedTuple):\n a: int\n def f(self): return EDITED\nvalue = A(0)"
    ),
    "enum": "class Width(enum.Enum):\n NARROW = EDITED\nvalue = Width.NARROW",
    "function in a library's object": LOSS + "value = types.SimpleNamespace(loss=loss)",
    "function in a set": LOSS + "value = {loss, cp.abs, 'a', 'b'}",
    "function in a pipeline": (
        "from . import helpers\n"
        "value = make_pipeline(FunctionTransformer(lambda X: helpers.WIDTH), HarmonicClassifier())"
    ),
    "set of words": "value = lambda word: word in {'a', 'b', 'c', 'd', 'EDITED'}",
    "function attribute": "def value(d): return value.width\nvalue.width = EDITED",
    "module.loss": "from . import helpers\nvalue = lambda d: helpers.loss(d)",
    "module constant": "from . import helpers\nvalue = lambda d: cp.huber(d, helpers.WIDTH)",
    "pkg.mod.loss": "import PACKAGE.helpers\nvalue = lambda d: PACKAGE.helpers.loss(d)",
    "inner function": "from . import helpers\nvalue = lambda ds: [helpers.loss(d) for d in ds]",
    "enclosed module": (
        "def make():\n from . import helpers\n return lambda d: helpers.loss(d)\nvalue = make()"
    ),
    "module as a default": "from . import helpers\nvalue = lambda d, m=helpers: m.loss(d)",
    "module by getattr": "from . import helpers\nvalue = lambda d: getattr(helpers, 'loss')(d)",
    "inner import": "def value(d):\n import PACKAGE.helpers\n return PACKAGE.helpers.loss(d)",
    "inner import as": "def value(d):\n import PACKAGE.helpers as h\n return h.loss(d)",
    "inner from": "def value(d):\n from PACKAGE.helpers import steady, loss\n return loss(d)",
    "inner relative import": "def value(d):\n from . import helpers\n return helpers.WIDTH",
    **{
        name: f"@{name}\n{LOSS}value = loss"
        for name in ("functools.cache", "np.vectorize", "np.errstate(all='ignore')", "numba.njit")
    },
    "wrapper of a library function": (
        "@functools.wraps(accuracy_score)\ndef value(a, b): return EDITED * accuracy_score(a, b)"
    ),
    "mutual recursion": "def value(n): return other(n)\ndef other(n): return value(n - EDITED)",
    "unassigned closure": "def make():\n return lambda: EDITED * later\n later = 0\nvalue = make()",
}
HARMLESS = {
    "another function of the module": "from . import helpers\nvalue = lambda d: helpers.steady(d)",
    "another imported function": "def value(d):\n from .helpers import steady\n return steady(d)",
    "a global with an argument's name": MINE
    + " def f(self, y): return y\ny = EDITED\nvalue = Mine",
    "an import that fails": "def value():\n import absent_module\n return absent_module.x",
}


def write_package(folder, name, script, edited):
    (folder / name).mkdir(parents=True, exist_ok=True)
    for module, text in {"__init__": "", "helpers": HELPERS, "script": HEADER + script}.items():
        text = text.replace("EDITED", str(edited)).replace("PACKAGE", name)
        (folder / name / f"{module}.py").write_text(text)


def forget(package):
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Write a script into a package, and import its `value` anew."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(script, edited, folder=tmp_path):
        forget("project")
        write_package(folder, "project", script, edited)
        monkeypatch.syspath_prepend(folder)
        return importlib.import_module("project.script").value

    yield load
    forget("project")


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_changes_the_key_and_undoing_it_restores_the_key(name, load):
    first, edited, restored = (fingerprint(load(EDITS[name], number)) for number in (1, 2, 1))
    assert first == restored != edited


@pytest.mark.parametrize("name", HARMLESS)
def test_an_edit_elsewhere_keeps_the_key(name, load):
    assert fingerprint(load(HARMLESS[name], 1)) == fingerprint(load(HARMLESS[name], 2))


def test_keys_are_the_same_in_another_process(tmp_path):
    for number, script in enumerate(EDITS.values()):
        write_package(tmp_path, f"project{number}", script, 1)
    program = (
        "import importlib, json\n"
        "from cvxprop.evaluation.fingerprint import fingerprint\n"
        f"loaded = [importlib.import_module(f'project{{n}}.script') for n in range({len(EDITS)})]\n"
        "print(json.dumps([fingerprint(script.value) for script in loaded]))"
    )

    def keys(seed):
        paths = os.pathsep.join([str(Path(__file__).parents[2]), str(tmp_path)])
        environment = os.environ | {"PYTHONPATH": paths, "PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", program], env=environment)
        return dict(zip(EDITS, json.loads(printed), strict=True))

    assert keys("1") == keys("2")


@pytest.mark.parametrize("use", ["helpers.loss(d)", "type('Sub', (script.Mine,), {})"])
def test_an_installed_library_counts_by_name(use, load, tmp_path):
    keys = set()
    for number in (1, 2):
        load(EDITS["class attribute"], number, tmp_path / "site-packages")
        names = {name: importlib.import_module(f"project.{name}") for name in ("helpers", "script")}
        user = eval(f"lambda d: {use}", names | {"__name__": "__main__"})
        keys.add(fingerprint(user if "helpers" in use else user(0)))
    assert len(keys) == 1


@pytest.mark.parametrize(
    "loss",
    [cp.abs, np.abs, np.sum, lambda d: cp.huber(d, 0.1), lambda d: np.pi * X.std() * (d in {1, 2})],
)
def test_plain_functions_keep_their_format_1_keys(loss):
    model = PropagationClassifier(edge_loss=loss)
    assert fingerprint(model) == format1.hash_whole(format1.describe(model))


@pytest.mark.parametrize(
    "data",
    [pd.DataFrame({"a": ["x", "y"]}, dtype="category"), sp.csr_array(X), np.random.default_rng(0)],
    ids=["frame", "sparse", "generator"],
)
def test_a_librarys_objects_keep_their_format_1_keys(data):
    assert fingerprint(data) == format1.hash_whole(format1.describe(data))


@pytest.mark.parametrize("name", ["class attribute", "module.loss"])
def test_compare_runs_again_after_an_edit_only(name, load, tmp_path):
    seconds = []
    for number in (1, 2, 1):
        value = load(EDITS[name], number)
        model = value if hasattr(value, "fit") else PropagationClassifier(edge_loss=value)
        table = compare({"": model}, X, TRUTH, n_labeled=6, trials=1, cache=tmp_path / "cache")
        seconds.append(table["seconds"].item())
    assert seconds[0] == seconds[2] != seconds[1]


def test_a_gained_argument_counts_only_away_from_its_default():
    fields = [("damping", tuple, (0.5, "auto"))]
    defaults = [(name, object, value) for name, value in HarmonicClassifier().get_params().items()]
    Grown = make_dataclass("HarmonicClassifier", defaults + fields, bases=(HarmonicClassifier,))
    Grown.__module__ = HarmonicClassifier.__module__

    def key_of_subclass(base, **arguments):
        return fingerprint(type("Mine", (base,), {"__module__": __name__})(**arguments))

    assert fingerprint(Grown()) == fingerprint(HarmonicClassifier())
    assert fingerprint(Grown(damping=(float("0.5"), "auto"))) == fingerprint(Grown())
    assert fingerprint(Grown(damping=(0.6, "auto"))) != fingerprint(Grown())
    assert fingerprint(Grown(damping=np.ones(2))) != fingerprint(Grown())
    assert key_of_subclass(Grown) == key_of_subclass(HarmonicClassifier)
    assert key_of_subclass(Grown, damping=None) != key_of_subclass(Grown)

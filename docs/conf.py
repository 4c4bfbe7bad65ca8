"""Sphinx's settings, and an API page for each public name."""

import inspect
import shutil
from pathlib import Path

from sphinx.ext.autodoc.mock import mock

import cvxprop
from cvxprop.support.errors import is_in_cvxprop

project, release = "cvxprop", cvxprop.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
html_theme, html_title, html_show_copyright = "furo", "cvxprop", False
default_role, myst_heading_anchors = "literal", 3
autodoc_typehints, autodoc_member_order = "none", "bysource"
autodoc_mock_imports = ["torch"]
autosummary_generate = numpydoc_show_class_members = False


def subclasses(cls):
    for child in cls.__subclasses__():
        yield from (child, *subclasses(child))


def sections():
    """Each heading, with the module and the name of each of its entries."""
    names = {name: getattr(cvxprop, name) for name in cvxprop.__all__}
    modules = {name: value for name, value in names.items() if inspect.ismodule(value)}
    found = {title: [] for title in ("Graphs", "Problems", "Solving and checking", "Errors")}
    for name in sorted(names.keys() - modules.keys()):
        value = names[name]
        if name.endswith("_graph") or value.__module__.startswith("cvxprop.graphs"):
            title = "Graphs"
        elif inspect.isclass(value) and issubclass(value, cvxprop.Problem | Exception):
            title = "Errors" if issubclass(value, Exception) else "Problems"
        else:
            title = "Solving and checking"
        found[title].append(("cvxprop", name))
    found["What a solve returns"] = [
        (c.__module__, c.__name__) for c in subclasses(cvxprop.Solution)
    ]
    found["cvxprop.torch"] = [("cvxprop.torch", "Layer")]
    return found | {m.__name__: [(m.__name__, n) for n in m.__all__] for m in modules.values()}


def page(module, name):
    value = inspect.unwrap(getattr(__import__(module, fromlist=[name]), name))
    head = f"{name}\n{'=' * len(name)}\n\n.. currentmodule:: {module}\n\n"
    if not inspect.isclass(value):
        return f"{head}.. autofunction:: {name}\n"
    owners = [base for base in value.__mro__ if is_in_cvxprop(base.__module__)]
    members = sorted({key for base in owners for key in vars(base) if not key.startswith("_")})
    listed = [key for key in members if key not in getattr(value, "__dataclass_fields__", ())]
    shown = [key for key in listed if not key.endswith("_request")]  # scikit-learn's own
    return f"{head}.. autoclass:: {name}\n" + f"   :members: {', '.join(shown)}\n" * bool(shown)


def write_reference(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    lines = [
        "API reference",
        "=============",
        "",
        "In the examples, `cx` is `cvxprop`, `cp` is `cvxpy`, `np` is `numpy`, `pd` is `pandas`,",
        "`path` is a path of five nodes, and `folder` is an empty folder.",
        "",
    ]
    for title, entries in sections().items():
        lines += [
            title,
            "-" * len(title),
            "",
            ".. autosummary::",
            "   :toctree:",
            "   :nosignatures:",
            "",
        ]
        for module, name in entries:
            (folder / f"{module}.{name}.rst").write_text(page(module, name), "utf-8")
            lines.append(f"   ~{module}.{name}")
        lines.append("")
    (folder / "index.rst").write_text("\n".join(lines), "utf-8")


with mock(autodoc_mock_imports):
    write_reference(Path(__file__).with_name("api"))

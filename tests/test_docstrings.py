"""Every public class, function and method has a numpydoc docstring that `help()` can stand on."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

import cvxprop as cx


def members(value):
    return [getattr(value, name) for name in value.__all__] if inspect.ismodule(value) else [value]


def is_hook_override(cls, name):
    """Whether the method is a problem's version of a hook, which its base documents."""
    owners = [base for base in cls.__mro__ if name in vars(base)]
    return issubclass(cls, cx.Problem) and len(owners) > 1


def each(values):
    return pytest.mark.parametrize("value", values, ids=lambda value: value.__qualname__)


PUBLIC = list(dict.fromkeys(value for name in cx.__all__ for value in members(getattr(cx, name))))
CLASSES = [value for value in PUBLIC if inspect.isclass(value)]
METHODS = list(
    dict.fromkeys(
        inspect.unwrap(getattr(method, "__func__", method))
        for cls in CLASSES
        for name, method in inspect.getmembers(cls)
        if not name.startswith("_")
        and (inspect.isfunction(method) or inspect.ismethod(method))
        and method.__module__.startswith("cvxprop")
        and not is_hook_override(cls, name)
    )
)


def sections(value):
    """The text under each heading of the value's own docstring."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(value.__doc__), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def described_names(section):
    """The names of the entries that have a description under them."""
    heads = re.findall(r"^(\S.*)\n +\S", section, flags=re.M)
    return [name.lstrip("*") for head in heads for name in head.split(" : ")[0].split(", ")]


@each(PUBLIC + METHODS)
def test_each_parameter_is_described_in_order(value):
    if inspect.isclass(value) and issubclass(value, Exception | cx.Solution | cx.Report):
        assert "Parameters" not in sections(value)  # users get these, and do not make them
        return
    names = [name for name in inspect.signature(value).parameters if name not in ("self", "cls")]
    assert described_names(sections(value).get("Parameters", "")) == names


@each([value for value in PUBLIC + METHODS if inspect.isfunction(value)])
def test_a_result_is_described(value):
    described = bool(sections(value).keys() & {"Returns", "Yields"})
    assert described == (inspect.signature(value).return_annotation is not None)


@each(PUBLIC)
def test_there_is_an_example(value):
    assert ">>> " in sections(value).get("Examples", "")


@each([cls for cls in CLASSES if issubclass(cls, BaseEstimator)])
def test_an_estimator_lists_its_fitted_attributes(value):
    names = described_names(sections(value).get("Attributes", ""))
    assert names
    assert all(name.endswith("_") for name in names)


@each(PUBLIC + METHODS)
def test_no_source_is_named_as_if_the_reader_had_it_open(value):
    assert not re.search(r"\bthe\s+(thesis|paper)", value.__doc__, flags=re.IGNORECASE)


def test_estimators_work_when_python_strips_docstrings():
    code = "import cvxprop as cx; print(cx.baselines.NearestNeighbor(metric='cosine'))"
    command = [sys.executable, "-OO", "-c", code]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.stdout == "NearestNeighbor(metric='cosine')\n", done.stderr

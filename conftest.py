"""The names that the examples in docstrings may use without importing them."""

import cvxpy as cp
import numpy as np
import pytest

import cvxprop as cx


@pytest.fixture(autouse=True)
def _docstring_names(doctest_namespace):
    path = cx.Graph(np.eye(5, k=1) + np.eye(5, k=-1))
    doctest_namespace.update(cx=cx, cp=cp, np=np, path=path)

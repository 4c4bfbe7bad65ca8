"""The names that the examples in docstrings may use without importing them."""

from importlib.util import find_spec

import cvxpy as cp
import matplotlib
import numpy as np
import pandas as pd
import pytest

import cvxprop as cx

matplotlib.use("Agg")
collect_ignore = [] if find_spec("torch") else ["cvxprop/torch.py"]


@pytest.fixture(autouse=True)
def _docstring_names(doctest_namespace, tmp_path):
    path = cx.Graph(np.eye(5, k=1) + np.eye(5, k=-1))
    doctest_namespace.update(cx=cx, cp=cp, np=np, pd=pd, path=path, folder=tmp_path)

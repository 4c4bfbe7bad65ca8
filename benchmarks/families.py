"""Families of graphs at any size. Each takes about how many nodes to have, and gives `W`."""

import numpy as np
import scipy.sparse as sp
from scipy.ndimage import zoom
from scipy.spatial import Delaunay
from sklearn.datasets import load_sample_image

import cvxprop as cx
from benchmarks import data


def of_edges(first, second, weights=1.0):
    size = max(first.max(), second.max()) + 1
    ends = (first.astype(np.int32), second.astype(np.int32))
    W = sp.csr_array((np.broadcast_to(weights, first.shape), ends), shape=(size, size))
    return sp.csr_array(W + W.T)


def grid_edges(shape):
    nodes = np.arange(np.prod(shape)).reshape(shape)
    axes = range(len(shape))
    return [np.concatenate([np.delete(nodes, end, a).ravel() for a in axes]) for end in (-1, 0)]


def square_lattice(n):
    return of_edges(*grid_edges([round(n ** (1 / 2))] * 2))


def cubic_lattice(n):
    return of_edges(*grid_edges([round(n ** (1 / 3))] * 3))


def photograph(n, name="china.jpg"):
    """One of scikit-learn's two, in grey from 0 to 1."""
    grey = load_sample_image(name).mean(axis=2) / 255
    return zoom(grey, (n / grey.size) ** 0.5, order=1)


def of_image(grey, contrast, least):
    """The weights `exp(-contrast d^2) + least` of the random walker."""
    first, second = grid_edges(grey.shape)
    jumps = grey.take(first) - grey.take(second)
    return of_edges(first, second, np.exp(-contrast * jumps**2) + least)


def soft_photograph(n):
    return of_image(photograph(n, "flower.jpg"), 90, 1e-3)


def six_decades(n):
    return of_image(photograph(n), 900, 1e-6)


def ten_decades(n):
    return of_image(photograph(n), 3000, 1e-10)


def random_tree(n):
    children = np.arange(1, n)
    return of_edges(children, np.random.default_rng(0).integers(children))


def binary_tree(n):
    return of_edges(np.arange(1, n), np.arange(n - 1) // 2)


def star(n):
    return of_edges(np.arange(1, n), np.zeros(n - 1, int))


def mesh(n):
    """The Delaunay triangles of random points."""
    starts, others = Delaunay(np.random.default_rng(0).random((n, 2))).vertex_neighbor_vertices
    return cx.Graph(sp.csr_array((np.ones(len(others)), others, starts))).weights


def power_law(n):
    return data.power_law(n)[0]


def sparse_power_law(n):
    return data.power_law(n, links=2)[0]


def random_labels(n, classes=4):
    """Ten of each class."""
    return data.few_labels(np.arange(n) % classes, 10)


def strokes(shape):
    """A short line of one class in the middle of an image, and a long one of the other above."""
    y, (rows, columns) = np.full(shape, -1), shape
    y[rows // 2, 2 * columns // 5 : 3 * columns // 5], y[rows // 20, :] = 1, 0
    return y.ravel()

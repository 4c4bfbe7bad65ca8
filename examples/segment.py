"""Segment a photograph from a few strokes. The harmonic function is Grady's random walker."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import grid_to_graph

import cvxprop as cx

photograph = load_sample_image("china.jpg") / 255
shape, colours = photograph.shape[:2], photograph.reshape(-1, 3)
W = grid_to_graph(*shape)
W.data = np.exp(-300 * np.sum((colours[W.row] - colours[W.col]) ** 2, axis=1)) + 1e-6

strokes = np.full(shape, -1)
strokes[10:14, 20:600] = 0  # sky
strokes[90:340, 168:172] = strokes[170:390, 300:304] = 1  # pagoda
strokes[260:264, 380:520] = strokes[300:304, 5:60] = 2  # lake
strokes[400:404, 400:600] = strokes[400:404, 20:200] = strokes[215:255, 20:24] = 3  # trees
solution = cx.Harmonic(W, strokes.ravel()).solve()
print(solution)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
drawn = (np.ma.masked_less(strokes, 0), solution.labels.reshape(shape))
for ax, classes, alpha in zip((left, right), drawn, (1, 0.55), strict=True):
    ax.imshow(photograph)
    ax.imshow(classes, cmap="tab10", vmin=0, vmax=9, alpha=alpha, interpolation="nearest")
    ax.set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "segments.png", dpi=100)

"""Trains on scikit-learn's digits, races the NumPy reference, and draws filters and samples."""

import sys
import time

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import rbmfast
from rbmfast import reference

X = (load_digits().data > 7).astype(np.float32)
train, test = X[:1500], X[1500:]

rbm = rbmfast.RBM(48, random_state=0, verbose=True).fit(train)
print(f"log-likelihood of held-out digits: {rbm.log_likelihood(test).mean():.1f} nats")

# The same rule from the same start, in both implementations.
rule = {"algorithm": "pcd", "k": 5, "optimizer": "adam", "centered": True, "momentum": 0.9}
rule |= {"learning_rate": 0.01, "weight_decay": 0.001, "batch_size": 100, "n_epochs": 100}
start = rbmfast.RBM(48, n_epochs=0, random_state=0).fit(train)
twin = reference.RBM(start.weights_.copy(), start.visible_bias_.copy(), start.hidden_bias_.copy())
clock = [time.perf_counter()]
rbmfast.RBM(48, random_state=0, **rule).fit(train)
clock.append(time.perf_counter())
reference.fit(twin, train, np.random.default_rng(0), **rule)
ours, theirs = np.diff([*clock, time.perf_counter()])
print(f"100 epochs: {ours:.2f} s, against {theirs:.2f} s in NumPy: {theirs / ours:.1f}x")


def mosaic(images):
    """48 images of 8 by 8 pixels, in 6 rows with gaps."""
    padded = np.pad(
        images.reshape(6, 8, 8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan
    )
    return padded.transpose(0, 2, 1, 3).reshape(60, 80)


figure = Figure(figsize=(9, 3.7), layout="constrained")
filters, samples = figure.subplots(1, 2)
reach = np.quantile(abs(rbm.weights_), 0.995)
filters.imshow(mosaic(rbm.weights_.T), cmap="RdBu_r", vmin=-reach, vmax=reach)
samples.imshow(mosaic(rbm.reconstruct(rbm.sample(48))), cmap="Greys")
for axes, title in ((filters, "Filters"), (samples, "Samples, as pixel probabilities")):
    axes.set_title(title)
    axes.set_axis_off()
path = sys.argv[1] if len(sys.argv) > 1 else "demo.png"
figure.savefig(path, dpi=100)
print(f"wrote {path}")

"""Whole fits on binary MNIST, each at its own defaults."""

import time

import public_data as data
from sklearn.neural_network import BernoulliRBM

import rbmfast.sklearn

X = data.binary(data.arguments(__doc__).parse_args().data, "mnist")
for name, model in (
    ("rbmfast.RBM", rbmfast.RBM()),
    ("rbmfast.sklearn.BernoulliRBM", rbmfast.sklearn.BernoulliRBM()),
    ("scikit-learn's BernoulliRBM, in float32", BernoulliRBM()),
):
    rows = X.astype("float32") if "float32" in name else X
    start = time.perf_counter()
    model.fit(rows)
    print(f"{name}: {time.perf_counter() - start:.1f} s", flush=True)

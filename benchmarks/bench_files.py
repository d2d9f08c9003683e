"""Saving and loading, beside NumPy on the arrays of the same file."""

import os

import numpy as np
import pytest

import rbmfast

rng = np.random.default_rng(0)
X = (rng.random((100, 2000)) < 0.2).astype(np.uint8)
N_SPINS = 300_000

MODELS = {
    "small RBM": lambda: rbmfast.RBM(16, n_epochs=1).fit(X[:, :50]),
    "large RBM": lambda: rbmfast.RBM(1500, n_epochs=1).fit(X),
    "classifier": lambda: rbmfast.DBNClassifier(
        [1000, 500], n_epochs=1, rbm_settings={"n_epochs": 1}
    ).fit(X, X[:, 0]),
    "Ising ring": lambda: rbmfast.BoltzmannMachine.from_ising(
        np.zeros(N_SPINS), {(i, (i + 1) % N_SPINS): 1.0 for i in range(N_SPINS)}
    ),
}


@pytest.fixture(scope="module", params=MODELS)
def saved(request, tmp_path_factory):
    model, path = MODELS[request.param](), tmp_path_factory.mktemp("files") / "model"
    model.save(path)
    return model, path


def arrays_in(path):
    with np.load(path) as archive:
        return [archive[name] for name in archive if name != "rbmfast.json"]


def test_save(race, saved):
    model, path = saved
    arrays = arrays_in(path)

    def savez():
        with path.with_suffix(".npz").open("wb") as file:
            np.savez(file, *arrays)
            file.flush()
            os.fsync(file.fileno())

    race(lambda: model.save(path), numpy=savez)


def test_load(race, saved):
    race(lambda: rbmfast.load(saved[1]), numpy=lambda: arrays_in(saved[1]))

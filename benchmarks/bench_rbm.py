"""RBM jobs. Every opponent gets float32 data, converted beforehand."""

import numpy as np
import public_data as data
import pytest
from sklearn.neural_network import BernoulliRBM

from rbmfast import RBM, reference
from rbmfast._restricted.ladder import Ladder
from rbmfast._restricted.paths import tempering_path
from rbmfast._restricted.queries import MEAN_CHAINS, MEAN_STEPS
from rbmfast.reference import units

PLAIN = {
    "algorithm": "pcd",
    "k": 1,
    "optimizer": "sgd",
    "centered": False,
    "momentum": 0.0,
    "weight_decay": 0.0,
    "learning_rate": 0.05,
    "batch_size": 100,
    "n_epochs": 1,
}
SMALL_BATCH = {"batch_size": 10, "learning_rate": 0.02}
ADAM = {"optimizer": "adam", "momentum": 0.9, "learning_rate": 0.001}
CLASSIC = {"algorithm": "cd", "momentum": 0.9, "learning_rate": 0.01, "weight_decay": 2e-4}


def mnist(n_rows=None, n_columns=None):
    return lambda folder: data.binary(folder, "mnist")[:n_rows, :n_columns].copy()


def standard_faces(folder):
    X = data.faces(folder).astype(np.float32)
    return (X - X.mean(0)) / X.std(0)


# job: (data, hidden units, settings other than PLAIN)
FITS = {
    "PCD-1, 784 x 500": (mnist(), 500, {}),
    "PCD-1, 784 x 256, batch 10": (mnist(30_000), 256, SMALL_BATCH),
    "PCD-10, 784 x 500": (mnist(12_000), 500, {"k": 10}),
    "PCD-1, Adam": (mnist(30_000), 500, ADAM),
    "PCD-5, Adam, centred": (mnist(12_000), 256, ADAM | {"k": 5, "centered": True}),
    "CD-1, momentum and decay": (mnist(), 500, CLASSIC),
    "PCD-1, grey pixels": (lambda folder: data.grey(folder)[:30_000] / np.float32(255), 500, {}),
    "PCD-1, 69 x 32, batch 10": (
        lambda f: data.binary(f, "plants"),
        32,
        SMALL_BATCH | {"n_epochs": 3},
    ),
    "PCD-1, 613 x 331, batch 73": (mnist(30_000, 613), 331, {"batch_size": 73}),
    "PCD-1, 55% on": (lambda folder: data.binary(folder, "caltech"), 500, {"n_epochs": 5}),
    "PCD-1, 784 x 2000": (mnist(12_000), 2000, {}),
    "CD-1, Gaussian, 560 x 256": (
        standard_faces,
        256,
        CLASSIC | {"visible": "gaussian", "learning_rate": 0.002, "n_epochs": 20},
    ),
    "PCD-1, categorical, 53 x 21 x 100": (
        data.proteins,
        100,
        {"visible": "categorical", "n_epochs": 3},
    ),
}
IN_SCIKIT_LEARN = [job for job, fit in FITS.items() if fit[2].keys() <= {*SMALL_BATCH, "n_epochs"}]


def twin(rbm, visible=None):
    arrays = (np.array(x, np.float32) for x in (rbm.weights_, rbm.visible_bias_, rbm.hidden_bias_))
    return reference.RBM(*arrays, visible or units.Bernoulli())


@pytest.mark.parametrize(
    ("job", "contender"),
    [
        (job, contender)
        for job in FITS
        for contender in ["rbmfast", "reference", *["scikit-learn"] * (job in IN_SCIKIT_LEARN)]
    ],
)
def test_fit(race, folder, job, contender):
    rows, n_hidden, changes = FITS[job]
    X, settings, rng = rows(folder), PLAIN | changes, np.random.default_rng(0)
    visible = settings.pop("visible", "bernoulli")
    kind = {"gaussian": units.Gaussian(), "categorical": units.Categorical(21)}.get(visible)
    states = kind.one_hot(X, np.float32) if visible == "categorical" else X.astype(np.float32)
    ours = RBM(n_hidden, visible=visible, n_categories=21, random_state=0, **settings)
    start = RBM(**ours.get_params() | {"n_epochs": 0}).fit(X)
    theirs = BernoulliRBM(
        n_hidden,
        learning_rate=settings["learning_rate"],
        batch_size=settings["batch_size"],
        n_iter=settings["n_epochs"],
    )
    jobs = {
        "rbmfast": lambda: ours.fit(X),
        "reference": lambda: reference.fit(twin(start, kind), states, rng, **settings),
        "scikit-learn": lambda: theirs.fit(states),
    }
    race(job, contender, jobs[contender])


@pytest.fixture(scope="module")
def trained(folder):
    return RBM(500, random_state=0, **PLAIN | {"n_epochs": 10}).fit(data.binary(folder, "mnist"))


@pytest.fixture(scope="module")
def X(folder):
    return data.binary(folder, "mnist").astype(np.float32)


@pytest.fixture(scope="module")
def models(trained):
    ref, sklearn = twin(trained), BernoulliRBM(500, random_state=0)
    sklearn.components_ = ref.weights.T.copy()
    sklearn.intercept_visible_, sklearn.intercept_hidden_ = ref.visible_bias, ref.hidden_bias
    return {"rbmfast": trained, "reference": ref, "scikit-learn": sklearn}


all_three = pytest.mark.parametrize("contender", ["rbmfast", "reference", "scikit-learn"])
both = pytest.mark.parametrize("contender", ["rbmfast", "reference"])


@all_three
def test_gibbs(race, models, X, contender):
    model, rng = models[contender], np.random.default_rng(0)

    def step_by_step(v=X[:1000]):
        for _ in range(100):
            v = model.gibbs(v).astype(np.float32)

    jobs = {
        "rbmfast": lambda: model.gibbs(X[:1000], 100),
        "reference": lambda: model.gibbs(X[:1000], 100, rng),
        "scikit-learn": step_by_step,
    }
    race("gibbs, 1000 rows x 100 steps", contender, jobs[contender])


@all_three
def test_transform(race, models, X, contender):
    race("transform, 60000 rows", contender, lambda: models[contender].transform(X))


@all_three
def test_transform_one_row(race, models, X, contender):
    transform = models[contender].transform
    race("transform, one row x 2000", contender, lambda: list(map(transform, X[:2000, None])))


@both
def test_ais(race, models, contender):
    model, rng = models[contender], np.random.default_rng(0)
    jobs = {
        "rbmfast": lambda: model.log_partition("ais", 100, 1000),
        "reference": lambda: model.ais(model.visible_bias, 100, 1000, rng),
    }
    race("AIS, 100 chains x 1000 steps", contender, jobs[contender])


@both
def test_exact(race, trained, contender):
    arrays = trained.weights_[:, :18].copy(), trained.visible_bias_, trained.hidden_bias_[:18]
    build = RBM.from_parameters if contender == "rbmfast" else reference.RBM
    race("exact log Z, 784 x 18", contender, lambda: build(*arrays).log_partition())


@both
def test_tempering(race, models, contender):
    model, rng = models[contender], np.random.default_rng(0)
    betas = np.linspace(0, 1, 32, dtype=np.float32)

    def on_a_fixed_ladder():  # `sample` would choose its own amount of work
        engine = Ladder(8, betas).engine(tempering_path(model._learned), 200, model._threads)
        engine.advance((0, 0), 1, 200)

    jobs = {
        "rbmfast": on_a_fixed_ladder,
        "reference": lambda: model.temper(np.zeros((32, 8, 784), np.float32), betas, 200, rng),
    }
    race("tempering, 8 x 32 rungs x 200 sweeps", contender, jobs[contender])


@both
def test_impute(race, models, X, contender):
    model, rng = models[contender], np.random.default_rng(0)
    holes = np.where(rng.random((200, 784)) < 0.5, np.float32("nan"), X[:200])
    jobs = {
        "rbmfast": lambda: model.impute(holes),
        "reference": lambda: model.impute(holes, MEAN_CHAINS, MEAN_STEPS, rng),
    }
    race("impute, 200 rows half missing", contender, jobs[contender])


@both
def test_pseudo_likelihood(race, models, X, contender):
    score = models[contender].pseudo_likelihood
    race("pseudo-likelihood, 1000 rows", contender, lambda: score(X[:1000]))

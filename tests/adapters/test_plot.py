import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rbmfast import DBN, RBM, BoltzmannMachine, plot

X = (np.random.default_rng(0).random((30, 6)) < 0.4).astype(float)
rbm = RBM(4, n_epochs=3).fit(X, validation=X)


@pytest.fixture
def ax():
    plt.switch_backend("agg")
    yield plt.subplots()[1]
    plt.close("all")


def cell(ax, down, across):
    return ax.images[0].get_array()[3 * down :, 4 * across :][:2, :3].ravel()


def test_filters(ax):
    assert plot.filters(rbm, (2, 3), ax=ax) is ax
    assert_allclose(cell(ax, 1, 0), rbm.weights_[:, 2])
    stack = DBN([4, 2], rbm_settings={"n_epochs": 1}).fit(X)
    assert_allclose(cell(plot.filters(stack, (2, 3)), 0, 1), stack.rbms_[0].weights_[:, 1])


def test_samples_and_reconstructions(ax):
    assert_allclose(cell(plot.samples(X, (2, 3), n=5), 2, 0), X[4])
    plot.reconstructions(rbm, X, (2, 3), n=3, ax=ax)
    assert_allclose(cell(ax, 0, 2), X[2])
    assert_allclose(cell(ax, 1, 2), rbm.reconstruct(X)[2], atol=1e-6)
    with pytest.raises(ValueError, match="shape"):
        plot.samples(X)


def test_history(ax):
    line = plot.history(rbm, ax=ax).lines[0]
    assert list(line.get_ydata()) == [
        record["validation_log_likelihood"] for record in rbm.history_
    ]
    assert plot.history(BoltzmannMachine(n_epochs=2).fit(X)).get_ylabel() == "kl divergence"


def test_annealing(ax):
    trace = []
    result = BoltzmannMachine.from_ising(np.ones(6), np.triu(X[:6], 1)).anneal(
        4, 200, callback=trace.append
    )
    assert plot.annealing(trace, ax=ax).lines[0].get_xydata()[-1].tolist() == [
        200,
        result.energies.mean(),
    ]


def test_hinton(ax):
    squares = plot.hinton([[4, 0], [-1, 0]], ax=ax).collections[0]
    big, small = (path.get_extents().width for path in squares.get_paths())
    assert big == pytest.approx(2 * small)
    assert squares.get_facecolors()[:, 0].tolist() == [1, 0]

import numpy as np
import pandas as pd
import pytest
from models import DISCRETE, MIXED, Exact, binary_rows, random_rbm, twin, typed_rbm
from numpy.testing import assert_allclose, assert_array_equal

from rbmfast import RBM
from rbmfast._restricted import queries


def with_holes(V, share=0.4, seed=0):
    return np.where(np.random.default_rng(seed).random(V.shape) < share, np.nan, V)


def expected_imputation(exact, row):
    states, p = exact.given(row)
    out = p @ states
    for column, kind in enumerate(exact.types):
        if kind == "categorical":
            out[column] = np.bincount(states[:, column].astype(int), p).argmax()
    return out


@pytest.mark.parametrize(
    ("types", "n_hidden", "hidden"),
    [
        (MIXED, 3, "bernoulli"),
        (MIXED, 9, "spin"),
        (DISCRETE, 70, "bernoulli"),
        (DISCRETE, 4, "relu"),
    ],
)
def test_missing_values_are_marginalised_exactly(isa, types, n_hidden, hidden):
    rbm = typed_rbm(types, n_hidden, hidden, 1.2 / n_hidden**0.5)
    exact = Exact(rbm)
    V = with_holes(exact.draw(20))
    V[0] = np.nan
    hidden_means = [p @ exact.hidden_means(states) for states, p in map(exact.given, V)]
    assert_allclose(rbm.transform(V), hidden_means, atol=1e-4)
    assert_allclose(rbm.reconstruct(V), rbm.inverse_transform(hidden_means), atol=1e-4)
    assert_allclose(rbm.impute(V), [expected_imputation(exact, row) for row in V], atol=1e-4)
    assert_allclose(rbm.log_likelihood(V), [exact.log_likelihood(row) for row in V], atol=1e-4)
    assert_allclose(
        rbm.pseudo_likelihood(V), [exact.pseudo_likelihood(row) for row in V], atol=2e-4
    )


@pytest.fixture
def by_chains(monkeypatch):
    monkeypatch.setattr(queries, "EXACT_MEANS", 0)
    monkeypatch.setattr(queries, "EXACT_SCORES", 0)


@pytest.mark.parametrize("hidden", ["bernoulli", "relu", "gaussian"])
def test_chains_come_close_to_the_exact_sums(isa, by_chains, hidden):
    rbm = typed_rbm(MIXED, 3, hidden, 0.4)
    exact = Exact(rbm)
    V = with_holes(exact.draw(20))
    hidden_means = [p @ exact.hidden_means(states) for states, p in map(exact.given, V)]
    assert_allclose(rbm.transform(V), hidden_means, atol=0.05)
    expected = np.array([expected_imputation(exact, row) for row in V])
    assert_allclose(rbm.impute(V)[:, 1:4], expected[:, 1:4], atol=0.06)
    assert_allclose(
        rbm.log_likelihood(V, exact.log_z), [exact.log_likelihood(row) for row in V], atol=0.08
    )


@pytest.mark.parametrize("n_hidden", [2, 8, 70])
@pytest.mark.parametrize("chains", [False, True])
def test_draws_have_the_conditional_distribution(request, n_hidden, chains):
    if chains:
        request.getfixturevalue("by_chains")
    rbm = typed_rbm(DISCRETE * 2, n_hidden, scale=1.2 / n_hidden**0.5)
    exact = Exact(rbm)
    row = np.array([1, np.nan, 0, *[np.nan] * 7])
    exact.assert_drawn(
        rbm.impute(np.tile(row, (3000, 1)), draw=True, n_steps=10), *exact.given(row)
    )


def test_a_rows_result_depends_on_that_row_alone():
    rbm, X = random_rbm(90, 70, 0.3), with_holes(binary_rows(12, 90))
    for method in (rbm.transform, rbm.impute, rbm.free_energy):
        assert_array_equal(method(X)[[7, 3]], method(X[[7, 3]]))


def test_large_models_agree_with_the_reference(rng):
    rbm, X = random_rbm(90, 70, 0.2), with_holes(binary_rows(5, 90))
    assert_allclose(rbm.impute(X), twin(rbm).impute(X, 50, 100, rng), atol=0.05)
    with pytest.raises(ValueError, match="too many"):
        rbm.pseudo_likelihood(X)


@pytest.mark.parametrize("draw", [False, True])
def test_observed_values_never_change(rng, draw):
    X = rng.normal(1e6, 0.1, (50, 4))
    X[:, 0] = rng.random(50)
    holes = with_holes(X)
    rbm = RBM(3, visible=["bernoulli", *["gaussian"] * 3], n_epochs=20, random_state=0).fit(holes)
    filled = rbm.impute(holes, draw=draw)
    assert_array_equal(filled[~np.isnan(holes)], X[~np.isnan(holes)])
    assert abs(filled - X).max() <= 1


def test_missing_is_not_zero():
    rbm = random_rbm(3, 2)
    assert abs(rbm.transform([[1, np.nan, 0]]) - rbm.transform([[1, 0, 0]])).max() > 0.01


def test_other_spellings_of_missing():
    rbm = random_rbm(3, 2)
    for X in (
        [[1, None, 0]],
        np.ma.masked_equal([[1, 7, 0]], 7),
        pd.DataFrame([[1, None, 0]], dtype="Int8"),
    ):
        assert_array_equal(rbm.transform(X), rbm.transform([[1, np.nan, 0]]))


@pytest.mark.parametrize("algorithm", ["cd", "pcd", "tempering"])
def test_training_marginalises_missing_values(algorithm):
    exact = Exact(random_rbm(8, 3, 2, seed=2))
    X = exact.draw(6000)
    holes = with_holes(X)
    holes[:, 0] = np.where((X[:, 1] == 1) & ~np.isnan(holes[:, 1]), np.nan, holes[:, 0])
    rbm = RBM(6, algorithm=algorithm, k=3, n_epochs=30, random_state=0).fit(holes)
    divergence = exact.p @ (np.log(exact.p) - rbm.log_likelihood(exact.states))
    assert divergence < 0.04


def test_a_column_that_is_all_missing():
    X = np.c_[binary_rows(50, 2), np.full((50, 3), np.nan)]
    types = ["bernoulli"] * 3 + ["gaussian", "categorical"]
    assert np.isfinite(RBM(2, visible=types, n_epochs=20).fit(X).impute(X)).all()


def test_states_cannot_be_missing():
    rbm = random_rbm(3, 2)
    for call in (
        lambda: rbm.gibbs([[1, np.nan, 0]]),
        lambda: rbm.energy([[1, np.nan, 0]], [[0, 1]]),
        lambda: rbm.energy([[1, 1, 0]], [[0, np.nan]]),
        lambda: rbm.inverse_transform([[0, np.nan]]),
    ):
        with pytest.raises(ValueError, match="nan in row 0, column 1"):
            call()

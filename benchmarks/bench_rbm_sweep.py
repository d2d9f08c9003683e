"""Every method of the RBM, over shapes, densities and forms of data that it was not tuned to."""

import numpy as np
import pytest
from generated import Case
from rbm_opponents import Reference, chains_and_steps, jobs

from rbmfast import RBM, reference
from rbmfast._restricted.recipe import PLAIN_RULE

QUERIES = [
    Case(1, 6, 2, 0.5),
    Case(1, 1009, 257, 0.3, "float64"),
    Case(1, 50_000, 101, 0.001, "sparse"),
    Case(7, 211, 4096, 0.5),
    Case(97, 101, 53, 0.3),
    Case(1_000_000, 6, 2, 0.5, "uint8"),
    Case(200_000, 31, 17, 0.05),
    Case(3001, 1009, 2, 0.5),
    Case(2003, 13, 1021, 0.5, "float64"),
    Case(2003, 997, 307, 0.5),
    Case(2003, 997, 307, 0.95, "uint8"),
    Case(2003, 997, 307, 0.3, saturated=True),
    Case(2003, 997, 307, 0.2, "grey"),
    Case(307, 2003, 4096, 0.02, "uint8"),
    Case(307, 50_000, 101, 0.001, "sparse"),
    Case(2003, 4999, 211, 0.01, "tfidf"),
]
FORMS = [
    Case(10_007, 503, 127, 0.2, form) for form in ("int64", "Fortran", "pandas", "polars", "sparse")
] + [Case(20_011, 50_000, 211, 0.001, form) for form in ("sparse", "tfidf")]

# With a batch size.
FITS = [
    (Case(1, 6, 2, 0.5), 1),
    (Case(1009, 6, 2, 0.5), 1),
    (Case(503, 503, 127, 0.2, "uint8"), 1),
    (Case(2003, 101, 53, 0.3, "float64"), 7),
    (Case(1_000_000, 6, 2, 0.5, "uint8"), 2000),
    (Case(20_011, 31, 17, 0.05), 64),
    (Case(6007, 1009, 2, 0.5), 101),
    (Case(6007, 13, 1021, 0.5), 101),
    (Case(3001, 997, 307, 0.5), 32),
    (Case(6007, 997, 307, 0.5), 2000),
    (Case(3001, 997, 307, 0.95, "uint8"), 128),
    (Case(3001, 997, 307, 0.2, "grey"), 128),
    (Case(3001, 997, 307, 0.2, "pandas"), 128),
    (Case(512, 2003, 4096, 0.02, "uint8"), 128),
    (Case(512, 50_000, 101, 0.001, "sparse"), 64),
    (Case(2003, 4999, 211, 0.01, "tfidf"), 101),
]


def cases(some):
    return pytest.mark.parametrize("case", some, ids=str)


def contest(race, case, method, *arguments):
    rbm = case.model()
    race(lambda: getattr(rbm, method)(*arguments), **jobs(rbm, method, *arguments))


@cases(QUERIES + FORMS)
def test_transform(race, case):
    contest(race, case, "transform", case.rows())


@cases([case for case in QUERIES if case.form in ("float32", "sparse")])
def test_inverse_transform(race, case):
    contest(race, case, "inverse_transform", case.hidden_rows())


@cases(QUERIES)
def test_reconstruct(race, case):
    contest(race, case, "reconstruct", case.rows())


@cases(QUERIES)
def test_gibbs(race, case):
    contest(race, case, "gibbs", case.rows(), 2)


@cases(QUERIES)
def test_free_energy(race, case):
    contest(race, case, "free_energy", case.rows())


@cases(QUERIES[::2])
def test_energy(race, case):
    contest(race, case, "energy", case.rows(), case.hidden_rows())


@cases([Case(1, 6, 2, 0.5), Case(3001, 6, 2, 0.5), Case(101, 997, 307, 0.3, saturated=True)])
def test_pseudo_likelihood(race, case):
    contest(race, case, "pseudo_likelihood", case.rows())


@cases([Case(1, 6, 2, 0.5), Case(2003, 997, 13, 0.3)])
def test_log_likelihood(race, case):
    """log Z is known to both beforehand."""
    rbm, X = case.model(), case.rows()
    rbm.log_partition()
    race(lambda: rbm.log_likelihood(X), **jobs(rbm, "free_energy", X))


@cases([Case(1, 6, 2, 0.5), Case(1, 31, 17, 0.3), Case(1, 4999, 11, 0.01, saturated=True)])
def test_exact_log_partition(race, case):
    contest(race, case, "log_partition", "exact")


@cases([Case(2, 6, 2, 0.5), Case(1009, 101, 53, 0.3), Case(31, 997, 1021, 0.5, saturated=True)])
def test_ais(race, case):
    contest(race, case, "log_partition", "ais", case.n_rows, 100)


@cases([Case(1, 6, 2, 0.5), Case(1_000_000, 6, 2, 0.5), Case(10_007, 997, 13, 0.3)])
def test_exact_sample(race, case):
    contest(race, case, "sample", case.n_rows)


@cases([Case(1, 101, 53, 0.3), Case(1009, 6, 2, 0.5), Case(31, 997, 307, 0.5)])
def test_impute(race, case):
    """rbmfast sums the smallest model exactly. The reference gets 16 chains of 16 steps there."""
    rbm, X = case.model(), case.rows()
    X[np.random.default_rng(3).random(X.shape) < 0.3] = np.nan
    effort = chains_and_steps(rbm) if case.n_hidden > 2 else (16, 16)
    race(lambda: rbm.impute(X), **jobs(rbm, "impute", X, *effort))


def plain(case, batch_size):
    settings = {"algorithm": "pcd", "learning_rate": 0.01, "n_epochs": 1, "random_state": 0}
    return RBM(case.n_hidden, batch_size=batch_size, n_chains=batch_size, **settings, **PLAIN_RULE)


def fits(rbm, X):
    """The opponents are spared making their first weights."""
    opponents = jobs(rbm.fit(X), "fit", X, rbm.batch_size, rbm.learning_rate)
    # rbms divides by the gradient's norm, which one row can leave at zero.
    return opponents | {"rbms": None} if rbm.batch_size == 1 else opponents


@pytest.mark.parametrize(("case", "batch_size"), FITS, ids=str)
def test_fit(race, case, batch_size):
    rbm, X = plain(case, batch_size), case.rows()
    race(lambda: rbm.fit(X), **fits(rbm, X))


@cases([Case(1, 6, 2, 0.5), Case(10, 101, 53, 0.3), Case(101, 997, 307, 0.2)])
def test_partial_fit(race, case):
    rbm, X = plain(case, case.n_rows), case.rows()
    race(lambda: rbm.partial_fit(X), **fits(rbm, X))


@cases([Case(3001, 101, 53, 0.3), Case(1009, 997, 307, 0.3, saturated=True)])
def test_default_rule(race, case):
    """Centred Adam, on from a model whose gradients may be denormal."""
    settings = {"algorithm": "pcd", "k": 5, "learning_rate": 1e-3, "weight_decay": 1e-4}
    rbm, X = case.model().set_params(**settings), case.rows()
    twin = Reference.of(rbm)
    race(
        lambda: rbm.partial_fit(X),
        reference=lambda: reference.fit(
            twin.model, X, twin.rng, optimizer="adam", centered=True, **settings
        ),
    )

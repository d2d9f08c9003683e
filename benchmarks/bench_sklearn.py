"""Every method of the BernoulliRBM drop-in beside the original, and the RBM as an estimator."""

import pytest
from generated import Case
from rbm_opponents import jobs
from sklearn import neural_network

from rbmfast import sklearn

CASES = [
    Case(1, 6, 2, 0.5, "float64"),
    Case(1, 997, 307, 0.2),
    Case(10, 101, 53, 0.3, "float64"),
    Case(101, 997, 307, 0.2),
    Case(2003, 503, 127, 0.5, "float64"),
    Case(100_003, 31, 17, 0.05, "uint8"),
    Case(307, 50_000, 101, 0.001, "sparse"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("method", ["fit", "partial_fit", "transform", "gibbs", "score_samples"])
def test_drop_in(race, case, method):
    X = case.rows()
    settings = {"n_iter": 1, "batch_size": min(case.n_rows, 101), "random_state": 0}
    if method == "partial_fit":  # the original needs as many chains as rows
        settings["batch_size"] = case.n_rows
    ours, theirs = (
        getattr(module.BernoulliRBM(case.n_hidden, learning_rate=0.01, **settings).fit(X), method)
        for module in (sklearn, neural_network)
    )
    race(lambda: ours(X), **{"scikit-learn": lambda: theirs(X)})


@pytest.mark.parametrize("case", CASES, ids=str)
def test_estimator_transform(race, case):
    rbm, X = case.model(sklearn.RBM), case.rows()
    race(lambda: rbm.transform(X), **{"scikit-learn": jobs(rbm, "transform", X)["scikit-learn"]})

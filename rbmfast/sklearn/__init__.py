"""scikit-learn estimators. They need the `sklearn` extra."""

from ._bernoulli import BernoulliRBM
from ._native import DBN, RBM, DBNClassifier, DBNRegressor, DeepAutoencoder, RBMImputer

__all__ = [
    "DBN",
    "RBM",
    "BernoulliRBM",
    "DBNClassifier",
    "DBNRegressor",
    "DeepAutoencoder",
    "RBMImputer",
]

"""scikit-learn estimators. They need the `sklearn` extra."""

from ._bernoulli import BernoulliRBM

__all__ = ["BernoulliRBM"]

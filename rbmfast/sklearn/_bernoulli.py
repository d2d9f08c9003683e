"""A drop-in for scikit-learn's BernoulliRBM."""

import time
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._checks import integer, number
from .._restricted.model import RBM
from .._restricted.recipe import PLAIN_RULE


class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """docs/scikit-learn.md lists where this deliberately differs from the original.

    The public attributes are the model. Users may assign or edit them, so the engine's copy is
    used only while it matches them.
    """

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Trains by persistent contrastive divergence, for `n_iter` shuffled epochs."""
        rbm, rows = self._untrained(), self._checked(X, against_model=False)
        begin = time.time()

        def report(model: RBM) -> None:
            nonlocal begin
            end, score = time.time(), self._scores(model, rows).mean()
            print(
                f"[{type(self).__name__}] Iteration {len(model.history_)},"
                f" pseudo-likelihood = {score:.2f}, time = {end - begin:.2f}s"
            )
            begin = end

        rbm.fit(rows, callback=report if self.verbose else None)
        validate_data(self, X, skip_check_array=True)
        self._publish(rbm, _float_type(rows))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One update, with all of X as the batch."""
        rbm, first = self._untrained(), not hasattr(self, "components_")
        rows = self._checked(X, against_model=not first)
        if not first:
            settings = rbm.get_params()
            del settings["n_hidden"]
            rbm = self._engine().set_params(**settings)
            if hasattr(self, "h_samples_"):
                rbm._set_chains(self.h_samples_)
        rbm.set_params(batch_size=rows.shape[0]).partial_fit(rows)
        rbm.history_.clear()  # or a long stream would pile up records that nobody can read
        validate_data(self, X, skip_check_array=True, reset=first)
        self._publish(rbm, np.float64 if first else _float_type(np.asarray(self.components_)))
        return self

    def transform(self, X: Any) -> NDArray[Any]:
        """The hidden units' probabilities."""
        check_is_fitted(self)
        return self._mean_hiddens(self._checked(X))

    def gibbs(self, v: Any) -> NDArray[np.bool_]:
        """The visible states after one Gibbs step."""
        check_is_fitted(self)
        return _by_rows(self._engine().gibbs, v).astype(bool)

    def score_samples(self, X: Any) -> NDArray[Any]:
        """Estimates each row's pseudo-likelihood, by flipping one random column."""
        check_is_fitted(self)
        rows = self._checked(X)
        return self._scores(self._engine(), rows).astype(self._result_type(rows))

    # scikit-learn's own tests, and much code in the wild, call these three.

    def _mean_hiddens(self, v: Any) -> NDArray[Any]:
        return _by_rows(self._engine().transform, v).astype(self._result_type(v), copy=False)

    def _sample_hiddens(self, v: Any, rng: np.random.RandomState) -> NDArray[np.bool_]:
        p = self._mean_hiddens(v)
        return rng.uniform(size=p.shape) < p

    def _free_energy(self, v: Any) -> NDArray[np.float64]:
        return self._engine().free_energy(v)

    def _scores(self, rbm: RBM, X: Any) -> NDArray[np.float64]:
        n_rows, n_columns = X.shape
        columns = check_random_state(self.random_state).randint(0, n_columns, n_rows)
        flips = 1 - 2 * np.asarray(X[np.arange(n_rows), columns], np.float32).ravel()
        change = sparse.csr_array((flips, columns, np.arange(n_rows + 1)), X.shape)
        gains = rbm.free_energy(X)
        for first in range(0, n_rows, 4096):  # so that no flipped copy of all the data is made
            rows = slice(first, first + 4096)
            gains[rows] -= rbm.free_energy(change[rows] + X[rows])
        return -n_columns * np.logaddexp(0, gains)

    def _checked(self, X: Any, against_model: bool = True) -> Any:
        """Unlike the original, this keeps the dtype: a float copy would cost more than an epoch."""
        owner = self if against_model else type(self)()  # a failed fit must leave no trace
        return validate_data(owner, X, accept_sparse="csr", reset=not against_model)

    def _result_type(self, X: Any) -> Any:
        return np.result_type(_float_type(X), _float_type(np.asarray(self.components_)))

    def _untrained(self) -> RBM:
        batch_size = integer("batch_size", self.batch_size, 1)
        seed = self.random_state
        return RBM(
            integer("n_components", self.n_components, 1),
            learning_rate=number("learning_rate", self.learning_rate, positive=True),
            batch_size=batch_size,
            n_chains=batch_size,
            n_epochs=integer("n_iter", self.n_iter),
            random_state=seed if isinstance(seed, Integral) else check_random_state(seed),
            algorithm="pcd",
            **PLAIN_RULE,
        )

    def _publish(self, rbm: RBM, dtype: Any) -> None:
        self._rbm = rbm
        self.components_ = rbm.weights_.T.astype(dtype)
        self.intercept_visible_ = rbm.visible_bias_.astype(dtype)
        self.intercept_hidden_ = rbm.hidden_bias_.astype(dtype)
        self.h_samples_ = np.array(rbm._learned.chains, dtype)

    def _engine(self) -> RBM:
        weights = np.asarray(self.components_).T
        arrays = (
            weights,
            getattr(self, "intercept_visible_", np.zeros(len(weights))),
            getattr(self, "intercept_hidden_", np.zeros(weights.shape[-1])),
        )
        old: RBM | None = getattr(self, "_rbm", None)
        if old and all(map(_equal, arrays, (old.weights_, old.visible_bias_, old.hidden_bias_))):
            return old
        self._rbm = RBM.from_parameters(*arrays, random_state=self._untrained().random_state)
        if old:  # or an integer seed would give the same noise after every edit
            self._rbm._stream = old._stream
            self._rbm._learned.n_updates = old._learned.n_updates
            self._rbm._learned.n_epochs = old._learned.n_epochs
        return self._rbm

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _float_type(X: Any) -> Any:
    return np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64


def _equal(public: Any, engines: NDArray[np.float32]) -> bool:
    return np.array_equal(np.asarray(public, np.float32), engines)


def _by_rows(method: Any, v: Any) -> NDArray[Any]:
    """The original also takes a single row as a vector."""
    return method(np.asarray(v)[None])[0] if np.ndim(v) == 1 else method(v)

"""The restricted Boltzmann machine."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import finite_array, integer, row_weights
from .._core import inference
from .._core import rows as found
from .._core.rows import Rows
from .._model import Model, RandomStream
from .._progress import ProgressBar
from .._storage import Tree
from .._table import Table
from . import initial
from .coding import VISIBLE_TYPES, column_types
from .dataset import Dataset
from .fitted import FittedRBM
from .learner import Learner
from .parameters import Parameters, Shape
from .recipe import Job, Recipe


class RBM(Model[FittedRBM], saved_as="RBM"):
    """A restricted Boltzmann machine. docs/rbm.md describes the settings."""

    def __init__(
        self,
        n_hidden: int = 256,
        *,
        visible: str | Sequence[str] = "bernoulli",
        hidden: str = "bernoulli",
        sigma: str | ArrayLike = "learn",
        n_categories: str | int | Sequence[int] = "auto",
        algorithm: str = "pcd",
        k: int | str = "auto",
        n_chains: int | str = "auto",
        optimizer: str = "adam",
        centered: bool = True,
        learning_rate: float | Sequence[float] | str = "auto",
        momentum: float | Sequence[float] | str = "auto",
        weight_decay: float | str = "auto",
        batch_size: int | str = "auto",
        n_epochs: int | str = "auto",
        shuffle: bool = True,
        target_error: float | None = None,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_hidden = n_hidden
        self.visible = visible
        self.hidden = hidden
        self.sigma = sigma
        self.n_categories = n_categories
        self.algorithm = algorithm
        self.k = k
        self.n_chains = n_chains
        self.optimizer = optimizer
        self.centered = centered
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.n_epochs = n_epochs
        self.shuffle = shuffle
        self.target_error = target_error
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @classmethod
    def from_parameters(
        cls,
        weights: ArrayLike,
        visible_bias: ArrayLike,
        hidden_bias: ArrayLike,
        sigma: ArrayLike | None = None,
        **settings: Any,
    ) -> Self:
        """A model with these parameters. With `sigma`, the visible units are Gaussian."""
        n_units, n_hidden = finite_array("weights", weights, (None, None)).shape
        if sigma is not None:
            settings = {"visible": "gaussian", "sigma": sigma} | settings
        rbm = cls(**{"n_hidden": n_hidden} | settings)
        shape = Shape(
            initial.coding_of_units(rbm.visible, rbm.n_categories, n_units),
            initial.hidden_coding(rbm.hidden, rbm.n_hidden),
        )
        if sigma is not None and not len(shape.visible.gaussian_columns):
            raise ValueError("sigma is given, but no visible unit is Gaussian")
        sigma = initial.fixed_sigma(1.0 if sigma is None else sigma, shape.visible)
        rbm._stream = RandomStream.seeded(rbm.random_state)
        rbm._fitted = FittedRBM(
            Parameters.from_reported(shape, weights, visible_bias, hidden_bias, sigma)
        )
        return rbm

    @property
    def weights_(self) -> NDArray[np.float32]:
        """Visible by hidden units. Like every learned array, it is read-only."""
        return self._learned.parameters.reported.weights

    @property
    def visible_bias_(self) -> NDArray[Any]:
        return self._learned.parameters.reported.visible_bias

    @property
    def hidden_bias_(self) -> NDArray[Any]:
        return self._learned.parameters.reported.hidden_bias

    @property
    def sigma_(self) -> NDArray[np.float64] | None:
        """Per column, NaN where it is not Gaussian. None if no column is."""
        return self._learned.parameters.reported.sigma

    @property
    def history_(self) -> list[dict[str, float]]:
        """One record for each epoch."""
        return self._learned.history

    @property
    def n_features_in_(self) -> int:
        return self._learned.parameters.visible.n_columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if self._learned.column_names is None:
            raise AttributeError("the model was not fitted on a data frame")
        return np.array(self._learned.column_names, dtype=object)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        callback: Callable[[Self], object] | None = None,
        resume: bool = False,
    ) -> Self:
        """Learns from the rows of X. `y` is ignored.

        `callback(model)` runs after each epoch, and stops training by returning true.
        With `resume`, an unfinished run carries on until it has had `n_epochs` in all.
        """
        if not (callback is None or callable(callback)):
            raise ValueError(f"callback must be a function of the model, not {callback!r}")
        with self._fitting():
            learner, stream = self._prepare(X, sample_weight, fresh=not resume, whole=True)
            fitted, recipe = learner.fitted, learner.recipe
            fitted.n_epochs_planned = recipe.n_epochs
            try:
                with ProgressBar("RBM", recipe.n_epochs, self.verbose) as bar:
                    while fitted.n_epochs < recipe.n_epochs:
                        error = learner.run_epoch()["reconstruction_error"]
                        bar.update(fitted.n_epochs, {"reconstruction error": error})
                        if callback:
                            self._stream, self._fitted = stream, learner.result().copy()
                            if callback(self):
                                break
                        if recipe.target_error is not None and error <= recipe.target_error:
                            break
            finally:
                self._stream, self._fitted = stream, learner.result()
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """One more epoch, on these rows."""
        with self._fitting():
            learner, stream = self._prepare(X, sample_weight, fresh=False, whole=False)
            learner.fitted.n_batches_into_epoch = 0
            learner.run_epoch()
            self._stream, self._fitted = stream, learner.result()
        return self

    def _prepare(
        self, X: Any, sample_weight: Any, fresh: bool, whole: bool
    ) -> tuple[Learner, RandomStream]:
        """`whole` says that X is all of the data."""
        table, n_threads = Table.of(X), self._threads
        table.require_data()
        weights = row_weights(sample_weight, table.n_rows)
        if fresh or self._fitted is None:
            stream = RandomStream.seeded(self.random_state)
            shape = Shape(
                initial.visible_coding(self.visible, self.n_categories, table),
                initial.hidden_coding(self.hidden, self.n_hidden),
            )
            layer = initial.visible_layer(shape.visible, self.sigma, table, weights)
            data = Dataset(table, weights, shape.visible, layer, n_threads)
            key = stream.seed, stream.INITIAL
            fitted = FittedRBM(
                initial.initial_parameters(shape, layer, data, key), table.column_names
            )
        else:
            stream, fitted = self._stream, self._fitted.copy()
            shape = fitted.parameters.shape
            table.require_columns(shape.visible.n_columns, fitted.column_names)
            self._require_same_units(shape)
            data = Dataset(
                table, weights, shape.visible, fitted.parameters.machine.visible, n_threads
            )

        n_rows, gaussian = len(data.rows), bool(len(shape.visible.gaussian_columns))
        if whole:
            fitted.n_rows_known = n_rows
        elif not fitted.n_epochs_planned:
            fitted.n_rows_known += n_rows
        job = Job(
            n_rows=n_rows,
            n_rows_known=max(n_rows, fitted.n_rows_known),
            n_visible=shape.visible.n_units,
            n_hidden=shape.hidden.n_units,
            n_chains=None if fitted.chains is None else len(fitted.chains),
            has_real_units=gaussian or self.hidden in ("relu", "gaussian"),
            learns_sigma=initial.learns_sigma(self.sigma) and gaussian,
            has_missing=data.has_missing,
        )
        return Learner(fitted, data, Recipe.decide(self, job), stream.seed, n_threads), stream

    def _require_same_units(self, shape: Shape) -> None:
        types = column_types("visible", self.visible, shape.visible.n_columns, VISIBLE_TYPES)
        if (types, self.hidden, self.n_hidden) != (
            shape.visible.types,
            shape.hidden.types[0],
            shape.hidden.n_units,
        ):
            raise ValueError("n_hidden, visible or hidden has changed: call fit to start afresh")

    def transform(self, X: Any) -> NDArray[np.float32]:
        """The hidden units' means, given each row."""
        return self._means(X, up=True, down=False)

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> NDArray[np.float32]:
        return self.fit(X, y, **options).transform(X)

    def inverse_transform(self, H: Any) -> NDArray[Any]:
        """The visible units' means, given each row of hidden values."""
        return self._means(H, up=False, down=True)

    def reconstruct(self, X: Any) -> NDArray[Any]:
        """`inverse_transform(transform(X))`."""
        return self._means(X, up=True, down=True)

    def _means(self, X: Any, up: bool, down: bool) -> NDArray[Any]:
        fitted = self._learned
        p = fitted.parameters
        source, target = p.visible if up else p.hidden, p.visible if down else p.hidden
        table = Table.of(X, "X" if up else "H")
        table.require_columns(source.n_columns, fitted.column_names if up else None)
        out = np.empty((table.n_rows, target.n_columns), p.dtype if down else np.float32)
        n_threads = self._threads if table.n_rows > 1 else 1
        for block in source.blocks(table):
            part = Rows(out[block.first :] if block.first else out)
            if flags := inference.means(p.machine, block, part, up, down, n_threads) & REFUSED:
                source.refuse(table, flags)
        return target.in_user_order(out)

    def gibbs(self, X: Any, n_steps: int = 1) -> NDArray[Any]:
        """The visible states after Gibbs steps from each row. Each call draws afresh."""
        p, table = self._read(X)
        n_steps = integer("n_steps", n_steps, most=1 << 30)
        out, key = np.empty((table.n_rows, table.n_columns), p.dtype), self._stream.next_key()
        for block in p.visible.blocks(table):
            part = Rows(out[block.first :])
            if (
                flags := inference.gibbs(p.machine, block, part, n_steps, key, self._threads)
                & REFUSED
            ):
                p.visible.refuse(table, flags)
        return p.visible.in_user_order(out)

    def energy(self, V: Any, H: Any) -> NDArray[np.float64]:
        """Of each pair of rows."""
        p, table = self._read(V, "V")
        hidden = Table(H, "H")
        hidden.require_columns(p.hidden.n_columns)
        if hidden.n_rows != table.n_rows:
            raise ValueError(f"V has {table.n_rows} rows, but H has {hidden.n_rows}")
        return self._energies(p, table, hidden)

    def free_energy(self, X: Any) -> NDArray[np.float64]:
        """Of each row: -log of the sum of exp(-energy) over the hidden states."""
        return self._energies(*self._read(X), None)

    def _energies(self, p: Parameters, table: Table, hidden: Table | None) -> NDArray[np.float64]:
        out = np.empty(table.n_rows)
        for block in p.visible.blocks(table):
            span = slice(block.first, block.first + len(block))
            states = None if hidden is None else Rows(hidden.dense(span))
            flags = inference.log_weights(p.machine, block, states, out[span], self._threads)
            if flags & REFUSED:
                if hidden and not np.isfinite(hidden.dense(span)).all():
                    p.hidden.refuse(hidden, flags & REFUSED)
                p.visible.refuse(table, flags & REFUSED)
        return p.energy_offset - out

    def _read(self, X: Any, name: str = "X") -> tuple[Parameters, Table]:
        fitted, table = self._learned, Table.of(X, name)
        table.require_columns(fitted.parameters.visible.n_columns, fitted.column_names)
        return fitted.parameters, table

    def _fitted_to_tree(self, fitted: FittedRBM) -> Tree:
        return fitted.to_tree()

    def _fitted_from_tree(self, tree: Tree) -> FittedRBM:
        return FittedRBM.from_tree(tree)


REFUSED = found.INVALID | found.MISSING

"""The deep belief network: an RBM on top, and directed links between it and the data."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._checks import choice, integer, is_auto, per_epoch
from .._core import rows as found
from .._estimate import LogPartition
from .._layers.parameters import Parameters
from .._model import RandomStream
from .._progress import ProgressBar
from .._restricted.fitted import FittedRBM
from .._restricted.initial import MOST_HIDDEN
from .._restricted.model import RBM
from .._table import Table
from .bound import unnormalised_bound, upside_down
from .pathway import Activities, Pathway
from .plan import Plan
from .stack import FittedStack, Stack, layer_settings
from .tuner import shown
from .updown import UpDown

STACKINGS = ("means", "variational")
UP_DOWN_RATE = 0.002


@dataclass(eq=False, repr=False, kw_only=True)
class DBN(Stack, saved_as="DBN"):
    """A generative stack of RBMs. docs/deep-networks.md describes the settings."""

    stacking: str = "means"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Trains each RBM on the activities of the one below, unless `pretrain` has done that."""
        with self._fitting():
            table = Table.of(X)
            if not self._pretrained(table):
                self._replace_stack(table, pretrained=False)
        return self

    def add_layer(self, X: Any, n_hidden: int, **settings: Any) -> Self:
        """Trains one more RBM on top, and appends it to `layers` and `rbm_settings`.

        `settings` are the RBM's. They add to `rbm_settings`, if that is one dict for all layers.
        """
        with self._fitting():
            fitted, table = self._learned, self._read(X)
            table.require_data()
            depth, shared = len(fitted.rbms), not isinstance(self.rbm_settings, Sequence)
            earlier = layer_settings(self.rbm_settings, len(self._sizes()))[:depth]
            (own,) = layer_settings((earlier[0] if shared else {}) | settings, 1)
            rbm = self._new_rbm(n_hidden, depth, self._stream).set_params(**own)
            self._train_upper_layer(rbm, table, _recognition(fitted))
            self._fitted = replace(fitted, rbms=[*fitted.rbms, rbm])
            self.layers = [each.n_hidden for each in self._fitted.rbms]
            if settings or not shared:
                self.rbm_settings = [*earlier, own]
        return self

    def _train_stack(self, table: Table, rbms: list[RBM], stream: RandomStream) -> None:
        choice("stacking", self.stacking, STACKINGS)  # before the first layer takes its time
        super()._train_stack(table, rbms, stream)

    def _train_upper_layer(self, rbm: RBM, table: Table, below: list[Parameters]) -> None:
        if choice("stacking", self.stacking, STACKINGS) == "means":
            super()._train_upper_layer(rbm, table, below)
            return
        stream = RandomStream.seeded(rbm.random_state)
        n_hidden = integer("n_hidden", rbm.n_hidden, 1, MOST_HIDDEN)
        if below[-1].visible.is_plain and n_hidden >= below[-1].visible.n_units:
            start = upside_down(below[-1], n_hidden, (stream.seed, stream.INITIAL))
            rbm._stream, rbm._fitted = replace(stream), FittedRBM(start)
        rbm.fit(Activities(table, Pathway(below), self._threads, stream), resume=True)

    def fine_tune(
        self,
        X: Any,
        n_epochs: int = 10,
        *,
        learning_rate: float | Sequence[float] | str = "auto",
        batch_size: int = 100,
        k: int = 5,
    ) -> Self:
        """Trains all the layers together by the up-down algorithm, which unties their weights.

        The top RBM takes `k` Gibbs steps between each upward pass and the downward one.
        """
        with self._fitting():
            fitted, table = self._learned, self._read(X)
            table.require_data()
            if len(fitted.rbms) == 1:
                raise ValueError("up-down needs at least two layers: one is an RBM")
            falls = is_auto(learning_rate)
            plan = Plan(
                (UP_DOWN_RATE,) if falls else per_epoch("learning_rate", learning_rate),
                falls,
                min(integer("batch_size", batch_size, 1), table.n_rows),
                integer("n_epochs", n_epochs),
            )
            links = _recognition(fitted)[:-1], _generation(fitted)[:-1]
            stream, history = replace(self._stream), list(fitted.history)
            trainer = UpDown(
                table, *links, fitted.rbms[-1], plan, integer("k", k, 1), stream, self._threads
            )
            try:
                with ProgressBar("DBN", plan.n_epochs, self.verbose) as bar:
                    while trainer.n_epochs < plan.n_epochs:
                        history.append(trainer.run_epoch(len(history) + 1))
                        bar.update(trainer.n_epochs, shown(history[-1]))
            finally:
                tuned, top = trainer.result()
                fitted = FittedStack([*fitted.rbms[:-1], top], fitted.pretrained, tuned, history)
                self._stream, self._fitted = stream, fitted
        return self

    def transform(self, X: Any, depth: int | None = None) -> NDArray[np.float32]:
        """The means of hidden layer `depth`, counting from 1, or of the last."""
        links = _to_depth(_recognition(self._learned), depth)
        return Pathway(links).outputs(self._read(X), self._threads)

    def fit_transform(self, X: Any, y: Any = None) -> NDArray[np.float32]:
        return self.fit(X).transform(X)

    def inverse_transform(self, H: Any, depth: int | None = None) -> NDArray[Any]:
        """The visible means, given values of hidden layer `depth`, or of the last."""
        links, table = _to_depth(_generation(self._learned), depth), Table.of(H, "H")
        table.require_columns(links[-1].hidden.n_columns)
        return Pathway([], links[::-1]).outputs(table, self._threads)

    def reconstruct(self, X: Any, depth: int | None = None) -> NDArray[Any]:
        """`inverse_transform(transform(X, depth), depth)`."""
        fitted = self._learned
        up, down = _to_depth(_recognition(fitted), depth), _to_depth(_generation(fitted), depth)
        return Pathway(up, down[::-1]).outputs(self._read(X), self._threads)

    def sample(self, n: int = 1) -> NDArray[Any]:
        """n visible states: the top RBM at equilibrium, and then a draw of each layer below."""
        fitted = self._learned
        states = self._top(fitted).sample(n)
        if not (links := _generation(fitted)[:-1]):
            return states
        key = self._stream.next_key()
        return Pathway([], links[::-1]).outputs(Table(states), self._threads, key=key)

    def lower_bound(
        self, X: Any, n_draws: int = 16, log_partition: LogPartition | float | None = None
    ) -> NDArray[np.float64]:
        """The variational bound on each row's log-likelihood, averaged over `n_draws` passes up.

        `log_partition` is the top RBM's. It is `rbms_[-1].log_partition()` unless it is given.
        """
        fitted, table = self._learned, self._read(X)
        n_draws, top = integer("n_draws", n_draws, 1), self._top(fitted)
        Pathway(_recognition(fitted)[:1]).dataset(table, self._threads, refused=found.REAL)
        if len(fitted.rbms) == 1:
            return top.log_likelihood(table, log_partition)
        links = _recognition(fitted)[:-1], _generation(fitted)[:-1]
        bound = unnormalised_bound(table, *links, top, n_draws, self._stream.seed, self._threads)
        return bound - float(top.log_partition() if log_partition is None else log_partition)

    def _top(self, fitted: FittedStack) -> RBM:
        """On the threads that the network has now. It shares the original's stream and cache."""
        return copy.copy(fitted.rbms[-1]).set_params(n_threads=self.n_threads)


def _recognition(fitted: FittedStack) -> list[Parameters]:
    """The upward links, from the data up. Those that up-down has not untied are the RBMs'."""
    untied = fitted.tuned.up if fitted.tuned else []
    return untied + fitted.parameters[len(untied) :]


def _generation(fitted: FittedStack) -> list[Parameters]:
    """The downward links, also from the data up."""
    untied = fitted.tuned.down[::-1] if fitted.tuned else []
    return untied + fitted.parameters[len(untied) :]


def _to_depth(links: list[Parameters], depth: int | None) -> list[Parameters]:
    return links if depth is None else links[: integer("depth", depth, 1, len(links))]

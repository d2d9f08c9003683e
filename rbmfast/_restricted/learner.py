"""The epochs of an RBM's training. The batches of each run in the engine."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import inference, streams
from .._core.rows import Rows
from .._core.training import Trainer
from .._model import RandomStream
from .dataset import Dataset, summarise
from .fitted import FittedRBM
from .recipe import Recipe

LEAST_SIGMA = 0.05
"""Times the column's spread. Without a floor, a constant column's likelihood has no bound."""

DIVERGED = 1e4
"""No useful parameter comes near this, in the engine's coordinates."""

HIDDEN_MEAN_AT_START = {"bernoulli": 0.5, "spin": 0.5, "relu": 0.8, "gaussian": 0.0}


class Learner:
    """Changes `fitted`, which no model may hold meanwhile."""

    def __init__(
        self, fitted: FittedRBM, data: Dataset, recipe: Recipe, seed: int, n_threads: int
    ) -> None:
        self.fitted, self.data, self.recipe = fitted, data, recipe
        self.seed, self.n_threads = seed, n_threads
        self.machine = fitted.parameters.machine
        self.limit = DIVERGED * max(1, self.machine.largest_parameter() / 100)
        self.trainer = Trainer(
            self.machine,
            recipe,
            self._optimizer_arrays() | self._sigma_arrays(),
            (seed, RandomStream.UPDATES),
            fitted.n_updates,
            n_threads,
        )
        if fitted.chains is not None:
            self.trainer.load_chains(Rows(fitted.chains))
        self.n_batches = math.ceil(len(data.rows) / recipe.batch_size)
        self.monitored = data.rows
        if recipe.target_error is None:  # a sample will do, and costs a few percent of an epoch
            count = min(len(data.rows), max(100, min(len(data.rows) // 50, 1000)))
            self.monitored = data.rows[np.arange(count) * len(data.rows) // count]

    def _optimizer_arrays(self) -> dict[str, NDArray[Any]]:
        fitted, recipe, shape = self.fitted, self.recipe, self.fitted.parameters.shape
        if "visible_offsets" not in fitted.arrays:
            means = self.data.unit_sums / np.maximum(self.data.unit_counts, 1e-30)
            hidden = np.full(shape.hidden.n_units, HIDDEN_MEAN_AT_START[shape.hidden.types[0]])
            fitted.arrays["visible_offsets"] = shape.pack("visible", means[shape.visible.slots])
            fitted.arrays["hidden_offsets"] = shape.pack("hidden", hidden)
        moments = ["first", "second"] if recipe.optimizer == "adam" else ["first"]
        names = [
            f"{parameter}_{moment}"
            for parameter in [*fitted.parameters.NAMES, *["log_sigma"] * recipe.learns_sigma]
            for moment in moments
            if recipe.optimizer == "adam" or any(recipe.momenta)
        ]
        kept = fitted.arrays if fitted.optimizer == recipe.optimizer else {}
        fitted.optimizer = recipe.optimizer
        fitted.arrays = {
            name: fitted.arrays[name] for name in ("visible_offsets", "hidden_offsets")
        }
        fitted.arrays |= {name: kept[name] if name in kept else shape.zeros(name) for name in names}
        return fitted.arrays

    def _sigma_arrays(self) -> dict[str, NDArray[Any]]:
        if not self.recipe.learns_sigma:
            return {}
        coding, scale = self.fitted.parameters.visible, self.machine.visible.scale
        if self.fitted.least_sigma is None:
            sigma = 1 / scale[coding.gaussian_slots]
            spread = sigma  # where a new model starts
            if not self.fitted.n_rows_known or self.fitted.n_updates:
                spread = summarise(
                    self.data.table, coding.gaussian_columns, self.data.weights
                ).spread
            self.fitted.least_sigma = np.minimum(sigma, LEAST_SIGMA * spread)
        largest_scale = np.ones(coding.n_slots)
        largest_scale[coding.gaussian_slots] = 1 / self.fitted.least_sigma
        return {"largest_scale": largest_scale}

    def run_epoch(self) -> dict[str, float]:
        """Finishes the current epoch, and returns its entry in the history."""
        fitted, recipe, start = self.fitted, self.recipe, time.perf_counter()
        order = self.data.rows
        if recipe.shuffle:
            order = order.copy()
            streams.shuffle((self.seed, RandomStream.EPOCHS + fitted.n_epochs), order)
        first_batch = fitted.n_batches_into_epoch
        order = order[first_batch * recipe.batch_size :]
        at_start = fitted.n_updates - first_batch
        rate, change = recipe.rate(fitted.n_epochs, fitted.n_epochs_planned, at_start)
        try:
            for block in self.data.blocks(order, recipe.batch_size):
                weights = self.data.weights
                if weights is not None:
                    weights = weights[order[block.first : block.first + len(block)]]
                self.trainer.run(
                    block,
                    weights,
                    first_batch + block.first // recipe.batch_size,
                    rate,
                    change / self.n_batches,
                    recipe.momentum(fitted.n_epochs),
                )
        finally:  # Ctrl-C stops between batches, and the counters must say which
            fitted.n_updates = self.trainer.n_updates
            fitted.n_batches_into_epoch = fitted.n_updates - at_start
            self._refuse_divergence(rate)
        record = {
            "epoch": fitted.n_epochs + 1,
            "reconstruction_error": self._reconstruction_error(),
            "learning_rate": rate,
            "seconds": time.perf_counter() - start,
        }
        fitted.n_epochs, fitted.n_batches_into_epoch = fitted.n_epochs + 1, 0
        fitted.history.append(record)
        return record

    def _refuse_divergence(self, rate: float) -> None:
        if self.machine.largest_parameter() > self.limit or (
            self.recipe.learns_sigma and not self.machine.visible.scale.min() > 1e-35
        ):
            raise ValueError(
                f"training diverged in epoch {self.fitted.n_epochs + 1}: the weights blew up at a"
                f" learning rate of {rate:g}. Lower learning_rate"
                + (", or raise sigma" if len(self.data.coding.gaussian_columns) else "")
            )

    def _reconstruction_error(self) -> float:
        errors = np.zeros(len(self.monitored))
        for block in self.data.blocks(self.monitored):
            out = errors[block.first : block.first + len(block)]
            inference.squared_errors(self.machine, block, out, self.n_threads)
        weights = self.data.weights
        mean = errors.mean() if weights is None else np.average(errors, 0, weights[self.monitored])
        return float(mean) / self.data.table.n_columns

    def result(self) -> FittedRBM:
        """The state as it stands. It is safe to keep only if training goes no further."""
        if self.recipe.algorithm != "cd":
            n_hidden = self.fitted.parameters.hidden.n_units
            self.fitted.chains = np.empty((self.recipe.n_chains, n_hidden), np.float32)
            self.trainer.store_chains(Rows(self.fitted.chains))
        return self.fitted

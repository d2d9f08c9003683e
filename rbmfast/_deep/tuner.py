"""The epochs of fine-tuning. The batches of each run in the engine."""

import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.backprop import Backpropagation
from .._core.rows import Rows
from .._epochs import Best, Record
from .._model import RandomStream, shuffled
from .._table import Table
from .pathway import Order
from .plan import Plan
from .progress import Progress


class Examples(NamedTuple):
    table: Table
    targets: NDArray[Any] | None
    """As the output layer reads them. None if the rows are their own targets."""
    rows: Order
    """Those that count."""
    weights: NDArray[np.float32] | None = None
    """For every row of the table."""

    def weights_of(self, rows: Order) -> NDArray[np.float32] | None:
        return None if self.weights is None else self.weights[rows]


class Tuner:
    """Changes `progress` and `history`, which no model may hold meanwhile."""

    def __init__(
        self,
        progress: Progress,
        history: list[Record],
        training: Examples,
        validation: Examples | None,
        plan: Plan,
        seed: int,
        n_threads: int,
    ) -> None:
        self.progress, self.history = progress, history
        self.training, self.validation = training, validation
        self.plan, self.seed, self.n_threads = plan, seed, n_threads
        self.data = progress.pathway.dataset(training.table, n_threads)
        progress.use_moments(plan.n_moments)
        if not validation:
            progress.best = None
        self.engine = Backpropagation(
            progress.pathway.network,
            plan,
            progress.moments,
            (seed, RandomStream.UPDATES),
            progress.n_updates,
            n_threads,
        )

    def run_epoch(self) -> Record:
        """Finishes the current epoch, and returns its entry in the history."""
        start, progress, engine = time.perf_counter(), self.progress, self.engine
        order = shuffled(self.training.rows, self.seed, progress.n_epochs)
        rate, change = self.plan.rate(progress.n_epochs, len(order))
        engine.total_loss = progress.loss_in_epoch
        try:
            self._learn(order, progress.n_rows_into_epoch, rate, change)
        finally:  # Ctrl-C stops between batches, and the counters must say which
            n_batches = engine.n_updates - progress.n_updates
            progress.n_rows_into_epoch += n_batches * self.plan.batch_size
            progress.n_updates, progress.loss_in_epoch = engine.n_updates, engine.total_loss
            progress.settle(rate)
        record = {"epoch": progress.n_epochs + 1, "loss": engine.total_loss / len(order)}
        if self.validation:
            record |= self._validate(self.validation)
        record |= {"learning_rate": rate, "seconds": time.perf_counter() - start}
        progress.n_epochs += 1
        progress.n_rows_into_epoch = progress.loss_in_epoch = 0
        self.history.append(record)
        return record

    def is_stale(self) -> bool:
        best = self.progress.best
        return best is not None and best.is_stale(self.progress.n_epochs, self.plan.patience)

    def _learn(self, order: Order, n_done: int, rate: float, change: float) -> None:
        size, targets, order = self.plan.batch_size, self.training.targets, order[n_done:]
        for block in self.data.blocks(order, size):
            rows = order[block.first : block.first + len(block)]
            wanted = block if targets is None else Rows(targets, rows)
            weights, first_batch = self.training.weights_of(rows), (n_done + block.first) // size
            self.engine.run(block, wanted, weights, first_batch, rate, change)

    def _validate(self, examples: Examples) -> Record:
        """The figures, in the order in which they rank models. Keeps the best model."""
        table, targets, rows, _ = examples
        progress, pathway = self.progress, self.progress.pathway
        measures = {"validation_loss": "squared loss" if self.plan.squared else "loss"}
        if targets is not None and pathway.target.types == ["categorical"]:
            # A classifier's loss goes on rising with its confidence while its errors still fall.
            measures = {"validation_error": "error"} | measures
        record = {}
        for name, measure in measures.items():
            values = pathway.scores(table, targets, measure, self.n_threads, rows)
            record[name] = float(np.average(values, weights=examples.weights_of(rows)))
        figures = tuple(record.values())
        if progress.best is None or figures < progress.best.figures:
            progress.best = Best(pathway.copy(), figures, progress.n_epochs + 1)
        return record

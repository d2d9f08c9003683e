"""The epochs of fine-tuning. The batches of each run in the engine."""

import math
import time
from typing import Any, NamedTuple

from numpy.typing import NDArray

from .._core.backprop import Backpropagation
from .._model import RandomStream, shuffled
from .._restricted.learner import DIVERGED
from .._table import Table
from .pathway import Order, Pathway, paired
from .plan import Plan


class Examples(NamedTuple):
    table: Table
    targets: NDArray[Any] | None
    """As the output layer reads them. None if the rows are their own targets."""
    rows: Order
    """Those that count."""


def shown(record: dict[str, float]) -> dict[str, float]:
    """The figures of an epoch that the progress bar shows."""
    hidden = ("epoch", "learning_rate", "seconds")
    return {name.replace("_", " "): value for name, value in record.items() if name not in hidden}


def settle(pathway: Pathway, epoch: int, rate: float) -> None:
    """Makes a pathway that is being trained fit to copy or keep, unless it has blown up."""
    pathway.network.settle()
    if max(p.machine.largest_parameter() for p in pathway.up + pathway.down) > DIVERGED:
        raise ValueError(
            f"fine-tuning diverged in epoch {epoch + 1}: the weights blew up at a learning rate of"
            f" {rate:g}. Lower learning_rate"
        )


class Tuner:
    """Changes `pathway`, which no model may hold meanwhile."""

    def __init__(
        self,
        pathway: Pathway,
        training: Examples,
        validation: Examples | None,
        plan: Plan,
        seed: int,
        n_threads: int,
    ) -> None:
        self.pathway, self.training, self.validation = pathway, training, validation
        self.plan, self.seed, self.n_threads = plan, seed, n_threads
        self.data = pathway.dataset(training.table, n_threads)
        self.engine = Backpropagation(
            pathway.network, plan, (seed, RandomStream.UPDATES), n_threads
        )
        self.history: list[dict[str, float]] = []
        self.best: Pathway | None = None
        self.best_figures: tuple[float, ...] = (math.inf,)
        self.n_epochs_since_best = 0

    def run_epoch(self) -> dict[str, float]:
        """Returns the epoch's entry in the history."""
        start, epoch, plan = time.perf_counter(), len(self.history), self.plan
        order = shuffled(self.training.rows, self.seed, epoch)
        rate, change = plan.rate(epoch, len(order))
        blocks, loss = self.data.blocks(order, plan.batch_size), 0.0
        try:
            for rows, targets in paired(blocks, self.training.targets, order):
                loss += self.engine.run(rows, targets, rows.first // plan.batch_size, rate, change)
        finally:
            settle(self.pathway, epoch, rate)
        record = {"epoch": epoch + 1, "loss": loss / len(order)}
        if self.validation:
            record |= self._validate(self.validation)
        record |= {"learning_rate": rate, "seconds": time.perf_counter() - start}
        self.history.append(record)
        return record

    def _validate(self, examples: Examples) -> dict[str, float]:
        """The figures, in the order in which they rank models. Keeps the best model."""
        table, targets, rows = examples
        figures = {}
        if targets is not None and self.pathway.target.types == ["categorical"]:
            # A classifier's loss goes on rising with its confidence while its errors still fall.
            wrong = self.pathway.outputs(table, self.n_threads, rows) != targets[rows]
            figures["validation_error"] = float(wrong.mean())
        losses = self.pathway.losses(table, targets, self.n_threads, rows, self.plan.squared)
        figures["validation_loss"] = float(losses.mean())
        self.n_epochs_since_best += 1
        if tuple(figures.values()) < self.best_figures:
            self.best, self.best_figures = self.pathway.copy(), tuple(figures.values())
            self.n_epochs_since_best = 0
        return figures

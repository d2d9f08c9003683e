"""Up-down fine-tuning (Hinton, Osindero and Teh 2006), a contrastive form of wake-sleep.

    wake    Sample upward from the data. Each generative link learns to predict the layer below.
    top     The top RBM learns from the states that reach it, and takes Gibbs steps from them.
    sleep   Sample downward from there. Each recognition link learns to predict the layer above.

A link's rule is backpropagation through one layer. States are drawn for a few batches at a time.
"""

import copy
import time
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from .._core.backprop import Backpropagation
from .._core.rows import Rows
from .._layers.parameters import Parameters
from .._model import RandomStream, shuffled
from .._restricted.model import RBM
from .._table import Table
from .pathway import Order, Pathway
from .plan import Plan
from .tuner import settle

BATCHES_PER_DRAW = 10


class UpDown:
    """Works on copies. The links are listed from the data up."""

    def __init__(
        self,
        table: Table,
        recognition: list[Parameters],
        generation: list[Parameters],
        top: RBM,
        plan: Plan,
        k: int,
        stream: RandomStream,
        n_threads: int,
    ) -> None:
        self.table, self.plan, self.k = table, plan, k
        self.stream, self.n_threads = stream, n_threads
        self.up = [Pathway([p.copy()]) for p in recognition]
        self.down = [Pathway([], [p.copy()]) for p in generation]
        self.engines = {
            link: Backpropagation(link.network, plan, stream.next_key(), n_threads)
            for link in self.up + self.down
        }
        self.rows = self.up[0].dataset(table, n_threads).rows
        self.given_top = top
        self.top = copy.copy(top).set_params(batch_size=plan.batch_size, n_threads=n_threads)
        self.top._stream = stream
        self.n_epochs = 0

    def run_epoch(self, number: int) -> dict[str, float]:
        """Returns the epoch's entry in the history, where it has this number."""
        start, length = time.perf_counter(), BATCHES_PER_DRAW * self.plan.batch_size
        order = shuffled(self.rows, self.stream.seed, number)
        rate, change = self.plan.rate(self.n_epochs, len(order))
        wake = sleep = 0.0
        try:
            for first in range(0, len(order), length):
                rate_now = rate + change * (first // self.plan.batch_size)
                losses = self._learn(order[first : first + length], rate_now)
                wake, sleep = wake + losses[0], sleep + losses[1]
        finally:
            for link in self.engines:
                settle(link, self.n_epochs, rate)
        self.n_epochs += 1
        return {
            "epoch": number,
            "wake_loss": wake / len(order),
            "sleep_loss": sleep / len(order),
            "learning_rate": rate,
            "seconds": time.perf_counter() - start,
        }

    def _learn(self, rows: Order, rate: float) -> tuple[float, float]:
        states, wake, sleep = self.table.dense(rows), 0.0, 0.0
        for up, down in zip(self.up, self.down, strict=True):
            states, loss = self._teach(up, down, Table(states), rate)
            wake += loss
        self.top.set_params(learning_rate=rate).partial_fit(states)
        states = self.top.gibbs(states, self.k)
        for up, down in zip(self.up[::-1], self.down[::-1], strict=True):
            states, loss = self._teach(down, up, Table(states), rate)
            sleep += loss
        return wake, sleep

    def _teach(
        self, teacher: Pathway, pupil: Pathway, causes: Table, rate: float
    ) -> tuple[NDArray[Any], float]:
        """Samples through one link, and trains the opposite link to undo that."""
        effects = teacher.outputs(causes, self.n_threads, key=self.stream.next_key())
        inputs = Rows(teacher.in_engine_order(effects))
        targets = Rows(pupil.in_engine_order(causes.data))
        return effects, self.engines[pupil].run(inputs, targets, 0, rate, 0)

    def result(self) -> tuple[Pathway, RBM]:
        """The links, up and then down, and the top RBM with its own settings and history."""
        top = copy.copy(self.given_top)
        top._fitted = replace(self.top._learned, history=top.history_)
        up, down = [link.up[0] for link in self.up], [link.down[0] for link in self.down]
        return Pathway(up, down[::-1]), top

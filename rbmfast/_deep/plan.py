"""The settings of backpropagation, checked, with every "auto" decided."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

from .._checks import at_epoch, choice, integer, is_auto, number, per_epoch
from .._restricted.recipe import MOST_BATCH_VALUES

LEAST_UPDATES = 3000
LEAST_EPOCHS = 20
WARM_UP_UPDATES = 100
"""Adam's first steps are all of full size, and would undo the pretraining."""


@dataclass(frozen=True)
class Plan:
    learning_rates: tuple[float, ...]
    """By epoch; the last stays."""
    rate_falls: bool
    batch_size: int
    n_epochs: int
    optimizer: str = "adam"
    momentum: float = 0.9
    weight_decay: float = 0
    dropout: dict[int, float] = field(default_factory=dict)
    """By layer, where 0 is the input."""
    squared: bool = False
    """Bernoulli outputs are judged by their squared error, not their cross-entropy."""
    smoothing: float = 0
    """The share of each label that is spread over all the classes."""

    @classmethod
    def decide(
        cls, settings: Any, n_rows: int, widths: list[int], prior: float, **decided: Any
    ) -> Self:
        """`widths` has the units in each layer, from input to output.

        The automatic weight decay is `prior` divided by the rows.
        """
        optimizer = choice("optimizer", settings.optimizer, ("sgd", "adam"))
        if is_auto(settings.batch_size):
            batch_size = min(max(32, n_rows // 8), 128, n_rows)
        else:
            batch_size = min(integer("batch_size", settings.batch_size, 1), n_rows)
        if batch_size * sum(widths) > MOST_BATCH_VALUES:
            raise ValueError(
                f"batch_size times the number of units is past the limit of {MOST_BATCH_VALUES:.2g}"
            )

        rate_falls = is_auto(settings.learning_rate)
        if rate_falls:  # a unit's field moves by the sum of its weights' steps
            rate = min(0.01, 0.1 / math.sqrt(max(widths[1:-1])))
            rates: tuple[float, ...] = (rate if optimizer == "adam" else 5 * rate,)
        else:
            rates = per_epoch("learning_rate", settings.learning_rate)
        if not is_auto(settings.n_epochs):
            n_epochs = integer("n_epochs", settings.n_epochs)
        elif len(rates) > 1:
            n_epochs = len(rates)
        else:
            n_epochs = max(LEAST_EPOCHS, math.ceil(LEAST_UPDATES / math.ceil(n_rows / batch_size)))
        decay = settings.weight_decay
        return cls(
            rates,
            rate_falls,
            batch_size,
            n_epochs,
            optimizer,
            number("momentum", settings.momentum, below=1),
            prior / n_rows if is_auto(decay) else number("weight_decay", decay),
            **decided,
        )

    @property
    def n_warm_up(self) -> int:
        """The updates over which the rate rises from zero."""
        return WARM_UP_UPDATES if self.optimizer == "adam" else 0

    def rate(self, epoch: int, n_rows: int) -> tuple[float, float]:
        """The learning rate at an epoch's start, and its change from batch to batch."""
        rate = at_epoch(self.learning_rates, epoch)
        if not self.rate_falls:
            return rate, 0
        n_batches = math.ceil(n_rows / self.batch_size)
        return rate * (1 - epoch / self.n_epochs), -rate / self.n_epochs / n_batches

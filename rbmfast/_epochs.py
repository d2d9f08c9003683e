"""What training by epochs takes, whatever the model: its schedule, its loop and its stopping."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ._checks import integer, is_auto, per_epoch
from ._progress import ProgressBar

Record = dict[str, float]
"""One epoch's entry in a history."""

State = TypeVar("State")

DIVERGED = 1e4
"""No useful parameter comes near this, in the engine's coordinates."""


def count(name: str, value: Any, automatic: int, least: int = 1) -> int:
    """A setting that is an integer or "auto"."""
    return automatic if is_auto(value) else integer(name, value, least)


def schedule(
    learning_rate: Any, n_epochs: Any, automatic_rate: float, automatic_epochs: int
) -> tuple[tuple[float, ...], bool, int]:
    """The rates by epoch, whether the rate falls from the first of them, and the epochs."""
    falls = is_auto(learning_rate)
    rates = (automatic_rate,) if falls else per_epoch("learning_rate", learning_rate)
    automatic_epochs = len(rates) if len(rates) > 1 else automatic_epochs
    return rates, falls, count("n_epochs", n_epochs, automatic_epochs, least=0)


def divergence(epoch: int, rate: float, advice: str = "") -> ValueError:
    return ValueError(
        f"training diverged in epoch {epoch + 1}: the weights blew up at a learning rate of"
        f" {rate:g}. Lower learning_rate{advice}"
    )


@dataclass(frozen=True)
class Best(Generic[State]):
    """The state that has validated best."""

    state: State
    figures: tuple[float, ...]
    """Lower is better, and each breaks the ties of the one before."""
    n_epochs: int

    def is_stale(self, n_epochs: int, patience: int) -> bool:
        return n_epochs - self.n_epochs >= patience


def run_epochs(
    label: str,
    epochs: range,
    run_epoch: Callable[[], Record],
    callback: Callable[[], object] | None,
    verbose: bool,
    is_finished: Callable[[], object] = lambda: False,
) -> None:
    """Stops early if the callback returns true after an epoch, or `is_finished` before one."""
    with ProgressBar(label, epochs.stop, verbose) as bar:
        for epoch in epochs:
            if is_finished():
                break
            record = run_epoch()
            unshown = "epoch", "learning_rate", "seconds"
            bar.update(epoch + 1, {name: x for name, x in record.items() if name not in unshown})
            if callback and callback():
                break

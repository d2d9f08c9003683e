"""Sets up two-phase learning for one data set, and runs it an epoch at a time."""

import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._checks import at_epoch, choice, integer, is_auto, number, per_epoch
from .._core import streams
from .._core.graph_learning import TwoPhase
from .._core.graph_phases import MOST_EXACT, ChainPhase, ExactPhase, Phase
from .._model import Key, RandomStream
from .matrices import read_matrix
from .network import Network, States
from .partition import Summation
from .states import distinct_rows

if TYPE_CHECKING:
    from .model import BoltzmannMachine

ALGORITHMS = ("auto", "exact", "persistent", "annealed")
MOST_EDGES = 1 << 28
UPDATES_PER_EPOCH = 100
CHEAP_CYCLES = 1_000_000
"""What an exact phase may cost in each update before chains take its place."""

WATCHED_ROWS = 1024
"""The history's G is estimated from this many rows, if there are more distinct ones."""

# Adam's first rates, for units with one edge. Chains lag behind faster change.
EXACT_RATE = 0.3
CHAIN_RATE = 0.07

# Without decay, noise and patterns that never occur would push the weights ever outwards.
LEAST_DECAY = 1e-4
MOST_DECAY = 1e-3

TRIALS_PER_UNIT = 16
MOST_TRIALS = 48
TRIAL_UPDATES = 600
TRIAL_RATE = 0.35
TRIAL_DECAY = 3e-4
SHRINK = 0.2


def read_connections(connections: Any, n: int) -> tuple[NDArray[np.int32], NDArray[np.int32], str]:
    """The edges, and their kind of container. Either of a pair's two entries connects it."""
    if connections is None:
        if n * (n - 1) // 2 > MOST_EDGES:
            raise ValueError(
                f"{n} fully connected units is past the limit of {MOST_EDGES:.2g} weights:"
                " give sparse connections"
            )
        left, right = np.triu_indices(n, 1)
        return left.astype(np.int32), right.astype(np.int32), "dense"
    if isinstance(connections, Mapping) and "edges" in connections:
        connections = dict.fromkeys(map(tuple, np.asarray(connections["edges"]).tolist()), 1)
    mask = read_matrix("connections", connections)
    if mask.size > n or (mask.size < n and mask.container != "dict"):
        raise ValueError(
            f"connections must be {n} by {n}, for the visible and hidden units, not {mask.size}"
            f" by {mask.size}"
        )
    edges = mask._replace(values=np.abs(mask.values)).folded().edges()
    return edges[0], edges[1], mask.container


def savable_connections(connections: Any) -> Any:
    """A model file holds arrays, but neither sparse matrices nor dicts keyed by pairs."""
    if connections is None or (isinstance(connections, Mapping) and "edges" in connections):
        return connections
    mask = read_matrix("connections", connections)
    if mask.container == "dense":
        return connections
    return {"edges": np.column_stack([mask.rows, mask.columns])[mask.values != 0]}


class Learner:
    def __init__(self, settings: "BoltzmannMachine", rows: States, seed: int, n_threads: int):
        self.n_visible, self.seed, self.n_threads = rows.shape[1], seed, n_threads
        self.n_hidden = integer("n_hidden", settings.n_hidden)
        self.n_units = n = self.n_visible + self.n_hidden
        self.left, self.right, self.container = read_connections(settings.connections, n)
        self.n_epochs = integer("n_epochs", settings.n_epochs, least=1)
        self.n_chains = integer("n_chains", settings.n_chains, least=1)
        self.algorithm = choice("algorithm", settings.algorithm, ALGORITHMS)
        if self.algorithm == "exact" and n > MOST_EXACT:
            raise ValueError(f"algorithm='exact' can enumerate {MOST_EXACT} units, not {n}")
        self.calls = itertools.count(RandomStream.INITIAL)

        order = np.arange(len(rows), dtype=np.int64)
        streams.shuffle(self._next_key(), order)
        self.rows = rows[order]
        self.distinct, self.shares = distinct_rows(self.rows)
        self.exact = self._enumerates(1, n)
        self.batched = self.n_hidden > 0 and not self._enumerates(len(self.distinct), self.n_hidden)
        self.n_updates = max(UPDATES_PER_EPOCH, self.batched * -(-len(rows) // self.n_chains))
        # The margin keeps a constant column's log-odds finite.
        margin = 0.5 / max(len(rows), 1000)
        means = np.clip(np.mean(rows > 0, axis=0), margin, 1 - margin)
        self.offsets = np.append(means, np.full(self.n_hidden, 0.5))
        # A unit's field is a sum over its edges, so steps shrink with the root of their number.
        self.step_scale = max(1, 2 * len(self.left) / n) ** -0.5
        self.first_rate = (EXACT_RATE if self.exact else CHAIN_RATE) * self.step_scale

        self.k = 32 if self.algorithm == "annealed" else 2
        if not is_auto(settings.k):
            self.k = integer("k", settings.k, least=1)
        self.rates = None
        if not is_auto(settings.learning_rate):
            self.rates = per_epoch("learning_rate", settings.learning_rate, below=1e6)
        self.decay = self._default_decay()
        if not is_auto(settings.weight_decay):
            self.decay = number("weight_decay", settings.weight_decay, below=1e6)
        n_trials = min(MOST_TRIALS, TRIALS_PER_UNIT * self.n_hidden) if n <= MOST_EXACT else 0
        if not is_auto(settings.n_trials):
            n_trials = integer("n_trials", settings.n_trials) * (self.n_hidden > 0)
        self.engine = self._engine(self._starting_values(n_trials), self.decay)

    def _next_key(self) -> Key:
        return self.seed, next(self.calls)

    def _enumerates(self, n_rows: int, n_free: int) -> bool:
        if self.algorithm != "auto":
            return self.algorithm == "exact"
        return n_free < MOST_EXACT and n_rows * (4 * 2**n_free + 3 * len(self.left)) <= CHEAP_CYCLES

    def _default_decay(self) -> float:
        """Chains must go on mixing, unless there are only a few patterns to store."""
        if self.exact or len(self.distinct) <= self.n_visible:
            return LEAST_DECAY
        return float(np.clip(2 / len(self.rows), LEAST_DECAY, MOST_DECAY))

    def _chains(self, clamped: bool, n_rows: int) -> Phase:
        annealed = self.algorithm == "annealed"
        return ChainPhase(self.rows, clamped, n_rows, self.n_chains, self.k, annealed)

    def _clamped_phase(self) -> Phase:
        n_rows = len(self.rows)
        if self.batched:
            return self._chains(True, n_rows * max(1, self.n_chains // n_rows))
        if self.n_hidden:
            return ExactPhase(self.distinct, self.shares)
        return ChainPhase(self.rows, True, n_rows, n_rows, 0, False)

    def _free_phase(self) -> Phase:
        if self.exact:
            return ExactPhase(np.empty((1, 0), np.int8), np.ones(1))
        return self._chains(False, self.n_chains)

    def _engine(self, values: NDArray[np.float32], decay: float) -> TwoPhase:
        priors = np.log(self.offsets / (1 - self.offsets))
        phases = self._clamped_phase(), self._free_phase()
        # Each update takes the next call, so each engine needs a range of its own.
        key = self.seed, RandomStream.UPDATES + ((next(self.calls) % 2**20) << 40)
        return TwoPhase(
            self.left, self.right, values, self.offsets, priors, *phases, decay, key, self.n_threads
        )

    def _redrawn(self, values: NDArray[np.float32], units: NDArray[np.intp]) -> NDArray[np.float32]:
        """Gives hidden units random weights, without which nothing would tell them apart."""
        touched = np.isin(self.left, units) | np.isin(self.right, units)
        noise = streams.normals(self._next_key(), len(self.left)) * self.step_scale
        biases, weights = values[: self.n_units].copy(), values[self.n_units :]
        biases[units] = 0
        return np.append(biases, np.where(touched, noise, weights))

    def _starting_values(self, n_trials: int) -> NDArray[np.float32]:
        """Hidden units get stuck, as when two patterns share a code. Each trial redraws one or two
        of them, loosens the rest and learns briefly. It is kept unless G is then clearly worse."""
        hidden = np.arange(self.n_visible, self.n_units)
        best = self._redrawn(np.zeros(self.n_units + len(self.left), np.float32), hidden)
        current, lowest = best, math.inf
        for trial in range(n_trials):
            units = np.roll(hidden, trial)[: 1 + trial // len(hidden) % 2]
            engine = self._engine(
                self._redrawn(SHRINK * current, units), max(self.decay, TRIAL_DECAY)
            )
            engine.run(np.linspace(TRIAL_RATE * self.step_scale, 0, TRIAL_UPDATES))
            divergence = self._divergence(engine)
            if divergence < 1.05 * lowest:
                current = engine.values
            if divergence < lowest:
                best, lowest = engine.values, divergence
        return best

    def run_epoch(self, epoch: int) -> dict[str, float]:
        if self.rates is None:
            progress = (epoch + np.arange(self.n_updates) / self.n_updates) / self.n_epochs
            rates = self.first_rate * (1 - progress)
        else:
            rates = np.full(self.n_updates, at_epoch(self.rates, epoch))
        self.engine.run(rates)
        divergence = self._divergence(self.engine)
        return {"epoch": epoch + 1, "learning_rate": float(rates[0]), "kl_divergence": divergence}

    def network(self, engine: TwoPhase) -> Network:
        couplings = -engine.values[self.n_units :].astype(np.float64)
        return Network(engine.thresholds(), self.left, self.right, couplings)

    def _divergence(self, engine: TwoPhase) -> float:
        """G, exactly if that is cheap beside an epoch, and otherwise by a short AIS."""
        sums = Summation(self.network(engine), self._next_key, self.n_threads, rough=True)
        log_z = sums.log_partition("auto", 64, 64).value
        if len(self.distinct) <= WATCHED_ROWS or self.n_units <= MOST_EXACT:
            return sums.divergence(self.distinct, self.shares, log_z)
        negative_entropy = (self.shares * np.log(self.shares)).sum()
        return float(negative_entropy - sums.log_marginals(self.rows[:WATCHED_ROWS]).mean() + log_z)

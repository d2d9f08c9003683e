"""Sets up two-phase learning for one data set, and runs it an epoch at a time."""

import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._checks import choice, integer, is_auto, number, per_epoch
from .._core import streams
from .._core.graph_learning import TwoPhase
from .._core.graph_phases import MOST_EXACT, ChainPhase, ExactPhase, Phase
from .._model import RandomStream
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

INIT = 1.0
RATE = 0.1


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
        self.k = None if is_auto(settings.k) else integer("k", settings.k, least=1)
        self.rates = (
            None
            if is_auto(settings.learning_rate)
            else per_epoch("learning_rate", settings.learning_rate, below=1e6)
        )
        decay = number("weight_decay", settings.weight_decay, below=1e6)
        if self.algorithm == "exact" and n > MOST_EXACT:
            raise ValueError(f"algorithm='exact' can enumerate {MOST_EXACT} units, not {n}")

        order = np.arange(len(rows), dtype=np.int64)
        streams.shuffle((seed, RandomStream.EPOCHS), order)
        self.rows = rows[order]
        self.distinct, self.shares = distinct_rows(self.rows)
        self.n_updates = UPDATES_PER_EPOCH
        self.watch_keys = itertools.count(RandomStream.EPOCHS + 1)

        # Half a row of each kind keeps a constant column's log-odds finite.
        n_rows = max(len(rows), 1000)
        means = (np.mean(rows > 0, axis=0) * n_rows + 0.5) / (n_rows + 1)
        offsets = np.append(means, np.full(self.n_hidden, 0.5))
        self.engine = TwoPhase(
            self.left,
            self.right,
            self._initial_weights(),
            offsets,
            np.log(offsets / (1 - offsets)),
            self._clamped_phase(),
            self._free_phase(),
            decay,
            (seed, RandomStream.UPDATES),
            n_threads,
        )

    @property
    def degree(self) -> float:
        return max(1, 2 * len(self.left) / self.n_units)

    def _initial_weights(self) -> NDArray[np.float64]:
        """Hidden units start with random weights, or nothing would tell them apart."""
        noise = streams.normals((self.seed, RandomStream.INITIAL), len(self.left))
        return np.where(self.right >= self.n_visible, noise * INIT / math.sqrt(self.degree), 0.0)

    def _enumerates(self, n_rows: int, n_free: int) -> bool:
        if self.algorithm != "auto":
            return self.algorithm == "exact"
        return n_free < MOST_EXACT and n_rows * (4 * 2**n_free + 3 * len(self.left)) <= CHEAP_CYCLES

    def _chains(self, clamped: bool, n_rows: int) -> Phase:
        annealed = self.algorithm == "annealed"
        k = self.k or (32 if annealed else 2)
        return ChainPhase(self.rows, clamped, n_rows, self.n_chains, k, annealed)

    def _clamped_phase(self) -> Phase:
        n_rows = len(self.rows)
        if not self.n_hidden:
            return ChainPhase(self.rows, True, n_rows, n_rows, 0, False)
        if self._enumerates(len(self.distinct), self.n_hidden):
            return ExactPhase(self.distinct, self.shares)
        self.n_updates = max(self.n_updates, -(-n_rows // self.n_chains))
        return self._chains(True, n_rows * max(1, self.n_chains // n_rows))

    def _free_phase(self) -> Phase:
        self.exact = self._enumerates(1, self.n_units)
        if self.exact:
            return ExactPhase(np.empty((1, 0), np.int8), np.ones(1))
        return self._chains(False, self.n_chains)

    def run_epoch(self, epoch: int) -> dict[str, float]:
        if self.rates is None:
            progress = (epoch + np.arange(self.n_updates) / self.n_updates) / self.n_epochs
            rates = RATE / math.sqrt(self.degree) * (1 - progress)
        else:
            rates = np.full(self.n_updates, self.rates[min(epoch, len(self.rates) - 1)])
        self.engine.run(rates)
        return {
            "epoch": epoch + 1,
            "learning_rate": float(rates[0]),
            "kl_divergence": self._watch(),
        }

    def network(self) -> Network:
        couplings = -self.engine.values[self.n_units :].astype(np.float64)
        return Network(self.engine.thresholds(), self.left, self.right, couplings)

    def _watch(self) -> float:
        """G, exactly if that is cheap beside an epoch, and otherwise by a short AIS."""
        sums = Summation(
            self.network(), lambda: (self.seed, next(self.watch_keys)), self.n_threads, 1 << 22
        )
        log_z = sums.log_partition("auto", 64, 128).value
        if not self.n_hidden or len(self.distinct) <= WATCHED_ROWS:
            return sums.divergence(self.distinct, self.shares, log_z)
        negative_entropy = (self.shares * np.log(self.shares)).sum()
        return float(negative_entropy - sums.log_marginals(self.rows[:WATCHED_ROWS]).mean() + log_z)

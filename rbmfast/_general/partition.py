"""Sums of exp(-E) over states: log Z, and the likelihood of visible rows."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._core.graph_chains import Chains
from .._core.graph_sums import log_sums
from .._estimate import LogPartition, lengthened
from .._model import Key
from .._ranks import ALONE, Ranks
from .._table import BLOCK_VALUES
from .network import Network, States
from .schedule import Cooling
from .states import padded

MOST_EXACT_UNITS = 36
CHEAP_STATES = 1 << 28
"""As many as can be summed in a fraction of a second."""

ROUGH_STATES = 1 << 22

AIS_CHAINS = 256
AIS_ERROR = 0.01
AIS_CYCLES = 25_000_000_000


class Summation:
    """Exact where that is cheap, and otherwise by AIS. If `rough`, it takes far less of either."""

    def __init__(
        self,
        network: Network,
        next_key: Callable[[], Key],
        n_threads: int,
        rough: bool = False,
        ranks: Ranks = ALONE,
    ) -> None:
        self.ranks = ranks
        self.network, self.next_key = network.in_form(spin=False), next_key
        self.n_threads, self.cheap_states = n_threads, ROUGH_STATES if rough else CHEAP_STATES
        self.clamped_chains, self.clamped_steps = (4, 16) if rough else (16, 256)

    def log_partition(self, method: str, n_chains: int, n_steps: int | None) -> LogPartition:
        network, n = self.network, self.network.n_units
        n_coupled = len(self._coupled(0))
        if method == "exact" and n_coupled > MOST_EXACT_UNITS:
            raise ValueError(
                f"method='exact' can sum over {MOST_EXACT_UNITS} connected units, not {n_coupled}:"
                " use 'ais'"
            )
        if method == "exact" or (method == "auto" and n_coupled <= math.log2(self.cheap_states)):
            return LogPartition(
                float(self._enumerate(np.zeros((1, n), np.int8), 0)[0]), 0.0, "exact"
            )

        if n_steps:
            return self._both_ways(n_chains, n_steps)
        budget = max(64, AIS_CYCLES // (network.sweep_cost * -(-n_chains // 16)))
        return lengthened(partial(self._both_ways, n_chains), min(256, budget), budget, AIS_ERROR)

    def divergence(self, rows: States, shares: NDArray[np.float64], log_z: float) -> float:
        """G, for distinct visible rows with these probabilities."""
        return float((shares * (np.log(shares) - self.log_marginals(rows) + log_z)).sum())

    def log_marginals(self, rows: States) -> NDArray[np.float64]:
        """For each row of the first units, the log of the sum over the others."""
        n, n_given = self.network.n_units, rows.shape[1]
        exact = len(self._coupled(n_given)) <= max(12, math.log2(self.cheap_states / len(rows)))
        length = max(32, BLOCK_VALUES // n)
        parts = []
        for first in range(0, len(rows), length):
            block = padded(rows[first : first + length], n)
            parts.append(
                self._enumerate(block, n_given) if exact else self._clamped(block, n_given)
            )
        return np.concatenate(parts)

    def _coupled(self, n_given: int) -> NDArray[np.intp]:
        """The free units that have a free neighbour. Each of the rest is a sum of two terms."""
        left, right = self.network.left, self.network.right
        inner = np.minimum(left, right) >= n_given
        coupled = np.zeros(self.network.n_units, bool)
        coupled[left[inner]] = coupled[right[inner]] = True
        return np.flatnonzero(coupled)

    def _enumerate(self, states: States, n_given: int) -> NDArray[np.float64]:
        """The free units are off in `states`."""
        network, coupled = self.network, self._coupled(n_given)
        total = -network.energies(states, self.n_threads)
        if n_given == network.n_units:
            return total
        gaps = network.gaps(states, self.n_threads)
        alone = np.setdiff1d(np.arange(n_given, network.n_units), coupled)
        total += np.logaddexp(0, gaps[:, alone]).sum(axis=1)
        weights = -network.coupling_matrix(coupled)
        return total + log_sums(weights, gaps.take(coupled, axis=1), self.n_threads)

    def _path(self) -> Cooling:
        """From beta 0 to 1: in even steps while the units are loose, then in even ratios."""
        gaps = self.network.graph.largest_gaps()
        n_terms = 1 + 2 * len(self.network.couplings) / max(1, len(gaps))
        typical = max(1.0, float(gaps.max(initial=0)) / math.sqrt(n_terms))
        betas = np.expm1(np.linspace(0, math.log1p(typical), 257))
        return Cooling(betas / betas[-1], "beta")

    def _ais(
        self, path: Cooling, n: int, n_steps: int, start: States | None, clamp: States | None
    ) -> tuple[NDArray[np.float64], States]:
        """Each chain's log weight, for energies without the offset, and its last state."""
        graph, log_weights = self.network.fixed_point(1e-5), np.zeros(n)
        chains = Chains(graph, n, self.next_key(), self.n_threads, start, clamp)
        chains.advance(path.over(n_steps + 1), n_steps + 1, log_weights=log_weights)
        return log_weights, chains.states()

    def _both_ways(self, n_chains: int, n_steps: int) -> LogPartition:
        path, n_chains = self._path(), self.ranks.share(n_chains)
        base = self.network.n_units * math.log(2) - self.network.offset
        forward, ends = self._ais(path, n_chains, n_steps, None, None)
        # Resampled by weight, the forward chains stand in for samples of the machine.
        totals = np.exp(forward - forward.max()).cumsum()
        chosen = np.searchsorted(totals, (np.arange(n_chains) + 0.5) / n_chains * totals[-1])
        back = Cooling(path.knots[::-1].copy(), "beta")
        reverse, _ = self._ais(back, n_chains, n_steps, 2 * ends[chosen] - 1, None)
        forward, reverse = np.hstack(self.ranks.gather("AIS weights", np.stack([forward, reverse])))
        return LogPartition.from_ais(forward + base, reverse - base, n_steps)

    def _clamped(self, rows: States, n_given: int) -> NDArray[np.float64]:
        clamp = rows.repeat(self.clamped_chains, axis=0)
        log_weights, _ = self._ais(self._path(), len(clamp), self.clamped_steps, None, clamp)
        base = (self.network.n_units - n_given) * math.log(2) - self.network.offset
        means = np.logaddexp.reduce(log_weights.reshape(len(rows), -1), axis=1)
        return means - math.log(self.clamped_chains) + base

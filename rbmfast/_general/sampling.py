"""Samples at equilibrium: from plain heat-bath chains if they mix, and by tempering if not."""

import math
import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .._core.graph_chains import Chains
from .._core.graph_states import evaluate
from .._core.graph_tempering import Ladders
from .._estimate import MixingWarning
from .._model import Key
from .network import Network, States
from .schedule import Cooling

# Limits on the work of each stage, in processor cycles. Small machines never reach them.
PILOT_CYCLES = 2_000_000_000
TEMPERING_CYCLES = 40_000_000_000

SAMPLING_RESOLUTION = 1e5
"""Steps of fixed point in one unit of temperature, at least."""

LEAST_LAG = 4
MOST_LAG = 256
LAGS_TO_FORGET = 8
"""Memory that is barely visible after one lag is negligible after this many."""

MOST_RUNGS = 128
MOST_LADDERS = 1024
ROUND_TRIPS = 4
"""Of each state between the hottest rung and the coldest, before any is taken."""


class Sampler:
    """For one machine, one temperature, and rows of clamped units."""

    def __init__(
        self,
        network: Network,
        temperature: float,
        clamp: States | None,
        next_key: Callable[[], Key],
        n_threads: int,
    ) -> None:
        self.network, self.temperature, self.clamp = network, temperature, clamp
        self.next_key, self.n_threads = next_key, n_threads
        self.graph = network.fixed_point(temperature / SAMPLING_RESOLUTION)
        self.schedule = Cooling.constant(temperature).over(1)

    def sample(self, n: int, algorithm: str, n_sweeps: int | None, start: States | None) -> States:
        if self.temperature == 0 and n_sweeps is None:
            return self._settled(n, start)
        if algorithm != "tempering":
            if n_sweeps is None and (lag := self._mixing_lag(algorithm == "heat-bath")):
                n_sweeps = LAGS_TO_FORGET * lag
            if n_sweeps is not None:
                chains = Chains(self.graph, n, self.next_key(), self.n_threads, start, self.clamp)
                chains.advance(self.schedule, n_sweeps)
                return chains.states()
        return self._temper(n, n_sweeps, start)

    def _settled(self, n: int, start: States | None) -> States:
        chains = Chains(self.graph, n, self.next_key(), self.n_threads, start, self.clamp)
        chains.advance(self.schedule, 0)
        states = chains.states()
        evaluate(self.network.graph, states, self.n_threads, settle=True, clamp=self.clamp)
        return states

    def _some(self, rows: States | None, n: int) -> States | None:
        """Up to n of them, evenly spread."""
        return None if rows is None else np.ascontiguousarray(rows[:: -(-len(rows) // n)])

    def _mixing_lag(self, insist: bool) -> int | None:
        """Sweeps after which a chain is no more like its own past than like another's."""
        cost = self.network.sweep_cost
        n_pairs = 16 * int(np.clip(3_000_000 // cost, 1, 64))
        clamp = self._some(self.clamp, n_pairs)
        twins = None if clamp is None else clamp.repeat(2, axis=0)
        chains = Chains(self.graph, 2 * n_pairs, self.next_key(), self.n_threads, None, twins)
        longest = max(4 * LEAST_LAG, PILOT_CYCLES // (cost * n_pairs // 8))
        if not insist:
            longest = min(longest, MOST_LAG)
        chains.advance(self.schedule, LEAST_LAG)
        before = chains.states()
        while (lag := chains.n_sweeps_done) <= longest:
            chains.advance(self.schedule, lag)
            after = chains.states()
            if _forgotten(before, after):
                return lag
            before = after
        if insist:
            self._warn("heat-bath chains still remember where they began")
        return longest if insist else None

    def _temper(self, n: int, n_sweeps: int | None, start: States | None) -> States:
        betas = self._ladder()
        per_row = any(rows is not None and len(rows) > 1 for rows in (self.clamp, start))
        cost = self.network.sweep_cost * len(betas)
        affordable = 32 * int(np.clip(30_000_000 // cost, 1, MOST_LADDERS // 32))
        n_ladders = n if per_row or n_sweeps is not None else min(n, affordable)
        ladders = Ladders(
            self.graph,
            betas,
            max(32, n_ladders),
            self.next_key(),
            self.n_threads,
            start,
            self.clamp,
        )
        if n_sweeps is not None:
            ladders.advance(max(1, n_sweeps))
            return ladders.states()[:n]

        arrivals, longest = 0.0, max(64, TEMPERING_CYCLES // cost // min(2, affordable // 32))
        while arrivals < ROUND_TRIPS * len(betas) and ladders.n_sweeps_done < longest:
            arrivals += ladders.advance(max(16, ladders.n_sweeps_done // 4))[1]
        if arrivals < ROUND_TRIPS * len(betas):
            self._warn("too few states have travelled the whole tempering ladder")
        # Later rows come from the same ladders, each time their states have gone round again.
        spacing = ladders.n_sweeps_done // ROUND_TRIPS
        draws = [ladders.states()]
        while len(draws) * len(draws[0]) < n:
            ladders.advance(spacing)
            draws.append(ladders.states())
        return np.concatenate(draws)[:n]

    def _ladder(self) -> NDArray[np.float64]:
        """Inverse temperatures from 0, spaced so that about half of each pair's swaps succeed."""
        cold = 1 / max(self.temperature, 1e-300)
        hot = min(cold / 2, 1 / (self.network.largest_gap or 1))
        if not hot:
            return np.zeros(2)
        n_octaves = math.log2(cold) - math.log2(hot)
        betas = np.append(0, np.geomspace(hot, cold, int(np.clip(n_octaves + 2, 4, MOST_RUNGS))))
        for length in (32, 64, 128, 256):
            length = int(np.clip(PILOT_CYCLES // self.network.sweep_cost // len(betas), 8, length))
            ladders = Ladders(
                self.graph,
                betas,
                64,
                self.next_key(),
                self.n_threads,
                None,
                self._some(self.clamp, 64),
            )
            ladders.advance(length)
            rejections = np.clip(1 - ladders.advance(length)[0], 1e-3, 1)
            barrier = np.append(0, rejections.cumsum())
            n_rungs = int(np.clip(2.5 * barrier[-1] + 2, 4, MOST_RUNGS))
            # Even in beta among the hottest rungs, and in its logarithm beyond them.
            places = np.interp(np.linspace(0, barrier[-1], n_rungs), barrier, np.log(betas + hot))
            betas = np.concatenate([[0], np.exp(places[1:-1]) - hot, [cold]])
        return betas

    def _warn(self, reason: str) -> None:
        warnings.warn(
            f"the samples may not be at equilibrium: {reason}. For longer runs, give n_sweeps",
            MixingWarning,
            stacklevel=5,
        )


def _forgotten(before: States, after: States) -> bool:
    """Rows come in pairs of twins. Tests each unit, and their sum, for a chain's memory."""
    first, second = (rows[0::2] - rows[1::2] for rows in (before, after))
    # +1 where twins still differ the same way round, and -1 where they have changed places.
    memory = np.sign(first * second)
    for votes, limit in ((memory, 3.5), (memory.sum(axis=1, dtype=np.float64)[:, None], 2.0)):
        limit = max(limit, math.sqrt(2 * math.log(10 * max(1, votes.shape[1]))))
        spread = np.sqrt(np.square(votes).sum(axis=0, dtype=np.float64))
        if (votes.sum(axis=0, dtype=np.float64) > limit * spread).any():
            return False
    return True

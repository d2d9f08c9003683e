"""The general Boltzmann machine. States are rows of 0 and 1, with the visible units first."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def all_states(n: int) -> Array:
    """Row r holds the bits of r, the lowest first."""
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(np.float64)


@dataclass
class BoltzmannMachine:
    weights: Array
    thresholds: Array

    def energy(self, S: Array) -> Array:
        return S @ self.thresholds - ((S @ self.weights) * S).sum(axis=1) / 2

    def energy_gaps(self, S: Array) -> Array:
        return S @ self.weights - self.thresholds

    def sweep(self, S: Array, allowances: Array) -> Array:
        """Flips each unit in turn, where that costs less energy than its allowance."""
        S = S.copy()
        for i, threshold in enumerate(self.thresholds):
            cost = (2 * S[:, i] - 1) * (S @ self.weights[i] - threshold)
            S[:, i] = np.where(cost < allowances[:, i], 1 - S[:, i], S[:, i])
        return S

    def heat_bath(self, S: Array, temperatures: Array, rng: np.random.Generator) -> Array:
        """A sweep at each temperature T, leaving each unit on with probability logistic(gap/T)."""
        for temperature in temperatures:
            S = self.sweep(S, rng.logistic(0, temperature, S.shape))
        return S

    def settle(self, S: Array) -> Array:
        while ((lower := self.sweep(S, np.zeros(S.shape))) != S).any():
            S = lower
        return S

    def anneal(self, S: Array, temperatures: Array, rng: np.random.Generator) -> Array:
        """Metropolis sweeps. Each row's best state is then settled."""
        best = S
        for temperature in temperatures:
            S = self.sweep(S, rng.exponential(temperature, S.shape))
            best = np.where((self.energy(S) < self.energy(best))[:, None], S, best)
        return self.settle(best)

    def completions(self, visible: Array) -> Array:
        """Every state that begins with these values."""
        rest = all_states(len(self.thresholds) - len(visible))
        return np.hstack([np.tile(visible, (len(rest), 1)), rest])

    def log_sum(self, visible: Array) -> float:
        return float(np.logaddexp.reduce(-self.energy(self.completions(visible))))

    def log_partition(self) -> float:
        return self.log_sum(np.empty(0))

    def log_likelihood(self, X: Array) -> Array:
        return np.array([self.log_sum(row) for row in X]) - self.log_partition()

    def kl_divergence(self, X: Array) -> float:
        rows, counts = np.unique(X, axis=0, return_counts=True)
        shares = counts / len(X)
        return float(shares @ (np.log(shares) - self.log_likelihood(rows)))

    def coactivations(self, visible: Array) -> Array:
        """The mean of s s', given the first units. Its diagonal holds the units' means."""
        S = self.completions(visible)
        return S.T * np.exp(-self.energy(S) - self.log_sum(visible)) @ S

    def gradient(self, X: Array) -> tuple[Array, Array]:
        """Of -G, in the weights and the thresholds: the clamped phase less the free one."""
        clamped = np.mean([self.coactivations(row) for row in X], axis=0)
        difference = clamped - self.coactivations(np.empty(0))
        return difference - np.diag(difference.diagonal()), -difference.diagonal()

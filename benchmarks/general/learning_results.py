"""Ackley, Hinton and Sejnowski's encoders, parity, and a known 100-spin model, by default."""

import argparse
import time

import numpy as np

from rbmfast import BoltzmannMachine
from rbmfast.reference.general import all_states


def fitted_encoder(n_inputs, n_hidden, seed):
    """Two groups of visible units that communicate only through the hidden ones."""
    connections = np.ones((2 * n_inputs + n_hidden,) * 2, bool)
    connections[:n_inputs, n_inputs : 2 * n_inputs] = False
    connections[n_inputs : 2 * n_inputs, :n_inputs] = False
    X = np.hstack([np.eye(n_inputs)] * 2)
    return BoltzmannMachine(n_hidden, connections, random_state=seed).fit(X), X


def small_encoder(n_inputs, n_hidden, n_seeds):
    """Solved means that each pattern's most probable hidden code is its own."""
    codes, n_solved = all_states(n_hidden), 0
    for seed in range(n_seeds):
        machine, X = fitted_encoder(n_inputs, n_hidden, seed)
        energies = [machine.energy(np.hstack([np.tile(x, (len(codes), 1)), codes])) for x in X]
        n_solved += len(set(np.argmin(energies, axis=1))) == n_inputs
    return f"solved on {n_solved} of {n_seeds} seeds"


def large_encoder():
    """Clamps the first group and cools the rest. The whole second group must match."""
    rates = []
    for seed in range(20):
        machine, _ = fitted_encoder(40, 10, seed)
        inputs = np.tile(np.eye(40), (50, 1))
        clamp, states = np.hstack([inputs, np.full(inputs.shape, np.nan)]), None
        for temperature in np.geomspace(2, 0.25, 10):
            states = machine.sample(
                len(clamp), temperature, clamp, n_sweeps=30, initial_states=states
            )
        rates.append((states[:, 40:80] == inputs).all(axis=1).mean())
    return f"correct completions on 20 seeds: {np.mean(rates):.2%}, and at worst {min(rates):.2%}"


def parity():
    X = all_states(3)[all_states(3).sum(axis=1) % 2 == 0]
    worst = {
        n: max(BoltzmannMachine(n, random_state=s).fit(X).kl_divergence(X) for s in range(20))
        for n in (0, 1, 2, 4)
    }
    return "worst G of 20 seeds: " + ", ".join(f"{G:.3f} with {n} hidden" for n, G in worst.items())


def recovery():
    rng, pairs = np.random.default_rng(0), np.triu_indices(100, 1)
    J = np.triu(rng.normal(0, 0.07, (100, 100)), 1)
    spins = BoltzmannMachine.from_ising(rng.normal(0, 0.1, 100), J, random_state=0).sample(50_000)
    true, learned = J[pairs], BoltzmannMachine(random_state=0).fit(spins).to_ising()[1][pairs]
    return (
        f"correlation {np.corrcoef(true, learned)[0, 1]:.4f}, slope"
        f" {true @ learned / (true @ true):.3f}, rms error {np.std(learned - true):.4f}"
    )


JOBS = {
    "4-2-4": lambda: small_encoder(4, 2, 250),
    "8-3-8": lambda: small_encoder(8, 3, 20),
    "40-10-40": large_encoder,
    "parity": parity,
    "recovery": recovery,
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
for name in parser.parse_args().jobs:
    start = time.perf_counter()
    print(f"{name:10}{JOBS[name]()}  ({time.perf_counter() - start:.1f} s)", flush=True)
